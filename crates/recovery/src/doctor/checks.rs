//! The checks of the invariants, on one read.

use std::collections::BTreeMap;
use std::fmt::Display;

use controller_proto::BrokerKind;
use controller_proto::topic_config::faulty_settings;
use coord_api::Znode;
use replica_fsm::{Assignment, BrokerId, LeaderAndIsr, TopicPartition, Violation};
use znodes::{
    ClusterId, ConfigZnode, ControllerZnode, Delta, Folder, Key, PartitionList, PlanPart,
    PlanZnode, Registration, Unreadable, check_format, merge_deltas, parse_controller_epoch,
};

use super::tree::{FOLDERS, Tree, list};
use super::{Examination, FaultKind as Kind};
use crate::topics::{TopicFault, parse_state};

impl Examination {
    pub(super) fn of(mut znodes: Vec<Znode>) -> Self {
        merge_deltas(&mut znodes);
        let znodes = &znodes[..];
        let (mut found, tree) = (Self::default(), Tree::of(znodes));
        found.counts.nodes = tree.registered.len();
        if let Err(unknown) = check_format(znodes) {
            // Any other finding might be a misreading, and its remedy do harm.
            found.note(Kind::UnknownFormat, &Key::Format.path(), &[], unknown.to_string());
        } else if let Some(mark) = tree.get(&Key::Restoring) {
            // Whatever else is wrong may be what it has yet to write.
            found.report(Kind::RestoreUnfinished, mark, "no node can start");
        } else if znodes.iter().all(|znode| znode.data.is_empty()) {
            found.note(Kind::NoCluster, &Key::ClusterId.path(), &[], "it is missing".into());
        } else {
            if tree.get(&Key::ClusterId).is_none() && !tree.topics.0.is_empty() {
                let path = Key::ClusterId.path();
                found.note(Kind::UnreadableClusterId, &path, &[], "it is missing".into());
            }
            found.check_each_znode(znodes, &tree);
            found.check_controller(&tree);
            found.check_plan(&tree);
            found.check_states(&tree);
            found.check_topics(&tree);
            found.check_throttles(&tree);
            if tree.is_running() {
                found.check_health(&tree);
            }
        }
        found
    }

    pub(super) fn report(&mut self, kind: Kind, znode: &Znode, detail: impl Display) {
        self.note(kind, &znode.path, &[znode], detail.to_string());
    }

    fn report_unreadable<T>(
        &mut self,
        kind: Kind,
        znode: &Znode,
        parse: fn(&[u8]) -> Result<T, Unreadable>,
    ) {
        if let Err(cause) = parse(&znode.data) {
            self.report(kind, znode, cause);
        }
    }

    fn check_each_znode(&mut self, znodes: &[Znode], tree: &Tree<'_>) {
        let brokers = if tree.is_kafkas() { BrokerKind::Kafka } else { BrokerKind::Regent };
        let is_checked = |folder| folder == Folder::Topics || FOLDERS.contains(&folder);
        for znode in znodes {
            match Key::parse(&znode.path) {
                Some(Key::ClusterId) => {
                    self.report_unreadable(Kind::UnreadableClusterId, znode, ClusterId::parse);
                }
                Some(Key::Broker(_)) if znode.stat.owner.is_none() => {
                    self.report(Kind::UnownedRegistration, znode, "it counts for nothing");
                }
                Some(Key::Broker(_)) => {
                    self.report_unreadable(
                        Kind::UnreadableRegistration,
                        znode,
                        Registration::parse,
                    );
                }
                Some(Key::Delta(..)) => {
                    self.report_unreadable(Kind::UnreadableDelta, znode, Delta::parse);
                }
                Some(Key::TopicConfig(_)) => self.check_settings(znode, brokers),
                Some(Key::Reassign | Key::PreferredElection(_)) => {
                    self.report_unreadable(Kind::UnreadableRequest, znode, PartitionList::parse);
                }
                None if Folder::of(&znode.path).is_some_and(is_checked) => {
                    self.report(Kind::InvalidName, znode, "it is ignored");
                }
                _ => {}
            }
        }
    }

