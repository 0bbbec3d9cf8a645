//! The tasks and threads behind a [`Node`].

mod clock;
mod gauges;
mod heavy;
mod leadership_state;
mod loads;
mod monitor;
mod peers;
mod platform;
mod server;
mod sessions;
mod shared;
mod stamp_file;

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use controller_core::{Controller, Event, Output};
use tokio::runtime::{Handle, Runtime};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::Instrument;

use self::heavy::HeavyWork;
pub(crate) use self::leadership_state::{LeadershipWatch, wait_for};
pub(crate) use self::platform::{Listener, Platform, Site};
pub(crate) use self::server::DataService;
use self::server::Port;
use self::sessions::SessionLoop;
pub(crate) use self::sessions::{RECONNECT_PAUSE, connect};
use self::shared::{Broadcasts, OutputSenders};
pub(crate) use self::shared::{Shared, Status};
pub(crate) use self::stamp_file::StampFile;
use crate::{Access, Error, Node, Settings};

const MOST_THREADS: usize = 8;
const COUNT_TASKS_EVERY: Duration = Duration::from_secs(1);

/// The library's own threads, which all nodes of a process share. On the service's runtime, one
/// blocking call could let a session run out.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    let threads =
        std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, MOST_THREADS));
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("regent-io")
        .enable_all()
        .build()
});

pub(crate) struct Launch {
    pub(crate) site: Site,
    pub(crate) access: Access,
    pub(crate) config: node_core::Config,
    pub(crate) stamp_file: Option<StampFile>,
    pub(crate) settings: Settings,
    pub(crate) service: Option<DataService>,
}

pub(crate) fn launch(launch: Launch) -> Result<Node, Error> {
    let Launch { site, access, config, stamp_file, settings, service } = launch;
    let Site { platform, store, transport, listener, runtime, .. } = site;
    let runtime = match runtime {
        Some(chosen) => chosen,
        None => RUNTIME.as_ref().map_err(system)?.handle().clone(),
    };
    let runtimes = [runtime.clone()].into_iter().chain(Handle::try_current()).collect();
    let _runtime = runtime.enter();
    let span = tracing::info_span!("node", id = config.id.0);
    let _span = span.enter();
    if settings.controller.candidate && settings.allows_unclean_election() {
        tracing::warn!(
            "unclean leader election is on, so committed records may be lost when every in-sync \
             replica is down; set unclean.leader.election.enable=false to wait for one instead"
        );
    }
    let random = || getrandom::u64().map_err(system);

    // These channels are bounded by the cores, which each have few calls under way at a time.
    let (node_sender, from_node) = mpsc::unbounded_channel();
    let (controller_sender, from_controller) = mpsc::unbounded_channel();
    let (stamp_sender, stamps) = mpsc::unbounded_channel();
    let (probe_sender, probes) = mpsc::unbounded_channel();
    let broadcasts = Broadcasts::new();
    let controller = Controller::new(config.id, settings.controller.clone(), random()?);
    let thread = platform
        .start_controller(controller, {
            let broadcasts = broadcasts.clone();
            move |output| match output {
                Output::Event(event) => {
                    // The driver reads the store's size from one of these to the other.
                    if let Event::Elected(_) | Event::Resigned(_) = event {
                        drop(controller_sender.send(Output::Event(event.clone())));
                    }
                    broadcasts.publish(event);
                }
                other => drop(controller_sender.send(other)),
            }
        })
        .map_err(system)?;

    let cluster_bits = u128::from(random()?) << 64 | u128::from(random()?);
    let controller = thread.queue().clone();
    let senders = OutputSenders {
        controller,
        driver: node_sender,
        stamp_file: stamp_sender,
        probes: probe_sender,
    };
    let mut shared = Shared::new(
        config,
        cluster_bits,
        &settings,
        platform.clone(),
        transport,
        broadcasts,
        senders,
    );
    shared.stamp_file = stamp_file;
    let shared = Arc::new(shared);
    let port = Port::new(Arc::clone(&shared), access, service, HeavyWork::new(&runtime));
    let serve = listener.serve(&shared.transport, port).map_err(system)?;
    let mut sessions = SessionLoop {
        shared: Arc::clone(&shared),
        store,
        session_timeout: settings.session_timeout,
        _thread: thread,
        from_node,
        from_controller,
    };
    let mut guard = StopGuard { shared: Arc::clone(&shared), why: Error::Stopped };
    let keep_stamps = stamp_file::keep(Arc::clone(&shared), stamps);
    let report_loads =
        loads::report(Arc::clone(&shared), settings.controller.autopilot.balance_delay);
    let keep_time = clock::run(Arc::clone(&shared), probes, settings.hang_timeouts.silence);
    let keep_time = platform.task(keep_time.in_current_span());
    let run = async move {
        let mut clock = JoinSet::from_iter([keep_time]);
        let why = tokio::select! {
            _ = clock.join_next() => system("its clock has panicked"),
            never = serve => match never {},
            never = log_task_count(runtimes) => match never {},
            never = keep_stamps => match never {},
            never = report_loads => match never {},
            why = sessions.run() => why,
        };
        guard.set(why);
    };
    Ok(Node::new(shared, runtime.spawn(platform.task(run.instrument(span.clone()))).abort_handle()))
}

/// Makes a leak of tasks visible from outside, on the library's runtime or on the service's.
async fn log_task_count(runtimes: Vec<Handle>) -> Infallible {
    let mut logged = None;
    while tracing::enabled!(target: "tasks", tracing::Level::DEBUG) {
        let count: usize = runtimes.iter().map(|it| it.metrics().num_alive_tasks()).sum();
        if logged.replace(count) != Some(count) {
            tracing::debug!(target: "tasks", "tasks alive: {count}");
        }
        tokio::time::sleep(COUNT_TASKS_EVERY).await;
    }
    std::future::pending().await
}

/// Marks the node stopped, however its task ends.
struct StopGuard {
    shared: Arc<Shared>,
    why: Error,
}

impl StopGuard {
    fn set(&mut self, why: Error) {
        self.why = why;
    }
}

impl Drop for StopGuard {
    fn drop(&mut self) {
        let panicked = std::thread::panicking().then(|| system("its driver has panicked"));
        self.shared.mark_stopped(panicked.unwrap_or_else(|| self.why.clone()));
    }
}

fn system(cause: impl std::fmt::Display) -> Error {
    Error::System(cause.to_string())
}
