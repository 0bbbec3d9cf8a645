//! A TCP proxy that breaks on request.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// What one connection may send over a slow link before the next has its turn.
const PACKET_BYTES: usize = 4096;

/// Forwards a loopback port to a server, with the faults of a network in between.
#[derive(Debug)]
pub struct Proxy {
    address: String,
    network: Arc<Network>,
}

#[derive(Debug, Default)]
struct Network {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    mode: Mode,
    connections: usize,
    links: HashMap<usize, Arc<Link>>,
    recording: Option<Vec<u8>>,
    black_hole_at: Option<String>,
    throttle: Option<Throttle>,
}

#[derive(Debug)]
struct Throttle {
    time_per_byte: Duration,
    busy_until: Instant,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Mode {
    #[default]
    Healthy,
    BlackHole,
    RepliesHeld,
    Cut,
    Dropped,
}

#[derive(Debug)]
struct Link {
    id: usize,
    client: TcpStream,
    server: TcpStream,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Requests,
    Replies,
}

impl Proxy {
    /// Starts forwarding to `target`, a loopback `IP:PORT`.
    pub fn start(target: &str) -> Result<Self> {
        Self::start_at("127.0.0.1:0", target)
    }

    /// As [`start`](Self::start), listening at a loopback `IP:PORT` of the caller's choice.
    pub fn start_at(address: &str, target: &str) -> Result<Self> {
        let loopback = |text: &str| {
            let address: SocketAddr =
                text.parse().with_context(|| format!("cannot proxy {text}: give an IP:PORT"))?;
            ensure!(address.ip().is_loopback(), "cannot proxy {text}: give a loopback address");
            Ok(address)
        };
        let (target, listener) = (loopback(target)?, TcpListener::bind(loopback(address)?)?);
        let proxy = Self { address: listener.local_addr()?.to_string(), network: Arc::default() };
        let network = Arc::clone(&proxy.network);
        thread::spawn(move || network.accept(&listener, target));
        Ok(proxy)
    }

    /// Where clients connect: `IP:PORT`.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// How many connections have reached it, those that it has closed at once included.
    pub fn connections(&self) -> usize {
        self.network.lock().connections
    }

    /// Closes every connection, losing any held bytes, and closes new ones as they come.
    pub fn cut(&self) {
        self.network.enter(Mode::Cut);
    }

    /// Keeps connections open and delivers nothing, not even a close.
    pub fn black_hole(&self) {
        self.network.enter(Mode::BlackHole);
    }

    /// Delivers requests but no replies, so the server acts and the client cannot know it.
    pub fn hold_replies(&self) {
        self.network.enter(Mode::RepliesHeld);
    }

    /// Forwards again. Held bytes arrive late, as TCP would resend them.
    pub fn heal(&self) {
        self.network.enter(Mode::Healthy);
    }

    /// From now on, the replies of all connections share a link of this speed.
    pub fn throttle_replies(&self, bytes_per_second: u32) {
        let time_per_byte = Duration::from_secs(1) / bytes_per_second;
        self.network.lock().throttle = Some(Throttle { time_per_byte, busy_until: Instant::now() });
    }

    /// Starts a new recording of what either side sends.
    pub fn record(&self) {
        self.network.lock().recording = Some(Vec::new());
    }

    /// Whether `text` has reached the proxy since the recording began.
    pub fn has_recorded(&self, text: &str) -> bool {
        self.network.lock().has_recorded(text)
    }

    /// How often `text` has reached the proxy since the recording began.
    pub fn times_recorded(&self, text: &str) -> usize {
        let state = self.network.lock();
        String::from_utf8_lossy(state.recording.as_deref().unwrap_or_default())
            .matches(text)
            .count()
    }

    /// Starts a new recording, and becomes a black hole just before it would deliver `text`.
    pub fn black_hole_at(&self, text: &str) {
        self.record();
        self.network.lock().black_hole_at = Some(text.to_owned());
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.network.enter(Mode::Dropped);
        // Only a connection wakes the thread that is blocked in `accept`.
        let _ = TcpStream::connect(&self.address);
    }
}

impl Network {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn enter(&self, mode: Mode) {
        let mut state = self.lock();
        state.mode = mode;
        if matches!(mode, Mode::Cut | Mode::Dropped) {
            state.links.drain().for_each(|(_, link)| link.close());
        }
        self.changed.notify_all();
    }

    fn accept(self: Arc<Self>, listener: &TcpListener, target: SocketAddr) {
        for (id, client) in listener.incoming().enumerate() {
            let mut state = self.lock();
            state.connections += 1;
            let link = match state.mode {
                Mode::Dropped => return,
                Mode::Cut => continue,
                _ => client.and_then(|client| Link::open(id, client, target)),
            };
            // The client of a server that is down sees its connection close.
            let Ok(link) = link.map(Arc::new) else { continue };
            for direction in [Direction::Requests, Direction::Replies] {
                let (network, link) = (Arc::clone(&self), Arc::clone(&link));
                thread::spawn(move || network.carry(&link, direction));
            }
            state.links.insert(id, link);
        }
    }

    fn carry(&self, link: &Link, direction: Direction) {
        let (mut from, to) = match direction {
            Direction::Requests => (&link.client, &link.server),
            Direction::Replies => (&link.server, &link.client),
        };
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            self.lock().record(&buffer[..length]);
            self.wait_while_held(link, direction);
            if length == 0 || self.deliver(&buffer[..length], to, direction).is_err() {
                break;
            }
        }
        link.close();
        self.lock().links.remove(&link.id);
    }

    fn deliver(&self, bytes: &[u8], mut to: &TcpStream, direction: Direction) -> io::Result<()> {
        if direction == Direction::Requests || self.lock().throttle.is_none() {
            return to.write_all(bytes);
        }
        bytes.chunks(PACKET_BYTES).try_for_each(|packet| {
            let wait = self.lock().throttle.as_mut().map(|throttle| throttle.enqueue(packet));
            thread::sleep(wait.unwrap_or_default());
            to.write_all(packet)
        })
    }

    fn wait_while_held(&self, link: &Link, direction: Direction) {
        drop(self.changed.wait_while(self.lock(), |state| {
            let held = state.mode == Mode::BlackHole
                || (state.mode == Mode::RepliesHeld && direction == Direction::Replies);
            held && state.links.contains_key(&link.id)
        }));
    }
}

impl State {
    fn record(&mut self, bytes: &[u8]) {
        let Some(recording) = &mut self.recording else { return };
        recording.extend(bytes);
        if self.black_hole_at.as_ref().is_some_and(|text| self.has_recorded(text)) {
            (self.mode, self.black_hole_at) = (Mode::BlackHole, None);
        }
    }

    fn has_recorded(&self, text: &str) -> bool {
        self.recording.as_ref().is_some_and(|bytes| String::from_utf8_lossy(bytes).contains(text))
    }
}

impl Throttle {
    /// Says how long it is until `packet` has passed.
    fn enqueue(&mut self, packet: &[u8]) -> Duration {
        let (now, bytes) = (Instant::now(), packet.len().try_into().unwrap_or(u32::MAX));
        self.busy_until = self.busy_until.max(now) + self.time_per_byte * bytes;
        self.busy_until - now
    }
}

impl Link {
    fn open(id: usize, client: TcpStream, target: SocketAddr) -> io::Result<Self> {
        let server = TcpStream::connect(target)?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        Ok(Self { id, client, server })
    }

    fn close(&self) {
        for stream in [&self.client, &self.server] {
            // It fails only if the peer has closed first.
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}
