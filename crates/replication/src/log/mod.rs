//! Replicated logs of Kafka's record batches, for a data plane that is no state machine.
//!
//! [`Replicated`](crate::Replicated) is built on these, and so is the `replica-log` crate, which
//! serves them to Kafka's clients.

mod leader;
mod node;
mod replicas;

pub use replication_core::{EpochEnd, SequenceError, Sequenced, Tip};

pub use self::leader::{AppendError, Leader, ReadError};
pub use self::node::{LogFolder, Running};
pub use self::replicas::{Replica, Replicas};
pub use crate::batch::{Batch, BatchBuilder, Defect, Header, timestamp_now};
pub use crate::record::walk_records;
pub use crate::storage::{Found, SegmentInfo};
