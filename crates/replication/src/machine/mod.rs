//! State machines on the replicated logs.

mod applier;
mod machines;
mod outbox;
mod pace;
mod replicated;
mod service;
pub(crate) mod sessions;
mod state_folder;
mod state_machine;
mod watchdog;
mod workers;

pub use self::replicated::{Options, Replicated};
pub use self::state_machine::{Failure, Snapshot, Source, StateMachine};
