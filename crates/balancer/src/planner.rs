//! From a layout to a plan: first the replicas, and then the leaders among them.

use std::collections::{BTreeMap, BTreeSet};

use replica_fsm::{Assignment, BrokerId, MAX_REPLICAS, PlannedMove, TopicName, TopicPartition};

use crate::layout::PartitionLayout;
use crate::leveling::{Placement, Slots, Tally, even_out};
use crate::racks::Racks;
use crate::resize::Resizer;
use crate::{BalancePlan, BrokerShare, BrokerStanding, ClusterLayout, PlanError, Share};

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    Rebalance,
    Drain(BTreeSet<BrokerId>),
}

pub(crate) struct Planner<'a> {
    layout: &'a ClusterLayout,
    goal: Goal,
    brokers: Vec<BrokerShare>,
    racks: Racks,
    rows: Vec<Row<'a>>,
    topics: usize,
}

/// A partition, with its brokers and its topic by position.
struct Row<'a> {
    name: &'a TopicPartition,
    placed: &'a PartitionLayout,
    topic: usize,
    before: Slots,
    after: Slots,
    is_free: bool,
}

impl Goal {
    fn drains(&self, id: BrokerId) -> bool {
        matches!(self, Self::Drain(ids) if ids.contains(&id))
    }
}

impl<'a> Planner<'a> {
    pub(crate) fn new(layout: &'a ClusterLayout, goal: Goal) -> Result<Self, PlanError> {
        let brokers = list_brokers(layout, &goal)?;
        let positions: BTreeMap<_, _> = brokers.iter().map(|it| it.id).zip(0..).collect();
        let mut rows: Vec<Row<'_>> = Vec::with_capacity(layout.partitions.len());
        for (name, placed) in &layout.partitions {
            let next = |last: &Row<'_>| last.topic + usize::from(last.name.topic != name.topic);
            let topic = rows.last().map_or(0, next);
            let before: Slots = placed.replicas.replicas().iter().map(|id| positions[id]).collect();
            rows.push(Row { name, placed, topic, after: before.clone(), before, is_free: false });
        }
        let topics = rows.last().map_or(0, |last| last.topic + 1);
        Ok(Self { layout, goal, racks: Racks::new(&brokers)?, brokers, rows, topics })
    }

    pub(crate) fn plan(mut self) -> Result<BalancePlan, PlanError> {
        let left_alone = self.free_partitions()?;
        self.place_replicas();
        self.place_leaders();
        Ok(self.into_plan(left_alone))
    }

    /// Plans for one topic's replication factor alone, whatever the goal.
    pub(crate) fn resize(
        mut self,
        topic: &TopicName,
        factor: usize,
    ) -> Result<BalancePlan, PlanError> {
        if !self.rows.iter().any(|row| row.name.topic == *topic) {
            return Err(PlanError::UnknownTopic(topic.clone()));
        }
        if factor > MAX_REPLICAS {
            return Err(PlanError::FactorExceedsLimit { topic: topic.clone(), factor });
        }
        let is_live = self.brokers.iter().map(|it| self.layout.live.contains_key(&it.id)).collect();
        let tally = self.replicas_before();
        let mut resizer = Resizer { brokers: &self.brokers, racks: &self.racks, tally, is_live };
        for (at, row) in self.rows.iter_mut().enumerate() {
            if row.name.topic != *topic || row.before.len() == factor {
                continue;
            }
            let mut placement = row.placement(at, row.before.len());
            resizer.resize(&mut placement, factor);
            row.after = placement.slots;
            row.check_resized(&resizer, factor)?;
        }
        Ok(self.into_plan(0))
    }

    fn replicas_before(&self) -> Tally {
        let mut tally = Tally::new(self.brokers.len(), self.topics);
        for row in &self.rows {
            tally.add(row.topic, &row.before);
        }
        tally
    }

    /// Decides which partitions may move, and counts those that should be able to but are not.
    fn free_partitions(&mut self) -> Result<usize, PlanError> {
        let (open, mut left_alone) = (self.racks.open().count(), 0);
        for row in &mut self.rows {
            let hosts = || row.before.iter().map(|&slot| &self.brokers[slot]);
            let must_leave = hosts().any(|host| host.standing == BrokerStanding::Drained);
            if !(must_leave || self.goal == Goal::Rebalance) {
                continue;
            }
            match row.why_immovable(&self.brokers, open) {
                Some(error) if hosts().any(|host| self.goal.drains(host.id)) => return Err(error),
                None if must_leave || !row.placed.is_moving => row.is_free = true,
                _ => left_alone += 1,
            }
        }
        Ok(left_alone)
    }

    fn place_replicas(&mut self) {
        let is_rebalance = self.goal == Goal::Rebalance;
        let mut tally = self.replicas_before();
        let free = self.rows.iter().enumerate().filter(|(_, row)| row.is_free);
        let mut placements: Vec<_> =
            free.map(|(at, row)| row.placement(at, row.before.len())).collect();
        for placement in &mut placements {
            self.racks.evacuate(placement, &mut tally);
            if is_rebalance {
                self.racks.spread(placement, &mut tally);
            }
        }
        let rule = |placement: &Placement, from, to| {
            (is_rebalance || !placement.origin.contains(&from))
                && self.racks.allow(&placement.slots, from, to)
        };
        for Placement { partition, origin, slots, .. } in even_out(placements, tally, rule) {
            // Whatever way the slots went, a replica that stays keeps its position.
            let vacated = self.rows[partition].after.iter_mut().filter(|it| !slots.contains(it));
            let arrivals = slots.iter().filter(|slot| !origin.contains(slot));
            for (slot, &arrival) in vacated.zip(arrivals) {
                *slot = arrival;
            }
        }
    }

