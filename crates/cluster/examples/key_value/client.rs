//! Sends each request to its key's leader, and again if that fails.

use std::time::Duration;

use anyhow::{Context, Result};
use cluster::{Route, Routes};
use tokio::time::timeout;

use super::protocol::{ADDRESS, RETRY_PAUSE, Reply, Request, call};

const PATIENCE: Duration = Duration::from_mins(1);

#[derive(Debug)]
pub(super) struct Client {
    routes: Routes,
}

impl Client {
    pub(super) fn new(routes: Routes) -> Self {
        Self { routes }
    }

    /// A try whose outcome is unknown is repeated, so a put may be applied more than once.
    pub(super) async fn put(&mut self, key: &str, value: &str) -> Result<()> {
        self.send(key, Request::Put { key: key.to_owned(), value: value.to_owned() })
            .await
            .map(drop)
    }

    pub(super) async fn get(&mut self, key: &str) -> Result<Option<String>> {
        self.send(key, Request::Get { key: key.to_owned() }).await
    }

    pub(super) async fn route(&mut self, key: &str) -> Route {
        loop {
            match self.routes.route(self.routes.partition_for(key.as_bytes())) {
                Some(route) => return route,
                None => self.routes.changed().await,
            }
        }
    }

    async fn send(&mut self, key: &str, request: Request) -> Result<Option<String>> {
        let topic = self.routes.topic_id().context("the topic is deleted")?;
        let shard = (topic, self.routes.partition_for(key.as_bytes()));
        let mut last_failure = None;
        let tries = async {
            loop {
                match call(self.route(key).await.address(ADDRESS), shard, &request).await {
                    Ok(Reply::Value(value)) => return value,
                    failure => last_failure = Some(failure),
                }
                let _ = timeout(RETRY_PAUSE, self.routes.changed()).await;
            }
        };
        let outcome = timeout(PATIENCE, tries).await;
        outcome.with_context(|| format!("no leader took {key}; the last said {last_failure:?}"))
    }
}
