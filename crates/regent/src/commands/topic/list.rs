//! `regent topic list`

use std::fmt;

use anyhow::Result;
use cluster::TopicName;
use serde::Serialize;

use crate::client::{Client, complete_metadata};

#[derive(Debug, Serialize)]
pub(super) struct Names {
    topics: Vec<TopicName>,
}

pub(super) async fn run(client: &Client) -> Result<Names> {
    let metadata = complete_metadata(&client.connect().await?).await?;
    Ok(Names { topics: metadata.topics.into_keys().collect() })
}

impl fmt::Display for Names {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.topics.iter().try_for_each(|name| writeln!(f, "{name}"))
    }
}
