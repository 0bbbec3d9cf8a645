//! Kafka's controller as a pure function, with the queue and the thread that drive it.
//!
//! **Invariant:** [`Controller::step`] depends on its arguments alone. Store calls, orders to
//! brokers and replies leave it as data, and their results come back as inputs. So the event
//! thread, a test and a simulator all run the same decisions.
//!
//! No broker hears of a change before the store has it, every write is fenced on the controller
//! epoch, and no duty keeps its progress in memory alone.
//!
//! ```
//! use controller_core::{Controller, Input, Output, SessionInfo, Settings, StoreCall};
//! use coord_api::{Limits, SessionId};
//! use replica_fsm::{BrokerId, Moment};
//!
//! let mut controller = Controller::new(BrokerId(1), Settings::default(), 7);
//! let session = SessionInfo {
//!     id: SessionId(1),
//!     timeout: std::time::Duration::from_secs(18),
//!     limits: Limits { ops: 128, bytes: 1 << 20 },
//!     unix_millis: 1_608_173_427_409,
//! };
//! // Its first wish is to watch `/controller`. A driver would do that, and answer with an input.
//! let outputs = controller.step(Moment::START, Input::SessionBegan(session));
//! assert!(matches!(outputs[..], [Output::Store { call: StoreCall::Watch(_), .. }]));
//! ```

mod backoff;
mod candidate;
mod clock;
mod controller;
pub mod inspect;
mod journal;
mod lookout;
mod outbox;
mod protocol;
mod recording;
mod settings;
mod slot;
mod store_calls;
mod suspect;
mod term;
mod thread;
mod topic_settings;

pub use controller::Controller;
pub use journal::Journal;
pub use protocol::{
    Answer, BalanceRequest, Balancing, CallId, Census, ConfigEdit, ConfigEntry, Decided, Digest,
    Envelope, Event, HoldUp, Input, Layout, MetadataChange, NewPlan, NodeInfo, Note, Order,
    OrderRefusal, Outcome, Output, PartitionInfo, PlanProgress, Request, RequestError, Resignation,
    Response, Role, SessionInfo, Stop, StoreAnswer, StoreCall, Summary, Tally, Ticket, TopicInfo,
    TopicRef, Trigger, UnderWay,
};
pub use recording::{Recorder, Replay, ReplayError, ReplayedStep};
pub use settings::{BrokerKind, Settings};
pub use store_calls::NoticePermit;
pub use term::Rehearsal;
pub use thread::{EventQueue, EventThread};

/// What Regent's other crates share with this one. It is no part of the API, and may change in any
/// release.
#[doc(hidden)]
pub mod internal {
    pub use crate::backoff::Backoff;
    pub use crate::outbox::Tickets;
    pub use crate::thread::{GaugeRow, Gauges};
    pub use crate::topic_settings::faulty_settings;
}
