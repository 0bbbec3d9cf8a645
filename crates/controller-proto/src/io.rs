use std::sync::Arc;
use std::time::Duration;

use coord_api::{
    CommitError, Committed, Limits, Notice, Op, Select, SessionId, Space, StoreError, Znode,
};
use replica_fsm::BrokerId;
use serde::{Deserialize, Serialize};
use znodes::Endpoint;

use crate::{Answer, AutoPlan, Envelope, Event, Outcome, Request};

/// Something that happened. Its serde form is that of a recording.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Input {
    /// The node has a store session and is registered. Store calls now go to that session.
    SessionBegan(SessionInfo),
    /// The session is over, and with it every call, watch and monitor.
    SessionEnded,
    /// The store has answered an [`Output::Store`].
    Store {
        /// The call's ticket.
        ticket: Ticket,
        /// The answer.
        answer: StoreAnswer,
    },
    /// An [`Output::Send`] has ended, one way or another.
    Answered {
        /// The send's ticket.
        ticket: Ticket,
        /// How.
        answer: Answer,
    },
    /// The connection of the [`Output::Monitor`] with this ticket broke, and a new one was refused.
    Vanished(Ticket),
    /// A client or a broker asks for something. Each call gets exactly one [`Output::Reply`].
    Call {
        /// Any number that no other open call has.
        id: CallId,
        /// The requests, each of which succeeds or fails on its own.
        requests: Vec<Request>,
    },
    /// The default of `unclean.leader.election.enable` is now this.
    AllowUnclean(bool),
    /// The controller's deadline has come.
    Tick,
    /// This is left of the session, and no more than [`SessionInfo::low_lease`], so the store may be
    /// away. A driver that never says so costs some elections after an outage.
    LeaseLow(Duration),
    /// The session has been renewed after [`LeaseLow`](Self::LeaseLow).
    LeaseRenewed,
    /// Brokers that enforce their own `min.insync.replicas` now have this default.
    DefaultMinIsr(u16),
    /// How full the store is, or that it no longer says. Give the controller one about every second.
    /// Without any, bulk work is never held back.
    StoreSpace(Option<Space>),
    /// The planning that the controller asked for is done. Without these, it moves no replica by itself.
    Planned(Box<AutoPlan>),
}

/// Something for the driver to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// Make one attempt at a store call, and answer with [`Input::Store`].
    Store {
        /// Names the call in its answer.
        ticket: Ticket,
        /// The call.
        call: StoreCall,
    },
    /// Keep a connection to a node, and report [`Input::Vanished`] whenever that applies.
    /// A driver that does not leaves every crash to its session's timeout.
    Monitor {
        /// Names the monitor in its reports.
        ticket: Ticket,
        /// The node's address.
        endpoint: Endpoint,
    },
    /// End the watch or the monitor with this ticket.
    Unwatch(Ticket),
    /// Make one attempt, in bounded time, to deliver an order, and answer with
    /// [`Input::Answered`]. A broker has one at a time.
    Send {
        /// Names the send in its answer.
        ticket: Ticket,
        /// The broker.
        to: BrokerId,
        /// Its address.
        endpoint: Endpoint,
        /// The order.
        envelope: Arc<Envelope>,
    },
    /// Close the connection to this broker, and give up any send on it.
    Disconnect(BrokerId),
    /// Answer an [`Input::Call`].
    Reply {
        /// The call.
        id: CallId,
        /// One for each request, in order.
        outcomes: Vec<Outcome>,
    },
    /// Something worth telling the operator.
    Event(Event),
}

/// What the controller needs to know about its store session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SessionInfo {
    /// The owner of its ephemerals.
    pub id: SessionId,
    /// Its timeout.
    pub timeout: Duration,
    /// The largest transaction.
    pub limits: Limits,
    /// The wall clock at its start, for the timestamps in znodes. It times repair and maintenance
    /// across a failover, and no election.
    pub unix_millis: u64,
}

impl SessionInfo {
    /// After an outage of the store, nodes get this long to register again before they are missed.
    pub const TIME_TO_RETURN: Duration = Duration::from_secs(1);

    /// Sessions are renewed with about two thirds of their timeout left. So by the time that an outage
    /// has ended one, every other with the same timeout has less than this left.
    pub fn low_lease(&self) -> Duration {
        self.timeout * 2 / 5
    }

    /// The wall clock once `elapsed` has passed since the session's start.
    pub fn unix_millis_after(&self, elapsed: Duration) -> u64 {
        self.unix_millis.saturating_add(u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX))
    }
}

/// Pairs an answer with its question. An answer meant for an earlier term matches nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Ticket {
    /// Counts the owners of tickets, such as terms.
    pub term: u64,
    /// Counts that owner's tickets.
    pub serial: u64,
}

/// Hands out the tickets of one owner, such as a term.
#[derive(Clone, Debug)]
pub struct Tickets(Ticket);

impl Tickets {
    /// Tickets that match none of another `owner`.
    pub fn new(owner: u64) -> Self {
        Self(Ticket { term: owner, serial: 0 })
    }

    /// One that has not been handed out before.
    pub fn take(&mut self) -> Ticket {
        self.0.serial += 1;
        self.0
    }

    /// Whether `ticket` is one of this owner's.
    pub fn owns(&self, ticket: Ticket) -> bool {
        ticket.term == self.0.term
    }
}

/// Pairs a reply with its call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CallId(pub u64);

/// A call to the store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StoreCall {
    /// Answered with [`StoreAnswer::Read`].
    Read(Vec<Select>),
    /// Answered with [`StoreAnswer::Commit`].
    Commit(Vec<Op>),
    /// Answered with [`Notice::Missed`] once the watch stands, however many tries that takes, and
    /// then with each of its notices.
    Watch(Select),
}

/// What came of a [`StoreCall`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StoreAnswer {
    /// The znodes that exist.
    Read(Result<Vec<Znode>, StoreError>),
    /// The transaction's outcome.
    Commit(Result<Committed, CommitError>),
    /// A watch's notice.
    Notice(Notice),
}
