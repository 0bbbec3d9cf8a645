//! Carries out what follows from a write that has landed, or has not.

use super::Term;
use crate::catalog::deltas::DeltaKind;
use crate::job::Promise;
use crate::partitions::dirty::Priority;
use crate::rounds::Recovery;
use crate::rounds::effect::{Effect, StateWrite};

impl Term {
    pub(super) fn keep_writing(&mut self) {
        let landed = self.rounds.send_writes(&mut self.outbox);
        self.apply(landed);
    }

    pub(super) fn apply(&mut self, landed: impl IntoIterator<Item = Effect>) {
        for effect in landed {
            match effect {
                Effect::State(write) => self.partitions().apply(write, None),
                Effect::States(topic, delta, writes) => {
                    self.context.topics.add_delta(
                        topic,
                        delta,
                        DeltaKind::States,
                        &mut self.follow_ups,
                    );
                    for write in writes {
                        self.partitions().apply(write, Some(delta));
                        self.carry_out();
                    }
                }
                Effect::Checkpoint(key) => self.partitions().apply_checkpoint(key),
                Effect::Topic(write) => {
                    self.context.topics.apply(&self.context.env, write, &mut self.follow_ups);
                }
                Effect::Reread(keys, promise) => {
                    for key in keys {
                        self.context.stale.add(key);
                    }
                    if let Some(promise) = promise {
                        self.handle_stored(promise);
                    }
                }
            }
            self.carry_out();
        }
    }

    /// Applies what has landed after all. The rest is planned afresh, against what the store now holds.
    pub(super) fn recover(&mut self, Recovery { landed, lost, warning }: Recovery) {
        self.apply(landed);
        for (effect, rejection) in lost {
            let promises = match effect {
                Effect::State(write) => self.replan_states([write]),
                Effect::States(.., writes) => self.replan_states(writes),
                Effect::Checkpoint(_) => Vec::new(),
                Effect::Topic(write) => {
                    self.context.topics.rewrite(write.key);
                    self.context.dirty.extend(write.moved, Priority::Routine);
                    write.promises
                }
                Effect::Reread(_, promise) => Vec::from_iter(promise),
            };
            for promise in promises.into_iter().rev() {
                self.retry(promise.job, rejection.as_deref());
            }
        }
        if let Some(warning) = warning {
            self.outbox.warn(warning);
        }
    }

    fn replan_states(&mut self, writes: impl IntoIterator<Item = StateWrite>) -> Vec<Promise> {
        let replan = |write: StateWrite| {
            self.context.dirty.add(write.key, Priority::Urgent);
            write.promise
        };
        writes.into_iter().filter_map(replan).collect()
    }
}
