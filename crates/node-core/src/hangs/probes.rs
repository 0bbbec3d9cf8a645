//! Whom a node probes, and what it has heard from them.
//!
//! The nodes stand in a ring, and each probes the next few. So a node's cost is the same in a cluster
//! of any size, and the controller's is no more than another's.

use std::collections::BTreeMap;
use std::time::Duration;

use controller_proto::{NodeInfo, Symptom, Ticket};
use replica_fsm::{BrokerId, Member};
use znodes::{Endpoint, Suspicion};

use super::alarm::{Alarm, Tick};
use super::reach::Reach;
use crate::output::Outbox;
use crate::{Metadata, Output};

/// Two must agree, so one may be down.
const OBSERVERS: usize = 3;
/// A first probe has a name to look up and a handshake to make, so it gets this many timeouts.
const FIRST_CONTACT: u32 = 4;

/// Asks whoever is at a node's address who it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    /// The registration that the sender acts under, if any.
    pub sender: Option<Member>,
}

/// The answer to a [`Probe`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProbeAnswer {
    /// The registration that the node acts under, if any.
    pub node: Option<Member>,
    /// Random, and the same for as long as the node runs.
    pub process: u64,
    /// Whether the node is registered, and has been told that the sender no longer is.
    pub sender_is_gone: bool,
    /// Whether the node has kept its roles through an outage of the store, and has yet to register again.
    pub is_returning: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Prober {
    peers: Vec<Peer>,
    /// Whether `peers` follows from the present list of nodes.
    is_current: bool,
    /// Whether that list has a [node without probes](Metadata::node_without_probes).
    pub(super) is_suspended: bool,
    /// Whether the ring has just two nodes.
    is_alone: bool,
    own_address: OwnAddress,
    reach: Reach,
}

#[derive(Clone, Debug)]
struct Peer {
    node: Member,
    endpoint: Endpoint,
    in_flight: Option<Ticket>,
    /// Since the last tick.
    has_answered: bool,
    /// The one that has answered under that registration, if any has yet.
    process: Option<u64>,
    /// Whether it has yet to register after an outage, as far as is known.
    is_returning: bool,
    alarm: Alarm,
}

/// Whether this node's advertised address leads to this very process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum OwnAddress {
    #[default]
    OfNoInterest,
    ToBeChecked,
    Checking(Ticket),
    Confirmed,
}

impl Prober {
    pub(crate) fn handle_nodes_changed(&mut self) {
        self.is_current = false;
    }

    /// Whether its address is known to lead to this process. If not, it sets out to learn that.
    pub(crate) fn confirm_own_address(&mut self) -> bool {
        if self.own_address == OwnAddress::OfNoInterest {
            self.own_address = OwnAddress::ToBeChecked;
        }
        self.own_address == OwnAddress::Confirmed
    }

    /// Each peer counts as returning from an outage, until it answers otherwise or fails to answer.
    pub(crate) fn await_returns(&mut self) {
        for peer in &mut self.peers {
            peer.is_returning = true;
        }
    }

    pub(crate) fn awaits_return(&self) -> bool {
        self.peers.iter().any(|peer| peer.is_returning)
    }

    pub(super) fn start_over(&mut self) {
        self.own_address = OwnAddress::OfNoInterest;
        self.reach.alarm.reset();
        for peer in &mut self.peers {
            peer.alarm.reset();
        }
    }

    pub(super) fn handle_probe(&mut self, sender: BrokerId) {
        self.reach.handle_probe(sender);
    }

    pub(super) fn is_cut_off(&self) -> bool {
        self.reach.alarm.is_raised()
    }

    /// Says whether this answer has confirmed the address.
    pub(super) fn address_checked(&mut self, ticket: Ticket, is_own_answer: bool) -> bool {
        if self.own_address != OwnAddress::Checking(ticket) {
            return false;
        }
        self.own_address =
            if is_own_answer { OwnAddress::Confirmed } else { OwnAddress::ToBeChecked };
        is_own_answer
    }

    /// Says whether the answer is from the very peer that was probed.
    pub(super) fn handle_answer(&mut self, ticket: Ticket, answer: Option<ProbeAnswer>) -> bool {
        let Some(peer) = self.peers.iter_mut().find(|peer| peer.in_flight == Some(ticket)) else {
            return false;
        };
        if let Some(answer) = answer.filter(|answer| answer.node == Some(peer.node)) {
            peer.process = Some(answer.process);
        }
        // It may have lost its session since, which is no hang.
        let is_good = answer.is_some_and(|answer| Some(answer.process) == peer.process);
        peer.in_flight = None;
        peer.has_answered |= is_good;
        peer.is_returning = is_good && answer.is_some_and(|answer| answer.is_returning);
        is_good
    }

