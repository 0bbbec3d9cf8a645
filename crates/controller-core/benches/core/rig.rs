//! A controller over an in-memory tree, with brokers that take every order at once.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use controller_core::{
    Answer, CallId, ConfigEdit, Controller, Event, Input, Journal, Layout, Outcome, Output,
    Request, SessionInfo, Settings, StoreAnswer, StoreCall, Ticket,
};
use coord_api::{Op, SessionId};
use coord_memory::Tree;
use replica_fsm::{BrokerEpoch, BrokerId, Member, Moment};
use znodes::{Key, Registration};

use crate::support::Store;

pub(crate) const BROKERS: i32 = 30;
pub(crate) const PARTITIONS_PER_TOPIC: i32 = 1000;

#[derive(Clone)]
pub(crate) struct Rig {
    pub(crate) controller: Controller,
    pub(crate) journal: Journal,
    pub(crate) store: Store,
    brokers: BTreeMap<BrokerId, (SessionId, BrokerEpoch)>,
    inputs: VecDeque<Input>,
    outcomes: Vec<Outcome>,
    pub(crate) tally: Tally,
}

/// What the controller has done. The store's and the brokers' time is not in it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub(crate) in_steps: Duration,
    /// The part of that in steps which plan a round: they mark, decide, encode and batch.
    pub(crate) planning: Duration,
    pub(crate) decisions: usize,
    pub(crate) bytes_written: usize,
}

impl Rig {
    /// `topics` of 1,000 partitions with three replicas each, on 30 brokers.
    pub(crate) fn new(topics: usize) -> Self {
        let mut tree = Tree::new();
        let mut register = |id| {
            let session = tree.open_session();
            let data = Registration::new("broker:9092".parse().expect("an address")).encode(0);
            tree.commit(session, &[Op::create_ephemeral(Key::Broker(id).path(), data)])
                .expect("a free id");
            (id, (session, BrokerEpoch(tree.revision().0)))
        };
        let brokers = (0..BROKERS).map(BrokerId).map(&mut register).collect();
        let session = tree.open_session();
        let info = SessionInfo {
            id: session,
            timeout: Duration::from_secs(18),
            limits: tree.limits(),
            unix_millis: 0,
        };
        let mut settings = Settings::default();
        settings.auto_rebalance = false;
        let mut rig = Self {
            controller: Controller::new(BrokerId(BROKERS), settings, 0),
            journal: Journal::new(BrokerId(BROKERS)),
            store: Store::new(tree, session),
            brokers,
            inputs: [Input::SessionBegan(info)].into(),
            outcomes: Vec::new(),
            tally: Tally::default(),
        };
        rig.settle();
        let create = |number| Request::CreateTopic {
            topic: format!("topic-{number}").parse().expect("a topic name"),
            layout: Layout::Spread {
                partitions: Some(PARTITIONS_PER_TOPIC),
                replication_factor: Some(3),
            },
            config: Vec::new(),
            validate_only: false,
        };
        rig.call((0..topics).map(create).collect());
        rig.tally = Tally::default();
        rig
    }

    /// A clone shares its partitions until it changes them, and that copying must not be measured.
    /// So each partition is made to have a look, by a setting that is the default anyway.
    pub(crate) fn fork(&self) -> Self {
        let restate = |number| Request::AlterConfig {
            topic: format!("topic-{number}").parse().expect("a topic name"),
            edits: vec![("min.insync.replicas".to_owned(), ConfigEdit::Set("1".to_owned()))],
            replace: false,
            validate_only: false,
        };
        let mut fork = self.clone();
        fork.call((0..self.controller.stats().topics).map(restate).collect());
        Self { tally: Tally::default(), ..fork }
    }

    pub(crate) fn member(&self, id: BrokerId) -> Member {
        Member { id, epoch: self.brokers[&id].1 }
    }

    pub(crate) fn kill(&mut self, broker: BrokerId) {
        let deleted = self.store.tree.end_session(self.brokers[&broker].0);
        self.store.notify(&deleted, &mut self.inputs);
        self.settle();
    }

    pub(crate) fn edit(&mut self, op: Op) {
        let applied = self.store.tree.commit(self.store.session, &[op]).expect("an edit that fits");
        self.store.notify(&applied.changed, &mut self.inputs);
        self.settle();
    }

    /// Makes one call, all of which must succeed.
    pub(crate) fn call(&mut self, requests: Vec<Request>) {
        let count = requests.len();
        self.inputs.push_back(Input::Call { id: CallId(0), requests });
        self.settle();
        assert_eq!(self.outcomes.len(), count);
        assert_eq!(self.outcomes.drain(..).find(Result::is_err), None);
    }

    #[expect(clippy::disallowed_methods, reason = "this is the stopwatch")]
    fn settle(&mut self) {
        let is_due = |controller: &Controller| controller.deadline() == Some(Moment::START);
        while let Some(input) =
            self.inputs.pop_front().or(is_due(&self.controller).then_some(Input::Tick))
        {
            let started = Instant::now();
            let outputs = self.controller.step(Moment::START, input);
            for output in &outputs {
                if let Output::Event(event) = output {
                    self.journal.note(Moment::START, event);
                }
            }
            let elapsed = started.elapsed();
            self.tally.in_steps += elapsed;
            let writes = |output: &Output| {
                matches!(output, Output::Store { call: StoreCall::Commit(_), .. })
            };
            let is_ack = |input: &Input| {
                matches!(input, Input::Store { answer: StoreAnswer::Commit(_), .. })
            };
            if outputs.iter().any(writes) && !self.inputs.iter().any(is_ack) {
                self.tally.planning += elapsed;
            }
            for output in outputs {
                self.carry_out(output);
            }
        }
    }

    fn carry_out(&mut self, output: Output) {
        match output {
            Output::Store { ticket, call } => {
                let answer = self.ask_store(ticket, call);
                self.inputs.push_back(Input::Store { ticket, answer });
            }
            Output::Send { ticket, .. } => {
                self.inputs.push_back(Input::Answered { ticket, answer: Answer::Done(Vec::new()) });
            }
            Output::Reply { outcomes, .. } => self.outcomes = outcomes,
            Output::Event(Event::Decided(_)) => self.tally.decisions += 1,
            Output::Event(Event::Warning(warning)) => panic!("{warning}"),
            Output::Event(_)
            | Output::Monitor { .. }
            | Output::Unwatch(_)
            | Output::Disconnect(_) => {}
        }
    }

    fn ask_store(&mut self, ticket: Ticket, call: StoreCall) -> StoreAnswer {
        if let StoreCall::Commit(ops) = &call {
            self.tally.bytes_written += ops.iter().map(Op::size).sum::<usize>();
        }
        let answer = self.store.call(ticket, call, &mut self.inputs);
        assert!(!matches!(answer, StoreAnswer::Commit(Err(_))), "a conflict: {answer:?}");
        answer
    }
}
