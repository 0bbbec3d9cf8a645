//! Clients that outlive every address that they started from.

use std::sync::Arc;
use std::time::Duration;

use cluster::{Cluster, NewTopic};
use coord_memory::MemoryStore;
use test_servers::free_port;

use crate::support::{PATIENCE, TOPIC, join, settings, soon};

#[tokio::test]
async fn a_router_and_an_admin_find_nodes_that_have_all_moved() {
    let cluster = Cluster::over(Arc::new(MemoryStore::new()));
    let start = || {
        let address = format!("127.0.0.1:{}", free_port().unwrap());
        join(cluster.node(1).settings(settings(&[])).listen(address))
    };
    let node = start().await;
    let admin = cluster.admin().await.unwrap().with_timeout(PATIENCE);
    admin.create_topic(NewTopic::spread(TOPIC, 1, 1)).await.unwrap();
    let mut routes = cluster.router().await.unwrap().topic(TOPIC).await.unwrap();

    soon(node.leave(Duration::ZERO)).await;
    let node = start().await;
    let endpoint = node.handle().endpoint();
    let found = async {
        while routes.route(0).is_none_or(|route| route.endpoint() != endpoint) {
            routes.changed().await;
        }
    };
    let ((), metadata) = tokio::join!(soon(found), admin.metadata());
    assert_eq!(&metadata.unwrap().nodes[0].endpoint, endpoint);
}
