//! The server, with a service whose replies each test controls.
#![cfg(test)]

#[path = "../common/mod.rs"]
mod common;
mod pipes;
mod sockets;

use futures_util::FutureExt;
use tokio::sync::{mpsc, oneshot};
use wire::messages::*;
use wire::{Api, ApiKey, CodecError, Incoming, Limits, Reply, Service};

/// A started Produce or AlterPartition, which the test finishes.
type Pending = (Incoming, oneshot::Sender<Reply>);

/// Answers Metadata at once, and leaves each Produce and AlterPartition to the test.
struct Inbox(mpsc::UnboundedSender<Pending>);

impl Inbox {
    fn defer(&self, incoming: Incoming) -> Reply {
        let (finish, finished) = oneshot::channel();
        self.0.send((incoming, finish)).unwrap();
        Reply::deferred(finished.map(|reply| reply.unwrap_or(Reply::close("abandoned"))))
    }
}

impl Service for Inbox {
    fn apis(&self) -> Vec<Api> {
        vec![
            Api::of::<ProduceRequest>(),
            Api { key: ApiKey::Metadata, versions: 1..=99 },
            Api::of::<ControlledShutdownRequest>(),
            Api::of::<AlterPartitionRequest>(),
            Api::of::<DescribeClusterRequest>(),
        ]
    }

    async fn handle(&self, incoming: Incoming) -> Result<Reply, CodecError> {
        Ok(match incoming.header().api_key {
            ApiKey::Metadata => {
                incoming.decode::<MetadataRequest>()?;
                let cluster_id = incoming.header().client_id.clone();
                incoming.reply(&MetadataResponse { cluster_id, ..Default::default() })
            }
            ApiKey::Produce if incoming.decode::<ProduceRequest>()?.acks == 0 => Reply::nothing(),
            ApiKey::Produce => self.defer(incoming),
            ApiKey::AlterPartition => {
                incoming.decode::<AlterPartitionRequest>()?;
                self.defer(incoming)
            }
            ApiKey::ControlledShutdown => incoming.reply(&MetadataResponse::default()),
            _ => panic!("a handler with a bug"),
        })
    }
}

fn limits(change: impl FnOnce(&mut Limits)) -> Limits {
    let mut limits = Limits::default();
    change(&mut limits);
    limits
}

fn finish((incoming, finish): Pending) {
    finish.send(incoming.reply(&ProduceResponse::default())).unwrap();
}

/// A Produce of nothing, with `padding` bytes after it.
fn produce_frame(padding: usize) -> Vec<u8> {
    let request = b"\0\0\0\x03\0\0\0\x01\0\0\xff\xff\0\x01\0\0\0\0\0\0\0\0";
    let size = u32::try_from(request.len() + padding).unwrap().to_be_bytes();
    [&size[..], request, &vec![0; padding]].concat()
}
