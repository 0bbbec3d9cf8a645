//! Kafka's controller as a pure function, with the queue and the thread that drive it.
//!
//! **Invariant:** [`Controller::step`] depends on its arguments alone. Store calls, orders to
//! brokers and replies leave it as data, and their results come back as inputs. So the event
//! thread, a test and a simulator all run the same decisions.
//!
//! No broker hears of a change before the store has it, every write is fenced on the controller
//! epoch, and no duty keeps its progress in memory alone.
//!
//! To read the code, start at `controller.rs`. `election/` elects the controller, and `term/mod.rs`
//! runs the cluster. `docs/architecture.md` follows a broker's death through the files, and
//! `docs/glossary.md` has the words.
//!
//! The default feature `runtime` adds the event thread and the recorder. Without it the crate only
//! decides.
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
//! // It first asks to watch `/controller`. A driver would do that, and answer with an input.
//! let outputs = controller.step(Moment::START, Input::SessionBegan(session));
//! assert!(matches!(outputs[..], [Output::Store { call: StoreCall::Watch(_), .. }]));
//! ```

mod brokers;
mod catalog;
mod channels;
mod context;
mod controller;
mod deferred_reads;
mod duties;
mod election;
mod env;
mod explain;
mod follow_up;
mod health_view;
mod job;
mod journal;
mod outbox;
mod partitions;
#[cfg(feature = "runtime")]
mod recording;
mod requests;
mod rounds;
#[cfg(feature = "runtime")]
mod runtime;
mod settings;
mod shared;
mod snapshot;
mod space;
mod summary;
mod term;
mod timers;
mod topics;

pub use controller::Controller;
pub use controller_proto::*;
pub use duties::autopilot::planning::Planning;
pub use journal::Journal;
#[cfg(feature = "runtime")]
pub use recording::{Recorder, Replay, ReplayError, ReplayedStep};
#[cfg(feature = "runtime")]
pub use runtime::{EventQueue, EventThread, GaugeRow, Gauges, NoticePermit, perform, session_info};
pub use settings::{AutopilotSettings, DeltaThresholds, Settings};
pub use snapshot::Snapshot;
pub use term::what_if::WhatIf;
