//! One leader and one follower. The simulator runs the engine among all other faults.

use replica_fsm::{BrokerEpoch, BrokerId, FollowerToken, LeaderEpoch, Offset, ReadRound};

use crate::{
    Answer, Engine, Extent, Fingerprint, History, LinkId, LogState, OutOfSequence, Refusal, Report,
    SessionId, Step,
};

const LINK: LinkId = LinkId(1);
const SESSION: SessionId = SessionId(1);
const EPOCH: LeaderEpoch = LeaderEpoch(9);
const TOKEN: FollowerToken =
    FollowerToken { follower: BrokerId(2), registration: BrokerEpoch(1), leader_epoch: EPOCH };

fn batch(base: i64, epoch: i32, writer: u32) -> Extent {
    let (epoch, fingerprint) = (LeaderEpoch(epoch), Fingerprint(writer));
    Extent { base: Offset(base), end: Offset(base + 1), epoch, fingerprint }
}

/// A record for each number: its tens are the epoch, and its units say who wrote it.
fn history(records: &[i32]) -> History {
    let mut history = History::default();
    for (base, record) in (0..).zip(records) {
        history.append(&batch(base, record / 10, record.unsigned_abs() % 10)).unwrap();
    }
    history
}

#[derive(Default)]
struct Pair {
    leader: Engine<u16>,
    follower: Engine<u16>,
    reports: Vec<Report>,
}

impl Pair {
    /// With so many empty replicas, which have agreed on that.
    fn new(replicas: u16) -> Self {
        let mut pair = Self::default();
        for key in 0..replicas {
            pair.leader.add(key, LogState::default());
            pair.leader.lead(&key, EPOCH);
            pair.follower.add(key, LogState::default());
            pair.follower.follow(&key, LINK, TOKEN);
        }
        assert_eq!(pair.round(), (replicas.into(), replicas.into(), vec![]));
        pair.reports.clear();
        pair
    }

    /// Says how many asks the request had.
    fn request(&mut self) -> usize {
        let fetch = self.follower.next_fetch(LINK, usize::MAX).unwrap();
        if fetch.opens_session {
            self.leader.open_session(SESSION);
        }
        let mut report = |report: Report| {
            self.reports.push(report);
            Ok(report.offset.unwrap_or_default())
        };
        for key in &fetch.forgotten {
            self.leader.forget(SESSION, key);
        }
        for (key, ask) in &fetch.asks {
            self.leader.handle_ask(SESSION, key, *ask, &mut report);
        }
        self.leader.finish_request(SESSION, |_, it| report(it));
        fetch.asks.len()
    }

    /// Says how many answers the response had, and what came of them.
    fn respond(&mut self) -> (usize, Vec<Step>) {
        let answers: Vec<_> = std::iter::from_fn(|| self.leader.next_answer(SESSION)).collect();
        let handle = |&(key, answer): &(u16, Answer)| {
            let from = if let Answer::Records { from, .. } = answer { from } else { None };
            let batches = from.map(|from| batch(from.0, EPOCH.0, 0));
            self.follower.handle_answer(LINK, &key, answer, batches.into_iter())
        };
        let steps = answers.iter().filter_map(handle).collect();
        self.follower.finish_fetch(LINK, true);
        (answers.len(), steps)
    }

    fn round(&mut self) -> (usize, usize, Vec<Step>) {
        let (asks, (answers, steps)) = (self.request(), self.respond());
        (asks, answers, steps)
    }
}

#[test]
fn a_follower_is_cut_to_exactly_the_shared_prefix() {
    let cases: [(&[i32], &[i32], i64); 10] = [
        (&[10, 10, 20], &[10, 10], 2),
        (&[10, 10], &[], 0),
        (&[], &[10], 0),
        (&[10, 30], &[10, 10, 10], 1),
        (&[20, 20], &[10, 10, 10], 0),
        (&[10, 10, 30], &[10, 20, 20], 1),
        (&[0, 10, 10, 30, 50], &[0, 0, 20, 40, 40], 1),
        // One epoch with two leaders.
        (&[0, 11, 11], &[0, 12, 12], 1),
        (&[0, 11, 11, 20], &[0, 12], 1),
        (&[11, 20], &[12, 30], 0),
    ];
    for (leaders, followers, shared) in cases {
        let (leader, mut follower) = (history(leaders), history(followers));
        while let Some(divergence) = leader.divergence(follower.tip()) {
            let end = follower.last_shared(divergence);
            assert!(end < follower.tip().end);
            follower.truncate(end);
        }
        assert_eq!(follower.tip().end, Offset(shared), "{leaders:?} and {followers:?}");
    }
}

