//! One module for each command.

mod autopilot;
mod balance;
mod demo;
mod doctor;
mod elect;
mod explain;
mod maintenance;
mod node;
mod reassign;
mod reference;
mod replay;
mod status;
mod store;
#[cfg(feature = "takeover")]
mod takeover;
mod topic;
mod up;
mod what_if;

use anyhow::Result;

use crate::client::Client;
use crate::exit::Exit;
use crate::store_access::StoreAccess;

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
    Status(Client),
    /// Create, list, describe, alter and delete topics
    Topic(topic::Topic),
    /// Move partitions between nodes
    Reassign(reassign::Reassign),
    /// Even out replicas and leaders over the brokers and racks, in the fewest moves
    Rebalance(balance::Options),
    /// Move every replica off a broker, and give it nothing new
    Drain(balance::Drain),
    /// Let a drained broker be given replicas again
    Undrain(balance::Undrain),
    /// Drain a broker, dead or alive, and forget it
    Decommission(balance::Decommission),
    /// Get permission to stop a node, or give it back
    Maintenance(maintenance::Maintenance),
    /// See, preview and switch the repair and balancing that the controller does by itself
    Autopilot(autopilot::Autopilot),
    /// Hold leader elections
    Elect(elect::Elect),
    /// Say why a partition is as it is: its recent decisions, and what it waits for
    Explain(explain::Explain),
    /// Say what a failure of brokers or racks would do. Changes nothing
    WhatIf(what_if::WhatIf),
    /// Check the store against the invariants, and name each fault. Exits 3 if there is one
    Doctor(StoreAccess),
    /// Run a recording through the controller again, and check that it decides the same
    Replay(replay::Replay),
    /// Read or remove znodes, or back up and restore them all. Needs no running node
    #[command(subcommand)]
    Store(store::Store),
    /// Print the script with which a shell completes commands and flags
    Completions(reference::Completions),
    /// Write a man page for each command
    Man(reference::Man),
}

impl Command {
    pub(crate) async fn run(self) -> Result<Exit> {
        match self {
            Self::Up(up) => up.run().await,
            Self::Demo => demo::run().await,
            Self::Node(node) => node.run().await,
            #[cfg(feature = "takeover")]
            Self::Takeover(takeover) => return takeover.run().await,
            Self::Status(client) => return status::run(&client).await,
            Self::Topic(topic) => topic.run().await,
            Self::Reassign(reassign) => reassign.run().await,
            Self::Rebalance(options) => balance::rebalance(&options).await,
            Self::Drain(drain) => drain.run().await,
            Self::Undrain(undrain) => undrain.run().await,
            Self::Decommission(decommission) => decommission.run().await,
            Self::Maintenance(maintenance) => maintenance.run().await,
            Self::Autopilot(autopilot) => autopilot.run().await,
            Self::Elect(elect) => elect.run().await,
            Self::Explain(explain) => explain.run().await,
            Self::WhatIf(what_if) => return what_if.run().await,
            Self::Doctor(access) => return doctor::run(&access).await,
            Self::Replay(replay) => replay.run(),
            Self::Store(store) => store.run().await,
            Self::Completions(completions) => completions.run(),
            Self::Man(man) => man.run(),
        }?;
        Ok(Exit::Done)
    }

    pub(crate) fn default_log_filter(&self) -> &'static str {
        match self {
            Self::Node(_) => "info",
            #[cfg(feature = "takeover")]
            Self::Takeover(takeover) => takeover.default_log_filter(),
            Self::Up(_) => up::LOG_FILTER,
            Self::Demo => "error",
            _ => "warn",
        }
    }
}
