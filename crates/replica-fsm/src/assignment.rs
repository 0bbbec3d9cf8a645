use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smallvec::SmallVec;

use crate::BrokerId;

/// The most replicas that a partition may be asked to have.
pub const MAX_REPLICAS: usize = 1024;

/// A short list of brokers, which usually needs no allocation.
pub type BrokerIds = SmallVec<[BrokerId; 4]>;

/// The brokers that hold a partition, in order of preference, and any move under way.
///
/// It is never empty and names no broker twice, also once a move has ended or been cancelled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Assignment {
    replicas: BrokerIds,
    moving: Option<Box<Move>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Move {
    adding: BrokerIds,
    removing: BrokerIds,
}

/// Why a list of brokers is no [`Assignment`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AssignmentError {
    /// There is no broker, or a move would begin or end with none.
    #[error("the replica list is empty; name at least one broker")]
    Empty,
    /// The list is over [`MAX_REPLICAS`].
    #[error("the replica list is too long; name at most {MAX_REPLICAS} brokers")]
    TooLong,
    /// An id is below zero.
    #[error("broker id {0} is negative; ids start at 0")]
    Negative(BrokerId),
    /// A broker is named twice.
    #[error("broker {0} is named twice; name each broker once")]
    Repeated(BrokerId),
    /// A broker is being added or removed but is no replica.
    #[error("broker {0} is being added or removed but is no replica; add it to the replica list")]
    NotAReplica(BrokerId),
}

impl Assignment {
    /// An assignment at rest.
    pub fn new(replicas: impl IntoIterator<Item = BrokerId>) -> Result<Self, AssignmentError> {
        let replicas: BrokerIds = replicas.into_iter().take(MAX_REPLICAS + 1).collect();
        check_list(&replicas, MAX_REPLICAS)?;
        Ok(Self { replicas, moving: None })
    }

    /// An assignment as Kafka stores it, which may be in the middle of a move.
    pub fn from_parts(
        replicas: BrokerIds,
        adding: BrokerIds,
        removing: BrokerIds,
    ) -> Result<Self, AssignmentError> {
        check_list(&replicas, 2 * MAX_REPLICAS)?;
        if adding.is_empty() && removing.is_empty() {
            return Ok(Self { replicas, moving: None });
        }
        let changing: BrokerIds = adding.iter().chain(&removing).copied().collect();
        check_list(&changing, 2 * MAX_REPLICAS)?;
        if let Some(&stranger) = changing.iter().find(|id| !replicas.contains(id)) {
            return Err(AssignmentError::NotAReplica(stranger));
        }
        if adding.len().max(removing.len()) == replicas.len() {
            return Err(AssignmentError::Empty);
        }
        Ok(Self::assemble(replicas, adding, removing))
    }

    /// Every replica, those being added or removed included.
    pub fn replicas(&self) -> &[BrokerId] {
        &self.replicas
    }

    /// The replica that should lead when it can.
    pub fn preferred(&self) -> BrokerId {
        self.replicas[0]
    }

    /// The replicas that a move is adding.
    pub fn adding(&self) -> &[BrokerId] {
        self.moving.as_ref().map_or(&[], |moving| &moving.adding)
    }

    /// The replicas that a move will remove when it ends.
    pub fn removing(&self) -> &[BrokerId] {
        self.moving.as_ref().map_or(&[], |moving| &moving.removing)
    }

    /// Whether a move is under way.
    pub fn is_moving(&self) -> bool {
        self.moving.is_some()
    }

    /// Whether `broker` is a replica.
    pub fn contains(&self, broker: BrokerId) -> bool {
        self.replicas.contains(&broker)
    }

    /// The number of replicas before or after the move, whichever is less.
    pub fn replication_factor(&self) -> usize {
        self.replicas.len() - self.adding().len().max(self.removing().len())
    }

    /// How many replicas should be in sync: all but those that a move is still adding.
    pub fn expected_in_sync(&self) -> usize {
        self.replicas.len() - self.adding().len()
    }

    /// What is left if the move is cancelled.
    #[must_use]
    pub fn origin(&self) -> Self {
        Self { replicas: without(&self.replicas, self.adding()), moving: None }
    }

