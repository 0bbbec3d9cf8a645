//! From a copy of the context to a plan of moves. This runs off the event thread.

use std::collections::BTreeSet;

use balancer::auto::{self, Host, Shard, Tolerance};
use controller_proto::inspect::{Preview, PreviewedMove};
use controller_proto::{AutoMove, AutoPlan, Ticket};
use replica_fsm::{Aim, Assignment, BrokerId, BrokerIds, Motive, PlannedMove};

use super::loads::Loads;
use crate::catalog::keys::PartitionKey;
use crate::catalog::topic::{Partition, Topic};
use crate::context::Context;

/// A plan is one input, and waits in memory. What it leaves out is found by the next.
const MOST_MOVES: usize = 16_384;
const MOST_PREVIEWED: usize = 1000;

/// A copy of the controller to plan repair and balancing on. It shares all that is large, so it is quick
/// to take, and can be [run](Self::run) on any thread.
#[derive(Debug)]
pub struct Planning {
    pub(super) ticket: Ticket,
    pub(super) context: Context,
    pub(super) loads: Loads,
    /// The brokers that may be given replicas.
    pub(super) hosts: Vec<Host>,
    pub(super) scope: Scope,
}

/// What is planned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    Repair,
    RepairAndBalance,
    /// Both, with every absent broker taken for lost.
    Preview,
}

/// The partitions as the planner sees them.
#[derive(Default)]
struct Survey {
    keys: Vec<PartitionKey>,
    shards: Vec<Shard>,
    leaderless: usize,
    left_alone: usize,
}

/// A whole plan, before any of it is left out.
struct Outcome {
    /// The most urgent first.
    moves: Vec<(PartitionKey, BrokerIds, Motive)>,
    stranded: usize,
    leaderless: usize,
    left_alone: usize,
}

impl Planning {
    /// Tells it from the plannings before it.
    pub fn ticket(&self) -> Ticket {
        self.ticket
    }

    /// Plans, in a time that grows with the number of partitions.
    pub fn run(self) -> AutoPlan {
        let Outcome { moves, stranded, leaderless, left_alone } = self.plan();
        let left_alone = left_alone + moves.len().saturating_sub(MOST_MOVES);
        let moves =
            moves.into_iter().take(MOST_MOVES).filter_map(|it| self.spell_out(it)).collect();
        AutoPlan { ticket: self.ticket, moves, stranded, leaderless, left_alone }
    }

    /// Plans, for someone who only wants to know.
    pub fn preview(self) -> Preview {
        let Outcome { moves, stranded, leaderless, .. } = self.plan();
        let mut preview = Preview::default();
        (preview.total, preview.stranded, preview.leaderless) = (moves.len(), stranded, leaderless);
        for AutoMove { planned, motive } in moves.into_iter().filter_map(|it| self.spell_out(it)) {
            preview.copies += planned.adding().count();
            if preview.moves.len() < MOST_PREVIEWED {
                let [from, to] = [planned.from, planned.to].map(|it| it.replicas().to_vec());
                let (partition, text) = (planned.partition, motive.to_string());
                preview.moves.push(PreviewedMove { partition, from, to, motive, text });
            }
        }
        preview
    }

    fn plan(&self) -> Outcome {
        let cx = &self.context;
        let Survey { keys, shards, leaderless, left_alone } = self.survey();
        let settings = cx.env.settings.autopilot;
        let tolerance = (self.scope != Scope::Repair).then_some(Tolerance {
            band_percent: settings.band_percent,
            evens_counts_exactly: cx.brokers.hold_no_records(&cx.env),
            budget: settings.budget,
        });
        let proposal = auto::plan(&self.hosts, &shards, tolerance);
        // A broker that is only restarting leaves nothing stranded.
        let is_stranded = |&&at: &&usize| shards[at].lost.iter().any(|&id| self.is_given_up(id));
        let stranded = proposal.stranded.iter().filter(is_stranded).count();
        let planned: BTreeSet<_> = proposal.moves.iter().map(|it| it.shard).collect();
        let mut moves: Vec<_> =
            proposal.moves.into_iter().map(|it| (keys[it.shard], it.to, it.motive)).collect();
        let unmoved = (0..shards.len()).filter(|at| !planned.contains(at));
        moves.extend(unmoved.filter_map(|at| self.confirm_leader(keys[at], &shards[at])));
        moves.sort_by_cached_key(|&(key, _, motive)| self.urgency(key, motive));
        Outcome { moves, stranded, leaderless, left_alone }
    }

