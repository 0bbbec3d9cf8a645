//! What must not happen is tested on pipes and a paused clock, which moves only when nothing runs.

use std::io;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use wire::messages::{ProduceResponse, TopicProduceResponse};
use wire::{Limits, Listener, Reply, serve};

use crate::common::{BRIEF, PATIENCE};
use crate::{Inbox, Pending, finish, limits, produce_frame};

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

/// Serves a pipe for each `true`, and fails to accept for each `false`.
fn pipes(
    limits: Limits,
    accepts: &[bool],
) -> (Vec<DuplexStream>, mpsc::UnboundedReceiver<Pending>) {
    let (mut near_ends, mut script) = (Vec::new(), Vec::new());
    for &succeeds in accepts {
        let (near, far) = tokio::io::duplex(256);
        near_ends.extend(succeeds.then_some(near));
        script.insert(0, succeeds.then_some(far).ok_or(io::Error::from(rustix::io::Errno::MFILE)));
    }
    let (inbox, pending) = mpsc::unbounded_channel();
    tokio::spawn(serve(Scripted(script), Inbox(inbox), limits));
    (near_ends, pending)
}

/// Serves one pipe after `failures` failed accepts, with `produces` requests waiting in it.
async fn piped(
    limits: Limits,
    failures: usize,
    produces: usize,
) -> (DuplexStream, mpsc::UnboundedReceiver<Pending>) {
    let (mut ends, pending) = pipes(limits, &[vec![false; failures], vec![true]].concat());
    ends[0].write_all(&produce_frame(0).repeat(produces)).await.unwrap();
    (ends.remove(0), pending)
}

fn finish_at_length((incoming, finish): Pending, bytes: usize) {
    let topic = TopicProduceResponse { name: "t".repeat(1018), ..Default::default() };
    let response = ProduceResponse { responses: vec![topic; bytes >> 10], ..Default::default() };
    finish.send(incoming.reply(&response)).unwrap();
}

/// Whether the server has closed the pipe. It reads nothing, so the peer stays as slow as it was.
async fn is_closed(pipe: &mut DuplexStream) -> bool {
    tokio::time::sleep(BRIEF).await;
    pipe.write_all(&[0]).await.is_err()
}

#[tokio::test(start_paused = true)]
async fn no_more_requests_start_than_may_be_in_flight() {
    let limits = limits(|it| it.max_in_flight = NonZeroU16::new(2).unwrap());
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
    let (first, (_, mut second)) = (pending.recv().await.unwrap(), pending.recv().await.unwrap());
    finish_at_length(first, 4 << 10);
    assert!(timeout(PATIENCE, second.closed()).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn no_response_is_made_until_the_last_is_taken() {
    let (mut pipe, mut pending) = piped(Limits::default(), 0, 2).await;
    let (first, (_, second)) = (pending.recv().await.unwrap(), pending.recv().await.unwrap());
    let (announce, mut begun) = oneshot::channel();
    let make = async move {
        announce.send(()).unwrap();
        Reply::nothing()
    };
    second.send(Reply::deferred(make)).unwrap();
    finish_at_length(first, 4 << 10);
    assert!(timeout(BRIEF, &mut begun).await.is_err());

    let size = pipe.read_u32().await.unwrap();
    pipe.read_exact(&mut vec![0; size as usize]).await.unwrap();
    begun.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_large_request_counts_as_several_in_flight() {
    let limits = limits(|it| it.max_in_flight = NonZeroU16::new(2).unwrap());
    let (mut pipe, mut pending) = piped(limits, 0, 0).await;
    pipe.write_all(&[produce_frame(1 << 20), produce_frame(0)].concat()).await.unwrap();
    let first = pending.recv().await.unwrap();
    assert!(timeout(PATIENCE, pending.recv()).await.is_err());
    finish(first);
    assert!(timeout(PATIENCE, pending.recv()).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn when_memory_runs_out_those_that_have_held_much_for_longest_are_closed() {
    let limits = limits(|it| (it.max_held_bytes, it.max_connections) = (160 << 10, 16));
    let (pipes, mut pending) = pipes(limits, &[true; 5]);
    let [mut modest, mut deaf, mut slow, mut later, mut huge] = pipes.try_into().unwrap();
    let unfinished = &produce_frame(1 << 20)[..60 << 10];
    modest.write_all(&produce_frame(0)).await.unwrap();
    let _waiting = pending.recv().await.unwrap();
    deaf.write_all(&produce_frame(0)).await.unwrap();
    finish_at_length(pending.recv().await.unwrap(), 64 << 10);
    assert!(!is_closed(&mut deaf).await);
    slow.write_all(unfinished).await.unwrap();
    assert!(!is_closed(&mut slow).await);

    later.write_all(unfinished).await.unwrap();
    assert_eq!([is_closed(&mut deaf).await, is_closed(&mut slow).await], [true, false]);

    huge.write_all(&produce_frame(256 << 10)).await.unwrap();
    let _served = pending.recv().await.unwrap();
    assert_eq!([is_closed(&mut slow).await, is_closed(&mut later).await], [true, true]);
    assert_eq!([is_closed(&mut modest).await, is_closed(&mut huge).await], [false, false]);
}

#[tokio::test(start_paused = true)]
async fn out_of_descriptors_the_quietest_makes_way() {
    let (mut pipes, _pending) = pipes(Limits::default(), &[true, true, false, true]);
    for (pipe, expected) in pipes.iter_mut().zip([true, false, false]) {
        assert_eq!(is_closed(pipe).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn any_other_failure_to_accept_closes_no_connection() {
    let [(mut first, a), (mut second, b)] = [(); 2].map(|()| tokio::io::duplex(256));
    let script = vec![Err(io::ErrorKind::PermissionDenied.into()), Ok(b), Ok(a)];
    tokio::spawn(serve(Scripted(script), Inbox(mpsc::unbounded_channel().0), Limits::default()));
    assert!(!is_closed(&mut first).await && !is_closed(&mut second).await);
}

#[tokio::test(start_paused = true)]
async fn failed_accepts_neither_spin_nor_end_the_server() {
    let (_pipe, mut pending) = piped(Limits::default(), 3, 1).await;
    assert!(timeout(BRIEF, pending.recv()).await.is_err());
    assert!(timeout(PATIENCE, pending.recv()).await.unwrap().is_some());
}
