//! Brokers that come, go or bounce.

use coord_api::Znode;
use replica_fsm::{Broker, BrokerEpoch, BrokerId};
use znodes::Registration;

use super::replicas::take_offline;
use crate::term::Term;
use crate::term::context::Node;
use crate::{Event, Output, Trigger};

impl Term {
    pub(in crate::term) fn absorb_broker(&mut self, id: BrokerId, znode: Option<&Znode>) {
        let known = self.context.nodes.get(&id).cloned();
        let node = znode.and_then(|znode| {
            let epoch = BrokerEpoch(znode.stat.created.0);
            if znode.stat.owner.is_none() {
                self.out.warn(format!("ignoring {}: no session owns it", znode.path));
                return None;
            }
            match Registration::parse(&znode.data) {
                Ok(registration) => {
                    Some(Node { epoch, registration, leaving: self.is_leaving(id, epoch) })
                }
                Err(cause) => {
                    self.out.warn(format!("ignoring what {} holds: {cause}", znode.path));
                    known.clone().filter(|node| node.epoch == epoch)
                }
            }
        });
        self.set_node(id, node);
    }

    /// Whether the broker may be given work.
    pub(super) fn is_live(&self, id: BrokerId) -> bool {
        self.context.brokers.get(&id).is_some_and(|broker| !broker.leaving)
    }

    pub(super) fn set_node(&mut self, id: BrokerId, node: Option<Node>) {
        let known = self.context.nodes.get(&id);
        if known == node.as_ref() {
            return;
        }
        let (was, is) = (known.map(|node| node.epoch), node.as_ref().map(|node| node.epoch));
        self.context.nodes.remove(&id);
        let before = self.context.brokers.remove(&id);
        self.duties.crashes.is_outdated = true;
        let has_gone = was.is_some() && was != is;
        if has_gone && self.is_loaded() {
            self.links.close(id);
            self.stop_monitoring(id);
            self.out.push(Output::Disconnect(id));
            self.out.event(Event::BrokerWent(id));
            self.duties.elections.forget_answers_of(id);
            self.duties.reclaims.forget(id);
        }
        if let Some(node) = node {
            self.links.redirect(id, &node.registration.endpoint);
            if let Some(mut broker) = node.registration.broker(node.epoch) {
                broker.leaving = node.leaving;
                self.context.brokers.insert(id, broker);
            }
            self.context.nodes.insert(id, node);
        }
        self.note_change_of_broker(id, before);
        let has_come = is.is_some() && was != is;
        if has_come && self.is_loaded() {
            self.out.event(Event::BrokerCame(id));
            self.welcome(id);
            self.duties.move_requests.unpark();
        }
        self.links.announce_nodes();
        let (mut urgent, mut routine) = (Vec::new(), Vec::new());
        let logs_due = self.now + self.settings.log_report_timeout;
        self.context.visit_hosted(id, |key, partition| {
            if has_come {
                self.duties.elections.reopen_inquiry(key, logs_due);
            }
            if has_gone && take_offline(partition, id) {
                self.links.announce(key);
            }
            let may_be_leaderless = partition.leader().is_none_or(|leader| leader == id);
            if may_be_leaderless { &mut urgent } else { &mut routine }.push(key);
        });
        self.agenda.add_sorted(urgent, routine);
    }

    /// A standby counts comings and goings too, and so takes over knowing of them.
    fn note_change_of_broker(&mut self, id: BrokerId, before: Option<Broker>) {
        let after = self.context.brokers.get(&id).copied();
        let is_same = before.map(|it| it.epoch) == after.map(|it| it.epoch);
        if let Some(gone) = before.filter(|_| !is_same) {
            if !gone.leaving {
                self.duties.brake.vanished(id, self.now);
            }
            self.count_departure(id);
            self.duties.rebalance.forget(id);
            self.triggered(Trigger::Went(id));
        }
        match after {
            Some(_) if !is_same => {
                self.count_return(id);
                self.triggered(Trigger::Came(id));
            }
            Some(Broker { leaving: true, .. }) => self.triggered(Trigger::Leaving(id)),
            _ => {}
        }
    }

    /// Begins the term's dealings with a node's present registration.
    pub(in crate::term) fn welcome(&mut self, id: BrokerId) {
        let Some(Node { epoch, registration, .. }) = self.context.nodes.get(&id) else { return };
        let (endpoint, is_emptied) =
            (registration.endpoint.clone(), registration.intact_since.is_none());
        self.links.open(id, *epoch, endpoint.clone());
        self.monitor(id, endpoint);
        if is_emptied {
            self.hold_back_emptied(id);
        }
        self.hold_back_flapping(id);
        self.expect_reclaims(id);
    }
}
