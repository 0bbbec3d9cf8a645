use std::fs;

use cluster::{Cluster, JoinRefusal, Records};
use replica_log::{Error, ReplicaLog};

use crate::rig::{Rig, patiently};

#[tokio::test]
async fn a_folder_serves_one_node_of_one_cluster_at_a_time() {
    let mut rig = Rig::with_topic(1, &[]).await;
    rig.produce(&["a"]).await;
    let folder = rig.folder(1);
    assert!(matches!(ReplicaLog::open(&folder), Err(Error::Locked { .. })));
    rig.crash(1).await;

    let error = ReplicaLog::open(&folder).unwrap().start(rig.cluster.node(2)).unwrap_err();
    assert!(error.to_string().contains("belongs to node 1, not to node 2"), "{error}");

    let other = Cluster::connect("memory://").await.unwrap();
    let _founder = other.node(7).join().await.unwrap();
    let running = ReplicaLog::open(&folder).unwrap().start(other.node(1)).unwrap();
    let outcome = patiently("the refusal", running.serve()).await;
    let Err(Error::Node(cluster::Error::Refused(refusal))) = outcome else { panic!("{outcome:?}") };
    assert!(matches!(refusal, JoinRefusal::WrongCluster { .. }));

    assert_eq!(rig.start(1).await, Records::Intact);
    assert_eq!(rig.values().await, ["a"]);
}

#[tokio::test]
async fn a_new_folder_may_have_lost_records_until_it_has_served_a_join() {
    let rig = Rig::new(&[]).await;
    let unserved = ReplicaLog::open(rig.folder(1)).unwrap().start(rig.cluster.node(1)).unwrap();
    drop(unserved);
    assert_eq!(ReplicaLog::open(rig.folder(1)).unwrap().records(), Records::MayBeLost);
}

#[tokio::test]
async fn an_unreadable_meta_file_is_refused_and_deleting_it_keeps_the_records() {
    let mut rig = Rig::with_topic(1, &[]).await;
    rig.produce(&["a"]).await;
    rig.crash(1).await;
    let meta = rig.folder(1).join("meta");

    fs::write(&meta, "replica-log 3\n").unwrap();
    let error = ReplicaLog::open(rig.folder(1)).unwrap_err();
    assert!(matches!(error, Error::NewerFormat { found: 3, supported: 2, .. }), "{error}");
    fs::write(&meta, "").unwrap();
    assert!(matches!(ReplicaLog::open(rig.folder(1)), Err(Error::DamagedMeta { .. })));

    fs::remove_file(&meta).unwrap();
    assert_eq!(rig.start(1).await, Records::MayBeLost);
    assert_eq!(rig.values().await, ["a"]);
}
