//! A store that always rejects writes to some znodes, as one with a wrong ACL does.
#![cfg(test)]

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use controller_core::{Controller, Input, Output, SessionInfo, Settings, StoreAnswer, StoreCall};
use coord_api::{CommitError, Notice, Op, SessionId, StoreError, ZPath};
use coord_memory::Tree;
use replica_fsm::{BrokerId, Moment, TopicPartition};
use znodes::{Key, Registration};

const PARTITIONS: i32 = 1_000;

fn state(index: i32) -> ZPath {
    Key::State(TopicPartition::new("t".parse().unwrap(), index)).path()
}

/// A controller that finds a topic whose partitions have no states yet.
struct Rig {
    controller: Controller,
    tree: Tree,
    session: SessionId,
    rejected: BTreeSet<ZPath>,
    inputs: VecDeque<Input>,
    now: Moment,
    commits: usize,
}

impl Rig {
    fn rejecting(is_rejected: impl Fn(&i32) -> bool) -> Self {
        let mut tree = Tree::new();
        let session = tree.open_session();
        let registration = Registration::new("broker.invalid:9092".parse().unwrap()).encode(0);
        let lists: Vec<_> = (0..PARTITIONS).map(|index| format!(r#""{index}":[1]"#)).collect();
        let lists = lists.join(",");
        let topic = format!(r#"{{"topic_id":"BwcHBwcHBwcHBwcHBwcHBw","partitions":{{{lists}}}}}"#);
        let znodes = [
            Op::create_ephemeral(Key::Broker(BrokerId(1)).path(), registration),
            Op::create(Key::Topic("t".parse().unwrap()).path(), topic),
        ];
        tree.commit(session, &znodes).unwrap();
        let (timeout, limits) = (Duration::from_secs(18), tree.limits());
        let info = SessionInfo { id: session, timeout, limits, unix_millis: 0 };
        Self {
            controller: Controller::new(BrokerId(1), Settings::default(), 7),
            tree,
            session,
            rejected: (0..PARTITIONS).filter(is_rejected).map(state).collect(),
            inputs: [Input::SessionBegan(info)].into(),
            now: Moment::START,
            commits: 0,
        }
    }

    fn run_for(&mut self, span: Duration) {
        let end = self.now + span;
        loop {
            if self.inputs.is_empty() {
                let Some(due) = self.controller.deadline().filter(|&due| due <= end) else {
                    return;
                };
                self.now = self.now.max(due);
            }
            let input = self.inputs.pop_front().unwrap_or(Input::Tick);
            for output in self.controller.step(self.now, input) {
                if let Output::Store { ticket, call } = output {
                    let answer = self.answer(call);
                    self.inputs.push_back(Input::Store { ticket, answer });
                }
            }
        }
    }

    fn answer(&mut self, call: StoreCall) -> StoreAnswer {
        match call {
            StoreCall::Read(selects) => StoreAnswer::Read(Ok(self.tree.read(&selects))),
            StoreCall::Watch(_) => StoreAnswer::Notice(Notice::Missed),
            StoreCall::Commit(ops) => {
                self.commits += 1;
                StoreAnswer::Commit(if ops.iter().any(|op| self.rejected.contains(op.path())) {
                    Err(CommitError::NotApplied(StoreError::Denied("wrong ACL".into())))
                } else {
                    self.tree.commit(self.session, &ops).map(|applied| applied.committed)
                })
            }
        }
    }

    fn unwritten(&self) -> BTreeSet<ZPath> {
        (0..PARTITIONS).map(state).filter(|path| self.tree.get(path).is_none()).collect()
    }
}

#[test]
fn a_rejected_znode_holds_up_no_other_and_is_written_once_it_may_be() {
    let mut rig = Rig::rejecting(|&index| index == 17);
    rig.run_for(Duration::ZERO);
    assert_eq!(rig.unwritten().len(), 1);

    rig.rejected.clear();
    rig.run_for(Duration::from_secs(1));
    assert_eq!(rig.unwritten().len(), 0);
}

#[test]
fn a_few_sound_znodes_among_many_rejected_ones_are_written_in_the_end() {
    let mut rig = Rig::rejecting(|_| true);
    rig.run_for(Duration::ZERO);
    rig.rejected = (0..PARTITIONS).filter(|index| index % 111 != 0).map(state).collect();
    rig.run_for(Duration::from_secs(11));
    assert_eq!(rig.unwritten().len(), rig.rejected.len());
}

#[test]
fn a_store_that_rejects_everything_is_not_asked_about_each_znode() {
    let mut rig = Rig::rejecting(|_| true);
    rig.run_for(Duration::from_secs(2));
    rig.commits = 0;
    rig.run_for(Duration::from_secs(1));
    assert!((1..PARTITIONS).contains(&rig.commits.try_into().unwrap()), "{}", rig.commits);
}
