//! What holds of one decision, whatever the stored state and whatever has become of the brokers.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use replica_fsm::{
    BrokerId, ElectionType, Fitness, LeaderAndIsr, LogEnd, Member, Reason, Unclean, Verdict, Wait,
};

use crate::support::{World, assignment, fixed_cases, ids, led_by, member};

const BROKERS: [i32; 5] = [1, 2, 3, 4, 5];

#[derive(Clone, Copy, Debug)]
enum Fate {
    Running,
    Dead,
    Restarted,
    Emptied,
    Leaving,
    DiskFailed,
    Hung,
    Demoted,
}

fn some_brokers(least: usize) -> impl Strategy<Value = Vec<i32>> {
    subsequence(&BROKERS, least..=BROKERS.len()).prop_shuffle()
}

prop_compose! {
    /// Also states that only a hand edit of the store could make.
    fn any_stored()(
        isr in some_brokers(0),
        eligible in some_brokers(0),
        leader in -1..=5,
        min_isr in 1..=3_u16,
        releasing in prop::option::weighted(0.3, 1..=5),
    ) -> LeaderAndIsr {
        let mut state = led_by(leader, &isr);
        state.set_eligible(eligible.into_iter().filter(|id| !isr.contains(id)).map(member).collect());
        state.min_isr = min_isr;
        state.set_releasing(releasing.filter(|_| state.leader.is_none()).map(member));
        state
    }
}

prop_compose! {
    fn any_world()(
        replicas in some_brokers(1),
        fates in prop::array::uniform5(select(&[
            Fate::Running, Fate::Running, Fate::Dead, Fate::Dead,
            Fate::Restarted, Fate::Emptied, Fate::Leaving, Fate::DiskFailed, Fate::Hung, Fate::Demoted,
        ])),
        logs in prop::array::uniform5(prop::option::of((0..2, 0..3_i64))),
        unclean in select(&[Unclean::Allow, Unclean::HoldBack, Unclean::Forbid]),
        min_isr in 1..=3_u16,
        election_type in prop::option::of(select(&[ElectionType::Preferred, ElectionType::Unclean])),
        favourite in prop::option::of(-1..=6),
        [exclusive, overdue, released, reports_logs] in any::<[bool; 4]>(),
    ) -> World {
        let mut world = World::new(&BROKERS);
        for ((id, fate), log) in BROKERS.into_iter().zip(fates).zip(logs) {
            match fate {
                Fate::Running => {}
                Fate::Dead => world.kill(id),
                Fate::Restarted => _ = world.restart(id),
                Fate::Emptied => world.restart_empty(id),
                Fate::Leaving => world.broker(id).leaving = true,
                Fate::Hung => world.broker(id).fitness = Fitness::Hung,
                Fate::Demoted => world.broker(id).fitness = Fitness::Demoted,
                Fate::DiskFailed => world.failed.push(BrokerId(id)),
            }
            if let Some((last_epoch, offset)) = log {
                world.report(id, last_epoch, offset);
            }
        }
        world.brokers.values_mut().for_each(|broker| broker.reports_logs = reports_logs);
        world.assignment = assignment(&replicas);
        (world.policy.unclean, world.policy.min_isr) = (unclean, min_isr);
        world.policy.exclusive = exclusive;
        (world.election_type, world.overdue, world.released) = (election_type, overdue, released);
        world.favourite = favourite.map(BrokerId);
        world
    }
}

fn any_case() -> impl Strategy<Value = (World, LeaderAndIsr)> {
    (any_world(), any_stored()).prop_map(|(mut world, stored)| {
        world.released &= stored.releasing().is_some();
        (world, stored)
    })
}

/// The replicas that could lead now and are known to hold every committed record.
fn clean_candidates(world: &World, stored: &LeaderAndIsr) -> Vec<BrokerId> {
    let can_lead = |it: &&Member| {
        world.brokers.get(&it.id).is_some_and(|broker| broker.intact_since <= it.epoch)
            && world.assignment.contains(it.id)
            && !world.failed.contains(&it.id)
    };
    stored.isr.iter().chain(stored.eligible()).filter(can_lead).map(|it| it.id).collect()
}

fn holds_records(world: &World) -> bool {
    let mut replicas = world.assignment.replicas().iter();
    replicas.any(|id| world.brokers.get(id).is_some_and(|broker| broker.reports_logs))
}

fn log_of(world: &World, broker: BrokerId) -> Option<LogEnd> {
    world.answers.iter().find(|(id, _)| *id == broker).map(|(_, report)| report.end)
}

