//! `regent undrain`

use std::fmt;

use anyhow::{Context, Result};
use cluster::BrokerId;
use serde::Serialize;

use crate::client::Client;

#[derive(Debug, clap::Args)]
pub(crate) struct Undrain {
    /// The drained broker
    #[arg(long, value_name = "ID", value_parser = clap::value_parser!(i32).range(0..))]
    broker: i32,
    #[command(flatten)]
    client: Client,
}

#[derive(Serialize)]
struct Undrained {
    broker: BrokerId,
    was_drained: bool,
}

impl Undrain {
    pub(crate) async fn run(self) -> Result<()> {
        let (admin, broker) = (self.client.connect().await?, BrokerId(self.broker));
        let was_drained = admin.balancing().await?.drained.contains(&broker);
        admin
            .undrain(broker)
            .await
            .with_context(|| format!("cannot let broker {broker} back in"))?;
        self.client.format.print(&Undrained { broker, was_drained })
    }
}

impl fmt::Display for Undrained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let broker = self.broker;
        if self.was_drained {
            writeln!(f, "Broker {broker} is back in. Run `regent rebalance` to give it replicas.")
        } else {
            writeln!(f, "Broker {broker} is not drained.")
        }
    }
}
