//! The server against raw and real clients, over loopback sockets.
#![cfg(test)]

mod common;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::time::Duration;

use common::{BRIEF, PATIENCE, RawPeer, listen};
use futures_util::FutureExt;
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use wire::messages::*;
use wire::{
    Api, ApiKey, CodecError, Connection, ErrorCode, Incoming, Limits, Listener, Message, Reply,
    Service, serve,
};

/// A started Produce, which the test finishes.
type Pending = (Incoming, oneshot::Sender<Reply>);

/// Answers Metadata at once, and leaves each Produce to the test.
struct Desk(mpsc::UnboundedSender<Pending>);

impl Service for Desk {
    fn apis(&self) -> Vec<Api> {
        vec![
            Api::of::<ProduceRequest>(),
            Api { key: ApiKey::Metadata, versions: 1..=99 },
            Api::of::<ControlledShutdownRequest>(),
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
            ApiKey::Produce => {
                let (finish, finished) = oneshot::channel();
                self.0.send((incoming, finish)).unwrap();
                Reply::deferred(finished.map(|reply| reply.unwrap_or(Reply::close("abandoned"))))
            }
            ApiKey::ControlledShutdown => incoming.reply(&MetadataResponse::default()),
            _ => panic!("a handler with a bug"),
        })
    }
}

struct Running {
    address: String,
    pending: mpsc::UnboundedReceiver<Pending>,
    task: JoinHandle<Infallible>,
}

impl Running {
    async fn start(limits: Limits) -> Self {
        let (listener, address) = listen().await.unwrap();
        let (desk, pending) = mpsc::unbounded_channel();
        Self { address, pending, task: tokio::spawn(serve(listener, Desk(desk), limits)) }
    }

    async fn raw(&self) -> RawPeer {
        RawPeer(TcpStream::connect(&self.address).await.unwrap())
    }

    async fn next(&mut self) -> Pending {
        timeout(PATIENCE, self.pending.recv()).await.unwrap().unwrap()
    }
}

impl RawPeer {
    async fn ask(&mut self, (key, version): (u8, u8), id: u8, body: &[u8]) {
        self.send(&[&[0, key, 0, version, 0, 0, 0, id, 0, 0], body]).await;
    }

    async fn ask_metadata(&mut self, id: u8) {
        self.ask((3, 1), id, &[0; 4]).await;
    }

    async fn produce(&mut self, id: u8) {
        let request = ProduceRequest { acks: -1, ..Default::default() };
        self.ask((0, 3), id, &request.encode(3).unwrap()).await;
    }

    async fn answered(&mut self) -> Option<u8> {
        self.receive().await.map(|frame| frame[3])
    }
}

fn finish((incoming, finish): Pending) {
    finish.send(incoming.reply(&ProduceResponse::default())).unwrap();
}

#[tokio::test]
async fn a_client_negotiates_and_skips_the_reply_to_an_unacknowledged_produce() {
    let server = Running::start(Limits::default()).await;
    let mut client = Connection::open(&server.address, "me", PATIENCE).await.unwrap();
    assert_eq!(client.best_version::<MetadataRequest>().await.unwrap(), 12);
    client.send(&ProduceRequest::default(), 9).await.unwrap();
    let response = client.call(&MetadataRequest::default(), 12).await.unwrap();
    assert_eq!(response.cluster_id.as_deref(), Some("me"));
}

#[tokio::test]
async fn too_new_an_api_versions_is_refused_in_version_zero() {
    let mut peer = Running::start(Limits::default()).await.raw().await;
    peer.ask((18, 99), 1, b"a layout from the future").await;
    let response =
        ApiVersionsResponse::decode(&peer.receive().await.unwrap().slice(4..), 0).unwrap();
    assert_eq!(response.error_code, ErrorCode::UNSUPPORTED_VERSION);
    let offers =
        response.api_keys.iter().map(|api| (api.api_key, api.min_version, api.max_version));
    let offers: Vec<_> = offers.collect();
    assert_eq!(offers, [(0, 0, 9), (3, 1, 12), (7, 0, 3), (18, 0, 4), (60, 0, 1)]);

    peer.ask_metadata(2).await;
    assert_eq!(peer.answered().await, Some(2));
}

#[tokio::test]
async fn a_bad_request_or_handler_closes_only_its_own_connection() {
    let server = Running::start(Limits { max_frame_bytes: 64, ..Limits::default() }).await;
    let mut bystander = server.raw().await;
    let cases: [(&str, (u8, u8), &[u8]); 9] = [
        ("unknown key", (200, 0), &[]),
        ("API not offered", (10, 0), &[0; 2]),
        ("version not offered", (3, 0), &[0; 4]),
        ("version not spoken", (3, 13), &[0; 5]),
        ("undecodable header", (3, 9), &[0xff]),
        ("undecodable body", (3, 1), &[0x7f; 4]),
        ("oversized frame", (3, 1), &[0; 64]),
        ("response of another API", (7, 1), &[0; 4]),
        ("handler panics", (60, 0), &[0; 3]),
    ];
    for (case, api, body) in cases {
        let mut peer = server.raw().await;
        peer.ask(api, 1, body).await;
        assert_eq!(peer.answered().await, None, "{case}");
        bystander.ask_metadata(2).await;
        assert_eq!(bystander.answered().await, Some(2), "{case}");
    }
}

