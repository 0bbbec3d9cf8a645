//! `regent completions` and `regent man`, which are made from the same definitions as `--help`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, output};

#[derive(Debug, clap::Args)]
pub(crate) struct Completions {
    /// The shell that is to read it
    #[arg(ignore_case = true)]
    shell: Shell,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Man {
    /// The folder to write them to, such as ~/.local/share/man/man1
    dir: PathBuf,
}

impl Completions {
    pub(crate) fn run(self) -> Result<()> {
        // Given the pipe itself, this would panic when its reader goes.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "regent", &mut script);
        output::print(String::from_utf8_lossy(&script))
    }
}

impl Man {
    pub(crate) fn run(self) -> Result<()> {
        fs::create_dir_all(&self.dir)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.dir))
            .with_context(|| format!("cannot write man pages to {}", self.dir.display()))
    }
}
