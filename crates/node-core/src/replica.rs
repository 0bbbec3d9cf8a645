//! What each replica should be doing, and what the data plane has yet to hear of it.
//!
//! Changes are not queued. A replica is marked as changed once, and its change is made from its present role
//! when the data plane asks. So a slow data plane costs no memory, and never gets a stale change.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use controller_proto::{Digest, NodeInfo, StepDown, TopicInfo};
use replica_fsm::{
    BrokerId, ControllerEpoch, FollowerToken, IsrTracker, LeaderEpoch, LogReport, Offset,
    PartitionIndex, StoredIsr, TopicId, TopicPartition, UncleanElection,
};

use crate::output::Outbox;
use crate::{Change, Cut, LeaderStatus, Moved, Node, Output, ReplicaAction, ReplicaId, Turn};

#[derive(Clone, Debug, Default)]
pub(crate) struct Replicas {
    pub(crate) all: BTreeMap<ReplicaId, Replica>,
    changed: VecDeque<ReplicaId>,
    /// How often the data plane has asked for a change.
    takings: u64,
    turns: u64,
    /// Whether the data plane has named every replica that it holds.
    are_all_named: bool,
    /// A digest of the replicas' roles, to compare with the roles that the metadata gives the node.
    pub(crate) roles_digest: Digest,
}

/// One copy of each leader, for all the replicas that follow it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Leaders(BTreeMap<BrokerId, Arc<NodeInfo>>);

impl Leaders {
    pub(crate) fn share(&mut self, leader: &NodeInfo) -> Arc<NodeInfo> {
        if let Some(known) = self.0.get(&leader.id).filter(|known| ***known == *leader) {
            return Arc::clone(known);
        }
        self.0.retain(|_, known| Arc::strong_count(known) > 1);
        let shared = Arc::new(leader.clone());
        self.0.insert(leader.id, Arc::clone(&shared));
        shared
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Replica {
    pub(crate) role: Role,
    pub(crate) turn: u64,
    pub(crate) leader_epoch: Option<LeaderEpoch>,
    /// Who leads in that epoch.
    pub(crate) leader: Option<BrokerId>,
    pub(crate) last_unclean: Option<UncleanElection>,
    /// When its log was last asked for, unless it has been in sync since. Logs are compared when a disk
    /// or the store may have gone back, so the loser's records may have been committed.
    pub(crate) compared_in: Option<LeaderEpoch>,
    /// What was wrong with it at the start, for as long as the controller may count on it.
    pub(crate) loss: Option<Loss>,
    pub(crate) refusal: Option<Box<RefusedCut>>,
    /// Why it has given up its leadership, and the epoch in which the controller is to hear of that.
    /// It leads again only in a later one.
    pub(crate) stepped_down: Option<(StepDown, Option<LeaderEpoch>)>,
    /// The controller that last gave an order about it.
    pub(crate) last_ordered_by: Option<ControllerEpoch>,
    /// The controller in whose term its leadership learned its present ISR.
    pub(crate) isr_told_by: ControllerEpoch,
    pub(crate) exclusive: bool,
    pub(crate) failed: bool,
    /// Offers that the data plane has taken and not let go of.
    pub(crate) open_offers: usize,
    last_change: LastChange,
    is_marked: bool,
    /// What it adds to [`Replicas::roles_digest`].
    role_digest: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loss {
    /// The data plane did not hold it. It may be new.
    Missing,
    Damaged,
}

/// A cut that a follower has refused. It stands until the replica next leads or follows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RefusedCut {
    pub(crate) cut_to: Offset,
    pub(crate) committed: Offset,
}

#[derive(Clone, Debug)]
pub(crate) enum Role {
    Paused(ReportState),
    Following(Arc<NodeInfo>, FollowerToken),
    /// Elected in this epoch, and the data plane is not ready yet.
    Offered(LeaderEpoch, Box<StoredIsr>),
    Leading(Box<IsrTracker>, LeaderStatus),
    Removing(Option<Box<Moved>>),
    /// Kept until the controller has asked once more.
    Removed,
}

/// How far the controller's request for the log's end has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReportState {
    NotWanted,
    Wanted,
    Asked,
    Known(LogReport),
}

/// The last thing that the data plane was told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum LastChange {
    #[default]
    Idle,
    Active(u64),
    /// It is deleting the data, and hears nothing else until that has ended.
    Removing,
}

