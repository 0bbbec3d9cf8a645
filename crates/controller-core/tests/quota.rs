//! What bulk work takes of the store, and what it does near the quota.
#![cfg(test)]

mod support;

use std::collections::VecDeque;
use std::num::NonZeroU16;
use std::time::Duration;

use controller_core::{
    Answer, BalanceRequest, CallId, Controller, Event, Input, Layout, NewPlan, Outcome, Output,
    PlanProgress, Request, RequestError, Response, SessionInfo, Settings, TopicRef, UnderWay,
};
use coord_api::{Op, Space};
use coord_memory::Tree;
use replica_fsm::{Assignment, BrokerId, Moment, PlanId, PlanStage, PlannedMove, TopicPartition};
use znodes::{Key, Registration};

use self::support::Store;

/// Bulk work may fill 85 MB of it.
const QUOTA: u64 = 100_000_000;
const LIMIT: u64 = 85_000_000;
const ITEM: u64 = 2048;

/// A controller, brokers 1 to 4, and a topic `t` with three partitions on brokers 1 and 2.
struct Rig {
    controller: Controller,
    store: Store,
    inputs: VecDeque<Input>,
    outcomes: Vec<Outcome>,
    warnings: Vec<String>,
    moves: Vec<PlannedMove>,
}

fn on(ids: &[i32]) -> Assignment {
    Assignment::new(ids.iter().copied().map(BrokerId)).unwrap()
}

fn at(index: i32) -> TopicPartition {
    TopicPartition::new("t".parse().unwrap(), index)
}

fn create(name: &str, partitions: usize) -> Request {
    let (topic, layout) = (name.parse().unwrap(), Layout::Explicit(vec![on(&[1, 2]); partitions]));
    Request::CreateTopic { topic, layout, config: Vec::new(), validate_only: false }
}

impl Rig {
    fn new() -> Self {
        let mut tree = Tree::new();
        let session = tree.open_session();
        for id in 1..=4 {
            let address = format!("broker-{id}.invalid:9092").parse().unwrap();
            let mut registration = Registration::new(address);
            registration.reads_deltas = true;
            let (path, data) = (Key::Broker(BrokerId(id)).path(), registration.encode(0));
            tree.commit(session, &[Op::create_ephemeral(path, data)]).unwrap();
        }
        let (timeout, limits) = (Duration::from_secs(18), tree.limits());
        let info = SessionInfo { id: session, timeout, limits, unix_millis: 0 };
        let controller = Controller::new(BrokerId(4), Settings::default(), 7);
        let (inputs, outcomes, warnings, moves) = Default::default();
        let mut rig = Self {
            controller,
            store: Store::new(tree, session),
            inputs,
            outcomes,
            warnings,
            moves,
        };
        rig.give(Input::SessionBegan(info));
        let Ok(Response::Created { id: Some(topic_id), .. }) = rig.ask(create("t", 3)) else {
            panic!("no topic")
        };
        let planned = |index| PlannedMove {
            partition: at(index),
            topic_id,
            from: on(&[1, 2]),
            to: on(&[3, 2]),
        };
        rig.moves = (0..3).map(planned).collect();
        rig
    }

    fn give(&mut self, input: Input) {
        self.inputs.push_back(input);
        self.settle();
    }

    fn settle(&mut self) {
        loop {
            let tick = self.controller.deadline().filter(|&due| due <= Moment::START);
            let Some(input) = self.inputs.pop_front().or(tick.map(|_| Input::Tick)) else { return };
            for output in self.controller.step(Moment::START, input) {
                match output {
                    Output::Store { ticket, call } => {
                        let answer = self.store.call(ticket, call, &mut self.inputs);
                        self.inputs.push_back(Input::Store { ticket, answer });
                    }
                    Output::Send { ticket, .. } => {
                        let answer = Answer::Done(Vec::new());
                        self.inputs.push_back(Input::Answered { ticket, answer });
                    }
                    Output::Reply { outcomes, .. } => self.outcomes = outcomes,
                    Output::Event(Event::Warning(text)) => self.warnings.push(text),
                    _ => {}
                }
            }
        }
    }

    fn ask(&mut self, request: Request) -> Outcome {
        self.give(Input::Call { id: CallId(1), requests: vec![request] });
        self.outcomes.pop().unwrap()
    }

    /// Twice, so that no estimate is left.
    fn read(&mut self, space: Option<Space>) {
        self.give(Input::StoreSpace(space));
        self.give(Input::StoreSpace(space));
    }

    fn fill(&mut self, bytes: u64) {
        self.read(Some(Space { allocated: bytes, in_use: bytes, quota: Some(QUOTA) }));
    }

    fn start_plan(&mut self) -> Outcome {
        let (max_moves_per_broker, moves) = (NonZeroU16::MAX, self.moves.clone());
        let plan = NewPlan { id: PlanId(1), max_moves_per_broker, drains: Vec::new(), moves };
        self.ask(Request::Balance(BalanceRequest::Start(plan)))
    }

    fn progress(&mut self) -> PlanProgress {
        match self.ask(Request::Balance(BalanceRequest::Describe)) {
            Ok(Response::Balancing(balancing)) => balancing.plan.unwrap(),
            other => panic!("{other:?}"),
        }
    }