    fn check_settings(&mut self, znode: &Znode, brokers: BrokerKind) {
        match ConfigZnode::parse(&znode.data) {
            Ok(config) => {
                let causes: Vec<_> = faulty_settings(&config, brokers.capabilities()).collect();
                if !causes.is_empty() {
                    self.report(Kind::InvalidSetting, znode, causes.join("; "));
                }
            }
            Err(cause) => self.report(Kind::UnreadableSettings, znode, cause),
        }
    }

    /// Only an active plan needs its parts. Of those, the first that is wrong is named.
    fn check_plan(&mut self, tree: &Tree<'_>) {
        let Some(znode) = tree.get(&Key::Plan) else { return };
        let head = match PlanZnode::parse(&znode.data) {
            Ok(head) if head.stage.is_active() => head,
            Ok(_) => return,
            Err(cause) => return self.report(Kind::DamagedPlan, znode, cause),
        };
        let mut partitions = Vec::new();
        for key in (0..head.parts).map(Key::PlanPart) {
            let found = tree.get(&key);
            let cause = match found.map(|part| PlanPart::parse(&part.data)) {
                Some(Ok(part)) if part.plan == head.id => {
                    partitions.extend(part.moves.into_iter().map(|(it, _)| it.partition));
                    continue;
                }
                Some(Ok(_)) => "it belongs to another plan".to_owned(),
                Some(Err(cause)) => cause.to_string(),
                None => "it is missing".to_owned(),
            };
            let evidence = [znode, found.unwrap_or(znode)];
            return self.note(Kind::DamagedPlan, &key.path(), &evidence, cause);
        }
        if partitions.len() != head.moves || !partitions.is_sorted_by(|a, b| a < b) {
            let detail = format!("its parts do not hold {} moves in order", head.moves);
            self.report(Kind::DamagedPlan, znode, detail);
        }
    }

    /// A takeover clears its throttles when it hands control back, so these are from a crash.
    fn check_throttles(&mut self, tree: &Tree<'_>) {
        if self.counts.controller.is_some_and(|id| tree.is_takeover(id)) {
            return;
        }
        for (key, znode) in &tree.by_key {
            if let Key::Throttle(entity) = key {
                self.report(
                    Kind::LeftoverThrottle,
                    znode,
                    format_args!("it is set in {}", entity.path()),
                );
            }
        }
    }

    fn check_controller(&mut self, tree: &Tree<'_>) {
        if let Some(znode) = tree.get(&Key::Controller) {
            match (ControllerZnode::parse(&znode.data), znode.stat.owner) {
                (Ok(controller), owner)
                    if controller.is_kraft || (controller.holder.is_some() && owner.is_some()) =>
                {
                    self.counts.controller = controller.holder;
                }
                (Ok(_), None) => self.report(Kind::FalseController, znode, "no session owns it"),
                (Ok(_), Some(_)) => self.report(Kind::FalseController, znode, "it names no node"),
                (Err(cause), _) => self.report(Kind::FalseController, znode, cause),
            }
        } else if tree.is_running() {
            let counter = tree.get(&Key::ControllerEpoch);
            let detail = "it is missing".into();
            self.note(Kind::NoController, &Key::Controller.path(), counter.as_slice(), detail);
        }
    }

    /// What must hold of the states whether or not the cluster runs, and of the controller epoch.
    fn check_states(&mut self, tree: &Tree<'_>) {
        let mut last_writer = None;
        for (key, &znode) in &tree.by_key {
            let Key::State(partition) = key else { continue };
            let state = parse_state(&znode.data);
            last_writer = last_writer.max(state.as_ref().ok().map(|it| it.controller_epoch));
            let Some(topic) = tree.topics.owner(partition, znode, state.as_ref().ok()) else {
                let topic = tree.topics.0.get(&partition.topic).map(|topic| topic.znode);
                let detail = match topic {
                    Some(_) => "an earlier topic of that name has left it",
                    None => "there is no such topic",
                };
                let evidence = [znode, topic.unwrap_or(znode)];
                self.note(Kind::OrphanState, &znode.path, &evidence, detail.into());
                continue;
            };
            let fault = match (&state, tree.served_assignment(partition)) {
                (Err(cause), _) => Some((Kind::UnreadableState, cause.to_string())),
                (Ok(read), Some(assignment)) => state_fault(tree, &read.state, assignment),
                (Ok(_), None) => None,
            };
            if let Some((kind, detail)) = fault {
                self.note(kind, &znode.path, &[znode, topic.znode], detail);
            }
        }

        let counter = tree.get(&Key::ControllerEpoch);
        let stored = counter.map(|znode| parse_controller_epoch(&znode.data));
        let (kind, detail) = match (stored, last_writer) {
            (Some(Err(cause)), _) => (Kind::BadControllerEpoch, cause.to_string()),
            (Some(Ok(epoch)), _) if epoch.next().is_none() => {
                (Kind::EpochExhausted, format!("it is {epoch}"))
            }
            (Some(Ok(epoch)), Some(writer)) if epoch < writer => {
                (Kind::BadControllerEpoch, format!("it is {epoch}, and a state has {writer}"))
            }
            (None, Some(writer)) => {
                (Kind::BadControllerEpoch, format!("it is missing, and a state has {writer}"))
            }
            _ => return,
        };
        self.note(kind, &Key::ControllerEpoch.path(), counter.as_slice(), detail);
    }

