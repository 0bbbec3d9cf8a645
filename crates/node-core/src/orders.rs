//! Applies or refuses the controller's LeaderAndIsr, StopReplica and UpdateMetadata requests.

use std::sync::Arc;

use controller_proto::{
    Answer, Digest, Envelope, MetadataChange, NodeInfo, Order, OrderRefusal, PartitionInfo,
    ReplicaStatus, Stop,
};
use replica_fsm::{
    BrokerEpoch, BrokerIds, FollowerToken, LeaderEpoch, LogReport, Member, Moment, PartitionEpoch,
    StoredIsr,
};

use crate::replica::{Loss, ReportState, Role};
use crate::{Moved, Node, Records, ReplicaId};

/// Kafka's way to ask that the registration is not checked.
const ANY_REGISTRATION: BrokerEpoch = BrokerEpoch(-1);

impl Node {
    /// Takes an order, unless it is stale. It never waits for the data plane.
    pub fn order(&mut self, now: Moment, envelope: &Envelope) -> Answer {
        let me = match self.accept_envelope(envelope) {
            Ok(me) => me,
            Err(refusal) => return Answer::Refused(refusal),
        };
        let mut statuses = Vec::new();
        match &envelope.order {
            Order::UpdateMetadata {
                change: MetadataChange::CompareAll { gone, nodes, .. },
                ..
            } if !self.metadata.has_nodes(gone, *nodes) => {
                self.advance(now);
                return Answer::LacksNodes;
            }
            Order::UpdateMetadata { nodes, change } => self.update_metadata(now, nodes, change),
            _ if !self.config.registration.holds_replicas => {}
            Order::LeaderAndIsr(roles) => {
                for role in roles.iter().filter(|role| role.info.assignment.contains(me.id)) {
                    if let Some(status) =
                        self.apply_role(now, me, role, envelope.addressee.is_some())
                    {
                        statuses.push((role.info.partition.clone(), status));
                    }
                }
            }
            Order::StopReplica(stops) => {
                self.look_for_strays_soon(now);
                for stop in stops {
                    if let Some(status) = self.apply_stop(stop) {
                        statuses.push((stop.partition.clone(), status));
                    }
                }
                self.releases.note_ask();
            }
        }
        // The stored ISR may predate this registration, so the node must also have been given its roles.
        self.has_caught_up =
            self.has_caught_up || (self.share().behind == 0 && self.is_consistent());
        self.finish_reclaiming(now);
        self.advance(now);
        match envelope.order {
            Order::UpdateMetadata { change: MetadataChange::Complete(_), .. }
                if self.stamper.reclaims() =>
            {
                Answer::Reclaims(
                    self.strays().map(|it| (it.topic_id, it.partition.clone())).collect(),
                )
            }
            _ if let Some(digest) = envelope.order.compared() => self.compare(digest),
            _ => Answer::Done(statuses),
        }
    }

    /// Answers the controller's check of whether this node has the same metadata as it has.
    fn compare(&self, controllers: Digest) -> Answer {
        debug_assert!(self.replicas.is_digest_current(), "the digest follows every change of role");
        let topics = || self.metadata.topics.values();
        // A node names the replicas that it reclaims only in answer to a full update, so it asks for one.
        let is_consistent = self.is_consistent() && !self.stamper.reclaims();
        if is_consistent && controllers == topics().map(|topic| topic.digest).sum() {
            return Answer::InStep;
        }
        Answer::Holds {
            topics: topics().map(|topic| (topic.id, topic.digest)).collect(),
            is_consistent: is_consistent && !self.history.has_missed_news,
        }
    }

    /// Whether it has been told everything, and has exactly the roles that its metadata gives it.
    fn is_consistent(&self) -> bool {
        let topics = self.metadata.topics.values();
        self.metadata.is_complete
            && self.replicas.roles_digest == topics.map(|it| it.roles_digest).sum()
    }

    fn finish_reclaiming(&mut self, now: Moment) {
        if self.stamper.reclaims() && self.metadata.is_complete && self.strays().next().is_none() {
            self.stamper.has_reclaimed_all(now);
        }
    }

    /// The store has changed. A new stamp lets the node notice if an earlier copy of it is put back.
    pub(crate) fn handle_store_change(&mut self, now: Moment) {
        if self.holds_records() && !self.is_leaving() {
            self.stamper.renew_soon(now);
        }
    }

