//! Where replicas go that were assigned to a controller. There is no I/O.
//!
//! A broker that creates a topic on first use spreads it over all the live brokers that it has been
//! told of, and we are one. An id that got into an assignment so is a *ghost*: it holds no record.

use std::collections::BTreeSet;

use replica_fsm::{Assignment, BrokerId, Placement, PlacementError};
use znodes::TopicZnode;

use crate::roster::Roster;

#[derive(Clone, Debug)]
pub(crate) struct Ghosts(pub(crate) BTreeSet<BrokerId>);

impl Ghosts {
    pub(crate) fn haunt(&self, assignment: &Assignment) -> bool {
        assignment.replicas().iter().any(|id| self.0.contains(id))
    }

    /// The topic that `data` describes, if a ghost is among its replicas.
    pub(crate) fn haunted(&self, data: &[u8]) -> Option<TopicZnode> {
        // Nearly every topic is ruled out unparsed. Quotes set a partition's number apart.
        let mut numbers = data.split(|byte| !byte.is_ascii_digit() && *byte != b'"');
        let is_ghost = |digits| {
            let id = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
            id.is_some_and(|id| self.0.contains(&BrokerId(id)))
        };
        let topic = numbers.any(is_ghost).then(|| TopicZnode::parse(data).ok())??;
        topic.partitions.iter().any(|assignment| self.haunt(assignment)).then_some(topic)
    }

    /// Whether every real replica is live, so that one with the records is sure to lead. Otherwise
    /// an unclean election could take the empty newcomer, where there would have been a wait.
    pub(crate) fn can_copy(&self, assignment: &Assignment, roster: &Roster) -> bool {
        assignment.replicas().iter().all(|id| self.0.contains(id) || roster.0.contains_key(id))
    }

    /// Where a partition that is in use should move: each ghost's place goes to a broker, from a
    /// rack that the partition lacks if there is one. `None` if there are too few brokers.
    pub(crate) fn replaced(&self, assignment: &Assignment, roster: &Roster) -> Option<Assignment> {
        let mut replicas = assignment.target().replicas().to_vec();
        let mut brokers: Vec<_> = roster.racks().collect();
        fastrand::shuffle(&mut brokers);
        while let Some(place) = replicas.iter().position(|id| self.0.contains(id)) {
            let (used, spare): (Vec<_>, Vec<_>) =
                brokers.iter().partition(|(id, _)| replicas.contains(id) || self.0.contains(id));
            let is_used = |rack| used.iter().any(|&(_, other)| other == rack);
            (replicas[place], _) = spare.into_iter().min_by_key(|&(_, rack)| is_used(rack))?;
        }
        Assignment::new(replicas).ok()
    }

    /// A partition that is to be deleted, less the ghosts that the deletion would wait for.
    pub(crate) fn dropped(&self, assignment: &Assignment, roster: &Roster) -> Option<Assignment> {
        let real = assignment.replicas().iter().copied().filter(|id| !self.0.contains(id));
        Assignment::new(real).ok().or_else(|| self.replaced(assignment, roster))
    }
}

/// The partitions of a topic that nobody has been told of, spread afresh over real brokers.
pub(crate) fn spread(
    topic: &TopicZnode,
    roster: &Roster,
) -> Result<Vec<Assignment>, PlacementError> {
    let factor = topic.partitions.iter().map(|it| it.replicas().len()).max().unwrap_or(0);
    let placement = Placement::new(roster.racks(), factor)
        .or_else(|_| Placement::new(roster.racks().map(|(id, _)| (id, None)), factor))?;
    Ok(placement.place(topic.partitions.len(), fastrand::usize(..), fastrand::usize(..)))
}

#[cfg(test)]
mod tests {
    use znodes::Listeners;

    use super::*;

    fn ghosts() -> Ghosts {
        Ghosts([BrokerId(9)].into())
    }

    fn on(ids: &[i32]) -> Assignment {
        Assignment::new(ids.iter().copied().map(BrokerId)).unwrap()
    }

    fn roster(racks: &[&str]) -> Roster {
        let parse = |rack| format!(r#"{{"endpoints":[],"rack":"{rack}"}}"#);
        let brokers = racks.iter().map(|rack| Listeners::parse(parse(rack).as_bytes()).unwrap());
        Roster((1..).map(BrokerId).zip(brokers).collect())
    }

    #[test]
    fn only_a_replica_counts_as_a_ghost() {
        let is_haunted = |json: &str| ghosts().haunted(json.as_bytes()).is_some();
        assert!(is_haunted(r#"{"partitions":{"0":[1,9]}}"#));
        assert!(is_haunted(r#"{"partitions":{"0":[ 9 ]}}"#));
        assert!(!is_haunted(r#"{"partitions":{"0":[19,91]}}"#));
        assert!(!is_haunted(r#"{"version":9,"partitions":{"0":[1]}}"#));
    }

    #[test]
    fn a_ghosts_place_goes_to_a_broker_in_a_new_rack() {
        for _ in 0..20 {
            let moved = ghosts().replaced(&on(&[9, 1]), &roster(&["a", "a", "b", "a"]));
            assert_eq!(moved, Some(on(&[3, 1])));
        }
    }

    #[test]
    fn the_replication_factor_never_shrinks_but_for_a_deletion() {
        let (two, three_replicas) = (roster(&["a", "b"]), on(&[1, 9, 2]));
        assert_eq!(ghosts().replaced(&three_replicas, &two), None);
        assert_eq!(ghosts().dropped(&three_replicas, &two), Some(on(&[1, 2])));
        assert_eq!(ghosts().dropped(&on(&[9]), &roster(&["a"])), Some(on(&[1])));
        let topic = TopicZnode::parse(br#"{"partitions":{"0":[1,9,2]}}"#).unwrap();
        assert_eq!(spread(&topic, &two), Err(PlacementError::TooFewBrokers { factor: 3, live: 2 }));
    }
}
