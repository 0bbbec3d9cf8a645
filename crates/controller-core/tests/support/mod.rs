//! An in-memory tree that answers a controller's store calls at once.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use controller_core::{Input, StoreAnswer, StoreCall, Ticket};
use coord_api::{Notice, Select, SessionId, ZPath};
use coord_memory::Tree;

#[derive(Clone)]
pub(crate) struct Store {
    pub(crate) tree: Tree,
    /// The controller's.
    pub(crate) session: SessionId,
    watches: BTreeMap<Ticket, Select>,
}

impl Store {
    pub(crate) fn new(tree: Tree, session: SessionId) -> Self {
        Self { tree, session, watches: BTreeMap::new() }
    }

    /// Gives the answer. The notices that the call causes go into `inputs`.
    pub(crate) fn call(
        &mut self,
        ticket: Ticket,
        call: StoreCall,
        inputs: &mut VecDeque<Input>,
    ) -> StoreAnswer {
        match call {
            StoreCall::Read(selects) => StoreAnswer::Read(Ok(self.tree.read(&selects))),
            StoreCall::Commit(ops) => {
                StoreAnswer::Commit(self.tree.commit(self.session, &ops).map(|applied| {
                    self.notify(&applied.changed, inputs);
                    applied.committed
                }))
            }
            StoreCall::Watch(select) => {
                self.watches.insert(ticket, select);
                StoreAnswer::Notice(Notice::Missed)
            }
        }
    }

    pub(crate) fn notify(&self, changed: &[ZPath], inputs: &mut VecDeque<Input>) {
        for (&ticket, select) in &self.watches {
            let paths: BTreeSet<_> =
                changed.iter().filter(|it| select.covers(it)).cloned().collect();
            if !paths.is_empty() {
                let answer = StoreAnswer::Notice(Notice::Changed(paths));
                inputs.push_back(Input::Store { ticket, answer });
            }
        }
    }
}