    /// Refuses an order that is stale or meant for another node, and otherwise notes its sender.
    fn accept_envelope(&mut self, envelope: &Envelope) -> Result<Member, OrderRefusal> {
        let clusters = envelope.cluster.as_ref().zip(self.config.cluster_id.as_ref());
        if clusters.is_some_and(|(named, own)| named != own)
            || envelope.addressee.is_some_and(|named| named != self.config.id)
        {
            return Err(OrderRefusal::WrongNode);
        }
        let names_cluster = clusters.is_some();
        let position = (envelope.controller_epoch, envelope.sequence);
        let may_not_wait =
            may_show_first_release(envelope) || self.is_exclusive_across_gap(envelope);
        if may_not_wait && position >= self.latest_order {
            self.replace_continued_registration();
        }
        let me = self.member().filter(|me| me.epoch >= envelope.broker_epoch);
        let me = me.ok_or(OrderRefusal::NotRegistered)?;
        if ![me.epoch, ANY_REGISTRATION].contains(&envelope.broker_epoch) {
            return Err(OrderRefusal::StaleBrokerEpoch);
        }
        if position < self.latest_order {
            return Err(OrderRefusal::StaleControllerEpoch);
        }
        self.latest_order = position;
        if names_cluster && envelope.controller_epoch > self.history.controller_epoch_seen {
            self.history.controller_epoch_seen = envelope.controller_epoch;
            self.read_again();
        }
        let sender = (Some(envelope.controller), envelope.controller_epoch);
        if (self.metadata.controller, self.metadata.controller_epoch) != sender {
            let metadata = Arc::make_mut(&mut self.metadata);
            debug_assert!(
                metadata.controller_epoch <= sender.1,
                "the controller epoch never falls"
            );
            (metadata.controller, metadata.controller_epoch) = sender;
            metadata.version += 1;
            // The old controller may be frozen, and never answer.
            self.proposer.resend();
            if let Some(shutdown) = &mut self.shutdown {
                shutdown.resend();
            }
        }
        Ok(me)
    }

