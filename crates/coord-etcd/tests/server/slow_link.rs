//! A read that takes longer than the session's timeout.

use std::time::Duration;

use coord_api::{Op, Select};
use test_servers::{Etcd, Proxy};

use crate::{LONG, connect, path, soon};

#[tokio::test]
async fn renewals_do_not_wait_behind_a_large_read() {
    let etcd = Etcd::start().unwrap();
    let writer = connect(etcd.address(), LONG).await;
    for index in 0..4 {
        let znode = Op::create(path(&format!("/t/{index}")), vec![0; 500_000]);
        writer.commit(&[znode]).await.unwrap();
    }
    let proxy = Proxy::start(etcd.address()).unwrap();
    proxy.throttle_replies(300_000);

    let session = connect(proxy.address(), Duration::from_secs(4)).await;
    let read = soon(session.read(&[Select::children(path("/t"))])).await;
    assert_eq!(read.map(|znodes| znodes.len()), Ok(4));
}
