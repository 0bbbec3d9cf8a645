//! A new server's data folder: its settings, its roles and who may log in.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;

use super::{DATA, Postgres, account};
use crate::stdout_of;

/// With `mmap`, shared memory is in the data folder, and goes with it.
const SETTINGS: &str = "
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
max_connections = 400
shared_buffers = 32MB
dynamic_shared_memory_type = mmap
password_encryption = scram-sha-256
wal_keep_size = 128MB
";

/// What a server has beyond the defaults.
#[derive(Debug, Default)]
pub(super) struct Setup {
    /// Each is `name=value`.
    pub(super) settings: Vec<String>,
    /// Names in the data folder, with their contents.
    pub(super) files: Vec<(&'static str, Vec<u8>)>,
    pub(super) logs_in_by_certificate: bool,
}

impl Setup {
    /// Makes the data folder in `home`, which the server's user owns.
    pub(super) fn create(&self, home: &Path) -> Result<()> {
        let (superuser, user) = (Postgres::superuser()?, account::user_name()?);
        stdout_of(
            account::server_command("initdb", home)?
                .args(["--pgdata", DATA, "--username", superuser])
                .args(["--encoding=UTF8", "--locale=C", "--auth=reject", "--no-sync"])
                .env("TZ", "GMT"),
        )?;
        let data = home.join(DATA);
        let mut settings = File::options().append(true).open(data.join("postgresql.conf"))?;
        settings.write_all(SETTINGS.as_bytes())?;

        // Before the test's own settings, which may forbid it.
        let (input, mut typed) = io::pipe()?;
        writeln!(typed, r#"CREATE ROLE "{user}" LOGIN"#)?;
        writeln!(typed, r#"CREATE DATABASE {} OWNER "{user}""#, Postgres::DATABASE)?;
        drop(typed);
        stdout_of(
            account::server_command("postgres", home)?
                .args(["--single", "-F", "-D", DATA, "-c", "exit_on_error=on", "postgres"])
                .stdin(input),
        )?;

        for setting in &self.settings {
            let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
            writeln!(settings, "{name} = '{}'", value.replace('\'', "''"))?;
        }
        let by_certificate =
            if self.logs_in_by_certificate { "hostssl all all 127.0.0.0/8 cert" } else { "" };
        let logins = format!(
            "{by_certificate}\n\
             host all,replication \"{superuser}\",\"{user}\" 127.0.0.0/8 trust\n\
             host all all 127.0.0.0/8 scram-sha-256\n"
        );
        fs::write(data.join("pg_hba.conf"), logins)?;
        for (name, contents) in &self.files {
            fs::write(data.join(name), contents)?;
        }
        Ok(())
    }
}
