//! `cargo xtask upgrade`.

use std::ffi::OsString;
use std::path::{self, PathBuf};

use anyhow::{Result, ensure};

use crate::released::{self, Profile};
use crate::suite;

pub(crate) fn run(released: Option<PathBuf>, store: Option<OsString>) -> Result<String> {
    let released = match released {
        Some(program) => path::absolute(program)?,
        None => released::build("regent", Profile::Debug)?,
    };
    ensure!(released.is_file(), "there is no program at {}", released.display());
    let mut args = vec![released.into()];
    if let Some(store) = store {
        args.extend(["--store".into(), store]);
    }
    suite::run("integration-tests", "upgrade", &args)
}
