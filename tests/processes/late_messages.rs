//! Requests that belong to an earlier life or another term, and connections that break under one.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use integration_tests::{Cluster, Id, JOBS};
use test_servers::eventually;
use wire::messages::{
    AlterPartitionRequest, AlterPartitionRequestPartition, AlterPartitionRequestTopic, BrokerState,
    ControlledShutdownRequest, StopReplicaPartitionState, StopReplicaRequest,
    StopReplicaTopicState,
};
use wire::{ErrorCode, Request, Uuid};

on_real_stores!(
    an_isr_change_from_a_later_term_is_sent_elsewhere_and_not_refused,
    a_stop_or_a_shutdown_from_an_earlier_life_is_refused,
    a_stop_with_an_old_leader_epoch_deletes_nothing,
    an_order_that_is_lost_with_its_connection_is_sent_again,
);

fn call<R: Request>(cluster: &Cluster, to: Id, request: &R) -> Result<R::Response> {
    let port = &cluster.tree()?.json(&format!("/brokers/ids/{to}"))?["port"];
    integration_tests::call(&format!("127.0.0.1:{port}"), request)
}

fn await_that(what: &str, holds: impl Fn() -> bool) -> Result<()> {
    eventually(what, || holds().then_some(()).context("not yet"))
}

/// Deletes the first partitions of `jobs`, each under its own leader epoch.
fn stop(controller_epoch: i32, broker_epoch: i64, leader_epochs: &[i32]) -> StopReplicaRequest {
    let delete = |(&leader_epoch, partition_index)| StopReplicaPartitionState {
        partition_index,
        leader_epoch,
        delete_partition: true,
        ..Default::default()
    };
    let topic_states = vec![StopReplicaTopicState {
        topic_name: "jobs".to_owned(),
        partition_states: leader_epochs.iter().zip(0..).map(delete).collect(),
        ..Default::default()
    }];
    let controller_id = 1;
    StopReplicaRequest {
        controller_id,
        controller_epoch,
        broker_epoch,
        topic_states,
        ..Default::default()
    }
}

/// Restarts node 2, which holds two partitions alone. Gives the registration of its earlier life.
fn bounce(cluster: &mut Cluster) -> Result<i64> {
    cluster.use_disks()?;
    cluster.form(&[1, 2])?;
    cluster.create_topic("jobs", &[&[2], &[2]])?;
    let former = cluster.tree()?.registration(2)?;
    cluster.stop(2)?;
    cluster.start(&[2])?;
    cluster.tree_when_settled(2)?;
    Ok(former)
}

fn an_isr_change_from_a_later_term_is_sent_elsewhere_and_not_refused(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.form(&[1, 2])?;
    cluster.create_topic("jobs", &[&[2, 1]])?;
    let tree = cluster.tree()?;
    let broker_epoch = tree.registration(2)?;
    let topic_id = Uuid(BASE64_URL_SAFE_NO_PAD.decode(tree.topic_id("jobs")?)?[..].try_into()?);
    let verdict = |leader_epoch, partition_epoch| {
        let partitions = vec![AlterPartitionRequestPartition {
            leader_epoch,
            partition_epoch,
            new_isr_with_epochs: vec![BrokerState {
                broker_id: 2,
                broker_epoch,
                ..Default::default()
            }],
            ..Default::default()
        }];
        let topics =
            vec![AlterPartitionRequestTopic { topic_id, partitions, ..Default::default() }];
        let request =
            AlterPartitionRequest { broker_id: 2, broker_epoch, topics, ..Default::default() };
        let response = call(cluster, 1, &request)?;
        let own = response.topics.first().and_then(|topic| topic.partitions.first());
        anyhow::Ok(own.map_or(response.error_code, |partition| partition.error_code))
    };
    assert_eq!(verdict(1, 0)?, ErrorCode::NOT_CONTROLLER);
    assert_eq!(verdict(0, 1)?, ErrorCode::NOT_CONTROLLER);
    assert_eq!(verdict(0, 0)?, ErrorCode::NONE);
    Ok(())
}

fn a_stop_or_a_shutdown_from_an_earlier_life_is_refused(cluster: &mut Cluster) -> Result<()> {
    let broker_epoch = bounce(cluster)?;
    let state = cluster.tree()?.state(JOBS)?;

    let late_stop = stop(1, broker_epoch, &[state.leader_epoch]);
    assert_eq!(call(cluster, 2, &late_stop)?.error_code, ErrorCode::STALE_BROKER_EPOCH);
    let shutdown = ControlledShutdownRequest { broker_id: 2, broker_epoch, ..Default::default() };
    assert_eq!(call(cluster, 1, &shutdown)?.error_code, ErrorCode::STALE_BROKER_EPOCH);

    let tree = cluster.tree_when_settled(2)?;
    assert_eq!(tree.state(JOBS)?, state);
    tree.lacks("/regent/leaving/2")
}

fn a_stop_with_an_old_leader_epoch_deletes_nothing(cluster: &mut Cluster) -> Result<()> {
    bounce(cluster)?;
    let (tree, disk) = (cluster.tree()?, cluster.disk(2).context("it has no disk")?);
    let topic_id = tree.topic_id("jobs")?;
    let [spared, doomed] = [0, 1].map(|number| disk.join(format!("{topic_id}-{number}")));
    await_that("both logs", || spared.exists() && doomed.exists())?;

    // It comes from a later controller, so that nothing but the leader epoch can stop it.
    let epochs = [tree.state(JOBS)?.leader_epoch - 1, tree.state(("jobs", 1))?.leader_epoch];
    let response = call(cluster, 2, &stop(2, tree.registration(2)?, &epochs))?;
    assert_eq!(response.error_code, ErrorCode::NONE);
    await_that("the stop in the present epoch", || !doomed.exists())?;
    assert!(spared.exists());
    Ok(())
}

fn an_order_that_is_lost_with_its_connection_is_sent_again(cluster: &mut Cluster) -> Result<()> {
    let port = cluster.proxy_port(2)?;
    cluster.form(&[1, 2])?;
    let registration = cluster.tree()?.registration(2)?;

    // The controller's write succeeds, and the cut then loses it.
    port.black_hole_at("jobs");
    cluster.store.put_topic("jobs", &[&[2, 1]])?;
    await_that("the order to be sent", || port.has_recorded("jobs"))?;
    port.cut();
    port.heal();

    let tree = cluster.await_health()?;
    assert_eq!((tree.state(JOBS)?.leader, tree.registration(2)?), (2, registration));
    Ok(())
}
