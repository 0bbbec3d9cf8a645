use std::num::NonZeroU16;

use balancer::{BalancePlan, PlanError};
use replica_fsm::TopicId;

use crate::support::{Cluster, assignment, id};

fn resize(cluster: &Cluster, factor: u16) -> Result<BalancePlan, PlanError> {
    let factor = NonZeroU16::new(factor).unwrap();
    cluster.layout().set_replication_factor(&cluster.name(0).topic, factor)
}

#[test]
fn raising_keeps_every_replica_and_adds_in_other_racks() {
    let before = Cluster::new(&[1, 1, 2, 2], &[&[0], &[1], &[2], &[3]]);
    let plan = resize(&before, 2).unwrap();
    assert_eq!(before.after(&plan).lists, [[0, 2], [1, 3], [2, 0], [3, 1]]);
    assert_eq!((plan.copies, plan.racks_gained), (4, 4));
    for broker in &plan.brokers {
        assert_eq!(
            (broker.before.replicas, broker.after.replicas, broker.after.leaders),
            (1, 2, 1)
        );
    }
}

#[test]
fn lowering_keeps_the_leader_and_the_racks() {
    let before = Cluster::new(&[1, 1, 2], &[&[0, 1, 2], &[1, 2, 0], &[2, 0, 1], &[2, 0, 1]]);
    let plan = resize(&before, 2).unwrap();
    let after = before.after(&plan);
    assert_eq!((plan.copies, plan.racks_lost), (0, 0));
    assert_eq!((after.replicas(), after.leaders()), (vec![2, 2, 4], before.leaders()));
}

#[test]
fn lowering_drops_what_is_down_and_then_what_is_drained() {
    let mut before = Cluster::new(&[0; 4], &[&[0, 1, 2, 3]]);
    before.down.insert(0);
    before.drained.insert(1);
    assert_eq!(before.after(&resize(&before, 3).unwrap()).lists, [[2, 1, 3]]);
    assert_eq!(before.after(&resize(&before, 2).unwrap()).lists, [[2, 3]]);
}

#[test]
fn other_topics_and_partitions_of_the_right_size_stay() {
    let before = Cluster { topics: 2, ..Cluster::new(&[0; 3], &[&[0], &[0], &[0, 1]]) };
    let after = before.after(&resize(&before, 2).unwrap());
    assert_eq!(after.lists, [vec![0, 2], vec![0], vec![0, 1]]);
}

#[test]
fn a_change_that_cannot_end_well_is_refused() {
    let mut cluster = Cluster::new(&[0; 3], &[&[0, 1]]);
    let (partition, one) = (cluster.name(0), NonZeroU16::MIN);
    let unknown = cluster.layout().set_replication_factor(&"other".parse().unwrap(), one);
    assert!(matches!(unknown, Err(PlanError::UnknownTopic(_))));
    assert!(matches!(
        resize(&cluster, 4),
        Err(PlanError::FactorExceedsBrokers { possible: 3, .. })
    ));
    assert!(matches!(resize(&cluster, u16::MAX), Err(PlanError::FactorExceedsLimit { .. })));

    let mut unled = cluster.layout();
    unled.add_partition(partition.clone(), TopicId([1; 16]), &assignment(&[0, 1]), false);
    let refusal = unled.set_replication_factor(&partition.topic, one);
    assert_eq!(refusal, Err(PlanError::Leaderless(partition.clone())));

    cluster.down.insert(1);
    assert_eq!(resize(&cluster, 3), Err(PlanError::KeptReplicaDown { partition, broker: id(1) }));
}
