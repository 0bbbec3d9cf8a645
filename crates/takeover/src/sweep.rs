//! Takes [ghosts] out of assignments.

use std::collections::BTreeMap;

use controller_core::{EventQueue, Request, Response};
use coord_api::{Op, StoreError, Znode};
use replica_fsm::{BrokerId, TopicName};
use znodes::{Folder, Key};

use crate::Error;
use crate::ghosts::{self, Ghosts};
use crate::roster::Roster;
use crate::seat::Seat;

/// Whether the core knows the topics, and so would undo an edit of one that is in use.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Core {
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

impl Ghosts {
    /// Repairs the new topics in a read that the core is about to see, and puts in what they are now.
    ///
    /// One that has been created yet again is left out, and its notice brings the core back to it.
    /// Clients can keep that up for ever, and a broker's death in the same read must not wait.
    pub(crate) async fn screen(&self, seat: &Seat, znodes: &mut Vec<Znode>) -> Result<(), Error> {
        let repaired = self.repair(seat, znodes, Core::Running).await?;
        if repaired.is_empty() {
            return Ok(());
        }
        let selects: Vec<_> = repaired.iter().map(Key::select).collect();
        let mut births: BTreeMap<_, _> = repaired.iter().map(|key| (key.path(), None)).collect();
        znodes.retain(|znode| {
            births.get_mut(&znode.path).map(|birth| *birth = Some(znode.stat.created)).is_none()
        });
        for znode in seat.session.read(&selects).await? {
            if self.haunted(&znode.data).is_none() {
                znodes.push(znode);
            } else if births.get(&znode.path) == Some(&Some(znode.stat.created)) {
                // The core may know this one, and would take its absence for a deletion.
                let cause = format!("someone keeps putting a controller's id in {}", znode.path);
                return Err(StoreError::Unavailable(cause).into());
            }
        }
        Ok(())
    }

    /// Rewrites those of the haunted topics among `znodes` that need no move, and names them.
    async fn repair(&self, seat: &Seat, znodes: &[Znode], core: Core) -> Result<Vec<Key>, Error> {
        let mut repaired = Vec::new();
        for name in self.topics_among(znodes) {
            let keys = [Key::Topic, Key::DeleteTopic].map(|key| key(name.clone()).select());
            let selects =
                [&keys[..], &[Key::states_of(&name), Folder::Brokers.children()]].concat();
            match seat.update(&selects, |znodes| Ok(self.plan(&name, znodes, core))).await? {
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

    /// Repairs every topic that can be while no core runs. Says whether the ghosts are all gone.
    pub(crate) async fn repair_all(&self, seat: &Seat) -> Result<bool, Error> {
        let all = [Folder::Topics.children()];
        let mut topics = seat.session.read(&all).await?;
        if !self.repair(seat, &topics, Core::Stopped).await?.is_empty() {
            topics = seat.session.read(&all).await?;
        }
        Ok(self.topics_among(&topics).is_empty())
    }

    /// Has the core move the partitions that are in use off the ghosts, by ordinary reassignments.
    pub(crate) async fn move_replicas(&self, core: &EventQueue, roster: &Roster) {
        let listed = core.call(vec![Request::ListPartitions]).await;
        let Some(Ok(Response::Partitions(mut haunted))) = listed.into_iter().next() else { return };
        haunted.retain(|(_, assignment)| self.haunt(&assignment.target()));
        let movable = haunted.iter().filter(|(_, assignment)| self.can_copy(assignment, roster));
        let moves = movable.filter_map(|(partition, assignment)| {
            let target = Some(self.replaced(assignment, roster)?);
            Some(Request::Reassign { partition: partition.clone(), target })
        });
        let begun = core.call(moves.collect()).await.iter().flatten().count();
        if begun > 0 {
            tracing::info!("moving {begun} partitions off the id of an earlier takeover");
        }
        if let left @ 1.. = haunted.len() - begun {
            tracing::warn!(
                "{left} partitions keep a replica on the id of an earlier takeover until another \
                 broker registers"
            );
        }
    }

    fn topics_among(&self, znodes: &[Znode]) -> Vec<TopicName> {
        let topics = znodes.iter().filter(|znode| Folder::of(&znode.path) == Some(Folder::Topics));
        let haunted = topics.filter(|znode| self.haunted(&znode.data).is_some());
        haunted.filter_map(|znode| znode.path.name().parse().ok()).collect()
    }

    fn plan(&self, name: &TopicName, znodes: &[Znode], core: Core) -> (Vec<Op>, Repair) {
        let found = Key::Topic(name.clone()).find(znodes);
        let Some((znode, mut topic)) = found.and_then(|it| Some((it, self.haunted(&it.data)?)))
        else {
            // Someone else has changed it since the caller's read.
            return (Vec::new(), Repair::Changed);
        };
        let mut roster = Roster::default();
        roster.absorb(&[], znodes);
        roster.0.retain(|id: &BrokerId, _| !self.0.contains(id));
        let is_in_use = znodes.iter().any(|it| matches!(Key::parse(&it.path), Some(Key::State(_))));
        let is_doomed = Key::DeleteTopic(name.clone()).find(znodes).is_some();

        let repair = if !is_in_use {
            match ghosts::spread(&topic, &roster) {
                Ok(partitions) => topic.partitions = partitions,
                // Had we not been counted, the broker would have refused. Its client asks again.
                Err(cause) => {
                    let paths = [znode.path.clone(), Key::TopicConfig(name.clone()).path()];
                    let mut ops = vec![Op::check(znode.path.clone(), znode.stat.version)];
                    ops.extend(paths.map(|path| Op::DeleteTree { path }));
                    return (ops, Repair::Removed(cause.to_string()));
                }
            }
            Repair::Spread
        } else if is_doomed && core == Core::Stopped {
            for partition in &mut topic.partitions {
                *partition = self.dropped(partition, &roster).unwrap_or_else(|| partition.clone());
            }
            Repair::Stripped
        } else {
            return (Vec::new(), Repair::NeedsMove);
        };
        (vec![Op::put(znode.path.clone(), topic.encode(), Some(znode.stat.version))], repair)
    }
}