impl Default for Role {
    fn default() -> Self {
        Self::Paused(ReportState::NotWanted)
    }
}

/// The digest of leading or following one partition in one leader epoch.
pub(crate) fn digest_of_role(topic: TopicId, index: PartitionIndex, epoch: LeaderEpoch) -> Digest {
    Digest::of((topic, index, epoch))
}

impl Replica {
    pub(crate) fn set_leader(&mut self, epoch: LeaderEpoch, leader: Option<BrokerId>) {
        debug_assert!(self.leader_epoch <= Some(epoch), "the leader epoch never falls");
        debug_assert!(
            self.leader_epoch != Some(epoch) || self.leader == leader,
            "an epoch has one leader"
        );
        (self.leader_epoch, self.leader) = (Some(epoch), leader);
    }

    /// To be called whenever its role or its leader epoch has changed.
    pub(crate) fn update_digests(&mut self, id: &ReplicaId, roles_digest: &mut Digest) {
        let current = self.current_digest(id);
        roles_digest.replace(self.role_digest, current);
        self.role_digest = current;
    }

    fn current_digest(&self, id: &ReplicaId) -> Digest {
        match self.leader_epoch {
            Some(epoch) if self.is_active() => {
                digest_of_role(id.topic_id, id.partition.partition, epoch)
            }
            _ => Digest::default(),
        }
    }

    pub(crate) fn is_active(&self) -> bool {
        matches!(self.role, Role::Following(..) | Role::Offered(..) | Role::Leading(..))
    }

    fn take_action(&mut self) -> Option<ReplicaAction> {
        let was = self.last_change;
        let (action, next) = match &mut self.role {
            _ if was == LastChange::Removing || was == LastChange::Active(self.turn) => {
                return None;
            }
            Role::Paused(_) if was != LastChange::Idle => (ReplicaAction::Pause, LastChange::Idle),
            Role::Paused(report @ ReportState::Wanted) => {
                *report = ReportState::Asked;
                (ReplicaAction::ReportLog, LastChange::Idle)
            }
            Role::Paused(_) | Role::Leading(..) | Role::Removed => return None,
            Role::Following(leader, token) => (
                ReplicaAction::Follow { leader: Arc::clone(leader), token: *token },
                LastChange::Active(self.turn),
            ),
            // Re-elected while its earlier leadership is still held. The controller sees no change of
            // leader and does not wait, so the node does.
            Role::Offered(..) if self.exclusive && self.open_offers > 0 => {
                if was == LastChange::Idle {
                    return None;
                }
                (ReplicaAction::Pause, LastChange::Idle)
            }
            Role::Offered(epoch, _) => {
                self.open_offers += 1;
                (ReplicaAction::Lead(*epoch), LastChange::Active(self.turn))
            }
            Role::Removing(moved) => {
                (ReplicaAction::Remove { moved: moved.as_deref().copied() }, LastChange::Removing)
            }
        };
        debug_assert!(
            action != ReplicaAction::ReportLog || was == LastChange::Idle,
            "a log is reported only once the data plane was told to stop writing it"
        );
        self.last_change = next;
        Some(action)
    }
}

impl Replicas {
    pub(crate) fn holding(ids: Option<Vec<ReplicaId>>, damaged: Vec<ReplicaId>) -> Self {
        let are_all_named = ids.is_some();
        let held = ids.into_iter().flatten().map(|id| (id, None));
        let all = held.chain(damaged.into_iter().map(|id| (id, Some(Loss::Damaged))));
        let all = all.map(|(id, loss)| (id, Replica { loss, ..Replica::default() })).collect();
        Self { all, are_all_named, ..Self::default() }
    }

    /// The replica, which the data plane may hold without having said so.
    pub(crate) fn get_or_add(&mut self, id: &ReplicaId) -> &mut Replica {
        let loss = self.are_all_named.then_some(Loss::Missing);
        self.all.entry(id.clone()).or_insert_with(|| Replica { loss, ..Replica::default() })
    }

