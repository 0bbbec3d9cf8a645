//! Values that several messages carry, to and from their wire forms.

pub(crate) mod balance;
pub(crate) mod config;
pub(crate) mod manage;
pub(crate) mod metadata;
pub(crate) mod node;
pub(crate) mod partition;
pub(crate) mod question;

use replica_fsm::{
    Assignment, AssignmentError, BrokerId, BrokerIds, MAX_REPLICAS, TopicName, TopicNameError,
    TopicPartition,
};
use wire::CodecError;

/// Why a message that decoded makes no sense.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Malformed {
    #[error(transparent)]
    Name(#[from] TopicNameError),
    #[error(transparent)]
    Replicas(#[from] AssignmentError),
    #[error(transparent)]
    Tag(#[from] CodecError),
    #[error("partition number {0} is negative; they start at 0")]
    Partition(i32),
    #[error("node {0} has no usable address; give it a port from 0 to 65535")]
    Address(BrokerId),
    #[error("{0} is out of range; check that both ends have the same version")]
    Range(&'static str),
}

pub(crate) fn numbers(ids: &[BrokerId]) -> Vec<i32> {
    ids.iter().map(|id| id.0).collect()
}

pub(crate) fn broker_ids(numbers: &[i32]) -> BrokerIds {
    // A node does this four times for each partition in Kafka's form, and `collect` is slower.
    let mut ids = BrokerIds::new();
    for &number in numbers {
        ids.push(BrokerId(number));
    }
    ids
}

/// Refuses a list of brokers that no partition could have, even in the middle of a move. Work on
/// such lists grows with the square of their length.
pub(crate) fn check_length(brokers: usize) -> Result<(), AssignmentError> {
    if brokers > 2 * MAX_REPLICAS { Err(AssignmentError::TooLong) } else { Ok(()) }
}

pub(crate) fn assignment(
    replicas: &[i32],
    adding: &[i32],
    removing: &[i32],
) -> Result<Assignment, AssignmentError> {
    Assignment::from_parts(broker_ids(replicas), broker_ids(adding), broker_ids(removing))
}

pub(crate) fn topic_partition(topic: TopicName, index: i32) -> Result<TopicPartition, Malformed> {
    if index < 0 {
        return Err(Malformed::Partition(index));
    }
    Ok(TopicPartition::new(topic, index))
}

/// Gathers `items` by topic, and calls `group` with the first item and all the items of each.
///
/// The items of one name stay in order, and a change of id among them starts a new group. So of
/// two entries for one partition, the later still comes later.
pub(crate) fn by_topic<'a, T: 'a, N: Ord, I: PartialEq, G>(
    items: impl IntoIterator<Item = &'a T>,
    name_and_id: impl Fn(&'a T) -> (N, I),
    group: impl Fn(&'a T, &[&'a T]) -> G,
) -> Vec<G> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort_by_key(|item| name_and_id(item).0);
    let runs = items.chunk_by(|left, right| name_and_id(left) == name_and_id(right));
    runs.map(|run| group(run[0], run)).collect()
}
