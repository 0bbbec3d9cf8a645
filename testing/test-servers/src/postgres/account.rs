//! Who runs a server. PostgreSQL refuses root, so root's tests run it as `nobody`.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, OnceLock, PoisonError};

use anyhow::Result;

use crate::stdout_of;
use crate::tools::Installation;

const NOBODY: u32 = 65_534;

pub(super) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The name of the user who runs the tests.
pub(super) fn user_name() -> Result<&'static str> {
    static NAME: OnceLock<String> = OnceLock::new();
    if let Some(name) = NAME.get() {
        return Ok(name);
    }
    let name = stdout_of(Command::new("id").arg("-un"))?;
    Ok(NAME.get_or_init(|| name.trim_end().to_owned()))
}

/// A command for one of PostgreSQL's programs, run in `home` by the server's user.
pub(super) fn server_command(name: &str, home: &Path) -> Result<Command> {
    let mut command = as_server(installation()?.command(name));
    command.current_dir(home);
    Ok(command)
}

/// Gives `folder` and all that is in it to the server's user alone.
pub(super) fn hand_over(folder: &Path) -> Result<()> {
    if is_root() {
        stdout_of(Command::new("chown").arg("-R").arg(format!("{NOBODY}:{NOBODY}")).arg(folder))?;
    }
    stdout_of(Command::new("chmod").args(["-R", "go="]).arg(folder)).map(drop)
}

fn as_server(mut command: Command) -> Command {
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// An installation that the server's user can run. The shelf may be below root's home.
fn installation() -> Result<&'static Installation> {
    static COPY: OnceLock<Option<Installation>> = OnceLock::new();
    static COPYING: Mutex<()> = Mutex::new(());
    let found = Installation::get()?;
    let _turn = COPYING.lock().unwrap_or_else(PoisonError::into_inner);
    if COPY.get().is_none() {
        let runs = stdout_of(as_server(found.command("postgres")).arg("--version")).is_ok();
        let copy = if runs { None } else { Some(found.public_copy()?) };
        COPY.get_or_init(|| copy);
    }
    Ok(COPY.get().and_then(Option::as_ref).unwrap_or(found))
}