    /// Whether the data plane named it at the start, and it has had no role since.
    pub(crate) fn is_held_from_before(&self, id: &ReplicaId) -> bool {
        let is_untouched =
            |it: &Replica| it.leader_epoch.is_none() && it.loss != Some(Loss::Missing);
        self.are_all_named && self.all.get(id).is_some_and(is_untouched)
    }

    /// A number that stays the same for as long as the data plane leaves a change waiting.
    pub(crate) fn untaken_change(&self) -> Option<u64> {
        (!self.changed.is_empty()).then_some(self.takings)
    }

    pub(crate) fn is_digest_current(&self) -> bool {
        self.roles_digest == self.all.iter().map(|(id, replica)| replica.current_digest(id)).sum()
    }

    /// The replica, if `turn` is still its present one.
    pub(crate) fn in_turn(&mut self, turn: &Turn) -> Option<&mut Replica> {
        self.all.get_mut(&turn.replica).filter(|replica| replica.turn == turn.serial)
    }

    /// Begins a new turn. A leadership ends here and now, before the data plane hears of it.
    pub(crate) fn set_role(&mut self, out: &mut Outbox, id: &ReplicaId, role: Role) {
        let Some(replica) = self.all.get_mut(id) else { return };
        if matches!(replica.role, Role::Offered(..) | Role::Leading(..)) {
            out.push(Output::Leadership(Turn { replica: id.clone(), serial: replica.turn }, None));
        }
        self.turns += 1;
        (replica.role, replica.turn) = (role, self.turns);
        if replica.is_active() {
            debug_assert!(
                !replica.failed && replica.loss.is_none(),
                "a replica that has failed or lost records neither leads nor follows"
            );
            replica.refusal = None;
        }
        replica.update_digests(id, &mut self.roles_digest);
        self.mark_changed(id);
    }

    pub(crate) fn pause(&mut self, out: &mut Outbox, id: &ReplicaId) {
        if self.all.get(id).is_some_and(Replica::is_active) {
            self.set_role(out, id, Role::default());
        }
    }

    pub(crate) fn pause_where(
        &mut self,
        out: &mut Outbox,
        test: impl Fn(&ReplicaId, &Replica) -> bool,
    ) {
        let chosen =
            self.all.iter().filter(|(id, replica)| replica.is_active() && test(id, replica));
        for id in chosen.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.pause(out, &id);
        }
    }

    pub(crate) fn pause_topic(&mut self, out: &mut Outbox, topic: &TopicInfo) {
        let partition = TopicPartition::new(topic.name.clone(), i32::MIN);
        let later = self.all.range(ReplicaId { topic_id: topic.id, partition }..).map(|(id, _)| id);
        for id in later.take_while(|id| id.topic_id == topic.id).cloned().collect::<Vec<_>>() {
            self.pause(out, &id);
        }
    }

    pub(crate) fn mark_changed(&mut self, id: &ReplicaId) {
        if let Some(replica) = self.all.get_mut(id)
            && !replica.is_marked
        {
            replica.is_marked = true;
            self.changed.push_back(id.clone());
        }
    }
}

impl Node {
    /// Whether [`next_change`](Self::next_change) may have one.
    pub fn has_changes(&self) -> bool {
        !self.replicas.changed.is_empty()
    }

    /// What the data plane is to do next. It must act on changes in this order.
    pub fn next_change(&mut self) -> Option<Change> {
        self.replicas.takings += 1;
        while let Some(id) = self.replicas.changed.pop_front() {
            let Some(replica) = self.replicas.all.get_mut(&id) else { continue };
            replica.is_marked = false;
            let Some(action) = replica.take_action() else { continue };
            let turn = Turn { replica: id, serial: replica.turn };
            if matches!(replica.role, Role::Paused(ReportState::Wanted)) {
                self.replicas.mark_changed(&turn.replica);
            }
            return Some(Change { turn, action });
        }
        None
    }

    /// Answers [`ReplicaAction::ReportLog`]. With `None` the question is put again.
    pub fn log_reported(&mut self, turn: &Turn, answer: Option<LogReport>) {
        if let Some(Replica { role: Role::Paused(report), refusal, .. }) =
            self.replicas.in_turn(turn)
        {
            let at_least = refusal.as_ref().map(|it| it.committed).unwrap_or_default();
            let known = |it: LogReport| LogReport { committed: it.committed.max(at_least), ..it };
            *report = answer.map(known).map_or(ReportState::NotWanted, ReportState::Known);
        }
    }

