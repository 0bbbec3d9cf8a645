//! A session's use of one of its connections.

use std::sync::Arc;

use coord_api::StoreError;
use zookeeper_client::{self as zk, Client};

use crate::connection::Connection;
use crate::link::Link;

/// Calls that belong together, such as a `sync` and the reads behind it, are made on one channel.
pub(crate) struct Channel<'a> {
    pub(crate) link: &'a Link,
    connection: Arc<Connection>,
}

impl<'a> Channel<'a> {
    pub(crate) fn new(link: &'a Link, connection: Arc<Connection>) -> Self {
        Self { link, connection }
    }

    pub(crate) fn into_connection(self) -> Arc<Connection> {
        self.connection
    }

    /// Await its calls through [`Self::during`]: once the channel is lost, nothing answers them.
    pub(crate) fn client(&self) -> &Client {
        &self.connection.client
    }

    /// Runs `call`, unless the connection is lost or the session ends first.
    pub(crate) async fn during<T>(&self, call: impl Future<Output = T>) -> Result<T, StoreError> {
        let unless_lost = async {
            tokio::select! {
                biased;
                outcome = call => Ok(outcome),
                () = self.link.left(&self.connection) => {
                    Err(self.link.failure("finish a call", &zk::Error::ConnectionLoss))
                }
            }
        };
        self.link.life.during(unless_lost).await?
    }
}
