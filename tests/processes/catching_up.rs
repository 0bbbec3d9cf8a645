//! What an orchestrator is told while a replica is still copying its leader's log.

use anyhow::Result;
use integration_tests::{BYSTANDER, Cluster, JOBS, Kind, Scrape, SlowLink, same};
use test_servers::eventually;

on_real_stores!(a_node_is_ready_only_once_its_replicas_have_caught_up);

/// Leaves node 2 running, and unable to catch up with node 1 until the link is opened.
fn fall_behind(cluster: &mut Cluster) -> Result<SlowLink> {
    let link = SlowLink::before(cluster, 1)?;
    cluster.set_flags(2, Scrape::FLAGS)?;
    cluster.form_with_disks(&[1, 2])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;
    cluster.stop(2)?;
    cluster.await_state(JOBS, 1, &[1])?;
    cluster.await_agreement()?;
    cluster.clients().kcat_produce("-t jobs -X acks=all", SlowLink::HEAVY)?;

    cluster.start(&[2])?;
    link.await_stall()?;
    assert_eq!(cluster.tree_when_settled(BYSTANDER)?.state(JOBS)?.isr, [1]);
    Ok(link)
}

fn a_node_is_ready_only_once_its_replicas_have_caught_up(cluster: &mut Cluster) -> Result<()> {
    let link = fall_behind(cluster)?;
    let records = cluster.write("jobs")?;
    assert_eq!(Scrape::readiness(&cluster.log(2))?, 503, "it is ready outside the ISR");

    // A rolling restart goes on to the next node as soon as this one is ready.
    link.open();
    eventually("node 2 to be ready", || same(&Scrape::readiness(&cluster.log(2))?, &200))?;
    assert!(cluster.tree()?.state(JOBS)?.isr.contains(&2));
    cluster.stop(1)?;
    cluster.await_whole(&[2], &records)
}

/// It waits out the handover's deadline, in which the store plays no part.
#[test]
fn a_leader_that_cannot_hand_over_to_a_live_replica_exits_with_a_failure() {
    Cluster::run(Kind::Etcd, |cluster| {
        let link = fall_behind(cluster)?;
        let records = cluster.write("jobs")?;
        cluster.terminate(1)?;
        cluster.await_failure(1)?;
        cluster.check_leaderless()?;

        link.open();
        cluster.start(&[1])?;
        cluster.await_whole(&[1, 2], &records)
    });
}
