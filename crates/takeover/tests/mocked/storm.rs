//! Clients that ask for a topic again the moment that its creation is undone.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use cluster::Cluster;
use coord_api::{
    CommitError, Committed, Limits, Op, Select, Session, SessionId, SessionState, Store,
    StoreError, Watch, ZPath, Znode,
};
use coord_memory::MemoryStore;
use serde_json::json;
use takeover::Takeover;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use crate::support::{ID, PATIENCE, Running, Site, any_port, state_path};

const WIDE: &str = "/brokers/topics/wide";

#[tokio::test]
async fn a_failover_does_not_wait_for_clients_to_give_up() -> Result<()> {
    let site = Site::new().await?;
    let one = site.broker(1, &[]).await?;
    site.broker(2, &[]).await?;
    site.put_topic("t", &[&[2, 1]]).await?;
    site.put_state("t", &[2, 1]).await?;
    let returns = Arc::new(Notify::new());
    let cluster = Cluster::over(Arc::new(Stormy(site.store.clone(), Arc::clone(&returns))));
    let _running = Running::start(Takeover::new(&cluster, ID, any_port()?), &one).await?;

    // Its factor of three passes a broker's check only because we are counted.
    site.session.commit(&[create_wide(ZPath::new(WIDE)?)]).await?;
    timeout(PATIENCE, returns.notified()).await?;
    site.delete("/brokers/ids/2").await?;
    site.sees(&state_path("t"), "/leader", json!(1)).await?;
    assert_eq!(site.get(&state_path("wide")).await?, None);

    site.broker(2, &[]).await?;
    site.broker(3, &[]).await?;
    site.sees(&state_path("wide"), "/leader_epoch", json!(0)).await
}

fn create_wide(path: ZPath) -> Op {
    let topic = json!({"topic_id": format!("{:A<22}", "wide"), "partitions": {"0": [1, 2, ID]}});
    Op::create(path, topic.to_string())
}

/// A store, or a session of it, in which the topic is back before its removal is reported.
/// Each return is announced.
#[derive(Debug)]
struct Stormy<T>(T, Arc<Notify>);

#[async_trait]
impl Store for Stormy<MemoryStore> {
    async fn connect(&self, timeout: Duration) -> Result<Arc<dyn Session>, StoreError> {
        Ok(Arc::new(Stormy(self.0.connect(timeout).await?, Arc::clone(&self.1))))
    }
}

#[async_trait]
impl Session for Stormy<Arc<dyn Session>> {
    async fn commit(&self, ops: &[Op]) -> Result<Committed, CommitError> {
        let committed = self.0.commit(ops).await?;
        for op in ops {
            if let Op::DeleteTree { path } = op
                && path.as_str() == WIDE
            {
                self.0.commit(&[create_wide(path.clone())]).await?;
                self.1.notify_one();
            }
        }
        Ok(committed)
    }

    fn id(&self) -> SessionId {
        self.0.id()
    }

    fn timeout(&self) -> Duration {
        self.0.timeout()
    }

    fn limits(&self) -> Limits {
        self.0.limits()
    }

    fn state(&self) -> watch::Receiver<SessionState> {
        self.0.state()
    }

    async fn read(&self, selects: &[Select]) -> Result<Vec<Znode>, StoreError> {
        self.0.read(selects).await
    }

    async fn children(&self, parent: &ZPath) -> Result<Vec<String>, StoreError> {
        self.0.children(parent).await
    }

    async fn watch(&self, select: Select) -> Result<Watch, StoreError> {
        self.0.watch(select).await
    }

    async fn close(&self) {
        self.0.close().await;
    }
}
