//! PgBouncer, the connection pooler, in front of a server.

use std::fs;
use std::net::TcpStream;

use anyhow::{Context, Result};

use super::{Postgres, account};
use crate::{Process, eventually, free_port, tools};

impl Postgres {
    /// Starts PgBouncer before this server, and returns it with its address once it listens.
    /// `pool_mode` is `session`, `transaction` or `statement`. It admits the roles that need no
    /// password, and must not outlive the server, whose folder holds its settings.
    pub fn start_pgbouncer(&self, pool_mode: &str) -> Result<(Process, String)> {
        let port = free_port()?;
        let home = self.home.path().join(format!("pgbouncer-{port}"));
        fs::create_dir(&home)?;
        let users = format!("\"{}\" \"\"\n\"{}\" \"\"\n", Self::owner()?, Self::superuser()?);
        fs::write(home.join("users.txt"), users)?;
        let settings = format!(
            "[databases]\n\
             * = host=127.0.0.1 port={}\n\
             [pgbouncer]\n\
             listen_addr = 127.0.0.1\n\
             listen_port = {port}\n\
             unix_socket_dir =\n\
             auth_type = trust\n\
             auth_file = users.txt\n\
             pool_mode = {pool_mode}\n\
             default_pool_size = 100\n\
             max_client_conn = 400\n",
            self.port
        );
        fs::write(home.join("pgbouncer.ini"), settings)?;
        account::hand_over(&home)?;

        let mut command = tools::pgbouncer()?;
        // It changes user by itself, so the shelf may be closed to that user.
        command.args(account::is_root().then_some("--user=nobody"));
        let process = Process::spawn(command.arg("pgbouncer.ini").current_dir(home))?;
        let address = format!("127.0.0.1:{port}");
        eventually("PgBouncer to listen", || Ok(TcpStream::connect(&address)?))
            .with_context(|| process.log_tail())?;
        Ok((process, address))
    }
}
