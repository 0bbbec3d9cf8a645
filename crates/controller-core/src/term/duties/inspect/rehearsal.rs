//! Plays a failure on a copy of the term. The duties plan as ever. Only the world is pretended: every
//! write lands, and every live broker answers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use replica_fsm::{BrokerId, ControllerEpoch, LogReport, Moment, UncleanElection, Wait};
use znodes::Key;

use crate::RequestError;
use crate::inspect::{Failure, Forecast};
use crate::term::Term;
use crate::term::context::{Partition, PartitionKey};

/// Each pass answers what the one before asked: a release, the end of a hold, the log reports.
const PASSES: usize = 6;
/// A round looks at a thousand partitions at least, and each needs a few looks at most.
const PARTITIONS_PER_ROUND: usize = 100;
const LEAST_ROUNDS: usize = 16;

/// A failure, and a copy of the controller to play it on. The copy shares all that is large until
/// either side changes it, so it is quick to take, and can be [run](Self::run) on any thread.
#[derive(Debug)]
pub struct WhatIf {
    pub(super) term: Term,
    pub(super) epoch: ControllerEpoch,
    pub(super) failed: BTreeSet<BrokerId>,
    pub(super) has_braked: bool,
}

/// A partition that the failure touches: how it stood before, and what it had to wait for.
pub(super) struct Touched {
    pub(super) leader: Option<BrokerId>,
    pub(super) was_under_min_isr: bool,
    pub(super) last_unclean: Option<UncleanElection>,
    pub(super) after_hold: bool,
    pub(super) contenders: Vec<BrokerId>,
}

impl Term {
    pub(crate) fn what_if(&self, now: Moment, failure: &Failure) -> Result<WhatIf, RequestError> {
        let epoch = self.in_office()?;
        let nodes = &self.context.nodes;
        if let Some(&unknown) = failure.brokers.iter().find(|id| !nodes.contains_key(id)) {
            return Err(RequestError::UnknownBroker(unknown));
        }
        let racks: BTreeSet<_> = failure.racks.iter().collect();
        let present: BTreeSet<_> = nodes.values().flat_map(|it| &it.registration.rack).collect();
        if let Some(unknown) = racks.difference(&present).next() {
            return Err(RequestError::UnknownRack(unknown.chars().take(100).collect()));
        }
        let in_racks = nodes.iter().filter(|(_, node)| {
            node.registration.rack.as_ref().is_some_and(|rack| racks.contains(rack))
        });
        let failed: BTreeSet<_> =
            in_racks.map(|(id, _)| id).chain(&failure.brokers).copied().collect();
        if failed.is_empty() {
            return Err(RequestError::NothingFails);
        }
        Ok(WhatIf { term: self.copy(now), epoch, failed, has_braked: false })
    }

    /// The replicas that an unclean election would choose from.
    pub(super) fn contenders(&self, partition: &Partition) -> Vec<BrokerId> {
        let failed = partition.failed();
        let replicas = partition.assignment.replicas().iter().copied();
        replicas.filter(|id| self.is_live(*id) && !failed.contains(id)).collect()
    }
}

impl WhatIf {
    /// Plays the failure to its end. That costs about what the failure itself would cost the
    /// controller. It asks the [`Selection`](replica_fsm::Selection) as a real election does.
    pub fn run(mut self) -> Forecast {
        let mut touched = self.touched();
        self.fail();
        for _ in 0..PASSES {
            self.work_off();
            if !self.answer_waits(&mut touched) {
                break;
            }
        }
        self.forecast(touched)
    }

    fn touched(&self) -> BTreeMap<PartitionKey, Touched> {
        let context = &self.term.context;
        let keys = self.failed.iter().flat_map(|&id| context.hosted_by(id));
        let before = |key| {
            let (topic, partition) = context.get(key).filter(|(topic, _)| !topic.deleting)?;
            let touched = Touched {
                leader: partition.leader(),
                was_under_min_isr: self.term.is_under_min_isr(topic, partition),
                last_unclean: partition.state().and_then(|state| state.last_unclean),
                after_hold: false,
                contenders: Vec::new(),
            };
            let is_hit = partition.assignment.replicas().iter().any(|id| self.failed.contains(id));
            is_hit.then_some((key, touched))
        };
        keys.filter_map(before).collect()
    }

    /// As one read of the store would tell it.
    fn fail(&mut self) {
        for &id in &self.failed {
            self.term.set_node(id, None);
        }
        let failed = self.failed.clone();
        self.end_sessions(|id| failed.contains(&id));
        let brake = self.term.move_hold();
        self.term.check_brake();
        if self.failed.contains(&self.term.id) {
            self.term.hold_back_for_absent_brokers();
        }
        self.has_braked = self.term.move_hold() != brake;
    }

    fn end_sessions(&mut self, ends: impl Fn(BrokerId) -> bool) {
        for key in self.term.duties.crashes.keys().collect::<Vec<_>>() {
            if let Key::Session(id, session) = key
                && ends(id)
            {
                self.term.absorb_session(id, session, None);
            }
        }
        self.term.note_lingering();
    }

    fn work_off(&mut self) {
        for _ in 0..LEAST_ROUNDS + self.term.context.partition_count / PARTITIONS_PER_ROUND {
            if self.term.agenda.is_empty() {
                return;
            }
            self.term.pretend_round();
        }
    }

    /// Gives the touched partitions what they wait for, if it is sure to come. Says whether it did.
    fn answer_waits(&mut self, touched: &mut BTreeMap<PartitionKey, Touched>) -> bool {
        let term = &mut self.term;
        let (mut has_answered, mut needs_time) = (false, false);
        for (key, (wait, _)) in term.duties.reasons.waits.clone() {
            let (Some(touched), Some((_, partition))) =
                (touched.get_mut(&key), term.context.get(key))
            else {
                continue;
            };
            match wait {
                Wait::UncleanHeldBack => (touched.after_hold, needs_time) = (true, true),
                Wait::Release(_) => {
                    term.duties.elections.released(key);
                    term.agenda.add(key, true);
                }
                Wait::LogReports => {
                    touched.contenders = term.contenders(partition);
                    for &id in &touched.contenders {
                        term.log_reported(key, id, LogReport::default());
                    }
                    needs_time = true;
                }
                _ => continue,
            }
            has_answered = true;
        }
        if needs_time {
            term.now = term.now + Duration::MAX;
            term.end_holds();
            term.fire_election_timers();
            self.end_sessions(|_| true);
        }
        has_answered
    }
}