    /// What is left when the move ends.
    #[must_use]
    pub fn target(&self) -> Self {
        Self { replicas: without(&self.replicas, self.removing()), moving: None }
    }

    /// The assignment on the way from this one's origin to `target`, replacing any earlier move.
    #[must_use]
    pub fn towards(&self, target: &Self) -> Self {
        let origin = self.origin().replicas;
        let adding = without(&target.replicas, &origin);
        let removing = without(&origin, &target.replicas);
        let replicas = target.replicas.iter().chain(&removing).copied().collect();
        Self::assemble(replicas, adding, removing)
    }

    fn assemble(replicas: BrokerIds, adding: BrokerIds, removing: BrokerIds) -> Self {
        let is_moving = !(adding.is_empty() && removing.is_empty());
        Self { replicas, moving: is_moving.then(|| Box::new(Move { adding, removing })) }
    }
}

fn without(list: &[BrokerId], unwanted: &[BrokerId]) -> BrokerIds {
    list.iter().copied().filter(|id| !unwanted.contains(id)).collect()
}

/// As its replicas, those being added, and those being removed.
impl Serialize for Assignment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.replicas(), self.adding(), self.removing()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Assignment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A `SmallVec` would reserve whatever length the input claims.
        let [replicas, adding, removing] = <[Vec<BrokerId>; 3]>::deserialize(deserializer)?;
        Self::from_parts(replicas.into(), adding.into(), removing.into()).map_err(de::Error::custom)
    }
}

fn check_list(list: &[BrokerId], longest: usize) -> Result<(), AssignmentError> {
    if list.is_empty() {
        return Err(AssignmentError::Empty);
    }
    if list.len() > longest {
        return Err(AssignmentError::TooLong);
    }
    for (position, &id) in list.iter().enumerate() {
        if id.0 < 0 {
            return Err(AssignmentError::Negative(id));
        }
        if list[..position].contains(&id) {
            return Err(AssignmentError::Repeated(id));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(list: &[i32]) -> BrokerIds {
        list.iter().copied().map(BrokerId).collect()
    }

    fn at_rest(list: &[i32]) -> Assignment {
        Assignment::new(ids(list)).unwrap()
    }

    #[test]
    fn a_move_lists_the_target_and_then_the_rest_of_the_origin() {
        let moving = at_rest(&[1, 2, 3]).towards(&at_rest(&[4, 3, 2]));
        assert_eq!(
            Assignment::from_parts(ids(&[4, 3, 2, 1]), ids(&[4]), ids(&[1])),
            Ok(moving.clone())
        );
        assert_eq!(moving.target(), at_rest(&[4, 3, 2]));
        assert_eq!(moving.origin(), at_rest(&[3, 2, 1]));
        assert_eq!(moving.replication_factor(), 3);
    }

    #[test]
    fn a_second_move_starts_from_the_origin() {
        let moving = at_rest(&[1]).towards(&at_rest(&[2])).towards(&at_rest(&[3]));
        assert_eq!(Assignment::from_parts(ids(&[3, 1]), ids(&[3]), ids(&[1])), Ok(moving));
    }

    #[test]
    fn lists_that_make_no_sense_are_refused() {
        let parts = |r, a, d| Assignment::from_parts(ids(r), ids(a), ids(d)).unwrap_err();
        assert_eq!(parts(&[], &[], &[]), AssignmentError::Empty);
        assert_eq!(parts(&[1], &[], &[1]), AssignmentError::Empty);
        assert_eq!(parts(&[1, -1], &[], &[]), AssignmentError::Negative(BrokerId(-1)));
        assert_eq!(parts(&[1, 1], &[], &[]), AssignmentError::Repeated(BrokerId(1)));
        assert_eq!(parts(&[1, 2], &[2], &[2]), AssignmentError::Repeated(BrokerId(2)));
        assert_eq!(parts(&[1, 2], &[3], &[]), AssignmentError::NotAReplica(BrokerId(3)));
        assert_eq!(Assignment::new((0..).map(BrokerId)), Err(AssignmentError::TooLong));
    }
}
