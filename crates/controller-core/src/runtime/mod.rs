//! What drives a controller in a real process: its thread, queue, log, metrics and store calls.

mod clock;
mod event_loop;
mod gauges;
mod log;
mod metrics;
mod queue;
mod space_poll;
mod spool;
mod store_calls;
mod store_check;
mod thread;

pub use self::gauges::{GaugeRow, Gauges};
pub use self::queue::EventQueue;
pub use self::store_calls::{NoticePermit, perform, session_info};
pub use self::thread::EventThread;