    fn place_leaders(&mut self) {
        let mut tally = Tally::new(self.brokers.len(), self.topics);
        for row in &self.rows {
            tally.add(row.topic, &row.after[..1]);
        }
        let may_change = |row: &Row<'_>| {
            row.is_free && (self.goal == Goal::Rebalance || row.after[0] != row.before[0])
        };
        let free = self.rows.iter().enumerate().filter(|(_, row)| may_change(row));
        let placements = free.map(|(at, row)| row.placement(at, 1)).collect();
        let rule = |placement: &Placement, from, to| {
            from != to && self.rows[placement.partition].after.contains(&to)
        };
        for Placement { partition, slots, .. } in even_out(placements, tally, rule) {
            let after = &mut self.rows[partition].after;
            if let Some(leader) = after.iter().position(|&slot| slot == slots[0]) {
                after.swap(0, leader);
            }
        }
    }

    fn into_plan(mut self, left_alone: usize) -> BalancePlan {
        let mut plan = BalancePlan { left_alone, ..BalancePlan::default() };
        for Row { name, placed, before, after, .. } in self.rows {
            for (position, &was) in before.iter().enumerate() {
                self.brokers[was].before.count(position);
            }
            for (position, &is) in after.iter().enumerate() {
                self.brokers[is].after.count(position);
            }
            if before == after {
                continue;
            }
            let span = |slots: &Slots| {
                let racks = slots.iter().filter_map(|&slot| self.brokers[slot].rack.as_ref());
                racks.collect::<BTreeSet<_>>().len()
            };
            // The rack of a broker that is down is not known.
            let is_known = before.iter().all(|&slot| self.brokers[slot].rack.is_some());
            plan.racks_gained += usize::from(is_known && span(&after) > span(&before));
            plan.racks_lost += usize::from(span(&after) < span(&before));
            plan.copies += after.iter().filter(|slot| !before.contains(slot)).count();
            let to = Assignment::new(after.iter().map(|&slot| self.brokers[slot].id));
            plan.moves.push(PlannedMove {
                partition: name.clone(),
                topic_id: placed.topic_id,
                from: placed.replicas.clone(),
                to: to.expect("a move leaves a valid number of replicas, and repeats no broker"),
            });
        }
        if let Goal::Drain(ids) = self.goal {
            plan.drains = ids.into_iter().collect();
        }
        BalancePlan { brokers: self.brokers, ..plan }
    }
}

impl Row<'_> {
    /// Why no move of it could end.
    fn why_immovable(&self, brokers: &[BrokerShare], open: usize) -> Option<PlanError> {
        let partition = || self.name.clone();
        let mut hosts = self.before.iter().map(|&slot| &brokers[slot]);
        if !self.placed.is_led {
            Some(PlanError::Leaderless(partition()))
        } else if let Some(host) = hosts.find(|host| host.standing == BrokerStanding::Down) {
            Some(PlanError::ReplicaDown { partition: partition(), broker: host.id })
        } else {
            let factor = self.before.len();
            (factor > open).then(|| PlanError::TooFewBrokers {
                partition: partition(),
                factor,
                left: open,
            })
        }
    }

    /// Whether the change to `factor` replicas is complete, and could end.
    fn check_resized(&self, resizer: &Resizer<'_>, factor: usize) -> Result<(), PlanError> {
        let (partition, possible) = (self.name.clone(), self.after.len());
        if possible < factor {
            Err(PlanError::FactorExceedsBrokers { partition, factor, possible })
        } else if !self.placed.is_led {
            Err(PlanError::Leaderless(partition))
        } else if let Some(&slot) = self.after.iter().find(|&&slot| !resizer.is_live[slot]) {
            Err(PlanError::KeptReplicaDown { partition, broker: resizer.brokers[slot].id })
        } else {
            Ok(())
        }
    }

    /// Its first `slots`, as they are planned so far.
    fn placement(&self, partition: usize, slots: usize) -> Placement {
        let [origin, slots] = [&self.before, &self.after].map(|it| Slots::from_slice(&it[..slots]));
        Placement { partition, topic: self.topic, origin, slots }
    }
}

fn list_brokers(layout: &ClusterLayout, goal: &Goal) -> Result<Vec<BrokerShare>, PlanError> {
    let mut ids = layout.drained.clone();
    ids.extend(layout.live.keys());
    ids.extend(layout.partitions.values().flat_map(|placed| placed.replicas.replicas()));
    if let Goal::Drain(drains) = goal
        && let Some(&unknown) = drains.difference(&ids).next()
    {
        return Err(PlanError::UnknownBroker(unknown));
    }
    let describe = |id| {
        let live = layout.live.get(&id);
        let standing = match live {
            _ if layout.drained.contains(&id) || goal.drains(id) => BrokerStanding::Drained,
            Some(_) => BrokerStanding::Live,
            None => BrokerStanding::Down,
        };
        let (before, after) = (Share::default(), Share::default());
        BrokerShare { id, rack: live.cloned().flatten(), standing, before, after }
    };
    Ok(ids.into_iter().map(describe).collect())
}