    /// Asks whether a follower may cut its log back to `cut_to`, given the epoch of its last record and
    /// how far it knows the log to be `committed`. If not, the replica pauses, and the
    /// controller is told.
    pub fn check_cut(
        &mut self,
        turn: &Turn,
        cut_to: Offset,
        last_epoch: Option<LeaderEpoch>,
        committed: Offset,
    ) -> Cut {
        let Some(replica) = self.replicas.in_turn(turn) else { return Cut::Refused };
        if replica.last_unclean.is_some_and(|it| it.came_after(last_epoch)) {
            return Cut::KeepAside;
        }
        if cut_to >= committed {
            return if replica.compared_in.is_some() { Cut::KeepAside } else { Cut::Allowed };
        }
        replica.refusal = Some(Box::new(RefusedCut { cut_to, committed }));
        self.replicas.pause(&mut self.out, &turn.replica);
        self.history.failure_to_post = true;
        self.out.warn(format!(
            "{} refuses to drop offsets {cut_to} to {committed}, which were committed and which its \
             leader lacks; `regent explain` says what the partition waits for",
            turn.replica.partition
        ));
        Cut::Refused
    }

    /// Answers [`ReplicaAction::Remove`]. If the data is not `deleted`, the change comes again.
    pub fn removal_ended(&mut self, turn: &Turn, deleted: bool) {
        let Some(replica) = self.replicas.all.get_mut(&turn.replica) else { return };
        replica.last_change = LastChange::Idle;
        if deleted {
            replica.failed = false;
        }
        match replica.role {
            Role::Removing(_) if deleted => replica.role = Role::Removed,
            Role::Removing(_) => replica.role = Role::default(),
            _ => self.replicas.mark_changed(&turn.replica),
        }
    }

    /// Takes a replica offline until the node restarts, as its disk or its service has failed.
    pub fn fail(&mut self, id: &ReplicaId, cause: &str) {
        if let Some(replica) = self.replicas.all.get_mut(id).filter(|replica| !replica.failed) {
            replica.failed = true;
            self.replicas.pause(&mut self.out, id);
            self.history.failure_to_post = true;
            self.out.warn(format!(
                "{} is offline on this node until it restarts: {cause}",
                id.partition
            ));
        }
    }

    /// Ends a leadership at once, and asks that another replica leads. This one stays eligible.
    pub fn resign(&mut self, turn: &Turn) {
        if self.replicas.in_turn(turn).is_some() {
            self.step_down(&turn.replica, StepDown::Resigned);
        }
    }

    pub(crate) fn step_down(&mut self, id: &ReplicaId, why: StepDown) {
        let Some(replica) = self.replicas.all.get_mut(id) else { return };
        // A resignation is told in answer to the next order, even if that is of a later epoch.
        let epoch = replica.leader_epoch.filter(|_| why == StepDown::Lapsed);
        replica.stepped_down = Some((why, epoch));
        self.replicas.pause(&mut self.out, id);
        self.history.failure_to_post = true;
    }

    /// Nothing acts on this [`ReplicaAction::Lead`] any more. If it is still in force, the replica fails, so
    /// that another leads.
    pub fn let_go(&mut self, turn: &Turn) {
        self.load_reporter.forget(turn);
        self.history.failure_to_post |= self.releases.handle_release(&turn.replica);
        let Some(replica) = self.replicas.all.get_mut(&turn.replica) else { return };
        replica.open_offers = replica.open_offers.saturating_sub(1);
        if replica.turn == turn.serial {
            self.fail(&turn.replica, "the service dropped its leadership");
        } else if matches!(replica.role, Role::Offered(..)) {
            self.replicas.mark_changed(&turn.replica);
        }
        self.handle_release();
    }

    /// Whether the data plane may still be acting as the leader of an exclusive partition.
    pub fn holds_exclusive_work(&self) -> bool {
        self.replicas.all.values().any(|replica| replica.exclusive && replica.open_offers > 0)
    }
}
