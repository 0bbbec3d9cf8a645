//! The bounds, which no script is long enough to reach.

use std::time::Duration;

use controller_proto::inspect::{Cause, DecisionKind};
use controller_proto::{Decided, Resignation, Summary};
use replica_fsm::{
    LeaderEpoch, PartitionIndex, Reason, Rule, TopicId, TopicPartition, UncleanElection, Verdict,
};
use smallvec::smallvec;

use super::history::{ELECTIONS_KEPT, Entry, OTHERS_KEPT, Past};
use super::timeline::{MAJOR_KEPT, MINOR_KEPT};
use super::*;

const TOPIC: TopicId = TopicId([7; 16]);
const ELECTION: Reason = Reason::Clean(Rule::Offline);

fn at(seconds: u64) -> Moment {
    Moment::START + Duration::from_secs(seconds)
}

fn elected() -> Journal {
    let mut journal = Journal::new(BrokerId(1));
    journal.note(at(1), &Event::Elected(ControllerEpoch(7)));
    journal
}

fn decided(index: i32, epoch: i32, reason: Reason) -> Decided {
    Decided {
        partition: TopicPartition::new("t".parse().unwrap(), index),
        topic_id: TOPIC,
        former_leader: Some(BrokerId(1)),
        leader: Some(BrokerId(2)),
        leader_epoch: LeaderEpoch(epoch),
        isr: smallvec![BrokerId(2)],
        reason,
        cause: Cause::BrokerWent(BrokerId(1)),
        verdicts: smallvec![(BrokerId(1), Verdict::Gone), (BrokerId(2), Verdict::Leads)],
        was_under_replicated: false,
    }
}

/// One burst, with its summary.
fn burst(journal: &mut Journal, now: Moment, decisions: impl IntoIterator<Item = Decided>) {
    let mut summary = Summary::default();
    for decision in decisions {
        summary.tally.count(&decision);
        journal.note(now, &Event::Decided(decision));
    }
    journal.note(now, &Event::Summary(summary));
}

fn past(journal: &Journal) -> Past<'_> {
    journal.history().unwrap().of(TOPIC, PartitionIndex(0))
}

fn kinds(journal: &Journal) -> Vec<DecisionKind> {
    past(journal).decisions(journal.clock(), None).iter().map(|it| it.kind).collect()
}

fn texts(journal: &Journal, after: Option<Cursor>) -> (Vec<String>, bool) {
    let timeline = journal.timeline(at(0), after).unwrap();
    (timeline.entries.into_iter().map(|entry| entry.text).collect(), timeline.has_gap)
}

#[test]
fn the_history_stays_under_ten_megabytes() {
    assert!(size_of::<Entry>() * (ELECTIONS_KEPT + 3 * OTHERS_KEPT) < 10_000_000);
}

#[test]
fn a_storm_of_isr_changes_leaves_the_elections() {
    let mut journal = elected();
    burst(&mut journal, at(2), [decided(0, 1, ELECTION)]);
    for _ in 0..=OTHERS_KEPT.max(MAJOR_KEPT) {
        burst(&mut journal, at(3), [decided(0, 1, Reason::LeaderAsked)]);
    }
    let mut expected = vec![DecisionKind::IsrChanged; 10];
    expected.push(DecisionKind::CleanElection);
    assert_eq!(kinds(&journal), expected);
    let (since, why) = past(&journal).start();
    assert!(since == at(1).into() && why.contains("Only the latest changes of ISR"), "{why}");

    let (lines, has_gap) = texts(&journal, None);
    assert_eq!(lines[1], "t-0: leader 1 -> 2, ISR 2, because broker 1 went");
    assert_eq!((lines.len(), has_gap), (2 + MINOR_KEPT, true));
}

#[test]
fn a_large_failover_moves_the_start_and_leaves_the_unclean_elections() {
    let mut journal = elected();
    let unclean = Reason::Unclean { log_end: None };
    burst(&mut journal, at(2), [decided(0, 1, unclean), decided(0, 2, ELECTION)]);
    let others = (1..).take(ELECTIONS_KEPT).map(|index| decided(index, 1, ELECTION));
    burst(&mut journal, at(3), others);

    let stored = UncleanElection { leader_epoch: LeaderEpoch(1), log_end: None };
    let decisions = past(&journal).decisions(journal.clock(), Some(stored));
    assert_eq!(decisions.iter().map(|it| it.at_ms).collect::<Vec<_>>(), [Some(2000)]);
    let why = "Older decisions have made room for newer ones.";
    assert_eq!(past(&journal).start(), (at(2).into(), why.to_owned()));
    let line = "65536 decisions: 65536 clean elections, because broker 1 went";
    assert_eq!(texts(&journal, None).0[2..], [line]);
}

#[test]
fn the_start_is_after_the_elections_that_an_answer_has_no_room_for() {
    let mut journal = elected();
    for epoch in 0..12_u8 {
        burst(&mut journal, at(10 + u64::from(epoch)), [decided(0, epoch.into(), ELECTION)]);
    }
    assert_eq!((kinds(&journal).len(), past(&journal).start().0), (10, at(11).into()));
}

#[test]
fn a_namesake_has_a_history_of_its_own() {
    let mut journal = elected();
    burst(&mut journal, at(2), [Decided { topic_id: TopicId([8; 16]), ..decided(0, 1, ELECTION) }]);
    assert_eq!(kinds(&journal), []);
}

#[test]
fn a_cursor_gives_what_is_new_and_a_foreign_one_everything() {
    let mut journal = elected();
    let cursor = journal.timeline(at(1), None).unwrap().cursor;
    assert_eq!((cursor.to_string(), "7-1".parse()), ("7-1".to_owned(), Ok(cursor)));
    assert_eq!(texts(&journal, Some(cursor)), (vec![], false));
    journal.note(at(2), &Event::BrokerWent(BrokerId(3)));
    assert_eq!(texts(&journal, Some(cursor)), (vec!["broker 3 is gone".to_owned()], false));
    for foreign in ["6-1", "8-1", "7-99"] {
        let (lines, has_gap) = texts(&journal, foreign.parse().ok());
        assert_eq!((lines.len(), has_gap), (2, true), "{foreign}");
    }
    journal.note(at(3), &Event::Resigned(Resignation::Fenced));
    assert_eq!(journal.timeline(at(3), None), None);
}

#[test]
fn a_flood_of_warnings_is_counted() {
    let mut journal = elected();
    (0..1000).for_each(|_| journal.note(at(2), &Event::Warning("x".repeat(9000))));
    journal.set_time(at(3), 0);
    let (lines, _) = texts(&journal, None);
    assert_eq!((lines.len(), lines[1].len(), &*lines[6]), (7, 500, "and 995 more warnings"));
}

#[test]
fn times_follow_a_step_of_the_wall_clock_but_not_its_jitter() {
    let mut journal = elected();
    let mut since = |unix_millis| {
        journal.set_time(at(5), unix_millis);
        journal.timeline(at(5), None).unwrap().since_ms
    };
    assert_eq!([since(100_000), since(100_002), since(200_000)], [96_000, 96_000, 196_000]);
}
