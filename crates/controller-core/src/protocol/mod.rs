//! All that goes into the controller or comes out of it.

mod digest;
mod event;
mod io;
mod order;
mod request;
mod request_error;

pub use digest::Digest;
pub use event::{Decided, Event, Resignation};
pub use io::{CallId, Input, Output, SessionInfo, StoreAnswer, StoreCall, Ticket};
pub use order::{
    Answer, Envelope, MetadataChange, NodeInfo, Note, Order, OrderRefusal, PartitionInfo, Role,
    Stop, TopicInfo,
};
pub use request::{ConfigEdit, ConfigEntry, Layout, Outcome, Request, Response, TopicRef};
pub use request_error::RequestError;
