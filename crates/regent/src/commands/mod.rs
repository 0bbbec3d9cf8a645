//! One module for each command.

mod node;
mod up;

use anyhow::Result;

use crate::exit::Exit;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Run a small cluster in this process, to try things out
    Up(up::Up),
    /// Run one node
    Node(node::Node),
}

impl Command {
    pub(crate) async fn run(self) -> Result<Exit> {
        match self {
            Self::Up(up) => up.run().await,
            Self::Node(node) => node.run().await,
        }
    }

    pub(crate) fn default_log_filter(&self) -> &'static str {
        match self {
            Self::Node(_) => "info",
            Self::Up(_) => up::LOG_FILTER,
        }
    }
}
