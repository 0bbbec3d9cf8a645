//! Drives a controller with no runtime, thread or socket: the store is a value, and the brokers
//! are stand-ins that take every order. It creates a topic, kills the leader and sees the failover.
//!
//! `cargo run -p controller-core --example by_hand`

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::error::Error;
use std::time::Duration;

use controller_core::{
    Answer, CallId, Controller, Input, Layout, Order, Output, Request, SessionInfo, Settings,
    StoreAnswer, StoreCall, Ticket,
};
use coord_api::{Notice, Op, Select, SessionId, ZPath};
use coord_memory::Tree;
use replica_fsm::{Assignment, BrokerId, Moment};
use znodes::{Key, Registration};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let mut tree = Tree::new();
    let own_session = register(&mut tree, 1)?;
    let leaders_session = register(&mut tree, 2)?;
    register(&mut tree, 3)?;
    let mut driver = Driver::new(BrokerId(1), tree, own_session);
    driver.settle();

    let create = Request::CreateTopic {
        topic: "orders".parse()?,
        layout: Layout::Explicit(vec![Assignment::new([2, 3, 1].map(BrokerId))?]),
        config: Vec::new(),
        validate_only: false,
    };
    driver.inputs.push_back(Input::Call { id: CallId(1), requests: vec![create] });
    driver.settle();
    assert_eq!(driver.told_to_lead, [BrokerId(2)]);

    let gone = driver.tree.end_session(leaders_session);
    driver.notify(&gone);
    driver.settle();
    assert_eq!(driver.told_to_lead, [BrokerId(2), BrokerId(3)]);
    Ok(())
}

fn register(tree: &mut Tree, id: i32) -> Result<SessionId> {
    let session = tree.open_session();
    let registration = Registration::new(format!("broker-{id}.invalid:9092").parse()?).encode(0);
    tree.commit(session, &[Op::create_ephemeral(Key::Broker(BrokerId(id)).path(), registration)])?;
    Ok(session)
}

/// Carries out each output at once, and queues what came of it as an input.
struct Driver {
    controller: Controller,
    inputs: VecDeque<Input>,
    tree: Tree,
    session: SessionId,
    watches: BTreeMap<Ticket, Select>,
    told_to_lead: Vec<BrokerId>,
}

impl Driver {
    fn new(id: BrokerId, tree: Tree, session: SessionId) -> Self {
        let timeout = Duration::from_secs(18);
        let info = SessionInfo { id: session, timeout, limits: tree.limits(), unix_millis: 0 };
        Self {
            controller: Controller::new(id, Settings::default(), 7),
            inputs: [Input::SessionBegan(info)].into(),
            tree,
            session,
            watches: BTreeMap::new(),
            told_to_lead: Vec::new(),
        }
    }

    /// Runs until nothing is left to do. Time is an argument, and here it stands still.
    fn settle(&mut self) {
        let now = Moment::START;
        loop {
            let tick = self.controller.deadline().filter(|&due| due <= now).map(|_| Input::Tick);
            let Some(input) = self.inputs.pop_front().or(tick) else { return };
            for output in self.controller.step(now, input) {
                self.carry_out(output);
            }
        }
    }

    fn carry_out(&mut self, output: Output) {
        match output {
            Output::Store { ticket, call } => {
                let answer = self.call_store(ticket, call);
                self.inputs.push_back(Input::Store { ticket, answer });
            }
            Output::Unwatch(ticket) => drop(self.watches.remove(&ticket)),
            Output::Send { ticket, to, envelope, .. } => {
                if let Order::LeaderAndIsr(roles) = &envelope.order {
                    let led = roles.iter().filter(|role| role.info.leader == Some(to));
                    self.told_to_lead.extend(led.map(|_| to));
                }
                self.inputs.push_back(Input::Answered { ticket, answer: Answer::Done(Vec::new()) });
            }
            Output::Monitor { .. } | Output::Disconnect(_) => {}
            Output::Reply { outcomes, .. } => {
                assert!(matches!(outcomes[..], [Ok(_)]), "{outcomes:?}");
            }
            Output::Event(event) => println!("{event}"),
        }
    }

    fn call_store(&mut self, ticket: Ticket, call: StoreCall) -> StoreAnswer {
        match call {
            StoreCall::Read(selects) => StoreAnswer::Read(Ok(self.tree.read(&selects))),
            StoreCall::Commit(ops) => {
                StoreAnswer::Commit(self.tree.commit(self.session, &ops).map(|applied| {
                    self.notify(&applied.changed);
                    applied.committed
                }))
            }
            StoreCall::Watch(select) => {
                self.watches.insert(ticket, select);
                StoreAnswer::Notice(Notice::Missed)
            }
        }
    }

    fn notify(&mut self, changed: &[ZPath]) {
        for (&ticket, select) in &self.watches {
            let paths: BTreeSet<_> =
                changed.iter().filter(|it| select.covers(it)).cloned().collect();
            if !paths.is_empty() {
                let answer = StoreAnswer::Notice(Notice::Changed(paths));
                self.inputs.push_back(Input::Store { ticket, answer });
            }
        }
    }
}

#[test]
fn the_example_runs() -> Result<()> {
    main()
}

/// Between two steps a driver can hand in a failure, so no step may take long.
#[test]
fn work_on_many_partitions_is_spread_over_steps() -> Result<()> {
    let mut tree = Tree::new();
    let session = register(&mut tree, 1)?;
    let mut driver = Driver::new(BrokerId(1), tree, session);
    driver.settle();

    let check = Request::CreateTopic {
        topic: "large".parse()?,
        layout: Layout::Spread { partitions: Some(20_000), replication_factor: None },
        config: Vec::new(),
        validate_only: true,
    };
    let call = Input::Call { id: CallId(1), requests: vec![check; 3] };
    let has_reply = [call, Input::Tick, Input::Tick].map(|input| {
        let outputs = driver.controller.step(Moment::START, input);
        outputs.into_iter().any(|output| matches!(output, Output::Reply { .. }))
    });
    assert_eq!(has_reply, [false, false, true]);
    Ok(())
}