    fn survey(&self) -> Survey {
        let cx = &self.context;
        let mut survey = Survey::default();
        for (number, (topic_key, topic)) in (0..).zip(cx.catalog().staying()) {
            for (key, partition) in topic.keys(topic_key).zip(&topic.partitions) {
                let mut replicas = BrokerIds::from_slice(partition.assignment.target().replicas());
                let mut lost = replicas.clone();
                lost.retain(|id| !topic.frozen && self.is_to_be_replaced(key, topic, *id));
                if !lost.is_empty() && !cx.decider().can_copy(key, topic, partition) {
                    survey.leaderless += usize::from(lost.iter().any(|&id| self.is_given_up(id)));
                    lost.clear();
                }
                if cx.decider().follows_nodes(key, topic) {
                    put_leader_first(&mut replicas, partition);
                }
                let is_wanted = topic.is_balanced(key.index) && !topic.frozen;
                // A repair may choose another leader, though the partition is not at rest.
                let is_movable =
                    is_wanted && (!lost.is_empty() || is_at_rest(cx, key, topic, partition));
                survey.left_alone += usize::from(is_wanted && !is_movable);
                let (load, bytes) = self.loads.of(cx, key);
                survey.keys.push(key);
                survey.shards.push(Shard {
                    topic: number,
                    replicas,
                    lost,
                    is_movable,
                    load,
                    bytes,
                });
            }
        }
        survey
    }

    fn is_to_be_replaced(&self, key: PartitionKey, topic: &Topic, id: BrokerId) -> bool {
        self.context.decider().is_to_be_replaced(key, topic, id)
            || (self.scope == Scope::Preview && self.is_given_up(id))
    }

    fn is_given_up(&self, id: BrokerId) -> bool {
        let cx = &self.context;
        match self.scope {
            Scope::Preview => cx.brokers.node(id).is_none(),
            Scope::Repair | Scope::RepairAndBalance => cx.brokers.is_lost(&cx.env, id),
        }
    }

    /// Makes the leader of a partition that stays its preferred replica, or leadership would be handed
    /// back, and the balance lost.
    fn confirm_leader(
        &self,
        key: PartitionKey,
        shard: &Shard,
    ) -> Option<(PartitionKey, BrokerIds, Motive)> {
        let cx = &self.context;
        let (from, to) = (cx.catalog().partition(key)?.assignment.preferred(), shard.replicas[0]);
        let is_due = self.scope != Scope::Repair && shard.is_movable && cx.brokers.is_open(from);
        let motive = Motive { aim: Aim::Leaders, from, to, from_percent: 100, to_percent: 100 };
        (is_due && from != to).then(|| (key, shard.replicas.clone(), motive))
    }

    /// Repairs go first, and of those the partitions with the fewest replicas in sync.
    fn urgency(&self, key: PartitionKey, motive: Motive) -> impl Ord + use<> {
        let partition = self.context.catalog().partition(key);
        let state = partition.and_then(Partition::state).filter(|state| state.leader.is_some());
        match motive.aim {
            Aim::Repair => state.map_or(0, |state| state.isr.len()),
            _ => usize::MAX,
        }
    }

    fn spell_out(&self, (key, to, motive): (PartitionKey, BrokerIds, Motive)) -> Option<AutoMove> {
        let (topic, partition) = self.context.catalog().get(key)?;
        let (from, to) = (partition.assignment.target(), Assignment::new(to).ok()?);
        let planned = PlannedMove { partition: topic.name_of(key), topic_id: topic.id, from, to };
        Some(AutoMove { planned, motive })
    }
}

/// Whether balancing may move the partition now: with records, only while every replica is in sync.
pub(super) fn is_at_rest(
    cx: &Context,
    key: PartitionKey,
    topic: &Topic,
    partition: &Partition,
) -> bool {
    !partition.assignment.is_moving()
        && cx.brokers.is_led(partition)
        && (!partition.is_under_replicated() || cx.decider().follows_nodes(key, topic))
}

/// Without records any replica leads as well as the preferred one, so a handover is never worth it.
fn put_leader_first(replicas: &mut BrokerIds, partition: &Partition) {
    let leader = partition.leader().filter(|_| !partition.assignment.is_moving());
    if let Some(at) = replicas.iter().position(|&id| Some(id) == leader) {
        replicas[..=at].rotate_right(1);
    }
}
