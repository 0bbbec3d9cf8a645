//! A link that is too slow for certain records, and carries everything else.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use anyhow::{Result, ensure};
use test_servers::eventually;

use crate::{Cluster, Id};

/// Stands before a node's port, and stalls each connection on which the node sends
/// [`SlowLink::HEAVY`]. So a follower cannot copy such a record, while the controller and the
/// clients still reach its leader.
pub struct SlowLink {
    address: String,
    gate: Arc<Gate>,
}

#[derive(Default)]
struct Gate {
    state: Mutex<State>,
    opened: Condvar,
}

#[derive(Default)]
struct State {
    has_stalled: bool,
    is_open: bool,
    is_dropped: bool,
}

impl SlowLink {
    /// A record's value. It repeats itself, so that no split between two reads can hide it.
    pub const HEAVY: &str = "heavyheavyheavy";
    const MARK: &[u8] = b"heavy";

    /// Has a node that has yet to start advertise the link. This replaces the node's flags.
    pub fn before(cluster: &mut Cluster, id: Id) -> Result<Self> {
        let (listener, target) = (TcpListener::bind("127.0.0.1:0")?, cluster.address(id)?);
        let link = Self { address: listener.local_addr()?.to_string(), gate: Arc::default() };
        cluster.set_flags(id, vec!["--advertise", link.address.clone().leak()].leak())?;
        let gate = Arc::clone(&link.gate);
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !gate.lock().is_dropped) {
                // The client of a node that is down sees its connection close.
                let _ = connect(client, &target, &gate);
            }
        });
        Ok(link)
    }

    pub fn await_stall(&self) -> Result<()> {
        eventually("a follower to ask for the heavy record", || {
            ensure!(self.gate.lock().has_stalled, "none has");
            Ok(())
        })
    }

    /// Delivers what was held, and all that follows.
    pub fn open(&self) {
        self.gate.lock().is_open = true;
        self.gate.opened.notify_all();
    }
}

impl Drop for SlowLink {
    fn drop(&mut self) {
        self.gate.lock().is_dropped = true;
        self.open();
        // Only a connection wakes the thread that is blocked in `accept`.
        let _ = TcpStream::connect(&self.address);
    }
}

impl Gate {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn pass(&self, bytes: &[u8]) {
        if bytes.windows(SlowLink::MARK.len()).any(|window| window == SlowLink::MARK) {
            let mut state = self.lock();
            state.has_stalled = true;
            drop(self.opened.wait_while(state, |state| !state.is_open));
        }
    }
}

fn connect(client: TcpStream, target: &str, gate: &Arc<Gate>) -> Result<()> {
    let node = TcpStream::connect(target)?;
    client.set_nodelay(true)?;
    node.set_nodelay(true)?;
    let (requests, replies, gate) = (client.try_clone()?, node.try_clone()?, Arc::clone(gate));
    thread::spawn(move || carry(&requests, &node, |_| ()));
    thread::spawn(move || carry(&replies, &client, |bytes| gate.pass(bytes)));
    Ok(())
}

fn carry(mut from: &TcpStream, mut to: &TcpStream, before_each: impl Fn(&[u8])) {
    let mut buffer = vec![0; 64 * 1024];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        before_each(&buffer[..length]);
        if to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    // It fails only if the peer has closed first.
    let _ = to.shutdown(Shutdown::Both);
}
