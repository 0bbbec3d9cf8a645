//! The first election after the store was restored from a backup.

use replica_fsm::{
    BrokerEpoch, BrokerId, ElectionType, LeaderAndIsr, LeaderEpoch, LogReport, Offset, Reason,
    Unclean, Wait,
};

use crate::support::{World, assignment, led_by, row};

/// As a restore writes it, from a backup in which broker 1 was the whole ISR.
fn restored() -> LeaderAndIsr {
    let mut state = led_by(-1, &[1]);
    (state.isr[0].epoch, state.leader_epoch) = (BrokerEpoch(0), LeaderEpoch(5));
    state.restored = true;
    state
}

#[track_caller]
fn assert_waits(world: &World, state: &LeaderAndIsr, wait: Wait) {
    let decision = world.decide(state);
    assert_eq!((decision.change, decision.wait), (None, Some(wait)));
}

#[test]
fn every_replica_is_waited_for_whatever_the_unclean_setting_and_however_long() {
    for unclean in [Unclean::Allow, Unclean::HoldBack, Unclean::Forbid] {
        let mut world = World::new(&[1, 2, 3]);
        (world.policy.unclean, world.overdue) = (unclean, true);
        world.report(1, 2, 10);
        world.kill(3);
        assert_waits(&world, &restored(), Wait::Restored(BrokerId(3)));
        world.restart(3);
        world.report(3, 4, 7);
        assert_waits(&world, &restored(), Wait::Restored(BrokerId(2)));
        world.report(2, 4, 6);

        let change = world.change(&restored());
        assert_eq!(row(&change.state), (3, vec![3], 6));
        assert_eq!(change.reason, Reason::Restored { log_end: Offset(7) });
        assert_eq!((change.state.restored, change.state.last_unclean()), (false, None));
        assert_eq!(world.decide(&change.state).change, None);
    }
}

#[test]
fn a_lone_replica_is_asked_too_and_leads_above_its_last_record() {
    let mut world = World::new(&[1]);
    assert_waits(&world, &restored(), Wait::Restored(BrokerId(1)));
    world.report(1, 40, 3);
    assert_eq!(row(&world.change(&restored()).state), (1, vec![1], 41));
}

#[test]
fn replicas_with_equal_logs_are_in_sync_at_once() {
    let mut world = World::new(&[2, 1]);
    world.answers = [1, 2].map(|id| (BrokerId(id), LogReport::default())).into();
    assert_eq!(row(&world.change(&restored()).state), (2, vec![2, 1], 6));
}

#[test]
fn a_reported_epoch_is_stored_while_the_wait_goes_on() {
    let (mut from_a_log, mut from_memory) = (World::new(&[1, 2]), World::new(&[1, 2]));
    from_a_log.report(1, 9, 1);
    from_memory.later_epoch = Some(LeaderEpoch(9));
    for world in [from_a_log, from_memory] {
        let state = world.change(&restored()).state;
        assert_eq!((row(&state), state.restored), ((-1, vec![1], 10), true));
        assert_eq!(world.decide(&state).change, None);
    }
}

#[test]
fn an_operator_can_give_up_on_absent_replicas_but_not_on_silent_ones() {
    let mut world = World::new(&[1, 2, 3]);
    (world.election_type, world.overdue) = (Some(ElectionType::Unclean), true);
    world.kill(1);
    world.report(2, 3, 8);
    assert_waits(&world, &restored(), Wait::LogReports);
    world.report(3, 3, 9);
    let change = world.change(&restored());
    assert_eq!(row(&change.state), (3, vec![3], 6));
    assert_eq!(change.reason, Reason::Unclean { log_end: Some(Offset(9)) });
    assert_eq!(change.state.last_unclean().unwrap().leader_epoch, LeaderEpoch(6));

    world.brokers.clear();
    assert_waits(&world, &restored(), Wait::NoLiveReplica);
}

#[test]
fn a_replica_that_has_lost_records_since_makes_the_election_unclean() {
    let mut world = World::new(&[1, 2]);
    world.restart_empty(2);
    world.report(1, 3, 8);
    world.answers.push((BrokerId(2), LogReport::default()));
    assert_eq!(world.change(&restored()).reason, Reason::Unclean { log_end: Some(Offset(8)) });
}

#[test]
fn new_replicas_leave_the_partition_waiting() {
    let mut world = World::new(&[1, 2]);
    world.assignment = assignment(&[1]).towards(&assignment(&[2]));
    world.forced = Some(Reason::ReplicasChanged);
    world.report(1, 0, 1);
    let state = world.change(&restored()).state;
    assert_eq!((row(&state), state.restored), ((-1, vec![1], 6), true));
}

#[test]
fn a_partition_that_the_backup_lacked_is_not_taken_for_empty() {
    let mut world = World::new(&[1, 2]);
    world.restart_empty(1);
    world.restored_epoch = Some(LeaderEpoch(100));
    let state = world.create().change.unwrap().state;
    assert_eq!((row(&state), state.restored), ((-1, vec![1, 2], 100), true));
    assert!(!world.with_facts(|facts| facts.is_in_sync(&state, BrokerId(1))));

    world.answers.push((BrokerId(1), LogReport::default()));
    world.report(2, 0, 4);
    let change = world.change(&state);
    assert_eq!(row(&change.state), (2, vec![2], 101));
    assert_eq!(change.reason, Reason::Restored { log_end: Offset(4) });
}

#[test]
fn a_reported_epoch_that_cannot_be_passed_elects_nobody() {
    let mut world = World::new(&[1]);
    world.report(1, i32::MAX, 1);
    assert_waits(&world, &restored(), Wait::EpochsExhausted);
}
