//! The process of one openraft node.

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::{fmt, fs};

use anyhow::{Result, bail};
use futures_util::{StreamExt, stream};
use openraft::raft::AppendEntriesRequest;
use openraft::{Config, Raft, ReadPolicy, Snapshot, SnapshotPolicy};
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{self, UnboundedSender};

use super::disk::Disk;
use super::link::Link;
use super::log::Log;
use super::machine::Machine;
use super::network::Members;
use super::protocol::{CallId, Group, Request, Response};
use super::{NODES, Types, frames};

/// What the process is to run.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Brief {
    pub(super) id: u16,
    /// By node id.
    pub(super) ports: Vec<u16>,
    pub(super) folder: PathBuf,
    pub(super) groups: Group,
    pub(super) tuning: Tuning,
}

/// The choices that openraft leaves open. Which is fastest depends on the load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Tuning {
    /// A follower has one append in flight, which makes for large batches. Groups share one log.
    Batched,
    /// Entries are sent as soon as they are appended. Groups share one log.
    Pipelined,
    /// As `Batched`, but each group syncs a log of its own.
    SeparateLogs,
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Batched => "batched",
            Self::Pipelined => "pipelined",
            Self::SeparateLogs => "a log for each group",
        })
    }
}

struct Replica {
    raft: Raft<Types, Machine>,
    machine: Machine,
}

pub(crate) async fn serve(Brief { id, ports, folder, groups, tuning }: Brief) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, ports[usize::from(id)])).await?;
    let others = (0..NODES).zip(ports).filter(|&(other, _)| other != id);
    let links = others.map(|(other, port)| Ok((other.into(), Link::open(port)?)));
    let links = links.collect::<Result<Vec<_>>>()?;

    fs::create_dir(&folder)?;
    let (shared, is_pipelined) = (Disk::create(&folder.join("log"))?, tuning == Tuning::Pipelined);
    let (config, mut replicas) = (Arc::new(config(is_pipelined).validate()?), Vec::new());
    for group in 0..groups {
        let disk = match tuning {
            Tuning::Batched | Tuning::Pipelined => shared.clone(),
            Tuning::SeparateLogs => Disk::create(&folder.join(format!("{group}.log")))?,
        };
        let machine = Machine::new(folder.join(format!("{group}.snapshot")));
        let (members, log) =
            (Members { links: links.clone(), group, is_pipelined }, Log::new(group, disk));
        let raft = Raft::new(id.into(), Arc::clone(&config), members, log, machine.clone()).await?;
        replicas.push(Arc::new(Replica { raft, machine }));
    }
    loop {
        tokio::spawn(serve_connection(listener.accept().await?.0, replicas.clone()));
    }
}

/// It batches client writes and appends by default, up to 4,096 of each.
fn config(is_pipelined: bool) -> Config {
    Config {
        // With the defaults, 256 groups would spend much of two cores on heartbeats and elections.
        heartbeat_interval: 1000,
        heartbeat_min_interval: Some(1000),
        election_timeout_min: 10_000,
        election_timeout_max: 20_000,
        install_snapshot_timeout: 10_000,
        max_payload_entries: 4096,
        broadcast_submitted_on_append: Some(is_pipelined),
        // About the 16 MiB of log after which Regent takes one.
        snapshot_policy: SnapshotPolicy::LogsSinceLast(200_000),
        max_in_snapshot_log_to_keep: 50_000,
        ..Config::default()
    }
}

/// A response for a connection that has closed is dropped.
async fn serve_connection(socket: TcpStream, replicas: Vec<Arc<Replica>>) -> Result<()> {
    let (mut inbox, outbox) = frames::split::<(CallId, Group, Request), _>(socket)?;
    let mut streams = HashMap::new();
    loop {
        let (id, group, request) = inbox.next().await?;
        let replica = &replicas[usize::from(group)];
        match request {
            Request::Streamed(rpc) => {
                let open = || replica.open_stream(id, outbox.clone());
                let _ = streams.entry(id).or_insert_with(open).send(rpc);
            }
            Request::EndOfStream => {
                // A stream that was opened answers this itself, after its last append.
                if streams.remove(&id).is_none() {
                    let _ = outbox.send((id, Response::EndOfStream));
                }
            }
            request => {
                let (replica, outbox) = (Arc::clone(replica), outbox.clone());
                tokio::spawn(async move {
                    let response = replica.answer(request).await;
                    let _ = outbox.send((id, response.unwrap_or_else(|error| failed(&error))));
                });
            }
        }
    }
}

impl Replica {
    async fn answer(&self, request: Request) -> Result<Response> {
        let raft = &self.raft;
        Ok(match request {
            Request::Found => {
                raft.initialize((0..NODES.into()).collect::<BTreeSet<u64>>()).await?;
                raft.wait(None)
                    .applied_index_at_least(Some(1), "its first entry as leader")
                    .await?;
                Response::Value(None)
            }
            Request::Put(put) => Response::Value(raft.client_write(put).await?.data),
            Request::Get(key) => {
                raft.ensure_linearizable(ReadPolicy::ReadIndex).await?;
                Response::Value(self.machine.get(&key))
            }
            Request::Vote(rpc) => Response::Vote(raft.vote(rpc).await?),
            Request::Append(rpc) => {
                Response::Append(raft.append_entries(rpc).await?.map_err(Into::into))
            }
            Request::Snapshot(vote, meta, snapshot) => Response::Snapshot(
                raft.install_full_snapshot(vote, Snapshot { meta, snapshot }).await?,
            ),
            Request::Streamed(_) | Request::EndOfStream => bail!("a stream is no single call"),
        })
    }

    fn open_stream(
        &self,
        id: CallId,
        outbox: UnboundedSender<(CallId, Response)>,
    ) -> UnboundedSender<AppendEntriesRequest<Types>> {
        let (sender, mut requests) = mpsc::unbounded_channel();
        let requests = stream::poll_fn(move |context| requests.poll_recv(context));
        let responses = self.raft.stream_append(requests).map(|result| match result {
            Ok(appended) => Response::Append(appended.map_err(Into::into)),
            Err(error) => failed(&error),
        });
        tokio::spawn(async move {
            let mut responses = pin!(responses);
            while let Some(response) = responses.next().await {
                let _ = outbox.send((id, response));
            }
            let _ = outbox.send((id, Response::EndOfStream));
        });
        sender
    }
}

fn failed(error: &impl fmt::Display) -> Response {
    Response::Failed(error.to_string())
}
