//! Kafka lists each state's valid predecessors, so these tables run the other way from the crate's.

use replica_fsm::{IllegalMove, PartitionState, ReplicaState, StateMachine};

fn assert_allows_exactly<S: StateMachine>(table: &[(S, &[S])]) {
    for &(to, predecessors) in table {
        for &(from, _) in table {
            let mut state = from;
            let expected = if predecessors.contains(&from) {
                (Ok(()), to)
            } else {
                (Err(IllegalMove { from, to }), from)
            };
            assert_eq!((state.move_to(to), state), expected, "{from:?} to {to:?}");
        }
    }
}

#[test]
fn a_partition_moves_as_in_kafka() {
    use PartitionState::{New, NonExistent, Offline, Online};
    assert_eq!(PartitionState::default(), NonExistent);
    assert_allows_exactly(&[
        (New, &[NonExistent]),
        (Online, &[New, Online, Offline]),
        (Offline, &[New, Online, Offline]),
        (NonExistent, &[Offline]),
    ]);
}

#[test]
fn a_replica_moves_as_in_kafka() {
    use ReplicaState::{
        DeletionIneligible, DeletionStarted, DeletionSuccessful, New, NonExistent, Offline, Online,
    };
    assert_eq!(ReplicaState::default(), NonExistent);
    assert_allows_exactly(&[
        (New, &[NonExistent]),
        (Online, &[New, Online, Offline, DeletionIneligible]),
        (Offline, &[New, Online, Offline, DeletionIneligible]),
        (DeletionStarted, &[Offline]),
        (DeletionSuccessful, &[DeletionStarted]),
        (DeletionIneligible, &[Offline, DeletionStarted]),
        (NonExistent, &[DeletionSuccessful]),
    ]);
}
