//! All that goes into the controller or comes out of it.

mod balancing;
mod census;
mod digest;
mod event;
mod io;
mod order;
mod request;
mod request_error;
mod summary;

pub use balancing::{BalanceRequest, Balancing, HoldUp, NewPlan, PlanProgress, UnderWay};
pub use census::Census;
pub use digest::Digest;
pub(crate) use event::Verdicts;
pub use event::{Decided, Event, Resignation};
pub use io::{CallId, Input, Output, SessionInfo, StoreAnswer, StoreCall, Ticket};
pub use order::{
    Answer, Envelope, MetadataChange, NodeInfo, Note, Order, OrderRefusal, PartitionInfo, Role,
    Stop, TopicInfo,
};
pub use request::{ConfigEdit, ConfigEntry, Layout, Outcome, Request, Response, TopicRef};
pub use request_error::RequestError;
pub use summary::{Summary, Tally, Trigger};