#[test]
fn a_batch_that_does_not_continue_the_log_is_not_taken() {
    for (base, epoch) in [(0, 2), (2, 2), (1, 1)] {
        assert_eq!(history(&[20]).append(&batch(base, epoch, 0)), Err(OutOfSequence));
    }
}

#[test]
fn only_replicas_with_news_are_named_and_a_commit_alone_wakes_nobody() {
    let mut pair = Pair::new(1000);
    assert_eq!(pair.round(), (0, 0, vec![]));

    pair.leader.append(&7, &batch(0, EPOCH.0, 0)).unwrap();
    assert!(pair.leader.has_urgent_answers(SESSION), "before the leader's own sync");
    assert_eq!(pair.round(), (0, 1, vec![Step::Append]));
    assert_eq!(pair.round(), (0, 0, vec![]), "nothing is reported before it is synced");
    pair.leader.synced(&7, Offset(1));
    pair.follower.synced(&7, Offset(1));
    assert_eq!(pair.request(), 1);
    assert_eq!(pair.leader.log(&7).unwrap().committed, Offset(1));
    assert!(!pair.leader.has_urgent_answers(SESSION));
    assert_eq!(pair.respond(), (1, vec![]));
    assert_eq!(pair.follower.log(&7).unwrap().committed, Offset(1));
    assert_eq!(pair.reports.len(), 1);
}

#[test]
fn a_follower_that_has_left_confirms_no_round_and_is_not_reported_again() {
    let mut pair = Pair::new(2);
    let round = ReadRound { epoch: EPOCH, serial: 1 };
    for key in 0..2 {
        pair.leader.begin_round(&key, round);
    }
    assert_eq!(pair.round(), (0, 2, vec![]));
    pair.follower.pause(&0);
    assert_eq!(pair.round(), (1, 0, vec![]));
    pair.leader.report_all_again(SESSION);
    pair.round();
    let rounds: Vec<_> = pair.reports.iter().map(|report| report.round).collect();
    assert_eq!(rounds, [Some(round), None]);
}

#[test]
fn an_ask_is_repeated_once_and_that_loses_no_answer() {
    let mut pair = Pair::new(2);
    pair.follower.ask_again(&0);
    assert!(pair.follower.has_asks(LINK));
    assert_eq!([pair.round().0, pair.round().0], [1, 0]);

    pair.leader.append(&0, &batch(0, EPOCH.0, 0)).unwrap();
    pair.request();
    pair.follower.ask_again(&0);
    assert_eq!(pair.respond(), (1, vec![Step::Append]));
    assert_eq!(pair.request(), 0, "nothing is reported before it is synced");
}

#[test]
fn an_answer_to_an_earlier_role_is_not_taken_in() {
    let mut pair = Pair::new(1);
    pair.leader.append(&0, &batch(0, EPOCH.0, 0)).unwrap();
    pair.request();
    pair.follower.follow(&0, LINK, TOKEN);
    assert_eq!(pair.respond(), (1, vec![]));
    assert_eq!(pair.round(), (1, 1, vec![Step::Append]));
}

#[test]
fn a_follower_hears_when_its_leader_stops_and_asks_afresh_on_a_new_connection() {
    let mut pair = Pair::new(3);
    pair.leader.pause(&0);
    assert_eq!(pair.round(), (0, 1, vec![Step::Wait(Refusal::NotLeader)]));
    pair.request();
    pair.follower.finish_fetch(LINK, false);
    assert_eq!(pair.round(), (2, 2, vec![]));
}
