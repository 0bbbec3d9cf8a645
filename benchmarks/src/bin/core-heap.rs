//! `core-heap PARTITIONS BROKERS` prints the bytes that a controller's core holds once it has
//! loaded such a cluster and told every broker.
//!
//! It is a program of its own because counting slows every allocation.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use controller_core::{
    Answer, CallId, Controller, Event, Input, Layout, Output, Request, SessionInfo, Settings,
    StoreAnswer, StoreCall,
};
use coord_api::{Notice, Op, SessionId};
use coord_memory::Tree;
use replica_fsm::{BrokerId, Moment};
use znodes::{Key, Registration};

const PARTITIONS_PER_TOPIC: i32 = 1000;

fn main() -> Result<()> {
    let number = |at| std::env::args().nth(at)?.parse::<i32>().ok();
    let (partitions, brokers) = number(1).zip(number(2)).context("give PARTITIONS BROKERS")?;
    println!("{}", held(partitions, brokers)?);
    Ok(())
}

fn held(partitions: i32, brokers: i32) -> Result<u64> {
    let mut tree = Tree::new();
    let of_brokers = tree.open_session();
    for id in (0..brokers).map(BrokerId) {
        let registration = Registration::new("broker:9092".parse()?).encode(0);
        tree.commit(of_brokers, &[Op::create_ephemeral(Key::Broker(id).path(), registration)])?;
    }

    let mut founder = Term::begin(&mut tree, BrokerId(brokers));
    let create = |first| {
        let partitions = Some(PARTITIONS_PER_TOPIC.min(partitions - first));
        Ok(Request::CreateTopic {
            topic: format!("topic-{first}").parse()?,
            layout: Layout::Spread { partitions, replication_factor: Some(3) },
            config: Vec::new(),
            validate_only: false,
        })
    };
    let firsts = (0..partitions).step_by(PARTITIONS_PER_TOPIC.try_into()?);
    let requests = firsts.map(create).collect::<Result<_>>()?;
    founder.work_off(&mut tree, Input::Call { id: CallId(0), requests });
    tree.end_session(founder.session);

    let Term { controller, loaded, .. } = Term::begin(&mut tree, BrokerId(brokers));
    ensure!(loaded == usize::try_from(partitions)?, "the core loaded {loaded} partitions");
    Ok(allocation_counter::measure(|| drop(controller)).bytes_current.unsigned_abs())
}

/// A core over a tree in memory, with brokers that take every order at once.
struct Term {
    controller: Controller,
    session: SessionId,
    loaded: usize,
}

impl Term {
    fn begin(tree: &mut Tree, id: BrokerId) -> Self {
        let (session, limits) = (tree.open_session(), tree.limits());
        let controller = Controller::new(id, Settings::default(), 0);
        let mut term = Self { controller, session, loaded: 0 };
        let timeout = Duration::from_secs(18);
        let session = SessionInfo { id: session, timeout, limits, unix_millis: 0 };
        term.work_off(tree, Input::SessionBegan(session));
        term
    }

    fn work_off(&mut self, tree: &mut Tree, first: Input) {
        let mut inputs = VecDeque::from([first]);
        let tick = |core: &Controller| (core.deadline()? == Moment::START).then_some(Input::Tick);
        while let Some(input) = inputs.pop_front().or_else(|| tick(&self.controller)) {
            for output in self.controller.step(Moment::START, input) {
                inputs.extend(self.carry_out(tree, output));
            }
        }
    }

    fn carry_out(&mut self, tree: &mut Tree, output: Output) -> Option<Input> {
        match output {
            Output::Store { ticket, call } => {
                let answer = match call {
                    StoreCall::Read(selects) => StoreAnswer::Read(Ok(tree.read(&selects))),
                    StoreCall::Commit(ops) => {
                        StoreAnswer::Commit(tree.commit(self.session, &ops).map(|it| it.committed))
                    }
                    StoreCall::Watch(_) => StoreAnswer::Notice(Notice::Missed),
                };
                Some(Input::Store { ticket, answer })
            }
            Output::Send { ticket, .. } => {
                Some(Input::Answered { ticket, answer: Answer::Done(Vec::new()) })
            }
            Output::Event(Event::Loaded { partitions, .. }) => {
                self.loaded = partitions;
                None
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_takes_in_at_least_the_replicas_ids() {
        assert!(held(1500, 4).unwrap() >= held(500, 4).unwrap() + 1000 * 3);
    }
}
