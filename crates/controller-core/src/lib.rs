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

mod candidate;
mod controller;
mod journal;
mod lookout;
mod outbox;
mod recording;
mod runtime;
mod settings;
mod slot;
mod suspect;
mod term;

pub use controller::Controller;
pub use controller_proto::*;
pub use journal::Journal;
pub use recording::{Recorder, Replay, ReplayError, ReplayedStep};
pub use runtime::{EventQueue, EventThread, GaugeRow, Gauges, NoticePermit, perform, session_info};
pub use settings::Settings;
pub use term::WhatIf;