    pub(super) fn tick(
        &mut self,
        counted: Duration,
        timeout: Duration,
        me: BrokerId,
        metadata: &Metadata,
        out: &mut Outbox,
    ) {
        if !std::mem::replace(&mut self.is_current, true) {
            let bystander = metadata.node_without_probes();
            if let Some(id) = bystander.filter(|_| !self.is_suspended) {
                out.warn(format!(
                    "node {id} runs release 0.1.0 or has hang detection off; until that changes, \
                     no node is demoted, and none keeps its roles without the store"
                ));
            }
            self.is_suspended = bystander.is_some();
            self.choose_peers(me, if self.is_suspended { &[] } else { &metadata.nodes });
        }
        let has_progressed =
            self.peers.len() < 2 || self.peers.iter().any(|peer| peer.has_answered);
        let has_met_any = self.peers.iter().any(|peer| peer.process.is_some());
        let tick = Tick { counted, has_progressed, is_heeded: metadata.hangs(me) };
        self.reach.tick(tick, timeout * if has_met_any { 1 } else { FIRST_CONTACT });
        for peer in &mut self.peers {
            let has_progressed = std::mem::take(&mut peer.has_answered);
            let is_heeded = metadata.hangs(peer.node.id);
            let timeouts = if peer.process.is_some() { 1 } else { FIRST_CONTACT };
            peer.alarm.tick(Tick { counted, has_progressed, is_heeded }, timeout * timeouts);
        }
    }

    /// Probes each peer that has no probe under way.
    pub(super) fn send(&mut self, probe: Probe, own: &Endpoint, out: &mut Outbox) {
        let mut send = |to: &Endpoint| {
            let ticket = out.tickets.take();
            out.push(Output::Probe { ticket, to: to.clone(), probe });
            ticket
        };
        for peer in &mut self.peers {
            peer.in_flight.get_or_insert_with(|| send(&peer.endpoint));
        }
        if self.own_address == OwnAddress::ToBeChecked {
            self.own_address = OwnAddress::Checking(send(own));
        }
    }

    pub(super) fn suspicions(&self, me: BrokerId) -> impl Iterator<Item = (BrokerId, Suspicion)> {
        let (symptom, is_alone) = (Symptom::Silent, self.is_alone);
        let silent = self.peers.iter().filter(|peer| peer.alarm.is_raised()).map(|peer| peer.node);
        silent.map(move |Member { id, epoch }| {
            (id, Suspicion { broker_epoch: epoch, observer: me, symptom, is_alone })
        })
    }

    fn choose_peers(&mut self, me: BrokerId, nodes: &[NodeInfo]) {
        let ring = ring(nodes);
        self.is_alone = ring.len() == 2;
        let mut known = std::mem::take(&mut self.peers);
        let Some(own_place) = ring.iter().position(|node| node.id == me) else { return };
        for info in ring[own_place + 1..].iter().chain(&ring[..own_place]).take(OBSERVERS) {
            let node = Member { id: info.id, epoch: info.epoch };
            let known = known.extract_if(.., |peer| peer.node == node).next();
            self.peers.push(known.unwrap_or_else(|| Peer {
                node,
                endpoint: info.endpoint.clone(),
                in_flight: None,
                has_answered: false,
                process: None,
                is_returning: false,
                alarm: Alarm::default(),
            }));
        }
    }
}

/// The nodes, with the racks taking turns. A rack that is cut off is thus seen from outside.
fn ring(nodes: &[NodeInfo]) -> Vec<&NodeInfo> {
    let (mut rack_sizes, mut ring) = (BTreeMap::<_, usize>::new(), BTreeMap::new());
    for node in nodes {
        let turn = rack_sizes.entry(&node.rack).or_default();
        ring.insert((*turn, &node.rack), node);
        *turn += 1;
    }
    ring.into_values().collect()
}

#[cfg(test)]
mod tests {
    use replica_fsm::BrokerEpoch;

    use super::*;

    #[test]
    fn each_node_has_three_observers_and_two_of_them_in_other_racks() {
        let node = |id: i32| {
            let mut node = NodeInfo::new(BrokerId(id), BrokerEpoch(1), "a:1".parse().unwrap());
            node.rack = Some(format!("rack {}", id / 100));
            node
        };
        for racks in [2, 3] {
            let nodes: Vec<_> = (0..racks * 100).map(node).collect();
            let mut observers = BTreeMap::<_, Vec<_>>::new();
            for me in nodes.iter().map(|node| node.id) {
                let mut prober = Prober::default();
                prober.choose_peers(me, &nodes);
                for peer in prober.peers {
                    observers.entry(peer.node.id.0).or_default().push(me.0);
                }
            }
            assert_eq!(observers.len(), nodes.len());
            for (id, observers) in observers {
                assert_eq!(observers.len(), 3);
                assert_eq!(observers.iter().filter(|&other| other / 100 != id / 100).count(), 2);
            }
        }
    }
}
