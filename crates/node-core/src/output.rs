use controller_proto::{StoreCall, Ticket, Tickets};
use replica_fsm::{BrokerEpoch, BrokerId, IsrProposal, Member, PartitionIndex, TopicId};
use znodes::{ClusterId, Endpoint, UnknownFormat};

use crate::{LeaderStatus, Node, Probe, Stamps, Turn};

/// Something for a node's driver to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// Make a store call, and pass on [its answers](crate::Node::store_answered).
    Store {
        /// Names the call in its answers.
        ticket: Ticket,
        /// The call.
        call: StoreCall,
    },
    /// Durably replace the stamps that are kept with the node's data, and pass on
    /// [the outcome](crate::Node::stamps_saved), also if the session has ended meanwhile.
    SaveStamps {
        /// Names the write in its outcome.
        ticket: Ticket,
        /// What to keep, and to give to the node's next life.
        stamps: Stamps,
    },
    /// The node has registered.
    Registered(BrokerEpoch),
    /// The node may stand for controller, for the rest of this session.
    Stand,
    /// Make one attempt, in bounded time, to probe a node, and pass on
    /// [the outcome](crate::Node::probe_answered), also if the session has ended meanwhile.
    Probe {
        /// Names the probe in its outcome.
        ticket: Ticket,
        /// The node.
        to: Endpoint,
        /// What to send.
        probe: Probe,
    },
    /// The node cannot be part of this cluster, and should stop.
    Refused(JoinRefusal),
    /// Send one AlterPartition, giving up any earlier one, and pass on
    /// [its answer](crate::Node::isr_answered).
    AlterIsr {
        /// Names the request in its answer.
        ticket: Ticket,
        /// The controller.
        to: Endpoint,
        /// This node.
        sender: Member,
        /// The proposals.
        proposals: Vec<(TopicId, PartitionIndex, IsrProposal)>,
    },
    /// Send one ControlledShutdown, giving up any earlier one, and pass on
    /// [its answer](crate::Node::shutdown_answered).
    AskToLeave {
        /// Names the request in its answer.
        ticket: Ticket,
        /// The controller.
        to: Endpoint,
        /// This node.
        sender: Member,
    },
    /// All that can be handed over has been.
    HandedOver,
    /// The node was to leave but is not registered, so its leaderships have ended and not moved.
    GaveUp,
    /// A leadership now stands so; `None` once it is over.
    Leadership(Turn, Option<LeaderStatus>),
    /// Something is wrong, and the node carries on. The text names subject and cause.
    Warning(String),
}

/// Why a node cannot join.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JoinRefusal {
    /// Another process has held the id for two session timeouts.
    #[error("node id {0} is taken by another process; stop that one, or choose another id")]
    IdTaken(BrokerId),
    /// The node brings no id, and none can be given out.
    #[error(
        "cannot give this node an id, as /regent/last_node_id {0}; delete that znode, and ids start \
         over, passing those in use"
    )]
    NoFreeId(&'static str),
    /// The node has held records in this cluster, and now says that it holds none.
    #[error(
        "node {0} has held records in this cluster, but is started without them; give it its data, \
         or remove /regent/lost_records/{0} and /regent/stamps/{0} if it is to hold none from now on"
    )]
    RecordsMissing(BrokerId),
    /// The node holds no records, and another has held some in this cluster.
    #[error(
        "this node conflicts with node {0}: it holds no records, and that node has held some; give \
         it a log folder, or remove /regent/lost_records and /regent/stamps if no node is to hold \
         any from now on"
    )]
    RecordsElsewhere(BrokerId),
    /// The node cannot work beside one that has registered before it.
    #[error("this node conflicts with node {other}: {cause}")]
    Conflict {
        /// That node.
        other: BrokerId,
        /// How, and the remedy.
        cause: &'static str,
    },
    /// The store does not let the node register.
    #[error("access to the store is denied: {0}")]
    Denied(String),
    /// The store holds a part of a backup.
    #[error(
        "the store holds an unfinished restore; let `regent store restore` finish, or run it \
         again, and then start the node"
    )]
    RestoreUnfinished,
    /// The store's tree is not for this release.
    #[error(transparent)]
    UnknownFormat(#[from] UnknownFormat),
    /// The node's data is from another cluster.
    #[error(
        "this node's data belongs to cluster {expected}, but the store holds {}; check the store's \
         URL, restore the store from a backup, or start with no data",
        found.as_ref().map_or("no cluster".to_owned(), |id| format!("cluster {id}"))
    )]
    WrongCluster {
        /// The cluster that the node declared.
        expected: ClusterId,
        /// The store's.
        found: Option<ClusterId>,
    },
}

impl Node {
    /// As [`take_outputs`](Self::take_outputs), but keeps the buffer for the next call.
    pub fn drain_outputs(&mut self) -> impl Iterator<Item = Output> {
        self.out.outputs.drain(..)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Outbox {
    pub(crate) tickets: Tickets,
    pub(crate) outputs: Vec<Output>,
}

impl Outbox {
    pub(crate) fn push(&mut self, output: Output) {
        self.outputs.push(output);
    }

    pub(crate) fn store(&mut self, call: StoreCall) -> Ticket {
        let ticket = self.tickets.take();
        self.push(Output::Store { ticket, call });
        ticket
    }

    pub(crate) fn warn(&mut self, text: String) {
        self.push(Output::Warning(text));
    }
}
