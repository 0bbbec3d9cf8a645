//! A process of real nodes, which answers questions about them.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, anyhow};
use cluster::{Change, Cluster, Event, Node, NodeHandle, Roles, Settings};
use futures_util::{StreamExt, TryStreamExt, stream};
use replica_log::ReplicaLog;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::{self, error::RecvError};

use crate::goal::Goal;
use crate::runtime::{block_on, spawn};
use crate::stopwatch::{Activity, PATIENCE, Stamp};

const JOINING_AT_ONCE: usize = 16;

/// What the process is to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Brief {
    pub(super) store: String,
    /// Each node's id and port.
    pub(super) nodes: Vec<(i32, u16)>,
    pub(super) is_broker: bool,
    pub(super) is_candidate: bool,
    pub(super) settings: Vec<(String, String)>,
    /// Where its one node keeps records. Without it the nodes hold none.
    pub(super) log_dir: Option<PathBuf>,
    /// Whether the released commit's build of this program runs it.
    #[serde(skip)]
    pub(super) is_released: bool,
    /// For the process's environment.
    #[serde(skip)]
    pub(super) variables: Vec<(&'static str, OsString)>,
    pub(super) port_for_questions: u16,
}

/// Each is one line of JSON, and is answered with a [`Status`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Question {
    Status,
    /// Start the counts and stamps afresh.
    Forget,
    /// Fill in [`Status::shortfall`].
    Check(Goal),
    /// Begin a controlled shutdown, and exit after it.
    Leave,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Status {
    pub(super) activity: Activity,
    pub(super) changes: usize,
    pub(super) removals: usize,
    pub(super) leaderships: usize,
    /// How often its candidates have found that a node hangs. The released commit never looks.
    #[serde(default)]
    pub(super) alarms: usize,
    pub(super) office: Office,
    pub(super) shortfall: Option<String>,
}

/// How far a candidate has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Office {
    #[default]
    None,
    /// It knows that another node is the controller.
    Waiting,
    StandingBy,
    Serving {
        warm: bool,
    },
}

#[derive(Default)]
struct Board {
    status: Mutex<Status>,
    leaderships: AtomicUsize,
}

impl Board {
    fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, activity: Activity) -> MutexGuard<'_, Status> {
        let mut status = self.status();
        status.activity = status.activity.and(activity);
        status
    }
}

/// Joins the nodes, and then answers until the asker hangs up.
pub(crate) fn run(brief: &Brief) -> Result<()> {
    let board = Arc::new(Board::default());
    let joins = stream::iter(&brief.nodes).map(|&(id, port)| join(brief, id, port, &board));
    let nodes: Vec<_> = block_on(joins.buffered(JOINING_AT_ONCE).try_collect())?;

    let (mut line, _) =
        TcpListener::bind((Ipv4Addr::LOCALHOST, brief.port_for_questions))?.accept()?;
    line.set_nodelay(true)?;
    for question in BufReader::new(line.try_clone()?).lines() {
        let mut shortfall = None;
        match serde_json::from_str(&question?)? {
            Question::Status => {}
            Question::Forget => {
                let mut status = board.status();
                *status = Status { office: status.office, ..Status::default() };
            }
            Question::Check(goal) => shortfall = nodes.iter().find_map(|node| check(node, goal)),
            Question::Leave => {
                let has_left = nodes.iter().all(|node| block_on(node.leave(PATIENCE)));
                return has_left.then_some(()).ok_or(anyhow!("not everything was handed over"));
            }
        }
        let leaderships = board.leaderships.load(Relaxed);
        let status = Status { leaderships, shortfall, ..board.status().clone() };
        line.write_all((serde_json::to_string(&status)? + "\n").as_bytes())?;
    }
    Ok(())
}

