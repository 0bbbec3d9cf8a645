//! Removes [`TakeoverIds`] from the assignments in the store.

use std::collections::BTreeMap;

use controller_core::{BalanceRequest, EventQueue, Request, Response};
use coord_api::{Op, StoreError, Znode};
use replica_fsm::{BrokerId, TopicName};
use znodes::{Folder, Key};

use crate::Error;
use crate::claim::ControllerClaim;
use crate::registrations::Registrations;
use crate::takeover_ids::{self, TakeoverIds};

/// Whether the core knows the topics, and so would undo an edit of one that is in use.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CoreState {
    Running,
    Stopped,
}

/// What became of a topic.
enum Repair {
    NeedsMove,
    Changed,
    Spread,
    Stripped,
    Removed(String),
}

impl TakeoverIds {
    /// Repairs the new topics in a read that the core is about to see, and updates the read to
    /// match.
    ///
    /// One that has been created yet again is left out, and its notice brings the core back to it.
    /// Clients can keep that up for ever, and a broker's death in the same read must not wait.
    pub(crate) async fn repair_read(
        &self,
        claim: &ControllerClaim,
        znodes: &mut Vec<Znode>,
    ) -> Result<(), Error> {
        let repaired = self.repair(claim, znodes, CoreState::Running).await?;
        if repaired.is_empty() {
            return Ok(());
        }
        let selects: Vec<_> = repaired.iter().map(Key::select).collect();
        let mut created: BTreeMap<_, _> = repaired.iter().map(|key| (key.path(), None)).collect();
        znodes.retain(|znode| {
            let Some(revision) = created.get_mut(&znode.path) else { return true };
            *revision = Some(znode.stat.created);
            false
        });
        for znode in claim.session.read(&selects).await? {
            if self.affected_topic(&znode.data).is_none() {
                znodes.push(znode);
            } else if created.get(&znode.path) == Some(&Some(znode.stat.created)) {
                // The core may know this one, and would take its absence for a deletion.
                let cause = format!("someone keeps putting a controller's id in {}", znode.path);
                return Err(StoreError::Unavailable(cause).into());
            }
        }
        Ok(())
    }

    /// Rewrites the affected topics among `znodes` that need no reassignment, and returns their
    /// keys.
    async fn repair(
        &self,
        claim: &ControllerClaim,
        znodes: &[Znode],
        core: CoreState,
    ) -> Result<Vec<Key>, Error> {
        let mut repaired = Vec::new();
        for name in self.topics_among(znodes) {
            let keys = [Key::Topic, Key::DeleteTopic].map(|key| key(name.clone()).select());
            let selects = [
                &keys[..],
                &[Key::states_of(&name), Folder::Brokers.children(), Folder::Drained.children()],
            ]
            .concat();
            match claim.update(&selects, |znodes| Ok(self.plan(&name, znodes, core))).await? {
                Repair::NeedsMove => continue,
                Repair::Changed => {}
                Repair::Spread => tracing::info!("placed the new topic `{name}` on real brokers"),
                Repair::Stripped => tracing::info!("the deletion of topic `{name}` can now end"),
                Repair::Removed(why) => {
                    tracing::warn!("undid the creation of topic `{name}`: {why}");
                }
            }
            repaired.push(Key::Topic(name));
        }
        Ok(repaired)
    }

    /// Repairs all that can be repaired while no core runs. Returns whether no affected topic is
    /// left.
    pub(crate) async fn repair_all(&self, claim: &ControllerClaim) -> Result<bool, Error> {
        let all = [Folder::Topics.children()];
        let mut topics = claim.session.read(&all).await?;
        if !self.repair(claim, &topics, CoreState::Stopped).await?.is_empty() {
            topics = claim.session.read(&all).await?;
        }
        Ok(self.topics_among(&topics).is_empty())
    }

    /// Asks the core to reassign the partitions in use that have a replica on one of these ids.
    pub(crate) async fn move_replicas(&self, core: &EventQueue, registrations: &Registrations) {
        let listed = core.call(vec![Request::ListPartitions]).await;
        let Some(Ok(Response::Partitions(mut affected))) = listed.into_iter().next() else {
            return;
        };
        affected.retain(|(_, assignment)| self.appear_in(&assignment.target()));
        let movable =
            affected.iter().filter(|(_, assignment)| self.can_copy(assignment, registrations));
        let mut open = registrations.clone();
        let described = core.call(vec![Request::Balance(BalanceRequest::Describe)]).await;
        if let Some(Ok(Response::Balancing(balancing))) = described.first() {
            open.0.retain(|id, _| !balancing.drained.contains(id));
        }
        let moves = movable.filter_map(|(partition, assignment)| {
            let target = Some(self.replaced(assignment, &open)?);
            Some(Request::Reassign { partition: partition.clone(), target })
        });
        let begun = core.call(moves.collect()).await.iter().flatten().count();
        if begun > 0 {
            tracing::info!("moving {begun} partitions off the id of an earlier takeover");
        }
        if let left @ 1.. = affected.len() - begun {
            tracing::warn!(
                "{left} partitions keep a replica on the id of an earlier takeover until another \
                 broker registers"
            );
        }
    }

    fn topics_among(&self, znodes: &[Znode]) -> Vec<TopicName> {
        let topics = znodes.iter().filter(|znode| Folder::of(&znode.path) == Some(Folder::Topics));
        let affected = topics.filter(|znode| self.affected_topic(&znode.data).is_some());
        affected.filter_map(|znode| znode.path.name().parse().ok()).collect()
    }

    fn plan(&self, name: &TopicName, znodes: &[Znode], core: CoreState) -> (Vec<Op>, Repair) {
        let found = Key::Topic(name.clone()).find(znodes);
        let Some((znode, mut topic)) =
            found.and_then(|it| Some((it, self.affected_topic(&it.data)?)))
        else {
            // Someone else has changed it since the caller's read.
            return (Vec::new(), Repair::Changed);
        };
        let mut registrations = Registrations::default();
        registrations.apply_read(&[], znodes);
        registrations.0.retain(|id: &BrokerId, _| !self.0.contains(id));
        let is_in_use = znodes.iter().any(|it| matches!(Key::parse(&it.path), Some(Key::State(_))));
        let is_being_deleted = Key::DeleteTopic(name.clone()).find(znodes).is_some();

        let repair = if !is_in_use {
            let mut open = registrations.clone();
            open.0.retain(|&id, _| Key::Drained(id).find(znodes).is_none());
            // Kafka's own topics need their replication factor, even if that takes a drained broker.
            let spread = |over| takeover_ids::spread(&topic, over);
            match spread(&open).or_else(|_| spread(&registrations)) {
                Ok(partitions) => topic.partitions = partitions,
                // Without this node among the live brokers, the creation would have been refused.
                // So undo it; the client asks again.
                Err(cause) => {
                    let paths = [znode.path.clone(), Key::TopicConfig(name.clone()).path()];
                    let mut ops = vec![Op::check(znode.path.clone(), znode.stat.version)];
                    ops.extend(paths.map(|path| Op::DeleteTree { path }));
                    return (ops, Repair::Removed(cause.to_string()));
                }
            }
            Repair::Spread
        } else if is_being_deleted && core == CoreState::Stopped {
            for partition in &mut topic.partitions {
                *partition =
                    self.dropped(partition, &registrations).unwrap_or_else(|| partition.clone());
            }
            Repair::Stripped
        } else {
            return (Vec::new(), Repair::NeedsMove);
        };
        (vec![Op::put(znode.path.clone(), topic.encode(), Some(znode.stat.version))], repair)
    }
}
