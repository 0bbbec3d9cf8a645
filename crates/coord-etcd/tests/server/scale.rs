//! More znodes than fit into one page or one default gRPC message.

use coord_api::{Notice, Op, Select};
use futures_util::{StreamExt, stream};
use test_servers::Etcd;

use crate::{LONG, connect, create, path, soon};

#[tokio::test]
async fn a_tree_of_several_pages_is_read_and_deleted_whole() {
    const TOPICS: usize = 201;
    const PARTITIONS: usize = 1_000;
    let etcd = Etcd::start().unwrap();
    let session = &*connect(etcd.address(), LONG).await;
    let state =
        |n| create(&format!("/t/{:03}/partitions/{}/state", n / PARTITIONS, n % PARTITIONS));
    let ops: Vec<_> = (0..TOPICS * PARTITIONS).map(state).collect();
    let write = async |batch| drop(session.commit(batch).await.unwrap());
    stream::iter(ops.chunks(session.limits().ops)).for_each_concurrent(8, write).await;

    let states = [Select::matching(path("/t"), ["*", "*/partitions/*/state"])];
    assert_eq!(session.read(&states).await.unwrap().len(), ops.len());
    assert_eq!(session.children(&path("/t")).await.unwrap().len(), TOPICS);

    session.commit(&[create("/t/200")]).await.unwrap();
    let mut topics = session.watch(Select::children(path("/t"))).await.unwrap();
    session.commit(&[Op::DeleteTree { path: path("/t") }]).await.unwrap();
    assert_eq!(soon(topics.next()).await, Some(Notice::Changed([path("/t/200")].into())));
    assert_eq!(session.read(&states).await.unwrap(), []);
}