async fn join(brief: &Brief, id: i32, port: u16, board: &Arc<Board>) -> Result<NodeHandle> {
    let mut settings = Settings::default();
    for (name, value) in &brief.settings {
        settings.set(name, value)?;
    }
    let roles = match (brief.is_broker, brief.is_candidate) {
        (true, true) => Roles::Both,
        (true, false) => Roles::Broker,
        (false, _) => Roles::Controller,
    };
    // Each node has a connection of its own to the store.
    let builder = Cluster::connect(&brief.store).await?.node(id);
    let builder = builder.listen(format!("127.0.0.1:{port}")).roles(roles).settings(settings);
    let handle;
    if let Some(folder) = &brief.log_dir {
        let running = ReplicaLog::open(folder)?.start(builder)?;
        handle = running.handle().clone();
        spawn(running.serve());
    } else {
        let node = builder.start()?;
        handle = node.handle().clone();
        spawn(take_changes(node, Arc::clone(board)));
    }
    if brief.is_candidate {
        spawn(follow_office(handle.events(), Arc::clone(board)));
    }
    spawn(stamp_metadata(handle.clone(), Arc::clone(board)));
    handle.joined().await?;
    Ok(handle)
}

async fn take_changes(mut node: Node, board: Arc<Board>) {
    // To drop a leadership that still stands would take its replica offline.
    let mut leaderships = HashMap::new();
    while let Some(change) = node.next().await {
        let has_led = leaderships.remove(change.replica()).is_some();
        board.leaderships.fetch_sub(has_led.into(), Relaxed);
        let leads_anew = !has_led && matches!(change, Change::Lead(_));
        let is_removal = matches!(change, Change::Remove(_));
        match change {
            Change::Lead(offer) => {
                leaderships.insert(offer.replica().clone(), offer.ready(0));
                board.leaderships.fetch_add(1, Relaxed);
            }
            Change::Follow(_) | Change::Pause(_) => {}
            Change::ReportLog(question) => question.answer(None, 0),
            Change::Remove(removal) => removal.done(),
        }
        let activity = if leads_anew { Activity::led } else { Activity::applied };
        let mut status = board.note(activity(Stamp::now()));
        status.changes += 1;
        status.removals += usize::from(is_removal);
    }
}

async fn stamp_metadata(node: NodeHandle, board: Arc<Board>) {
    let stamp = |_: &_| {
        drop(board.note(Activity::applied(Stamp::now())));
        false
    };
    let stopped = node.metadata_where(stamp).await;
    eprintln!("node {} has stopped: {:?}", node.id(), stopped.err());
}

async fn follow_office(mut events: broadcast::Receiver<Event>, board: Arc<Board>) {
    loop {
        match events.recv().await {
            Ok(Event::ActiveController(Some(_))) => {
                let office = &mut board.status().office;
                if *office == Office::None {
                    *office = Office::Waiting;
                }
            }
            Ok(Event::StandingBy { .. }) => board.status().office = Office::StandingBy,
            Ok(Event::Loaded { warm, .. }) => board.status().office = Office::Serving { warm },
            Ok(Event::Resigned(why)) => {
                eprintln!("resigned: {why:?}");
                board.status().office = Office::None;
            }
            Ok(alarm @ (Event::Hung(..) | Event::Deposing(..))) => {
                eprintln!("{alarm:?}");
                board.status().alarms += 1;
            }
            Ok(Event::Warning(warning)) => eprintln!("{warning}"),
            Ok(_) | Err(RecvError::Lagged(_)) => {}
            Err(RecvError::Closed) => return,
        }
    }
}

fn check(node: &NodeHandle, goal: Goal) -> Option<String> {
    let (id, metadata) = (node.id(), node.metadata());
    let known: usize = metadata.topics.values().map(|topic| topic.partitions.len()).sum();
    if known != goal.partitions {
        return Some(format!("broker {id} knows {known} partitions of {}", goal.partitions));
    }
    let mut partitions = metadata.partitions();
    let odd = partitions.find(|it| !goal.shape.fits(it.leader, it.assignment.replicas(), &it.isr));
    odd.map(|odd| format!("broker {id} has {odd:?}, which is not {:?}", goal.shape))
}
