//! Each partition's leader, ISR and replica states.
//!
//! An event only marks partitions as [dirty]. The [state machine](machine) then reconciles each: it
//! asks the [decider] what the state should be, has that written, and has the brokers told. This
//! uses only the partition's current facts, not the event. So two deaths at once cost one write, and
//! a successor needs no record of what its predecessor was doing.

mod answers;
mod cause;
pub(crate) mod decider;
pub(crate) mod dirty;
pub(crate) mod elections;
pub(crate) mod machine;
mod moves;
mod placement;
pub(crate) mod replicas;
mod stored;
pub(crate) mod unclean;