    /// Applies one partition of a LeaderAndIsr. Returns what the controller must hear about it, if anything.
    ///
    /// `checks_records` is false for a 0.1.0 controller, which does not set `expects_records`.
    fn apply_role(
        &mut self,
        now: Moment,
        me: Member,
        role: &controller_proto::Role,
        checks_records: bool,
    ) -> Option<ReplicaStatus> {
        let &controller_proto::Role { ref info, report_log, expects_records, .. } = role;
        let id = ReplicaId { topic_id: info.topic_id, partition: info.partition.clone() };
        self.handle_store_change(now);
        let is_first_leadership = role.is_new
            && info.leader.is_some()
            && (info.partition_epoch == PartitionEpoch(0) || info.leader_epoch == LeaderEpoch(0));
        // The store has lost the partition, and it has been added again over the old records.
        let is_forgotten =
            is_first_leadership && self.holds_records() && self.replicas.is_held_from_before(&id);
        let replica = self.replicas.get_or_add(&id);
        replica.last_ordered_by = Some(self.latest_order.0);
        if replica.failed {
            return Some(ReplicaStatus::Failed);
        }
        if is_forgotten {
            return Some(ReplicaStatus::Ahead(info.leader_epoch));
        }
        let known = replica.leader_epoch;
        let is_reused = known == Some(info.leader_epoch) && replica.leader != info.leader;
        if let Some(known) = known.filter(|&known| known > info.leader_epoch || is_reused) {
            self.replicas.pause(&mut self.out, &id);
            return Some(ReplicaStatus::Ahead(known));
        }
        replica.set_leader(info.leader_epoch, info.leader);
        (replica.exclusive, replica.last_unclean) = (info.exclusive, info.last_unclean);
        let is_in_sync = info.leader.is_some() && info.isr.contains(&me.id);
        if report_log {
            replica.compared_in = Some(info.leader_epoch);
        } else if is_in_sync {
            replica.compared_in = None;
        }
        let is_listed = info.isr.contains(&me.id) || info.eligible.contains(&me.id);
        let matters =
            |loss| expects_records || (!checks_records && is_listed && loss == Loss::Damaged);
        if self.config.records == Records::None || !replica.loss.is_some_and(matters) {
            replica.loss = None;
        }
        let is_repeat = known == Some(info.leader_epoch);
        let objection = match &replica.refusal {
            _ if replica.loss.is_some() => Some(ReplicaStatus::Lost),
            Some(refusal) if is_repeat && info.leader.is_some() && !report_log => {
                Some(ReplicaStatus::RefusesCut(refusal.cut_to))
            }
            _ => None,
        };
        if objection.is_some() {
            debug_assert!(!replica.is_active(), "a replica that objects neither leads nor follows");
            // That controller stores no loss, so its successor would count on the replica.
            if !checks_records && replica.loss.is_some() {
                self.fail(
                    &id,
                    "it has lost records, which a 0.1.0 controller cannot note; restart \
                    the node once the replica has left the ISR, or the controller is upgraded",
                );
            }
            return objection;
        }
        let replica = self.replicas.all.get_mut(&id)?;
        replica.update_digests(&id, &mut self.replicas.roles_digest);
        // With no epoch in between, nobody else can have led.
        let is_unbroken = is_repeat || known.and_then(LeaderEpoch::next) == Some(info.leader_epoch);

        let leads = info.leader == Some(me.id) && info.isr.contains(&me.id);
        if let Some((why, epoch)) = replica.stepped_down.take()
            && leads
            && epoch.is_none_or(|epoch| epoch == info.leader_epoch)
        {
            replica.stepped_down = Some((why, Some(info.leader_epoch)));
            return Some(ReplicaStatus::SteppedDown(why));
        }
        let leader = info.leader.filter(|&leader| leader != me.id && !report_log);
        let leader = leader.and_then(|it| self.metadata.node(it));
        let role = match (&replica.role, leader) {
            (Role::Offered(..) | Role::Leading(..), _) if leads && is_unbroken => {
                self.apply_stored_isr(now, &id, stored_isr(info));
                return None;
            }
            _ if leads => {
                replica.isr_told_by = self.latest_order.0;
                Role::Offered(info.leader_epoch, Box::new(stored_isr(info)))
            }
            (Role::Following(..), Some(_)) if is_repeat => return None,
            (_, Some(leader)) => {
                let leader_epoch = info.leader_epoch;
                let token = FollowerToken { follower: me.id, registration: me.epoch, leader_epoch };
                Role::Following(self.leaders.share(leader), token)
            }
            (Role::Paused(_), None) if is_repeat => {
                return report_log.then(|| self.ask_for_log(&id));
            }
            (_, None) => Role::default(),
        };
        self.replicas.set_role(&mut self.out, &id, role);
        report_log.then(|| self.ask_for_log(&id))
    }

    fn ask_for_log(&mut self, id: &ReplicaId) -> ReplicaStatus {
        if self.config.records == Records::None {
            return ReplicaStatus::Log(LogReport::default());
        }
        // If the store has lost the state, the controller does not know that this node must let go
        // first. Holding the report back makes it wait.
        let replica =
            self.replicas.all.get_mut(id).filter(|it| !(it.exclusive && it.open_offers > 0));
        match replica.map(|replica| &mut replica.role) {
            Some(Role::Paused(ReportState::Known(report))) => return ReplicaStatus::Log(*report),
            Some(Role::Paused(report @ ReportState::NotWanted)) => {
                *report = ReportState::Wanted;
                self.replicas.mark_changed(id);
            }
            _ => {}
        }
        ReplicaStatus::Busy
    }

    /// Applies one partition of a StopReplica.
    fn apply_stop(&mut self, stop: &Stop) -> Option<ReplicaStatus> {
        let id = ReplicaId { topic_id: stop.topic_id, partition: stop.partition.clone() };
        if !stop.delete && !self.replicas.all.contains_key(&id) {
            return None;
        }
        let replica = self.replicas.get_or_add(&id);
        if stop.leader_epoch.is_some() && stop.leader_epoch < replica.leader_epoch {
            return None;
        }
        replica.last_ordered_by = Some(self.latest_order.0);
        let is_held = replica.open_offers > 0;
        if is_held && replica.exclusive {
            self.releases.note_awaited(&id);
        }
        match (&replica.role, stop.delete) {
            (_, false) => {
                self.replicas.pause(&mut self.out, &id);
                is_held.then_some(ReplicaStatus::Busy)
            }
            (Role::Removed, true) if !(is_held && replica.exclusive) => {
                self.replicas.all.remove(&id);
                None
            }
            (Role::Removing(_) | Role::Removed, true) => Some(ReplicaStatus::Busy),
            (_, true) => {
                let (&Stop { last_unclean, elected_log, .. }, compared_in) =
                    (stop, replica.compared_in);
                let moved = stop.leader_epoch.map(|leader_epoch| {
                    Box::new(Moved { leader_epoch, last_unclean, elected_log, compared_in })
                });
                self.replicas.set_role(&mut self.out, &id, Role::Removing(moved));
                Some(ReplicaStatus::Busy)
            }
        }
    }

