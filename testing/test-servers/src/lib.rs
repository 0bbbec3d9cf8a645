//! Real servers, clients and network faults for tests.
//!
//! **Invariant:** whatever starts here listens on loopback only and dies with the test, however
//! the test ends. A tool that the machine lacks is set up under `target/tools` without root; where
//! that fails, the test fails and says what to install.
//!
//! ```
//! use std::process::Command;
//! use test_servers::{Process, eventually};
//!
//! let mut greeter = Process::spawn(Command::new("echo").arg("ready"))?;
//! eventually("the greeting", || {
//!     anyhow::ensure!(greeter.log().contains("ready"), "not logged yet");
//!     Ok(())
//! })?;
//! assert!(greeter.wait(test_servers::PATIENCE)?.success());
//! # anyhow::Ok(())
//! ```

#[cfg(feature = "certificates")]
mod certificates;
mod ensemble;
mod etcd;
mod jvm;
mod kafka;
mod poll;
mod port;
mod postgres;
mod process;
mod proxy;
mod scratch;
mod server;
mod tools;
mod zookeeper;

#[cfg(feature = "certificates")]
pub use certificates::{Authority, Certificate};
pub use ensemble::{ENSEMBLE_SIZE, Member};
pub use etcd::Etcd;
pub use jvm::{Jars, Tuning};
pub use kafka::{Broker, Kafka};
pub use poll::{PATIENCE, eventually};
pub use port::{free_port, free_ports};
pub use postgres::Postgres;
pub use process::{Process, stdout_of};
pub use proxy::Proxy;
pub use scratch::Scratch;
pub use tools::{
    biome, go, gofmt, kafka_python, kcat, playwright, promtool, resolve_names_by, ruff,
    set_up_tools, tsc,
};
pub use zookeeper::ZooKeeper;
