//! One lasting connection to a node, which all calls and all groups share.

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpStream};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use test_servers::eventually;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;

use super::frames::{self, Inbox};
use super::lock;
use super::protocol::{CallId, Group, Request, Response};

#[derive(Clone)]
pub(super) struct Link {
    outbox: UnboundedSender<(CallId, Group, Request)>,
    /// `None` once the connection has closed.
    waiters: Arc<Mutex<Option<Waiters>>>,
}

#[derive(Default)]
struct Waiters {
    last_id: CallId,
    calls: HashMap<CallId, oneshot::Sender<Response>>,
    streams: HashMap<CallId, UnboundedSender<Response>>,
}

impl Link {
    /// Blocks until the node listens.
    pub(super) fn open(port: u16) -> Result<Self> {
        let socket = eventually("a node", || Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port))?))?;
        socket.set_nonblocking(true)?;
        let (inbox, outbox) = frames::split(socket.try_into()?)?;
        let waiters = Arc::new(Mutex::new(Some(Waiters::default())));
        tokio::spawn(deliver(inbox, Arc::clone(&waiters)));
        Ok(Self { outbox, waiters })
    }

    pub(super) async fn call(&self, group: Group, request: Request) -> Result<Response> {
        let (waiter, response) = oneshot::channel();
        let id = self.register(|waiters, id| drop(waiters.calls.insert(id, waiter)))?;
        self.send(id, group, request);
        response.await.context("the connection has closed")
    }

    /// An id to [`send`](Self::send) under, and all the responses that repeat it.
    pub(super) fn open_stream(&self) -> Result<(CallId, UnboundedReceiver<Response>)> {
        let (waiter, responses) = mpsc::unbounded_channel();
        Ok((self.register(|waiters, id| drop(waiters.streams.insert(id, waiter)))?, responses))
    }

    pub(super) fn send(&self, id: CallId, group: Group, request: Request) {
        // The waiter learns of a closed connection.
        let _ = self.outbox.send((id, group, request));
    }

    fn register(&self, insert: impl FnOnce(&mut Waiters, CallId)) -> Result<CallId> {
        let mut waiters = lock(&self.waiters);
        let waiters = waiters.as_mut().context("the connection has closed")?;
        waiters.last_id += 1;
        insert(waiters, waiters.last_id);
        Ok(waiters.last_id)
    }
}

async fn deliver(mut inbox: Inbox<(CallId, Response)>, waiters: Arc<Mutex<Option<Waiters>>>) {
    while let Ok((id, response)) = inbox.next().await {
        if let Some(waiters) = &mut *lock(&waiters) {
            waiters.deliver(id, response);
        }
    }
    *lock(&waiters) = None;
}

impl Waiters {
    /// A waiter that has given up needs no response.
    fn deliver(&mut self, id: CallId, response: Response) {
        if let Some(call) = self.calls.remove(&id) {
            let _ = call.send(response);
        } else if matches!(response, Response::EndOfStream) {
            self.streams.remove(&id);
        } else if let Some(stream) = self.streams.get(&id) {
            let _ = stream.send(response);
        }
    }
}