proptest! {
    #![proptest_config(fixed_cases(4_000))]

    #[test]
    fn every_state_written_keeps_the_invariants((world, stored) in any_case()) {
        let Some(change) = world.decide(&stored).change else { return Ok(()) };
        let state = change.state;
        prop_assert!(state.leader_epoch > stored.leader_epoch);
        prop_assert!(!state.isr.is_empty());
        prop_assert!(ids(state.eligible()).iter().all(|id| !ids(&state.isr).contains(id)));
        if let Some(leader) = state.leader {
            prop_assert!(state.isr_ids().contains(&leader));
            prop_assert!(state.isr.iter().all(|member| world.assignment.contains(member.id)));
            prop_assert!(state.eligible().is_empty() || state.isr.len() < state.min_isr.into());
        }
    }

    #[test]
    fn deciding_twice_changes_nothing_more((mut world, stored) in any_case()) {
        // Records are asked about only once a state without a leader has been stored.
        if holds_records(&world) && (stored.leader.is_some() || stored.isr.is_empty()) {
            world.answers.clear();
        }
        let first = world.decide(&stored);
        let second = world.decide(&first.change.map_or(stored, |change| change.state));
        prop_assert_eq!((second.change, second.wait), (None, first.wait));
    }

    #[test]
    fn nobody_dead_leads_or_is_counted_in_sync((world, stored) in any_case()) {
        let decision = world.decide(&stored);
        if decision.wait.is_none() {
            let state = decision.change.map_or(stored, |change| change.state);
            prop_assert!(world.sitting_leader(&state).is_some());
            for member in state.isr {
                prop_assert!(world.is_registered(member) && !world.failed.contains(&member.id));
            }
        }
    }

    #[test]
    fn an_election_is_clean_exactly_when_it_can_be((world, stored) in any_case()) {
        let candidates = clean_candidates(&world, &stored);
        let decision = world.decide(&stored);
        let is_staying = |it: &Member| world.is_registered(*it) && !world.brokers[&it.id].leaving;
        let has_running = stored.holders().any(|it| candidates.contains(&it.id) && is_staying(&it));
        // With records, a replica that has restarted shows its log first, and all do for a lost state.
        let may_ask = holds_records(&world) && (!has_running || stored.isr.is_empty());
        let has_nobody_to_ask = stored.isr.is_empty() && decision.wait == Some(Wait::NoLiveReplica);
        let is_asking = may_ask && (has_nobody_to_ask || decision.wait.is_some_and(Wait::needs_logs));
        prop_assert!(world.policy.exclusive || candidates.is_empty() || decision.wait.is_none() || is_asking);
        let Some(change) = decision.change else { return Ok(()) };
        if matches!(change.reason, Reason::Unclean { .. }) {
            prop_assert_eq!(candidates, []);
        } else if change.state.leader.is_some() {
            let logs = candidates.iter().filter_map(|&id| log_of(&world, id));
            let has_as_much = |id| may_ask && logs.clone().any(|end| log_of(&world, id) >= Some(end));
            prop_assert!(change.state.isr.iter().all(|it| candidates.contains(&it.id) || has_as_much(it.id)));
        }
    }

    #[test]
    fn with_unclean_election_off_records_are_risked_only_when_every_replica_is_back(
        (mut world, stored) in any_case(),
    ) {
        (world.policy.unclean, world.election_type) = (Unclean::Forbid, None);
        let reason = world.decide(&stored).change.map(|change| change.reason);
        let all_back = world.assignment.replicas().iter().all(|id| world.brokers.contains_key(id));
        let is_unclean = matches!(reason, Some(Reason::Unclean { .. }));
        prop_assert!(all_back || !is_unclean);
    }

    #[test]
    fn a_replica_is_merely_not_chosen_exactly_if_the_selection_could_have_it_win(
        (mut world, stored) in any_case(),
    ) {
        let Some(change) = world.decide(&stored).change else { return Ok(()) };
        let replicas = world.assignment.replicas().to_vec();
        let verdicts = world.with_facts(|facts| {
            let verdict = |&id| facts.verdict_in(Some(&stored), &change, id);
            replicas.iter().map(verdict).collect::<Vec<_>>()
        });
        for (id, verdict) in replicas.into_iter().zip(verdicts) {
            world.favourite = Some(id);
            let can_win = world.change(&stored).state.leader == Some(id);
            prop_assert_eq!(verdict == Verdict::Leads, change.state.leader == Some(id));
            prop_assert_eq!(matches!(verdict, Verdict::Leads | Verdict::NotChosen), can_win);
            prop_assert_eq!(verdict == Verdict::Gone, !world.brokers.contains_key(&id));
        }
    }

    #[test]
    fn a_demotion_never_costs_the_leader_or_the_minimum_isr((mut world, stored) in any_case()) {
        // There a handover has no leader for a moment.
        world.policy.exclusive = false;
        let can_commit = |world: &World| {
            let state = world.decide(&stored).change.map_or(stored.clone(), |change| change.state);
            (state.leader.is_some(), state.isr.len() >= state.min_isr.into())
        };
        let (is_led, has_minimum) = can_commit(&world);
        world.brokers.values_mut().for_each(|broker| broker.fitness = Fitness::Sound);
        let without = can_commit(&world);
        prop_assert!(is_led >= without.0 && has_minimum >= without.1);
    }

    #[test]
    fn a_selection_that_answers_nonsense_changes_no_outcome((mut world, stored) in any_case()) {
        let mut outcome = |favourite| {
            world.favourite = favourite;
            world.decide(&stored).change.map(|change| (change.state, change.reason))
        };
        prop_assert_eq!(outcome(Some(BrokerId(99))), outcome(None));
    }

    #[test]
    fn an_exclusive_partition_is_never_taken_from_a_holder_that_may_still_act(
        (mut world, stored) in any_case(),
    ) {
        world.policy.exclusive = true;
        let releasing = stored.releasing().filter(|&it| world.is_registered(it) && !world.released);
        let holder = world.sitting_leader(&stored).or(releasing);
        if let (Some(holder), Some(change)) = (holder, world.decide(&stored).change) {
            let state = change.state;
            let waits = (state.leader, state.releasing()) == (None, Some(holder));
            prop_assert!(waits || state.leader == Some(holder.id), "{state:?}");
        }
    }
}
