//! Sessions behind etcd's `grpc-proxy`, which ends a stream once its request side is closed.

use std::time::Duration;

use coord_api::{Op, Select, SessionState};
use test_servers::Etcd;

use crate::{LONG, changed, connect, path, soon};

#[tokio::test]
async fn a_session_is_renewed_and_watches_until_its_holder_goes() {
    let etcd = Etcd::start().unwrap();
    let (_proxy, address) = etcd.start_grpc_proxy().unwrap();
    let watcher = connect(&address, LONG).await;
    let mut watch = watcher.watch(Select::Node(path("/e"))).await.unwrap();
    let holder = connect(&address, Duration::from_secs(4)).await;
    holder.commit(&[Op::create_ephemeral(path("/e"), "")]).await.unwrap();
    assert_eq!(soon(watch.next()).await, Some(changed("/e")));

    let mut state = holder.state();
    soon(state.changed()).await.unwrap();
    assert_ne!(*state.borrow(), SessionState::Ended);

    // The proxy renews a lease by itself for as long as a stream for it is open.
    drop(holder);
    assert_eq!(soon(watch.next()).await, Some(changed("/e")));
}
