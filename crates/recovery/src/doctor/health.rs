//! A running cluster's health, by the definitions that `regent status` goes by.

use std::collections::{BTreeMap, BTreeSet};

use controller_proto::PartitionInfo;
use controller_proto::health::{Conditions, Liveness, PartitionCounts, ReportedCounts};
use controller_proto::inspect::{Strays, StuckDeletion};
use controller_proto::suspicions::{self, Vote};
use controller_proto::topic_config::{MinIsr, Overrides};
use coord_api::Znode;
use replica_fsm::{BrokerId, LeaderAndIsr, Member, TopicId, TopicName, TopicPartition};
use znodes::{ConfigZnode, Key, Registration, TopicZnode};

use super::checks::state_fault;
use super::tree::{Tree, list};
use super::{Examination, FaultKind as Kind};
use crate::topics::parse_state;

/// How each registered broker stands.
type Brokers = BTreeMap<BrokerId, Liveness>;

impl Examination {
    pub(super) fn check_health(&mut self, tree: &Tree<'_>) {
        let brokers = self.check_nodes(tree);
        let (mut counts, mut is_minimum_known) = (PartitionCounts::default(), true);
        for (name, topic) in &tree.topics.0 {
            match &topic.content {
                Ok(content) if tree.is_deleting(name, content) => {
                    self.check_deletion(tree, name, content, topic.znode);
                }
                Ok(content) => {
                    is_minimum_known &=
                        self.check_partitions(tree, &brokers, name, content, &mut counts);
                }
                Err(_) => {}
            }
        }
        self.counts.counts = ReportedCounts::from(counts);
        self.counts.counts.under_min_isr.take_if(|_| !is_minimum_known);
    }

    fn check_nodes(&mut self, tree: &Tree<'_>) -> Brokers {
        let registration = |id| {
            let znode = tree.get(&Key::Broker(id)).filter(|_| tree.registered.contains(&id))?;
            Some((znode, Registration::parse(&znode.data).ok()?))
        };
        let is_registered = |Member { id, epoch }| {
            registration(id).is_some_and(|(znode, it)| it.epoch(znode.stat) == epoch)
        };
        let votes = tree.by_key.iter().filter(|(key, _)| matches!(key, Key::Suspicion(..)));
        let votes: Vec<_> = (votes.filter_map(|(_, znode)| Vote::read(znode)))
            .filter(|it| {
                is_registered(it.suspect) && tree.registered.contains(&it.suspicion.observer)
            })
            .collect();

        let mut standing: Brokers =
            tree.registered.iter().map(|&id| (id, Liveness::Serves)).collect();
        for (node, hang) in suspicions::count(votes.iter().copied()) {
            standing.insert(node.id, Liveness::Hangs);
            self.note(Kind::HungNode, &Key::Broker(node.id).path(), &[], format!("it {hang}"));
        }
        for suspect in suspicions::unconfirmed(votes, |id| standing[&id] == Liveness::Hangs) {
            standing.insert(suspect.node, Liveness::Suspected);
            self.note(
                Kind::SuspectedNode,
                &Key::Broker(suspect.node).path(),
                &[],
                suspect.to_string(),
            );
        }
        for znode in tree.registered.iter().filter_map(|&id| tree.get(&Key::Strays(id))) {
            if let Some(strays) = Strays::read(znode) {
                self.report(
                    Kind::Strays,
                    znode,
                    format_args!("{strays}: {}", strays.examples.join(", ")),
                );
            }
        }
        standing.retain(|&id, _| registration(id).is_some_and(|(_, it)| it.holds_replicas));
        standing
    }

    /// Says whether the count of those under their minimum ISR is right. Kafka's brokers keep their
    /// default in their own files.
    fn check_partitions(
        &mut self,
        tree: &Tree<'_>,
        brokers: &Brokers,
        name: &TopicName,
        topic: &TopicZnode,
        counts: &mut PartitionCounts,
    ) -> bool {
        let (setting, mut is_right) = (min_isr_setting(tree, name), true);
        for (index, assignment) in (0..).zip(&topic.partitions) {
            let partition = TopicPartition::new(name.clone(), index);
            let stored = state_of(tree, &partition);
            // No condition depends on the topic's id.
            let mut info = PartitionInfo::new(partition, TopicId([0; 16]), assignment.clone());
            let replicas = u16::try_from(assignment.replicas().len()).unwrap_or(u16::MAX);
            if let Some((_, state)) = &stored {
                (info.leader, info.isr, info.min_isr) =
                    (state.leader, state.isr_ids(), state.min_isr);
            }
            if tree.is_kafkas() {
                info.min_isr = setting.unwrap_or(1).min(replicas);
            }
            let conditions =
                Conditions::of(&info, |id| brokers.get(&id).copied().unwrap_or(Liveness::Absent));
            counts.add(conditions);
            // One that is offline, or whose state is unsound, has a fault of its own.
            let is_sound =
                |state| !conditions.offline && state_fault(tree, state, assignment).is_none();
            let Some((znode, _)) = stored.as_ref().filter(|(_, state)| is_sound(state)) else {
                continue;
            };
            is_right &= !tree.is_kafkas() || setting.is_some() || info.isr.len() >= replicas.into();
            let isr = list(info.isr.iter().copied());
            if conditions.under_min_isr {
                self.report(
                    Kind::UnderMinIsr,
                    znode,
                    format_args!("ISR {isr}, and it needs {}", info.min_isr),
                );
            } else if conditions.under_replicated {
                let replicas = list(assignment.replicas().iter().copied());
                self.report(
                    Kind::UnderReplicated,
                    znode,
                    format_args!("ISR {isr}, replicas {replicas}"),
                );
            }
        }
        is_right
    }

    fn check_deletion(
        &mut self,
        tree: &Tree<'_>,
        name: &TopicName,
        topic: &TopicZnode,
        znode: &Znode,
    ) {
        let was_started =
            |index| tree.get(&Key::State(TopicPartition::new(name.clone(), index))).is_some();
        let started = (0..).zip(&topic.partitions).filter(|&(index, _)| was_started(index));
        let is_awaited = |id: &BrokerId| {
            !tree.registered.contains(id)
                && tree.get(&Key::Drained(*id)).is_none()
                && !tree.is_takeover(*id)
        };
        let down: BTreeSet<_> =
            started.flat_map(|(_, it)| it.replicas()).copied().filter(is_awaited).collect();
        if !down.is_empty() {
            let stuck = StuckDeletion { topic: name.clone(), brokers: down.into_iter().collect() };
            self.report(Kind::StuckDeletion, znode, stuck);
        }
    }
}

fn state_of<'a>(tree: &Tree<'a>, partition: &TopicPartition) -> Option<(&'a Znode, LeaderAndIsr)> {
    let znode = tree.get(&Key::State(partition.clone()))?;
    let read = parse_state(&znode.data).ok()?;
    tree.topics.owner(partition, znode, Some(&read))?;
    Some((znode, read.state))
}

/// The topic's own, or else the one that was set for all brokers while they ran.
fn min_isr_setting(tree: &Tree<'_>, topic: &TopicName) -> Option<u16> {
    [Key::TopicConfig(topic.clone()), Key::BrokerDefaults].iter().find_map(|key| {
        match Overrides::of(&ConfigZnode::parse(&tree.get(key)?.data).ok()?.values).min_isr {
            MinIsr::Set(least) => Some(least),
            MinIsr::Unset | MinIsr::Unreadable => None,
        }
    })
}
