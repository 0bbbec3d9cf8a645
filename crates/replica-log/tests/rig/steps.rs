//! What tests do with a rig: harm its brokers, and look at its partition.
#![allow(clippy::unwrap_used, reason = "a failed step fails the test")]

use cluster::PartitionInfo;
use test_servers::PATIENCE;

use crate::rig::{Rig, patiently};

impl Rig {
    /// With brokers 1 to `count`, and one partition on all of them that broker 1 leads.
    pub(crate) async fn with_topic(count: i32, overrides: &[(&str, &str)]) -> Self {
        Self::new(overrides).await.add_topic(count).await
    }

    /// Drops a broker, whose session is left to run out.
    pub(crate) async fn kill(&mut self, id: i32) {
        let (_, serving) = self.brokers.remove(&id).unwrap();
        serving.abort();
        assert!(serving.await.unwrap_err().is_cancelled());
    }

    /// Kills a broker, and waits until the controller has noticed.
    pub(crate) async fn crash(&mut self, id: i32) {
        self.kill(id).await;
        let gone = self.controller().metadata_where(|it| it.node(id.into()).is_none());
        patiently("a session to end", gone).await.unwrap();
    }

    pub(crate) async fn produce(&self, values: &[&str]) -> i64 {
        self.client().await.produce(0, values).await.unwrap().0
    }

    /// The committed values of partition 0, each at the index of its offset.
    pub(crate) async fn values(&self) -> Vec<String> {
        let records = self.client().await.read(0, 0).await.unwrap();
        assert!(records.iter().zip(0..).all(|(record, nth)| record.offset.0 == nth));
        records.into_iter().map(|it| String::from_utf8(it.value.unwrap().into()).unwrap()).collect()
    }

    /// Waits until the controller and every broker see partition 0 pass `test`.
    pub(crate) async fn until(&self, test: impl Fn(&PartitionInfo) -> bool) -> PartitionInfo {
        let mut seen = None;
        for node in self.brokers.values().map(|(node, _)| node).chain([self.controller()]) {
            let passed = node.metadata_where(|metadata| {
                seen = metadata.partitions().next().cloned();
                seen.as_ref().is_some_and(&test)
            });
            let outcome = tokio::time::timeout(PATIENCE, passed).await;
            assert!(matches!(outcome, Ok(Ok(_))), "node {} is stuck at {seen:?}", node.id());
        }
        seen.unwrap()
    }
}
