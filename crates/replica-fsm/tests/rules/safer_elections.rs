//! Where elections go beyond Kafka's: lost records, eligible replicas, logs and exclusive topics.

use replica_fsm::{BrokerId, ElectionType, LeaderAndIsr, Offset, Reason, Unclean, Wait};

use crate::support::{World, ids, led_by, member, row};

/// Brokers 2 and 3 have died in turn under a minimum of 2, and broker 1 leads alone.
fn below_the_minimum() -> (World, LeaderAndIsr) {
    let mut world = World::new(&[1, 2, 3]);
    world.policy.min_isr = 2;
    let mut state = world.create().change.unwrap().state;
    for id in [2, 3] {
        world.kill(id);
        state = world.change(&state).state;
    }
    (world, state)
}

fn all_report_logs(world: &mut World) {
    world.brokers.values_mut().for_each(|broker| broker.reports_logs = true);
}

#[test]
fn only_a_replica_that_leaves_the_isr_below_its_minimum_is_eligible() {
    let (_, state) = below_the_minimum();
    assert_eq!((ids(&state.isr), ids(state.eligible())), (vec![1], vec![3]));
}

#[test]
fn an_eligible_replica_is_elected_cleanly() {
    let (mut world, state) = below_the_minimum();
    world.kill(1);
    world.restart(2);
    world.restart(3);
    let change = world.change(&state);
    assert_eq!((change.state.leader, change.reason), (Some(BrokerId(3)), Reason::Eligible));
    assert_eq!((ids(change.state.eligible()), change.state.recovering), (vec![1], false));
}

#[test]
fn among_brokers_that_mark_no_loss_only_the_isr_is_elected() {
    let mut world = World::new(&[1, 2]);
    world.policy.keeps_eligible = false;
    world.kill(1);
    world.kill(2);
    let state = world.change(&led_by(1, &[1, 2])).state;
    world.restart(2);
    assert_eq!(world.decide(&state).wait, Some(Wait::NoLiveReplicaInSync));
}

#[test]
fn an_eligible_replica_that_loses_records_drops_out() {
    let (mut world, state) = below_the_minimum();
    world.restart_empty(3);
    assert_eq!(world.change(&state).state.eligible(), []);
}

#[test]
fn nobody_stays_eligible_once_the_minimum_is_lowered_or_an_election_is_unclean() {
    let (mut world, state) = below_the_minimum();
    let mut lowered = world.clone();
    lowered.policy.min_isr = 1;
    let after = lowered.change(&state).state;
    assert_eq!((after.min_isr, after.eligible()), (1, &[][..]));

    world.policy.unclean = Unclean::Allow;
    world.kill(1);
    world.restart(2);
    let after = world.change(&state).state;
    assert_eq!((after.leader, after.eligible()), (Some(BrokerId(2)), &[][..]));
}

#[test]
fn the_minimum_is_capped_at_the_replication_factor() {
    let mut world = World::new(&[1, 2]);
    world.policy.min_isr = 5;
    assert_eq!(world.create().change.unwrap().state.min_isr, 2);
}

#[test]
fn when_the_whole_isr_dies_at_once_any_member_may_return_to_lead() {
    for first_back in [1, 2, 3] {
        let mut world = World::new(&[1, 2, 3]);
        world.brokers.clear();
        let waiting = world.change(&led_by(1, &[1, 2, 3])).state;
        world.restart(first_back);
        assert_eq!(row(&world.change(&waiting).state), (first_back, vec![first_back], 2));
    }
}

#[test]
fn the_last_in_sync_replica_is_not_elected_with_an_empty_disk() {
    let mut world = World::new(&[1, 2, 3]);
    world.restart_empty(1);
    world.kill(3);
    let change = world.change(&led_by(1, &[1]));
    assert_eq!(change.reason, Reason::Leaderless(Wait::NoLiveReplicaInSync));
}

