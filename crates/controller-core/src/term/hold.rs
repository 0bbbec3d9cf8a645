use std::fmt;

use replica_fsm::{BrokerId, Moment};

/// Why the controller puts off something that it would otherwise do by itself.
///
/// No hold delays a clean election, or what an operator asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Hold {
    pub(super) cause: HoldCause,
    /// `None` if it takes more than time to end.
    pub(super) until: Option<Moment>,
}

/// What a [`Hold`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum HoldCause {
    /// The term began with assigned brokers absent. It holds unclean elections back.
    NewTerm,
    /// Most brokers have vanished together. It holds unclean elections and automatic moves back.
    Brake,
    /// This broker is only suspected of a crash. It holds its partitions' unclean elections back.
    Suspected(BrokerId),
    /// This broker has just come back without its records, and does not win by being first.
    Emptied(BrokerId),
    /// This broker has every committed record, and has shut down in order, so it is meant to return.
    Left(BrokerId),
    /// This broker is alive, and its failed replica has every committed record.
    Failed(BrokerId),
    /// Only replicas that a move is adding are alive, and a move is no leave to drop the records.
    Newcomers,
    /// After a restore, brokers may still come that hold replicas which the store has forgotten.
    Reclaims,
    /// This broker keeps going away, and gets no leadership back until it has stayed.
    Flapping(BrokerId),
    /// Leadership returns in steps, and this partition's has yet to come.
    NextStep,
    /// Leadership starts to return only at a check for imbalance.
    NextCheck,
}

impl fmt::Display for HoldCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NewTerm => f.write_str("the controller is new, and found brokers absent"),
            Self::Brake => f.write_str("the brake is on, as most brokers vanished together"),
            Self::Suspected(id) => {
                write!(f, "broker {id} seems to have crashed, but its session has yet to end")
            }
            Self::Emptied(id) => write!(f, "broker {id} has just come back without its records"),
            Self::Left(id) => write!(f, "broker {id} has shut down in order, with the records"),
            Self::Failed(id) => {
                write!(f, "broker {id} has the records, on a replica that has failed")
            }
            Self::Newcomers => f.write_str("only replicas that a move is still adding are alive"),
            Self::Reclaims => {
                f.write_str("the store was restored, and brokers are still coming back")
            }
            Self::Flapping(id) => write!(f, "broker {id} keeps going away, and has yet to stay up"),
            Self::NextStep => f.write_str("leadership returns in steps, and its turn is to come"),
            Self::NextCheck => f.write_str(
                "leadership returns once a check finds an imbalance over \
                 leader.imbalance.per.broker.percentage",
            ),
        }
    }
}
