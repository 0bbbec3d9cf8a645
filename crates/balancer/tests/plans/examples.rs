use balancer::PlanError;
use replica_fsm::TopicId;

use crate::support::{Cluster, assignment, id};

#[test]
fn a_new_broker_takes_its_share_of_every_topic() {
    let lists: Vec<_> = (0..48).map(|nth| vec![nth % 3]).collect();
    let before = Cluster { racks: vec![0; 4], lists, topics: 4, ..Cluster::default() };
    let after = before.rebalanced();
    assert_eq!(after.replicas(), [12; 4]);
    for topic in 0..4 {
        let lists = after.lists.iter().skip(topic).step_by(4).cloned().collect();
        assert_eq!(Cluster { lists, ..after.clone() }.replicas(), [3; 4], "topic {topic}");
    }
}

#[test]
fn leaders_are_evened_out_without_a_copy() {
    let before = Cluster::new(&[0; 3], &[&[0, 1, 2], &[0, 1, 2], &[0, 1, 2]]);
    let plan = before.layout().rebalance().unwrap();
    assert_eq!((plan.moves.len(), plan.copies), (2, 0));
    assert_eq!(before.after(&plan).leaders(), [1; 3]);
}

#[test]
fn leaders_go_down_a_chain_where_no_single_change_helps() {
    let before = Cluster::new(&[0; 3], &[&[0, 1], &[0, 1], &[1, 2], &[2], &[0], &[1]]);
    assert_eq!(before.rebalanced().leaders(), [2; 3]);
}

#[test]
fn racks_come_before_even_counts() {
    let before = Cluster::new(&[1, 1, 1, 2], &[&[0, 1], &[1, 2], &[2, 0]]);
    let plan = before.layout().rebalance().unwrap();
    assert_eq!(before.after(&plan).replicas(), [1, 1, 1, 3]);
    assert_eq!((plan.copies, plan.racks_gained), (3, 3));
    let racks: Vec<_> = plan.racks().into_values().map(|it| it.map(|it| it.replicas)).collect();
    assert_eq!(racks, [[6, 3], [0, 3]]);
}

#[test]
fn two_and_two_never_become_three_and_one() {
    let before = Cluster::new(&[1, 1, 2, 2, 1], &[&[0, 1, 2, 3][..]; 6]);
    assert_eq!(before.rebalanced().replicas(), [4, 4, 6, 6, 4]);
}

#[test]
fn a_move_under_way_counts_where_it_ends_and_is_left_alone() {
    let cluster = Cluster::new(&[0; 3], &[&[0], &[0], &[2]]);
    let mut layout = cluster.layout();
    let moving = assignment(&[0]).towards(&assignment(&[1]));
    layout.add_partition(cluster.name(0), TopicId([1; 16]), &moving, true);
    let plan = layout.rebalance().unwrap();
    assert_eq!((plan.moves.len(), plan.left_alone), (0, 1));

    // A drain of its target takes it on from there.
    let plan = layout.drain([id(1)]).unwrap();
    assert_eq!(plan.moves.iter().map(|it| &it.from).collect::<Vec<_>>(), [&assignment(&[1])]);
}

#[test]
fn draining_a_whole_rack_says_what_spread_it_costs() {
    let plan = Cluster::new(&[1, 1, 2], &[&[0, 2]]).layout().drain([id(2)]).unwrap();
    assert_eq!((&plan.moves[0].to, plan.racks_lost), (&assignment(&[0, 1]), 1));
}

#[test]
fn a_drain_that_cannot_end_well_is_refused() {
    let mut cluster = Cluster::new(&[0; 4], &[&[0, 1]]);
    let partition = cluster.name(0);
    let refusal = |cluster: &Cluster, brokers: &[usize]| {
        cluster.layout().drain(brokers.iter().copied().map(id)).err()
    };
    assert_eq!(refusal(&cluster, &[7]), Some(PlanError::UnknownBroker(id(7))));
    let too_few = PlanError::TooFewBrokers { partition: partition.clone(), factor: 2, left: 1 };
    assert_eq!(refusal(&cluster, &[0, 2, 3]), Some(too_few));

    let mut unled = cluster.layout();
    unled.add_partition(partition.clone(), TopicId([1; 16]), &assignment(&[0, 1]), false);
    assert_eq!(unled.drain([id(0)]), Err(PlanError::Leaderless(partition.clone())));

    cluster.down.insert(1);
    assert_eq!(refusal(&cluster, &[0]), Some(PlanError::ReplicaDown { partition, broker: id(1) }));
    assert_eq!(refusal(&cluster, &[0, 1]), None);
}

#[test]
fn racks_on_only_some_brokers_are_refused_unless_those_without_are_drained() {
    let layout = Cluster::new(&[1, 2, 0], &[&[2]]).layout();
    assert_eq!(layout.rebalance(), Err(PlanError::MissingRack(id(2))));
    assert_eq!(layout.drain([id(2)]).unwrap().copies, 1);
}
