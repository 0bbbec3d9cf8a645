//! One function decides a partition's leader and ISR, whatever event led to the question.

mod compare;
mod decide;
mod evidence;
mod facts;
mod outcome;
mod restored;
mod selection;
mod unclean;
mod verdict;

pub(crate) use facts::MemberStatus;
pub use facts::{ElectionType, Facts, LogReports, Policy, Unclean};
pub use outcome::{Decision, Reason, StateChange, Wait};
pub use selection::{AssignmentOrder, Ballot, Rule, Selection};
pub use verdict::Verdict;
