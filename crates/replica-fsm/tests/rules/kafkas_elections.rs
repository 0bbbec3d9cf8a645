//! Leaders and ISRs end as Kafka's do, with one epoch bump where Kafka may take several.

use replica_fsm::{BrokerId, Decision, ElectionType, LeaderEpoch, Reason, Rule, Unclean, Wait};

use crate::support::{World, assignment, led_by, row};

#[test]
fn a_new_partition_is_led_by_its_first_live_replica() {
    let mut world = World::new(&[3, 2, 1]);
    world.kill(3);
    let change = world.create().change.unwrap();
    assert_eq!(row(&change.state), (2, vec![2, 1], 0));
    assert_eq!(change.reason, Reason::Clean(Rule::NewPartition));
}

#[test]
fn a_new_partition_with_no_live_replica_gets_no_state() {
    let mut world = World::new(&[1]);
    world.kill(1);
    let decision = world.create();
    assert_eq!((decision.change, decision.wait), (None, Some(Wait::NoLiveReplica)));
}

#[test]
fn a_healthy_partition_is_left_alone() {
    assert_eq!(World::new(&[1, 2, 3]).decide(&led_by(2, &[3, 2])), Decision::default());
}

#[test]
fn a_dead_follower_leaves_the_isr() {
    let mut world = World::new(&[1, 2, 3]);
    world.kill(3);
    let change = world.change(&led_by(1, &[1, 2, 3]));
    assert_eq!((row(&change.state), change.reason), ((1, vec![1, 2], 1), Reason::FollowersLeft));
    assert_eq!(world.decide(&led_by(1, &[1, 2])).change, None);
}

#[test]
fn a_successor_is_found_in_assignment_order_and_the_isr_keeps_its_own() {
    let mut world = World::new(&[1, 2, 3]);
    world.kill(1);
    let change = world.change(&led_by(1, &[1, 3, 2]));
    assert_eq!(row(&change.state), (2, vec![3, 2], 1));
    assert_eq!(change.reason, Reason::Clean(Rule::Offline));
}

#[test]
fn an_in_sync_replica_wins_over_an_earlier_one_that_lags() {
    let mut world = World::new(&[1, 2, 3]);
    world.policy.unclean = Unclean::Allow;
    world.kill(1);
    assert_eq!(row(&world.change(&led_by(1, &[1, 3])).state), (3, vec![3], 1));
}

#[test]
fn the_last_in_sync_replica_stays_in_the_isr_and_is_waited_for() {
    let mut world = World::new(&[1, 2, 3]);
    world.kill(1);
    let waiting = world.change(&led_by(1, &[1])).state;
    assert_eq!(row(&waiting), (-1, vec![1], 1));
    let again = world.decide(&waiting);
    assert_eq!((again.change, again.wait), (None, Some(Wait::NoLiveReplicaInSync)));

    world.restart(1);
    assert_eq!(row(&world.change(&waiting).state), (1, vec![1], 2));
}

#[test]
fn an_unclean_leader_is_the_first_live_replica_alone_and_recovering() {
    let mut by_setting = World::new(&[1, 2, 3]);
    by_setting.kill(1);
    let mut on_request = by_setting.clone();
    by_setting.policy.unclean = Unclean::Allow;
    on_request.election_type = Some(ElectionType::Unclean);
    for world in [by_setting, on_request] {
        let change = world.change(&led_by(1, &[1]));
        assert_eq!((row(&change.state), change.state.recovering), ((2, vec![2], 1), true));
        assert_eq!(change.reason, Reason::Unclean { log_end: None });
        assert_eq!(change.state.last_unclean().unwrap().leader_epoch, LeaderEpoch(1));
    }
}

#[test]
fn the_controller_never_ends_a_recovery() {
    let mut world = World::new(&[1, 2]);
    let mut recovering = led_by(1, &[1]);
    recovering.recovering = true;
    world.restart(1);
    assert!(world.change(&recovering).state.recovering);
}

#[test]
fn a_preferred_election_keeps_the_isr_and_needs_the_first_replica_in_it() {
    let mut world = World::new(&[1, 2, 3]);
    world.election_type = Some(ElectionType::Preferred);
    let change = world.change(&led_by(3, &[3, 2, 1]));
    assert_eq!(row(&change.state), (1, vec![3, 2, 1], 1));
    assert_eq!(change.reason, Reason::Clean(Rule::Preferred));
    assert_eq!(world.decide(&led_by(3, &[3, 2])).change, None);
    assert_eq!(world.decide(&led_by(1, &[1, 2])).change, None);
}

#[test]
fn a_leader_that_is_moved_away_gives_way_to_the_first_target_in_sync() {
    let mut world = World::new(&[1, 2, 3, 4]);
    world.assignment = assignment(&[4, 3, 2]);
    let change = world.change(&led_by(1, &[1, 2, 3]));
    assert_eq!(row(&change.state), (3, vec![2, 3], 1));
    assert_eq!(change.reason, Reason::Clean(Rule::Reassignment));
}

#[test]
fn new_replicas_raise_the_epoch_under_the_same_leader() {
    let mut world = World::new(&[1, 2]);
    world.forced = Some(Reason::ReplicasChanged);
    let change = world.change(&led_by(1, &[1]));
    assert_eq!((row(&change.state), change.reason), ((1, vec![1], 1), Reason::ReplicasChanged));
}

#[test]
fn a_controlled_shutdown_passes_over_every_broker_that_is_leaving() {
    let mut world = World::new(&[1, 2, 3]);
    world.broker(1).leaving = true;
    world.broker(2).leaving = true;
    let change = world.change(&led_by(1, &[1, 2, 3]));
    assert_eq!(row(&change.state), (3, vec![3], 1));
    assert_eq!(change.reason, Reason::Clean(Rule::ControlledShutdown));
}

#[test]
fn a_controlled_shutdown_is_never_unclean() {
    let mut world = World::new(&[1, 2]);
    world.policy.unclean = Unclean::Allow;
    world.broker(1).leaving = true;
    assert_eq!(world.decide(&led_by(1, &[1])), Decision::default());
}

#[test]
fn a_leader_that_restarted_or_whose_disk_failed_counts_as_dead() {
    let (mut restarted, mut failed) = (World::new(&[1, 2]), World::new(&[1, 2]));
    restarted.restart(1);
    failed.failed.push(BrokerId(1));
    for world in [restarted, failed] {
        assert_eq!(row(&world.change(&led_by(1, &[1, 2])).state), (2, vec![2], 1));
    }
}

#[test]
fn the_leader_epoch_never_wraps() {
    let mut world = World::new(&[1, 2]);
    let mut stored = led_by(1, &[1, 2]);
    stored.leader_epoch = LeaderEpoch(i32::MAX);
    world.kill(1);
    let decision = world.decide(&stored);
    assert_eq!((decision.change, decision.wait), (None, Some(Wait::EpochsExhausted)));
}

#[test]
fn a_selection_picks_among_the_candidates_and_nonsense_is_overruled() {
    let mut world = World::new(&[1, 2, 3, 4]);
    world.kill(1);
    let mut outcome = |favourite| {
        world.favourite = Some(BrokerId(favourite));
        let change = world.change(&led_by(1, &[1, 2, 3]));
        (change.state.leader.unwrap().0, change.overruled.map(|id| id.0))
    };
    assert_eq!(outcome(3), (3, None));
    for dead_lagging_or_unknown in [1, 4, 9, -1] {
        assert_eq!(outcome(dead_lagging_or_unknown), (2, Some(dead_lagging_or_unknown)));
    }
}
