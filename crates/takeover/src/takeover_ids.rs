//! Chooses real brokers for replicas that were assigned to a takeover's id. There is no I/O.
//!
//! A broker that creates a topic on first use spreads it over all the live brokers that it has been
//! told of, which include this node. A replica placed here holds no records, and must be replaced.

use std::collections::BTreeSet;

use replica_fsm::{Assignment, BrokerId, Placement, PlacementError};
use znodes::TopicZnode;

use crate::registrations::Registrations;

/// The ids of this takeover, and of earlier ones that may still be in assignments.
#[derive(Clone, Debug)]
pub(crate) struct TakeoverIds(pub(crate) BTreeSet<BrokerId>);

impl TakeoverIds {
    pub(crate) fn appear_in(&self, assignment: &Assignment) -> bool {
        assignment.replicas().iter().any(|id| self.0.contains(id))
    }

    /// Parses a topic znode, if one of these ids is among its replicas.
    pub(crate) fn affected_topic(&self, data: &[u8]) -> Option<TopicZnode> {
        // Nearly every topic is ruled out unparsed. Quotes set a partition's number apart.
        let mut numbers = data.split(|byte| !byte.is_ascii_digit() && *byte != b'"');
        let is_takeover_id = |digits| {
            let id = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
            id.is_some_and(|id| self.0.contains(&BrokerId(id)))
        };
        if !numbers.any(is_takeover_id) {
            return None;
        }
        let topic = TopicZnode::parse(data).ok()?;
        topic.partitions.iter().any(|assignment| self.appear_in(assignment)).then_some(topic)
    }

    /// Whether every real replica is live, so that one with the records is sure to lead. Otherwise
    /// an unclean election could take the empty newcomer, where there would have been a wait.
    pub(crate) fn can_copy(&self, assignment: &Assignment, registrations: &Registrations) -> bool {
        assignment
            .replicas()
            .iter()
            .all(|id| self.0.contains(id) || registrations.0.contains_key(id))
    }

    /// The target for a partition that is in use. Each of these ids is replaced by a broker, from a
    /// rack that the partition lacks if there is one. `None` if there are too few brokers.
    pub(crate) fn replaced(
        &self,
        assignment: &Assignment,
        registrations: &Registrations,
    ) -> Option<Assignment> {
        let mut replicas = assignment.target().replicas().to_vec();
        let mut brokers: Vec<_> = registrations.racks().collect();
        fastrand::shuffle(&mut brokers);
        while let Some(place) = replicas.iter().position(|id| self.0.contains(id)) {
            let (used, spare): (Vec<_>, Vec<_>) =
                brokers.iter().partition(|(id, _)| replicas.contains(id) || self.0.contains(id));
            let is_used = |rack| used.iter().any(|&(_, other)| other == rack);
            (replicas[place], _) = spare.into_iter().min_by_key(|&(_, rack)| is_used(rack))?;
        }
        Assignment::new(replicas).ok()
    }

    /// The assignment of a partition that is being deleted, without the ids whose answer the
    /// deletion would wait for in vain.
    pub(crate) fn dropped(
        &self,
        assignment: &Assignment,
        registrations: &Registrations,
    ) -> Option<Assignment> {
        let real = assignment.replicas().iter().copied().filter(|id| !self.0.contains(id));
        Assignment::new(real).ok().or_else(|| self.replaced(assignment, registrations))
    }
}

/// The partitions of a topic that nobody has been told of, spread afresh over real brokers.
pub(crate) fn spread(
    topic: &TopicZnode,
    registrations: &Registrations,
) -> Result<Vec<Assignment>, PlacementError> {
    let factor = topic.partitions.iter().map(|it| it.replicas().len()).max().unwrap_or(0);
    let placement = Placement::new(registrations.racks(), factor)
        .or_else(|_| Placement::new(registrations.racks().map(|(id, _)| (id, None)), factor))?;
    Ok(placement.place(topic.partitions.len(), fastrand::usize(..), fastrand::usize(..)))
}

#[cfg(test)]
mod tests {
    use znodes::Listeners;

    use super::*;

    fn takeover_ids() -> TakeoverIds {
        TakeoverIds([BrokerId(9)].into())
    }

    fn on(ids: &[i32]) -> Assignment {
        Assignment::new(ids.iter().copied().map(BrokerId)).unwrap()
    }

    fn registrations(racks: &[&str]) -> Registrations {
        let parse = |rack| format!(r#"{{"endpoints":[],"rack":"{rack}"}}"#);
        let brokers = racks.iter().map(|rack| Listeners::parse(parse(rack).as_bytes()).unwrap());
        Registrations((1..).map(BrokerId).zip(brokers).collect())
    }

    #[test]
    fn only_a_replica_counts_as_a_takeover_id() {
        let is_affected = |json: &str| takeover_ids().affected_topic(json.as_bytes()).is_some();
        assert!(is_affected(r#"{"partitions":{"0":[1,9]}}"#));
        assert!(is_affected(r#"{"partitions":{"0":[ 9 ]}}"#));
        assert!(!is_affected(r#"{"partitions":{"0":[19,91]}}"#));
        assert!(!is_affected(r#"{"version":9,"partitions":{"0":[1]}}"#));
    }

    #[test]
    fn a_takeover_id_is_replaced_by_a_broker_in_a_new_rack() {
        for _ in 0..20 {
            let moved =
                takeover_ids().replaced(&on(&[9, 1]), &registrations(&["a", "a", "b", "a"]));
            assert_eq!(moved, Some(on(&[3, 1])));
        }
    }

    #[test]
    fn the_replication_factor_never_shrinks_but_for_a_deletion() {
        let (two, three_replicas) = (registrations(&["a", "b"]), on(&[1, 9, 2]));
        assert_eq!(takeover_ids().replaced(&three_replicas, &two), None);
        assert_eq!(takeover_ids().dropped(&three_replicas, &two), Some(on(&[1, 2])));
        assert_eq!(takeover_ids().dropped(&on(&[9]), &registrations(&["a"])), Some(on(&[1])));
        let topic = TopicZnode::parse(br#"{"partitions":{"0":[1,9,2]}}"#).unwrap();
        assert_eq!(spread(&topic, &two), Err(PlacementError::TooFewBrokers { factor: 3, live: 2 }));
    }
}