    fn check_topics(&mut self, tree: &Tree<'_>) {
        let mut absent = BTreeMap::<BrokerId, usize>::new();
        for (name, topic) in &tree.topics.0 {
            let partitions = match &topic.content {
                Ok(content) if tree.is_deleting(name, content) => continue,
                Ok(content) => &content.partitions[..],
                Err(TopicFault::Unreadable(cause)) => {
                    self.report(Kind::UnreadableTopic, topic.znode, cause);
                    continue;
                }
                Err(TopicFault::SharesId(owner)) => {
                    let detail = format!("topic `{owner}` has it too, and is older");
                    self.report(Kind::DuplicateTopicId, topic.znode, detail);
                    continue;
                }
            };
            self.counts.topics += 1;
            self.counts.partitions += partitions.len();
            for (index, assignment) in (0..).zip(partitions) {
                let partition = TopicPartition::new(name.clone(), index);
                let replicas = assignment.replicas().iter().copied();
                if let Some(id) = replicas.clone().find(|&id| tree.is_takeover(id)) {
                    let detail = format!(
                        "{partition} is on {}, and {id} is no broker",
                        list(replicas.clone())
                    );
                    let path = Key::State(partition.clone()).path();
                    self.note(Kind::TakeoverReplica, &path, &[topic.znode], detail);
                }
                if !tree.is_running() {
                    continue;
                }
                let is_absent =
                    |id: &BrokerId| !tree.registered.contains(id) && !tree.is_takeover(*id);
                for id in replicas.clone().filter(is_absent) {
                    *absent.entry(id).or_default() += 1;
                }
                let key = Key::State(partition);
                if tree.get(&key).is_none() {
                    let detail = format!("its replicas are {}", list(replicas));
                    self.note(Kind::MissingState, &key.path(), &[topic.znode], detail);
                }
            }
        }
        for (id, count) in absent {
            let detail = format!("replicas assigned to it: {count}");
            self.note(Kind::AbsentBroker, &Key::Broker(id).path(), &[], detail);
        }
    }
}

pub(super) fn state_fault(
    tree: &Tree<'_>,
    state: &LeaderAndIsr,
    assignment: &Assignment,
) -> Option<(Kind, String)> {
    let kind = match (state.check(assignment), state.leader) {
        (Err(Violation::EmptyIsr), _) => Kind::EmptyIsr,
        (Err(Violation::LeaderOutsideIsr), _) => Kind::LeaderOutsideIsr,
        (Err(_), _) => Kind::IsrOutsideReplicas,
        _ if state.leader_epoch.next().is_none() => Kind::EpochExhausted,
        _ if !tree.is_running() => return None,
        (Ok(()), Some(leader)) if tree.registered.contains(&leader) => return None,
        (Ok(()), Some(_)) => Kind::DeadLeader,
        (Ok(()), None) if state.restored => Kind::AwaitingReports,
        (Ok(()), None) => Kind::Leaderless,
    };
    let detail = format!(
        "leader {}, epoch {}, ISR {}, replicas {}",
        BrokerId::to_kafka(state.leader),
        state.leader_epoch,
        list(state.isr_ids()),
        list(assignment.replicas().iter().copied())
    );
    Some((kind, detail))
}
