//! Events that touch everything at once.

use anyhow::{Result, ensure};
use integration_tests::{Cluster, Id, Kind, same};

on_real_stores!(more_elections_than_a_transaction_holds_cause_no_failover);

fn more_elections_than_a_transaction_holds_cause_no_failover(cluster: &mut Cluster) -> Result<()> {
    // A transaction has at most 128 operations on etcd, and 1,000 on ZooKeeper.
    let (topics, replicas) = (0..22, [&[2, 1] as &[Id]; 50]);
    cluster.form(&[1, 2])?;
    for nth in topics {
        cluster.store.put_topic(&format!("jobs{nth}"), &replicas)?;
    }
    assert!(cluster.await_agreement()?.partitions().count() > 1000);

    cluster.kill(2)?;
    cluster.await_departure(2)?;
    let tree = cluster.tree_when_settled(1)?;
    for partition in tree.partitions() {
        same(&tree.state(partition)?.leader, &1)?;
    }
    assert_eq!(tree.controller_epoch()?, 1);
    Ok(())
}

/// An etcd leader that has stalled can do this to nodes that are all healthy.
#[test]
fn revoking_every_lease_on_etcd_restarts_no_node() {
    Cluster::run(Kind::Etcd, |cluster| {
        cluster.store.use_own_server()?;
        cluster.form(&[1, 2, 3])?;
        cluster.create_topic("jobs", &[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]])?;
        let (before, etcd) = (cluster.tree()?, cluster.store.etcd()?.server);

        // The first line is a count.
        for lease in etcd.etcdctl(&["lease", "list"])?.lines().skip(1) {
            etcd.etcdctl(&["lease", "revoke", lease])?;
        }
        for id in [1, 2, 3] {
            cluster.await_registration(id, Some(before.registration(id)?))?;
        }
        ensure!(cluster.await_health()?.controller_epoch()? > 1);
        cluster.check_running()
    });
}
