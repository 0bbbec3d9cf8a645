//! PostgreSQL, as a primary or as a standby.

mod account;
mod data;
mod full_disk;
mod pgbouncer;
mod postmaster;
mod standby;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use self::data::Setup;
use self::postmaster::Postmaster;
use crate::tools::Installation;
use crate::{Scratch, free_port, stdout_of};

/// The data folder, below the server's home.
const DATA: &str = "data";

/// A real PostgreSQL with one empty database, [`DATABASE`](Self::DATABASE).
///
/// Its owner is an ordinary role, named as the user who runs the tests. That role and the
/// [superuser](Self::superuser) log in with no password. Any other role needs its own.
#[derive(Debug)]
pub struct Postgres {
    address: String,
    port: u16,
    postmaster: Postmaster,
    /// The number of the database, if its disk can be filled.
    fillable_database: Option<u32>,
    // Declared last, so that the processes are gone before their files are.
    home: Scratch,
}

impl Postgres {
    /// The database for tests.
    pub const DATABASE: &str = "regent";

    /// Starts one, and returns once it serves.
    pub fn start() -> Result<Self> {
        Self::start_with(&[])
    }

    /// Starts one with extra settings, such as `synchronous_commit=off`. Values need no quotes.
    pub fn start_with(settings: &[&str]) -> Result<Self> {
        let settings = settings.iter().map(ToString::to_string).collect();
        Self::start_on(|home| Setup { settings, ..Setup::default() }.create(home))
    }

    /// Starts one that also serves TLS, at the same address. With `clients`, a connection with TLS
    /// needs a certificate from that authority, whose common name is the role's.
    #[cfg(feature = "certificates")]
    pub fn start_with_tls(
        own: &crate::Certificate,
        clients: Option<&crate::Authority>,
    ) -> Result<Self> {
        let mut setup = Setup {
            settings: vec!["ssl=on".to_owned()],
            files: vec![
                ("server.crt", fs::read(&own.certificate)?),
                ("server.key", fs::read(&own.key)?),
            ],
            logs_in_by_certificate: clients.is_some(),
        };
        if let Some(clients) = clients {
            setup.settings.push("ssl_ca_file=clients.crt".to_owned());
            setup.files.push(("clients.crt", fs::read(clients.certificate())?));
        }
        Self::start_on(|home| setup.create(home))
    }

    /// `fill` makes the data folder in the home that it is given.
    fn start_on(fill: impl FnOnce(&Path) -> Result<()>) -> Result<Self> {
        let (home, port) = (Scratch::new()?, free_port()?);
        account::hand_over(home.path())?;
        fill(home.path())?;
        account::hand_over(home.path())?;
        let postmaster = start_postmaster(home.path(), port, None)?;
        Ok(Self {
            address: format!("127.0.0.1:{port}"),
            port,
            postmaster,
            fillable_database: None,
            home,
        })
    }

    /// The superuser's name: `postgres`, unless the user who runs the tests has that name.
    pub fn superuser() -> Result<&'static str> {
        Ok(if account::user_name()? == "postgres" { "supervisor" } else { "postgres" })
    }

    /// The role that owns the database.
    pub fn owner() -> Result<&'static str> {
        account::user_name()
    }

    /// Where clients connect: `127.0.0.1:PORT`.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Runs `sql` as the superuser. Returns a line for each row, with `|` between its values.
    pub fn psql(&self, sql: &str) -> Result<String> {
        stdout_of(self.psql_command()?.args(["--command", sql]))
    }

    /// The command behind [`psql`](Self::psql). A later `--username` or `--dbname` wins.
    pub fn psql_command(&self) -> Result<Command> {
        let mut psql = self.client("psql")?;
        psql.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only"]);
        psql.args(["--set=ON_ERROR_STOP=1", "--dbname", Self::DATABASE]);
        Ok(psql)
    }

    fn client(&self, name: &str) -> Result<Command> {
        let mut client = Installation::get()?.command(name);
        client
            .env("PGSSLMODE", "disable")
            .env("PGCLIENTENCODING", "UTF8")
            .args(["--host=127.0.0.1", "--no-password", "--username", Self::superuser()?])
            .arg(format!("--port={}", self.port));
        Ok(client)
    }

    /// Adds a role that may log in, and has no other right.
    pub fn add_user(&self, name: &str, password: &str) -> Result<()> {
        let (name, password) = (name.replace('"', "\"\""), password.replace('\'', "''"));
        self.psql(&format!(r#"CREATE ROLE "{name}" LOGIN PASSWORD '{password}'"#)).map(drop)
    }

    /// Sends SIGKILL to all its processes, and returns once they are gone.
    pub fn kill(&mut self) -> Result<()> {
        self.postmaster.kill()
    }

    /// Shuts it down in order. The standbys that follow it then have all that it committed.
    pub fn shut_down(&mut self) -> Result<()> {
        self.postmaster.shut_down()
    }

    /// Kills it if it runs, and starts it on the same address and data.
    pub fn restart(&mut self) -> Result<()> {
        self.kill()?;
        self.postmaster = start_postmaster(self.home.path(), self.port, self.fillable_database)?;
        Ok(())
    }

    /// Sends SIGSTOP to all its processes, and returns once they have stopped.
    pub fn pause(&mut self) -> Result<()> {
        self.postmaster.pause()
    }

    /// Sends SIGCONT to all its processes.
    pub fn resume(&mut self) -> Result<()> {
        self.postmaster.resume()
    }

    /// All that it has logged since it last started.
    pub fn log(&self) -> String {
        self.postmaster.process.log()
    }

    /// Writes a base backup to `folder`, which must be empty or missing.
    pub fn back_up(&self, folder: &Path) -> Result<()> {
        stdout_of(&mut self.base_backup(folder)?).map(drop)
    }

    fn base_backup(&self, folder: &Path) -> Result<Command> {
        let mut command = self.client("pg_basebackup")?;
        command.args(["--checkpoint=fast", "--no-sync", "--no-manifest", "--pgdata"]).arg(folder);
        Ok(command)
    }

    /// Kills it, and starts it at the same address on a copy of a [backup](Self::back_up).
    pub fn restore(&mut self, backup: &Path) -> Result<()> {
        self.replace_data(|home| {
            stdout_of(Command::new("cp").arg("-R").arg(backup).arg(home.join(DATA))).map(drop)
        })
    }

    /// Kills it, and starts a new server with the default settings at the same address.
    pub fn wipe(&mut self) -> Result<()> {
        self.replace_data(|home| Setup::default().create(home))
    }

    fn replace_data(&mut self, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        self.kill()?;
        fs::remove_dir_all(self.home.path().join(DATA))?;
        fill(self.home.path())?;
        account::hand_over(self.home.path())?;
        self.restart()
    }
}

fn start_postmaster(home: &Path, port: u16, fillable_database: Option<u32>) -> Result<Postmaster> {
    let mut command = account::server_command("postgres", home)?;
    command.args(["-D", DATA, "-p", &port.to_string()]);
    if let Some(database) = fillable_database {
        command = full_disk::traced(&command, home, database)?;
    }
    Postmaster::start(&mut command, &home.join(DATA))
}