#[test]
fn with_no_intact_replica_to_wait_for_the_longest_log_wins_once_all_have_reported() {
    let mut world = World::new(&[1, 2, 3]);
    world.restart_empty(1);
    all_report_logs(&mut world);
    world.report(1, 0, 0);
    world.report(2, 0, 5);
    world.overdue = true;
    let stored = led_by(1, &[1]);
    assert_eq!(world.decide(&stored).wait, Some(Wait::LogReports));

    world.report(3, 0, 8);
    let change = world.change(&stored);
    assert_eq!(change.state.leader, Some(BrokerId(3)));
    assert_eq!(change.reason, Reason::Unclean { log_end: Some(Offset(8)) });
}

#[test]
fn a_later_epoch_beats_a_longer_log_and_silence_is_waited_for_only_so_long() {
    let mut world = World::new(&[1, 2, 3, 4]);
    world.policy.unclean = Unclean::Allow;
    world.kill(1);
    all_report_logs(&mut world);
    world.report(3, 1, 900);
    world.report(4, 2, 7);
    let stored = led_by(1, &[1]);
    assert_eq!(world.decide(&stored).wait, Some(Wait::LogReports));

    world.overdue = true;
    let state = world.change(&stored).state;
    assert_eq!(state.leader, Some(BrokerId(4)));
    assert_eq!(state.last_unclean().unwrap().log_end, Some(Offset(7)));
}

#[test]
fn a_sole_candidate_is_asked_for_its_log_too() {
    let mut world = World::new(&[1, 2]);
    world.policy.unclean = Unclean::Allow;
    world.kill(1);
    all_report_logs(&mut world);
    assert_eq!(world.decide(&led_by(1, &[1])).wait, Some(Wait::LogReports));

    world.report(2, 0, 5);
    assert_eq!(world.change(&led_by(1, &[1])).state.leader, Some(BrokerId(2)));
}

#[test]
fn a_silent_candidate_is_never_elected() {
    let mut world = World::new(&[1, 2]);
    (world.policy.unclean, world.overdue) = (Unclean::Allow, true);
    world.kill(1);
    all_report_logs(&mut world);
    assert_eq!(world.decide(&led_by(1, &[1])).wait, Some(Wait::LogReports));
}

#[test]
fn an_unclean_election_leaps_unless_every_replica_has_reported() {
    let mut world = World::new(&[1, 2, 3]);
    (world.policy.unclean, world.overdue) = (Unclean::Allow, true);
    world.restart_empty(1);
    all_report_logs(&mut world);
    world.report(1, 0, 0);
    world.report(2, 0, 5);
    let epoch = |world: &World| {
        let decision = world.with_facts(|mut facts| {
            facts.leap = 500;
            facts.decide(Some(&led_by(1, &[1])))
        });
        decision.change.unwrap().state.leader_epoch.0
    };
    assert_eq!(epoch(&world), 501);

    world.report(3, 0, 4);
    assert_eq!(epoch(&world), 1);
}

#[test]
fn a_hold_delays_unclean_elections_only() {
    let mut world = World::new(&[1, 2]);
    world.policy.unclean = Unclean::HoldBack;
    world.kill(1);
    assert_eq!(world.decide(&led_by(1, &[1])).wait, Some(Wait::UncleanHeldBack));
    assert_eq!(world.change(&led_by(1, &[1, 2])).state.leader, Some(BrokerId(2)));
}

#[test]
fn an_exclusive_partition_has_no_leader_until_the_old_one_lets_go_or_dies() {
    let mut world = World::new(&[1, 2]);
    world.policy.exclusive = true;
    world.election_type = Some(ElectionType::Preferred);
    let waiting = world.change(&led_by(2, &[1, 2])).state;
    assert_eq!((waiting.leader, waiting.releasing()), (None, Some(member(2))));
    let again = world.decide(&waiting);
    assert_eq!((again.change, again.wait), (None, Some(Wait::Release(BrokerId(2)))));

    let (mut let_go, mut died) = (world.clone(), world);
    let_go.released = true;
    died.kill(2);
    for world in [let_go, died] {
        let state = world.change(&waiting).state;
        assert_eq!((state.leader, state.releasing()), (Some(BrokerId(1)), None));
    }
}
