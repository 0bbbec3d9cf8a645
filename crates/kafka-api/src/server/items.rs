//! Checks that the items of several requests share.

use std::collections::BTreeSet;
use std::fmt;

use replica_fsm::{Assignment, BrokerId, TopicName};
use wire::ErrorCode;

use super::dispatcher::Decision;
use crate::refusal::Refusal;

/// Finds the keys that a request names more than once. Kafka refuses every copy.
pub(super) struct Repeats<K>(BTreeSet<K>);

impl<K: Ord + Copy> Repeats<K> {
    pub(super) fn among(keys: impl IntoIterator<Item = K>) -> Self {
        let mut seen = BTreeSet::new();
        Self(keys.into_iter().filter(|&key| !seen.insert(key)).collect())
    }

    pub(super) fn check(&self, key: K, subject: impl fmt::Display) -> Result<(), Refusal> {
        if self.0.contains(&key) {
            let message = format_args!("the request names {subject} more than once; name it once");
            return Err(Refusal::invalid_request(message));
        }
        Ok(())
    }
}

/// A name that must be legal.
pub(super) fn legal_name(name: &str) -> Result<TopicName, Refusal> {
    name.parse().map_err(|flaw| Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, flaw))
}

/// A name that is only looked up, where Kafka takes an illegal one for unknown.
pub(super) fn existing_name(name: &str) -> Result<TopicName, Refusal> {
    name.parse().map_err(|flaw| Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, flaw))
}

pub(super) fn replicas(topic: &TopicName, ids: &[i32]) -> Result<Assignment, Refusal> {
    Assignment::new(ids.iter().copied().map(BrokerId)).map_err(|flaw| {
        let message = format_args!("cannot assign a partition of topic `{topic}`: {flaw}");
        Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message)
    })
}

/// The first decision that says that this node is not the controller.
pub(super) fn not_controller(decisions: &[Decision]) -> Option<&Refusal> {
    let mut refusals = decisions.iter().filter_map(|decision| decision.as_ref().err());
    refusals.find(|refusal| refusal.code == ErrorCode::NOT_CONTROLLER)
}
