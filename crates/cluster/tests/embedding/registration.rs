//! A registration that someone else has written to.

use coord_api::{Op, Store};
use znodes::Key;

use crate::support::{Lab, PATIENCE, join, soon};

/// As `zkCli`'s `set` does, this leaves the znode with its owner.
#[tokio::test]
async fn a_node_replaces_a_registration_that_was_overwritten() {
    let lab = Lab::new().await;
    let node = join(lab.broker(1)).await;
    let id = node.handle().id();
    let first = soon(lab.metadata_where(|it| it.node(id).is_some())).await.node(id).unwrap().epoch;

    let junk = Op::Set { path: Key::Broker(id).path(), data: "junk".into(), version: None };
    lab.store.connect(PATIENCE).await.unwrap().commit(&[junk]).await.unwrap();
    soon(lab.metadata_where(|it| it.node(id).is_some_and(|node| node.epoch > first))).await;
}
