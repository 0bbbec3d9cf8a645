//! The server against raw and real clients, over loopback sockets.

use std::convert::Infallible;
use std::num::NonZeroU16;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use wire::messages::*;
use wire::{
    CodecError, Connection, ErrorCode, Identity, Incoming, Limits, MAX_REQUEST_ITEMS, Message,
    Relay, Reply, relay, serve,
};

use crate::common::{BRIEF, PATIENCE, RawPeer, listen};
use crate::{Inbox, Pending, finish, limits, produce_frame};

struct Running {
    address: String,
    pending: mpsc::UnboundedReceiver<Pending>,
    task: JoinHandle<Infallible>,
}

impl Running {
    async fn start(limits: Limits) -> Self {
        let (listener, address) = listen().await.unwrap();
        let (inbox, pending) = mpsc::unbounded_channel();
        Self { address, pending, task: tokio::spawn(serve(listener, Inbox(inbox), limits)) }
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
    assert_eq!(offers, [(0, 0, 9), (3, 1, 12), (7, 0, 3), (18, 0, 4), (56, 0, 3), (60, 0, 1)]);

    peer.ask_metadata(2).await;
    assert_eq!(peer.answered().await, Some(2));
}

#[tokio::test]
async fn a_bad_request_or_handler_closes_only_its_own_connection() {
    let server = Running::start(limits(|it| it.max_frame_bytes = 64)).await;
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
async fn at_the_limit_a_newcomer_takes_the_place_of_the_quietest() {
    let server = Running::start(limits(|it| it.max_connections = 2)).await;
    let ask = async |peer: &mut RawPeer| {
        peer.ask_metadata(1).await;
        assert_eq!(peer.answered().await, Some(1));
    };
    let (mut oldest, mut quietest) = (server.raw().await, server.raw().await);
    ask(&mut quietest).await;
    ask(&mut oldest).await;

    let mut newcomer = server.raw().await;
    ask(&mut newcomer).await;
    assert_eq!(quietest.answered().await, None);
    ask(&mut oldest).await;
}

#[tokio::test]
async fn at_the_limit_a_request_under_way_is_spared_while_another_connection_is_idle() {
    let mut server = Running::start(limits(|it| it.max_connections = 2)).await;
    let (mut waiting, mut idle) = (server.raw().await, server.raw().await);
    waiting.produce(1).await;
    let pending = server.next().await;
    idle.ask_metadata(2).await;
    assert_eq!(idle.answered().await, Some(2));

    let mut newcomer = server.raw().await;
    newcomer.ask_metadata(3).await;
    assert_eq!(newcomer.answered().await, Some(3));
    finish(pending);
    assert_eq!([waiting.answered().await, idle.answered().await], [Some(1), None]);
}

#[tokio::test]
async fn requests_under_way_on_every_connection_lock_no_newcomer_out() {
    let mut server = Running::start(limits(|it| it.max_connections = 4)).await;
    let mut waiting = Vec::new();
    for id in 0..4 {
        let mut peer = server.raw().await;
        peer.produce(id).await;
        waiting.push((peer, server.next().await));
    }
    let newcomers = [server.raw().await, server.raw().await];
    for (peer, _) in &mut waiting[..2] {
        assert_eq!(peer.answered().await, None);
    }
    for mut newcomer in newcomers {
        newcomer.ask_metadata(9).await;
        assert_eq!(newcomer.answered().await, Some(9));
    }
}

#[tokio::test]
async fn a_request_with_too_many_items_reaches_no_handler() {
    let server = Running::start(Limits::default()).await;
    for (count, answer) in [(MAX_REQUEST_ITEMS, Some(1)), (MAX_REQUEST_ITEMS + 1, None)] {
        let mut peer = server.raw().await;
        let length = u32::try_from(count).unwrap().to_be_bytes();
        peer.ask((3, 1), 1, &[&length[..], &b"\0\x06orders".repeat(count)].concat()).await;
        assert_eq!(peer.answered().await, answer);
    }
}

#[tokio::test]
async fn a_silent_or_unfinished_request_times_out() {
    let server = Running::start(limits(|it| it.idle_timeout = BRIEF)).await;
    for sent in [&[][..], &[0, 0, 0, 9, 0]] {
        let mut peer = server.raw().await;
        peer.0.write_all(sent).await.unwrap();
        assert_eq!(peer.answered().await, None);
    }
}

#[tokio::test]
async fn leaders_that_all_change_their_isrs_at_once_are_all_answered() {
    // A million partitions and the default memory, each scaled down 256 times.
    let mut server = Running::start(limits(|it| it.max_held_bytes >>= 8)).await;
    let partition = AlterPartitionRequestPartition { new_isr: vec![1, 2, 3], ..Default::default() };
    let topic =
        AlterPartitionRequestTopic { partitions: vec![partition; 1_000], ..Default::default() };
    let request = AlterPartitionRequest { topics: vec![topic], ..Default::default() };
    let body = [&[0], &request.encode(2).unwrap()[..]].concat();
    let mut waiting = Vec::new();
    for id in 0..4 {
        let mut leader = server.raw().await;
        leader.ask((56, 2), id, &body).await;
        waiting.push((id, leader, server.next().await));
    }
    for (id, mut leader, (incoming, finish)) in waiting {
        drop(finish.send(incoming.reply(&AlterPartitionResponse::default())));
        assert_eq!(leader.answered().await, Some(id));
    }
}

/// Passes everything on to this address.
struct Through(String);

impl Relay for Through {
    async fn answer(&self, _: Incoming) -> Result<Option<Reply>, CodecError> {
        Ok(None)
    }

    fn trusts(&self, _: &Identity, _: i16) -> bool {
        true
    }

    async fn connect(&self) -> Result<Connection, String> {
        Connection::open(&self.0, "relay", 2 * PATIENCE).await.map_err(|error| error.to_string())
    }
}

#[tokio::test]
async fn a_relayed_response_counts_as_memory_while_it_arrives() {
    let ((front, address), (back, behind)) = (listen().await.unwrap(), listen().await.unwrap());
    tokio::spawn(relay(front, Through(behind), limits(|it| it.max_held_bytes = 100 << 10)));
    let stall = async || {
        let mut client = RawPeer(TcpStream::connect(&address).await.unwrap());
        client.ask_metadata(1).await;
        let (mut server, _) = back.accept().await.unwrap();
        server.write_all(&produce_frame(1 << 20)[..60 << 10]).await.unwrap();
        (client, server)
    };
    let ((mut first, _open), _second) = (stall().await, stall().await);
    assert_eq!(first.answered().await, None);
}

#[tokio::test]
async fn a_request_that_is_owed_nothing_does_not_wait_behind_a_deferred_reply() {
    let two = NonZeroU16::new(2).unwrap();
    let mut server = Running::start(limits(|it| it.max_in_flight = two)).await;
    let mut peer = server.raw().await;
    peer.produce(1).await;
    // Were each to keep its slot until the first is answered, the last would never be read.
    for id in 2..10 {
        peer.ask((0, 3), id, &ProduceRequest::default().encode(3).unwrap()).await;
    }
    peer.produce(10).await;

    let (first, last) = (server.next().await, server.next().await);
    finish(last);
    finish(first);
    assert_eq!([peer.answered().await, peer.answered().await], [Some(1), Some(10)]);
}

#[tokio::test]
async fn a_connection_has_one_state_of_each_type_until_it_ends() {
    let mut server = Running::start(Limits::default()).await;
    let (mut peer, mut other) = (server.raw().await, server.raw().await);
    let mut states_of = async |peer: &mut RawPeer, fresh: u8| {
        peer.produce(1).await;
        let pending = server.next().await;
        let number = *pending.0.connection_state(|| fresh);
        let text = pending.0.connection_state(|| fresh.to_string());
        finish(pending);
        assert_eq!(peer.answered().await, Some(1));
        (number, String::clone(&text))
    };
    assert_eq!(states_of(&mut peer, 1).await, (1, "1".into()));
    assert_eq!(states_of(&mut other, 2).await, (2, "2".into()));
    assert_eq!(states_of(&mut peer, 3).await, (1, "1".into()));

    let (kept, dropped) = oneshot::channel::<()>();
    peer.produce(2).await;
    let pending = server.next().await;
    pending.0.connection_state(|| kept);
    finish(pending);
    drop(peer);
    timeout(PATIENCE, dropped).await.unwrap().unwrap_err();
}

#[tokio::test]
async fn a_pipeline_sends_while_earlier_responses_are_owed() {
    let mut server = Running::start(Limits::default()).await;
    let mut connection = Connection::open(&server.address, "me", PATIENCE).await.unwrap();
    connection.call(&MetadataRequest::default(), 12).await.unwrap();
    let (mut requests, mut responses) = connection.into_pipeline().unwrap();
    let produce = ProduceRequest { acks: -1, ..Default::default() };
    requests.send(&produce, 9).await.unwrap();
    requests.send(&MetadataRequest::default(), 12).await.unwrap();
    requests.send(&produce, 3).await.unwrap();

    let (first, third) = (server.next().await, server.next().await);
    assert_eq!(third.0.header().correlation_id, first.0.header().correlation_id + 2);
    finish(first);
    responses.receive::<ProduceRequest>(9).await.unwrap();
    let second = responses.receive::<MetadataRequest>(12).await.unwrap();
    assert_eq!(second.cluster_id.as_deref(), Some("me"));
    drop(third);
    let error = responses.receive::<ProduceRequest>(3).await.unwrap_err();
    assert!(matches!(error.failure, wire::ConnectionError::Closed), "{error}");
    assert_eq!(error.peer, server.address);
}
