//! One function decides a partition's leader and ISR, whatever event led to the question.

mod decide;
mod facts;
mod outcome;
mod selection;
mod unclean;

pub(crate) use facts::Standing;
pub use facts::{Facts, LogReports, Policy, Unclean, Wish};
pub use outcome::{Decision, Reason, StateChange, Wait};
pub use selection::{AssignmentOrder, Ballot, Rule, Selection};
