//! A controller's inputs, written down to be run through the core again.

mod format;
mod recorder;
mod replay;

pub use self::recorder::Recorder;
pub use self::replay::{Replay, ReplayError, ReplayedStep};