    fn update_metadata(&mut self, now: Moment, nodes: &[NodeInfo], change: &MetadataChange) {
        let is_news = |node: &NodeInfo| self.metadata.node(node.id) != Some(node);
        let brings_a_broker =
            nodes.iter().any(|it| it.holds_replicas && !it.leaving && is_news(it));
        let has_other_id = |info: &PartitionInfo| {
            self.metadata.topics.get(&info.partition.topic).is_some_and(|it| it.id != info.topic_id)
        };
        let replaces_a_topic = match change {
            MetadataChange::Partitions(slices) => {
                let mut runs =
                    slices.iter().flat_map(|slice| slice.chunk_by(PartitionInfo::shares_topic));
                runs.any(|run| has_other_id(&run[0]))
            }
            _ => false,
        };
        Arc::make_mut(&mut self.metadata).update_as(Some(self.config.id), nodes, change);
        if !nodes.is_empty()
            || matches!(change, MetadataChange::NodesGone(_) | MetadataChange::CompareAll { .. })
        {
            self.hangs.prober.handle_nodes_changed();
        }
        if self.metadata.is_complete
            && (replaces_a_topic || matches!(change, MetadataChange::Complete(_)))
        {
            self.pause_strays();
        }
        let drops_topics =
            matches!(change, MetadataChange::Complete(_) | MetadataChange::Deleted(_));
        if drops_topics || replaces_a_topic || self.stray_reporter.has_any() {
            self.look_for_strays_soon(now);
        }
        match change {
            MetadataChange::Partitions(slices) => {
                let infos = slices.iter().flat_map(|slice| slice.iter());
                let me = Some(self.config.id);
                for info in infos.filter(|info| info.leader == me) {
                    let id =
                        ReplicaId { topic_id: info.topic_id, partition: info.partition.clone() };
                    // A new leader epoch is taken from its LeaderAndIsr alone.
                    let replica = self.replicas.all.get_mut(&id);
                    if let Some(replica) =
                        replica.filter(|it| it.leader_epoch == Some(info.leader_epoch))
                    {
                        replica.exclusive = info.exclusive;
                        self.apply_stored_isr(now, &id, stored_isr(info));
                    }
                }
            }
            MetadataChange::Deleted(topics) => {
                for topic in topics.iter() {
                    self.replicas.pause_topic(&mut self.out, topic);
                }
            }
            MetadataChange::Complete(_) => self.history.has_missed_news = false,
            MetadataChange::Compare(_)
            | MetadataChange::CompareAll { .. }
            | MetadataChange::NodesGone(_) => {}
        }
        if brings_a_broker {
            self.proposer.refresh_all(now);
        }
    }

    /// Pauses the replicas that the metadata does not give this node. An order may arrive
    /// before its metadata, so roles from the present controller are left alone.
    fn pause_strays(&mut self) {
        let (me, controller) = (self.config.id, Some(self.latest_order.0));
        self.replicas.pause_where(&mut self.out, |id, replica| {
            replica.last_ordered_by < controller && !self.metadata.assigns(id, me)
        });
    }
}

/// Whether release 0.1.0 may be running. As controller it names no addressee, and its nodes do not probe.
fn may_show_first_release(envelope: &Envelope) -> bool {
    let nodes = match &envelope.order {
        Order::UpdateMetadata { nodes, .. } => &nodes[..],
        Order::LeaderAndIsr(_) | Order::StopReplica(_) => &[],
    };
    envelope.addressee.is_none() || nodes.iter().any(|node| !node.probes)
}

fn stored_isr(info: &PartitionInfo) -> StoredIsr {
    StoredIsr {
        leader_epoch: info.leader_epoch,
        partition_epoch: info.partition_epoch,
        replicas: BrokerIds::from_slice(info.assignment.replicas()),
        isr: BrokerIds::from_slice(&info.isr),
        min_isr: info.min_isr,
        recovering: info.recovering,
    }
}