#[tokio::test]
async fn pipelined_requests_start_and_are_answered_in_order() {
    let mut server = Running::start(Limits::default()).await;
    let mut peer = server.raw().await;
    peer.produce(1).await;
    peer.ask_metadata(2).await;
    peer.produce(3).await;

    let (first, third) = (server.next().await, server.next().await);
    assert_eq!([first.0.header().correlation_id, third.0.header().correlation_id], [1, 3]);
    assert_eq!(first.0.peer(), peer.0.local_addr().unwrap());
    finish(third);
    finish(first);
    for id in 1..=3 {
        assert_eq!(peer.answered().await, Some(id));
    }
}

#[tokio::test]
async fn started_requests_are_answered_before_a_close() {
    let mut server = Running::start(Limits::default()).await;
    for hangs_up in [true, false] {
        let mut peer = server.raw().await;
        peer.produce(1).await;
        if hangs_up {
            peer.0.shutdown().await.unwrap();
        } else {
            peer.ask((200, 0), 2, &[]).await;
        }
        finish(server.next().await);
        assert_eq!([peer.answered().await, peer.answered().await], [Some(1), None]);
    }
}

#[tokio::test]
async fn a_deferred_reply_can_close_the_connection() {
    let mut server = Running::start(Limits::default()).await;
    let mut peer = server.raw().await;
    peer.produce(1).await;
    peer.ask_metadata(2).await;
    drop(server.next().await);
    assert_eq!(peer.answered().await, None);
}

#[tokio::test]
async fn dropping_the_server_closes_connections_and_cancels_handlers() {
    let mut server = Running::start(Limits::default()).await;
    let mut peer = server.raw().await;
    peer.produce(1).await;
    let (_, mut finish) = server.next().await;
    server.task.abort();
    assert_eq!(peer.answered().await, None);
    timeout(PATIENCE, finish.closed()).await.unwrap();
}

#[tokio::test]
async fn connections_beyond_the_limit_are_closed_until_one_ends() {
    let server = Running::start(Limits { max_connections: 1, ..Limits::default() }).await;
    let mut first = server.raw().await;
    first.ask_metadata(1).await;
    assert_eq!(first.answered().await, Some(1));
    assert_eq!(server.raw().await.answered().await, None);

    first.0.shutdown().await.unwrap();
    assert_eq!(first.answered().await, None);
    let mut next = server.raw().await;
    next.ask_metadata(2).await;
    assert_eq!(next.answered().await, Some(2));
}

#[tokio::test]
async fn a_silent_or_unfinished_request_times_out() {
    let server = Running::start(Limits { idle_timeout: BRIEF, ..Limits::default() }).await;
    for sent in [&[][..], &[0, 0, 0, 9, 0]] {
        let mut peer = server.raw().await;
        peer.0.write_all(sent).await.unwrap();
        assert_eq!(peer.answered().await, None);
    }
}

// What must not happen is tested on pipes and a paused clock, which moves only when nothing runs.

/// Yields its outcomes from last to first, then nothing.
struct Scripted(Vec<io::Result<DuplexStream>>);

impl Listener for Scripted {
    type Stream = DuplexStream;

    async fn accept(&mut self) -> io::Result<(DuplexStream, SocketAddr)> {
        match self.0.pop() {
            Some(outcome) => Ok((outcome?, SocketAddr::from(([127, 0, 0, 1], 0)))),
            None => std::future::pending().await,
        }
    }
}

/// Serves one pipe after `failures` failed accepts, with `produces` requests waiting in it.
async fn piped(
    limits: Limits,
    failures: usize,
    produces: usize,
) -> (DuplexStream, mpsc::UnboundedReceiver<Pending>) {
    let (mut near, far) = tokio::io::duplex(256);
    let frame = b"\0\0\0\x16\0\0\0\x03\0\0\0\x01\0\0\xff\xff\0\x01\0\0\0\0\0\0\0\0";
    near.write_all(&frame.repeat(produces)).await.unwrap();

    let mut script = vec![Ok(far)];
    script.extend((0..failures).map(|_| Err(io::Error::other("too many open files"))));
    let (desk, pending) = mpsc::unbounded_channel();
    tokio::spawn(serve(Scripted(script), Desk(desk), limits));
    (near, pending)
}

#[tokio::test(start_paused = true)]
async fn no_more_requests_start_than_may_be_in_flight() {
    let limits = Limits { max_in_flight: NonZeroU16::new(2).unwrap(), ..Limits::default() };
    let (_pipe, mut pending) = piped(limits, 0, 3).await;
    let (first, _second) = (pending.recv().await.unwrap(), pending.recv().await.unwrap());
    assert!(timeout(PATIENCE, pending.recv()).await.is_err());
    finish(first);
    assert!(timeout(PATIENCE, pending.recv()).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_is_owed_a_reply_is_not_idle() {
    let (_pipe, mut pending) = piped(Limits::default(), 0, 1).await;
    let (_, mut finish) = pending.recv().await.unwrap();
    assert!(timeout(Duration::from_hours(1), finish.closed()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_does_not_read_is_dropped() {
    let (_pipe, mut pending) = piped(Limits::default(), 0, 2).await;
    let ((first, finish), (_, mut second)) =
        (pending.recv().await.unwrap(), pending.recv().await.unwrap());
    let responses = vec![TopicProduceResponse::default(); 1000];
    finish.send(first.reply(&ProduceResponse { responses, ..Default::default() })).unwrap();
    assert!(timeout(PATIENCE, second.closed()).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn failed_accepts_neither_spin_nor_end_the_server() {
    let (_pipe, mut pending) = piped(Limits::default(), 3, 1).await;
    assert!(timeout(BRIEF, pending.recv()).await.is_err());
    assert!(timeout(PATIENCE, pending.recv()).await.unwrap().is_some());
}
