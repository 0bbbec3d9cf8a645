//! One module for each command.

mod demo;
mod elect;
mod node;
mod reassign;
mod status;
mod store;
#[cfg(feature = "takeover")]
mod takeover;
mod topic;
mod up;

use anyhow::Result;

use crate::exit::Exit;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Run a small cluster in this process, to try things out
    Up(up::Up),
    /// Watch elections, failovers and both unclean settings on a real cluster, checking each step
    Demo,
    /// Run one node
    Node(node::Node),
    /// Experimental: be the controller of a Kafka 3.9 cluster on ZooKeeper, until stopped
    #[cfg(feature = "takeover")]
    Takeover(takeover::Takeover),
    /// Show the controller, the nodes and what is wrong. Exits 3 if the cluster is unhealthy
    Status(status::Status),
    /// Create, list, describe, alter and delete topics
    Topic(topic::Topic),
    /// Move partitions between nodes
    Reassign(reassign::Reassign),
    /// Hold leader elections
    Elect(elect::Elect),
    /// Read or remove znodes. Needs no running node
    #[command(subcommand)]
    Store(store::Store),
}

impl Command {
    pub(crate) async fn run(self) -> Result<Exit> {
        match self {
            Self::Up(up) => up.run().await,
            Self::Demo => demo::run().await,
            Self::Node(node) => node.run().await,
            #[cfg(feature = "takeover")]
            Self::Takeover(takeover) => takeover.run().await,
            Self::Status(status) => status.run().await,
            Self::Topic(topic) => topic.run().await,
            Self::Reassign(reassign) => reassign.run().await,
            Self::Elect(elect) => elect.run().await,
            Self::Store(store) => store.run().await,
        }
    }

    pub(crate) fn default_log_filter(&self) -> &'static str {
        match self {
            Self::Node(_) => "info",
            #[cfg(feature = "takeover")]
            Self::Takeover(_) => "info",
            Self::Up(_) => up::LOG_FILTER,
            Self::Demo => "error",
            _ => "warn",
        }
    }
}