    fn moving(&mut self) -> usize {
        match self.ask(Request::ListReassignments) {
            Ok(Response::Moves(moves)) => moves.len(),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn bulk_requests_are_refused_and_say_why_but_a_deletion_is_not() {
    let mut rig = Rig::new();
    rig.fill(LIMIT);
    assert_eq!(
        rig.ask(create("u", 2)).unwrap_err().to_string(),
        "cannot add 2 partitions to topic `u`, as the store is too near its quota of 95 MiB (81 MiB \
         are taken, and what is over 81 MiB is kept for elections); compact etcd with `etcdctl \
         compact REVISION` or --auto-compaction-retention, or raise its --quota-backend-bytes; or \
         ask for fewer, as each counts as 2 KiB"
    );
    let topic = at(0).topic;
    let grow = Request::AddPartitions {
        topic: topic.clone(),
        total: 4,
        assignments: None,
        validate_only: true,
    };
    assert!(matches!(rig.ask(grow), Err(RequestError::NoSpaceForPartitions { count: 1, .. })));
    let reassign = Request::Reassign { partition: at(0), target: Some(on(&[3, 2])) };
    assert!(matches!(rig.ask(reassign), Err(RequestError::NoSpaceForMove { .. })));
    rig.fill(QUOTA / 100 * 90);
    assert!(matches!(rig.start_plan(), Err(RequestError::NoSpaceForPlan(_))));
    rig.ask(Request::DeleteTopic(TopicRef::Name(topic))).unwrap();
}

#[test]
fn work_is_charged_until_a_reading_must_show_it() {
    let mut rig = Rig::new();
    let bytes = LIMIT - 10 * ITEM;
    rig.fill(bytes);
    rig.give(Input::Call { id: CallId(1), requests: vec![create("a", 6), create("b", 6)] });
    assert!(matches!(rig.outcomes[..], [Ok(_), Err(_)]), "{:?}", rig.outcomes);
    let reading =
        Input::StoreSpace(Some(Space { allocated: bytes, in_use: bytes, quota: Some(QUOTA) }));
    rig.give(reading.clone());
    rig.ask(create("b", 6)).unwrap_err();
    rig.give(reading);
    rig.ask(create("b", 6)).unwrap();
}

#[test]
fn a_plan_starts_as_many_moves_as_fit_and_the_rest_once_there_is_room() {
    let mut rig = Rig::new();
    rig.fill(LIMIT);
    rig.start_plan().unwrap();
    assert!(rig.progress().waits_for_space);
    assert_eq!(rig.moving(), 0);
    rig.fill(LIMIT - ITEM);
    assert_eq!(rig.moving(), 1);

    rig.read(Some(Space { allocated: LIMIT, in_use: 0, quota: Some(QUOTA) }));
    let progress = rig.progress();
    assert_eq!((progress.in_flight, progress.skipped, progress.waits_for_space), (3, 0, false));
}

#[test]
fn moves_can_be_taken_back_without_room() {
    let mut rig = Rig::new();
    rig.start_plan().unwrap();
    rig.fill(LIMIT);
    rig.ask(Request::Reassign { partition: at(0), target: None }).unwrap();
    rig.ask(Request::Balance(BalanceRequest::Cancel(PlanId(1), UnderWay::TakeBack))).unwrap();
    assert_eq!((rig.moving(), rig.progress().stage), (0, PlanStage::Cancelled));
}

#[test]
fn a_move_in_the_znode_waits_there_for_room() {
    let mut rig = Rig::new();
    rig.fill(LIMIT);
    let list = r#"{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[3,2]}]}"#;
    let written = rig
        .store
        .tree
        .commit(rig.store.session, &[Op::create(Key::Reassign.path(), list)])
        .unwrap();
    rig.store.notify(&written.changed, &mut rig.inputs);
    rig.settle();
    assert_eq!(rig.moving(), 0);
    rig.fill(0);
    assert_eq!(rig.moving(), 1);
}

#[test]
fn a_shortage_is_a_concern_while_it_lasts_and_is_warned_of_once() {
    let mut rig = Rig::new();
    for (bytes, is_short, warnings) in [
        (LIMIT, true, 1),
        (LIMIT - ITEM, false, 1),
        (LIMIT, true, 1),
        (0, false, 1),
        (LIMIT, true, 2),
    ] {
        rig.fill(bytes);
        let shortage = rig.controller.concerns().unwrap().shortage;
        assert_eq!((shortage.is_some(), rig.warnings.len()), (is_short, warnings), "at {bytes}");
    }
}

#[test]
fn a_file_that_nearly_fills_the_quota_must_be_defragmented() {
    let mut rig = Rig::new();
    rig.read(Some(Space { allocated: QUOTA - 1, in_use: 0, quota: Some(QUOTA) }));
    assert!(rig.ask(create("u", 1)).unwrap_err().to_string().contains("etcdctl defrag"));
}

#[test]
fn the_default_quota_is_assumed_until_the_store_outgrows_it_or_says_no_more() {
    let mut rig = Rig::new();
    let untold = |bytes| Some(Space { allocated: bytes, in_use: bytes, quota: None });
    for (name, relief) in [("u", untold(2100 << 20)), ("v", None)] {
        rig.read(untold(1800 << 20));
        assert!(rig.ask(create(name, 1)).unwrap_err().to_string().contains("store.quota.bytes"));
        rig.read(relief);
        rig.ask(create(name, 1)).unwrap();
    }
}

#[test]
fn moves_that_never_pause_do_not_put_a_topics_rewrite_off() {
    let mut rig = Rig::new();
    rig.ask(create("large", 1024)).unwrap();
    let partition = TopicPartition::new("large".parse().unwrap(), 0);
    // A round takes one request about a partition, so each round has a move.
    for (id, newcomer) in (0..900).zip([3, 4].into_iter().cycle()) {
        let target = Some(on(&[1, newcomer]));
        let requests = vec![Request::Reassign { partition: partition.clone(), target }];
        rig.inputs.push_back(Input::Call { id: CallId(id), requests });
    }
    rig.settle();
    let znodes = rig.store.tree.read(&[Key::Topic(partition.topic).select()]);
    assert_eq!(znodes[0].stat.version.0, 3, "one rewrite for every 256 deltas");
}
