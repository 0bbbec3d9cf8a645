//! The automatic moves that wait, and those under way.
//!
//! Only a move that has started is stored, as any other, in its topic's znode. The queue is dropped
//! whenever the brokers change, and planned afresh.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use controller_proto::inspect::Cause;
use controller_proto::{AutoMove, AutopilotEvent, Chore, RequestError};
use replica_fsm::{Aim, Assignment, BrokerId, BrokerIds, ElectionType, Motive, PlannedMove};

use super::planning::is_at_rest;
use super::started::{Started, send};
use crate::catalog::keys::PartitionKey;
use crate::context::Context;
use crate::duties::reassignments::stored_plan::StoredPlan;
use crate::follow_up::{FollowUp, FollowUps};
use crate::job::Progress;
use crate::rounds::plan::RoundPlan;

/// How many moves that copy nothing are under way for one broker, or for none, at a time.
const MOST_WITHOUT_COPYING: usize = 100;
const MOTIVES_KEPT: usize = 8192;

#[derive(Clone, Debug, Default)]
pub(super) struct Moves {
    queued: BTreeMap<PartitionKey, AutoMove>,
    /// The queued moves in their order, by the first broker that they add.
    lines: BTreeMap<(Chore, Option<BrokerId>), VecDeque<PartitionKey>>,
    started: BTreeMap<PartitionKey, Started>,
    /// Of the latest moves that have started, the oldest first.
    motives: VecDeque<(PartitionKey, Motive)>,
    /// Brokers on which a new replica has failed. They get no more until they restart.
    pub(super) shunned: BTreeSet<BrokerId>,
    /// How many of the started moves copy nothing, as they wait for a leader or another replica. They may
    /// wait for ever, so they hold up no other.
    parked: usize,
    made: usize,
    dropped: usize,
}

/// How many moves of one chore are under way, by the broker that they wait for.
type Traffic = BTreeMap<(Chore, Option<BrokerId>), usize>;

/// What became of an attempt to start a move.
enum Attempt {
    Started,
    /// It keeps its place in the line.
    Later,
    Dropped,
}

pub(super) fn chore_of(motive: Motive) -> Chore {
    if motive.aim == Aim::Repair { Chore::Repair } else { Chore::Balance }
}

/// What changes it.
impl Moves {
    pub(super) fn enqueue(&mut self, cx: &Context, moves: Vec<AutoMove>) {
        for queued in moves {
            let Some((key, ..)) = cx.catalog().find(&queued.planned.partition) else { continue };
            let line = (chore_of(queued.motive), queued.planned.adding().next());
            self.lines.entry(line).or_default().push_back(key);
            self.queued.insert(key, queued);
        }
    }

    pub(super) fn drop_queue(&mut self) {
        self.dropped += self.queued.len();
        self.queued.clear();
        self.lines.clear();
    }

    /// Takes over a move that an earlier controller has started.
    pub(super) fn adopt(
        &mut self,
        cx: &Context,
        key: PartitionKey,
        chore: Chore,
        assignment: &Assignment,
    ) {
        let cause = match (chore, assignment.removing()) {
            (Chore::Repair, &[lost, ..]) => Cause::Repair(lost),
            _ => Cause::Balancing,
        };
        let swaps = assignment.adding().iter().copied().zip(assignment.removing().iter().copied());
        self.started.insert(key, Started::new(cx, key, chore, cause, assignment.target(), swaps));
    }

    /// Sees the started moves to their ends, and starts more as their brokers have room.
    pub(super) fn advance(
        &mut self,
        cx: &Context,
        stored_plan: &StoredPlan,
        plan: &mut RoundPlan,
        out: &mut FollowUps,
    ) {
        let mut traffic = self.check_started(cx, plan, out);
        for (line, mut keys) in std::mem::take(&mut self.lines) {
            while let Some(&key) = keys.front()
                && has_room(cx, &traffic, &self.queued[&key])
                && plan.take_turn()
            {
                match self.try_move(cx, stored_plan, key, plan, out) {
                    Attempt::Later => break,
                    Attempt::Dropped => self.dropped += 1,
                    Attempt::Started => {
                        count(&mut traffic, line.0, self.queued[&key].planned.adding());
                    }
                }
                self.queued.remove(&key);
                keys.pop_front();
            }
            if !keys.is_empty() {
                self.lines.insert(line, keys);
            }
        }
        if self.is_empty() && self.has_news() {
            let (made, dropped) =
                (std::mem::take(&mut self.made), std::mem::take(&mut self.dropped));
            out.note(AutopilotEvent::Finished { made, dropped });
        }
    }

    fn check_started(
        &mut self,
        cx: &Context,
        plan: &mut RoundPlan,
        out: &mut FollowUps,
    ) -> Traffic {
        let mut traffic = Traffic::new();
        self.parked = 0;
        for (key, mut started) in std::mem::take(&mut self.started) {
            let Some((topic, partition)) = started.follow(cx, key) else {
                self.dropped += 1;
                continue;
            };
            let is_on = cx.brokers.is_on(&cx.env, started.chore);
            if !partition.assignment.is_moving() {
                self.made += 1;
                if is_on && cx.decider().awaits_preferred(key, topic, partition) {
                    out.push(FollowUp::Elect(key, ElectionType::Preferred, started.cause));
                }
                continue;
            }
            if is_on {
                self.shunned.extend(started.failed(partition));
                started.take_back(cx, key, plan, out);
            }
            let mut copying = BrokerIds::from_slice(partition.assignment.adding());
            copying.retain(|id| partition.state().is_none_or(|it| it.member(*id).is_none()));
            if copying.is_empty() || !cx.decider().can_copy(key, topic, partition) {
                self.parked += 1;
            } else {
                count(&mut traffic, started.chore, copying.into_iter());
            }
            self.started.insert(key, started);
        }
        traffic
    }

