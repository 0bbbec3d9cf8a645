//! A service on the `replication` crate, written as a user would write it.

mod client;
mod lists;
mod node;

use std::io;

use anyhow::Result;
use clap::Subcommand;
use cluster::{Cluster, NewTopic};

pub(crate) use self::lists::{INSTALLED, Plant};

pub(crate) const TOPIC: &str = "lists";
pub(crate) const SHARDS: usize = 3;

/// The processes that the driver starts.
#[derive(Debug, Subcommand)]
pub(crate) enum Part {
    #[command(hide = true)]
    Node(node::Args),
    #[command(hide = true)]
    CreateTopic { store: String },
    /// Calls the service until SIGTERM.
    #[command(hide = true)]
    Client(client::Args),
    /// Reads these keys for the last time.
    #[command(hide = true)]
    Audit {
        #[command(flatten)]
        args: client::Args,
        keys: Vec<String>,
    },
}

impl Part {
    #[tokio::main]
    pub(crate) async fn run(self) -> Result<()> {
        tracing_subscriber::fmt().with_writer(io::stderr).with_ansi(false).init();
        match self {
            Self::Node(args) => node::run(args).await,
            Self::CreateTopic { store } => {
                let topic = NewTopic::spread(TOPIC, SHARDS.try_into()?, 3).keyed();
                Cluster::connect(&store).await?.admin().await?.create_topic(topic).await?;
                Ok(())
            }
            Self::Client(args) => client::run(args).await,
            Self::Audit { args, keys } => client::audit(args, &keys).await,
        }
    }
}
