//! The state of every replica, as the participants print it.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use replica_fsm::{Assignment, BrokerId, TopicPartition};

use crate::goal::Shape;
use crate::layout::Topic;
use crate::stopwatch::{Activity, Stamp};

/// By Helix's name for the partition.
#[derive(Debug, Default)]
pub(super) struct Replicas(BTreeMap<String, Partition>);

#[derive(Debug)]
struct Partition {
    /// `None` once it is to be dropped.
    assignment: Option<Assignment>,
    /// Those that lead or stand by, and whether they lead.
    serving: BTreeMap<BrokerId, bool>,
}

impl Replicas {
    /// Expects the topic, and gives its preference lists.
    pub(super) fn add(&mut self, topic: &Topic) -> BTreeMap<String, Vec<String>> {
        let mut lists = BTreeMap::new();
        for (partition, assignment) in topic.partitions() {
            let list = assignment.replicas().iter().map(ToString::to_string).collect();
            lists.insert(name(&partition), list);
            let (assignment, serving) = (Some(assignment.clone()), BTreeMap::new());
            self.0.insert(name(&partition), Partition { assignment, serving });
        }
        lists
    }

    pub(super) fn remove(&mut self, topic: &Topic) {
        for (partition, _) in topic.partitions() {
            self.0.entry(name(&partition)).and_modify(|it| it.assignment = None);
        }
    }

    pub(super) fn forget(&mut self, participant: BrokerId) {
        for partition in self.0.values_mut() {
            partition.serving.remove(&participant);
        }
    }

    /// Takes in `state MILLIS PARTICIPANT PARTITION STATE`, and skips any other line.
    pub(super) fn take_in(&mut self, line: &str) -> Option<Activity> {
        let ["state", millis, id, partition, state] = line.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let at = Stamp(SystemTime::UNIX_EPOCH + Duration::from_millis(millis.parse().ok()?));
        let (id, serving) = (BrokerId(id.parse().ok()?), &mut self.0.get_mut(partition)?.serving);
        let leads = state == "LEADER";
        if leads || state == "STANDBY" {
            serving.insert(id, leads);
        } else {
            serving.remove(&id);
        }
        Some(if leads { Activity::led(at) } else { Activity::applied(at) })
    }

    pub(super) fn shortfall(&self, shape: Shape) -> Option<String> {
        let fits = |Partition { assignment, serving }: &Partition| {
            let leader = serving.iter().find_map(|(&id, &leads)| leads.then_some(id));
            let all: Vec<_> = serving.keys().copied().collect();
            assignment.as_ref().map_or(all.is_empty(), |it| shape.fits(leader, it.replicas(), &all))
        };
        let (name, odd) = self.0.iter().find(|(_, partition)| !fits(partition))?;
        Some(format!("{name} is {odd:?}, which is not {shape:?}"))
    }
}

fn name(partition: &TopicPartition) -> String {
    format!("{}_{}", partition.topic, partition.partition)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_counts_once_it_is_led_and_until_it_is_dropped() {
        let (mut replicas, probe) = (Replicas::default(), Topic::probe(7).unwrap());
        assert_eq!(replicas.add(&probe)["probe-7_0"], ["1"]);
        assert_eq!(replicas.take_in("state 5 1 probe-7_0 STANDBY").unwrap().last_led, None);
        assert!(replicas.shortfall(Shape::Whole).is_some());
        assert!(replicas.take_in("state 6 1 probe-7_0 LEADER").unwrap().last_led.is_some());
        assert_eq!(replicas.shortfall(Shape::Whole), None);
        replicas.remove(&probe);
        assert!(replicas.shortfall(Shape::Whole).is_some());
        assert_eq!(replicas.take_in("connected"), None);
        replicas.take_in("state 7 1 probe-7_0 DROPPED");
        assert_eq!(replicas.shortfall(Shape::Whole), None);
    }
}