    fn try_move(
        &mut self,
        cx: &Context,
        stored_plan: &StoredPlan,
        key: PartitionKey,
        plan: &mut RoundPlan,
        out: &mut FollowUps,
    ) -> Attempt {
        let AutoMove { planned, motive } = &self.queued[&key];
        if !is_still_wanted(cx, stored_plan, key, planned, *motive) {
            return Attempt::Dropped;
        }
        let (name, to) = (&planned.partition, &planned.to);
        let chore = chore_of(*motive);
        let cause = match chore {
            Chore::Repair => Cause::Repair(motive.from),
            Chore::Balance => Cause::Balancing,
        };
        match send(cx, name, to, plan, out) {
            Ok(Progress::Blocked) | Err(RequestError::NoSpaceForMove { .. }) => {
                return Attempt::Later;
            }
            Ok(_) => plan.attribute(key, cause),
            Err(_) => return Attempt::Dropped,
        }
        // The next round sees to its leader, also if this one has nothing to write.
        out.push(FollowUp::Replan);
        let swaps = planned.adding().zip(planned.removing());
        let mut started = Started::new(cx, key, chore, cause, to.clone(), swaps);
        if let Some(earlier) = self.started.remove(&key) {
            started.carry_on(earlier);
        }
        self.started.insert(key, started);
        if self.motives.len() == MOTIVES_KEPT {
            self.motives.pop_front();
        }
        self.motives.push_back((key, *motive));
        Attempt::Started
    }
}

/// What may be asked of it.
impl Moves {
    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether nothing is queued or being copied.
    pub(super) fn is_idle(&self) -> bool {
        self.len() <= self.parked
    }

    pub(super) fn len(&self) -> usize {
        self.queued.len() + self.started.len()
    }

    /// Whether the end of a run of moves has yet to be reported.
    pub(super) fn has_news(&self) -> bool {
        self.made + self.dropped > 0
    }

    pub(super) fn queued(&self, key: PartitionKey) -> Option<&AutoMove> {
        self.queued.get(&key)
    }

    /// Whether a move could put a replica on `broker`.
    pub(super) fn would_use(&self, cx: &Context, broker: BrokerId) -> bool {
        cx.brokers.is_open(broker) && !self.shunned.contains(&broker)
    }

    pub(super) fn has_queued(&self, chore: Chore) -> bool {
        self.lines.keys().any(|line| line.0 == chore)
    }

    /// How many of a chore's moves are queued, and how many under way.
    pub(super) fn counts(&self, chore: Chore) -> (usize, usize) {
        let lines = self.lines.iter().filter(|(line, _)| line.0 == chore);
        let started = self.started.values().filter(|it| it.chore == chore);
        (lines.map(|(_, keys)| keys.len()).sum(), started.count())
    }

    pub(super) fn last_motive(&self, key: PartitionKey) -> Option<Motive> {
        self.motives.iter().rev().find(|&&(it, _)| it == key).map(|&(_, motive)| motive)
    }
}

/// How many moves may wait for one broker at a time.
pub(super) fn cap(cx: &Context, planned: &PlannedMove) -> usize {
    if cx.brokers.hold_no_records(&cx.env) || planned.adding().next().is_none() {
        MOST_WITHOUT_COPYING
    } else {
        cx.env.settings.autopilot.max_moves_per_broker.get().into()
    }
}

fn has_room(cx: &Context, traffic: &Traffic, AutoMove { planned, motive }: &AutoMove) -> bool {
    let is_free =
        |id| traffic.get(&(chore_of(*motive), id)).is_none_or(|&it| it < cap(cx, planned));
    planned.adding().map(Some).all(is_free) && (planned.adding().next().is_some() || is_free(None))
}

fn count(traffic: &mut Traffic, chore: Chore, adding: impl Iterator<Item = BrokerId>) {
    let mut adding = adding.map(Some).peekable();
    let reorders = adding.peek().is_none().then_some(None);
    for id in adding.chain(reorders) {
        *traffic.entry((chore, id)).or_default() += 1;
    }
}

/// The plan was made on a copy, and has waited since.
fn is_still_wanted(
    cx: &Context,
    stored_plan: &StoredPlan,
    key: PartitionKey,
    planned: &PlannedMove,
    motive: Motive,
) -> bool {
    let Some((topic, partition)) = cx.catalog().get(key) else { return false };
    let decider = cx.decider();
    let is_to_be_replaced = |id| decider.is_to_be_replaced(key, topic, id);
    let may_balance = || {
        topic.is_balanced(key.index)
            && cx.brokers.is_on(&cx.env, Chore::Balance)
            && !stored_plan.is_under_way()
    };
    let is_allowed = match chore_of(motive) {
        Chore::Repair => {
            // A person's drain of the lost broker has its own pace and throttle.
            let is_left_to_plan = stored_plan.due_target(cx, &planned.partition).is_some();
            !is_left_to_plan
                && decider.can_copy(key, topic, partition)
                && planned.removing().all(|id| is_to_be_replaced(id) || may_balance())
        }
        Chore::Balance => may_balance() && is_at_rest(cx, key, topic, partition),
    };
    is_allowed
        && topic.id == planned.topic_id
        && partition.assignment.target() == planned.from
        && planned.adding().all(|id| cx.brokers.is_open(id))
}
