//! The list of nodes, and how it differs from the lists that brokers were last sent.

use std::sync::Arc;

use controller_proto::{Digest, MetadataChange, NodeInfo, Order};

use crate::brokers::BrokerManager;

#[derive(Clone, Debug, Default)]
pub(super) struct LiveBrokers {
    /// By rising id.
    nodes: Arc<[NodeInfo]>,
    digest: Digest,
    /// Whether some node neither probes nor is probed.
    lacks_probes: bool,
    is_current: bool,
    /// An earlier list, and the order that turns it into this one. Most brokers need the same.
    last_amendment: Option<(Arc<[NodeInfo]>, Order)>,
}

impl LiveBrokers {
    pub(super) fn invalidate(&mut self) {
        self.is_current = false;
    }

    /// Says whether the list has changed.
    pub(super) fn refresh(&mut self, brokers: &BrokerManager) -> bool {
        let was_current = self.is_current;
        if !was_current {
            let nodes: Arc<[_]> = brokers.infos().collect();
            let digest = nodes.iter().map(Digest::of).sum();
            let lacks_probes = nodes.iter().any(|node| !node.probes);
            *self = Self { nodes, digest, lacks_probes, is_current: true, last_amendment: None };
        }
        !was_current
    }

    pub(super) fn digest(&self) -> Digest {
        self.digest
    }

    pub(super) fn lacks_probes(&self) -> bool {
        self.lacks_probes
    }

    pub(super) fn nodes(&self) -> Arc<[NodeInfo]> {
        Arc::clone(&self.nodes)
    }

    pub(super) fn is(&self, sent: &Arc<[NodeInfo]>) -> bool {
        Arc::ptr_eq(&self.nodes, sent)
    }

    /// Telling every broker the whole list would cost the square of their number.
    pub(super) fn amendment(&mut self, sent: Arc<[NodeInfo]>) -> Order {
        self.last_amendment.take_if(|(known, _)| !Arc::ptr_eq(known, &sent));
        let (_, order) = self.last_amendment.get_or_insert_with(|| {
            let differs = |node: &&NodeInfo| find(&sent, node) != Some(node);
            let nodes = self.nodes.iter().filter(differs).cloned().collect();
            let gone = sent.iter().filter(|node| find(&self.nodes, node).is_none());
            let change = MetadataChange::NodesGone(gone.map(|node| node.id).collect());
            (sent, Order::UpdateMetadata { nodes, change })
        });
        order.clone()
    }
}

fn find<'a>(list: &'a [NodeInfo], wanted: &NodeInfo) -> Option<&'a NodeInfo> {
    list.get(list.binary_search_by_key(&wanted.id, |node| node.id).ok()?)
}

#[cfg(test)]
mod tests {
    use replica_fsm::{BrokerEpoch, BrokerId};

    use super::*;

    /// From ids and epochs.
    fn list(nodes: &[(i32, i64)]) -> Arc<[NodeInfo]> {
        let node =
            |&(id, epoch)| NodeInfo::new(BrokerId(id), BrokerEpoch(epoch), "a:1".parse().unwrap());
        nodes.iter().map(node).collect()
    }

    #[test]
    fn each_broker_is_told_just_what_its_own_list_lacks() {
        let mut live =
            LiveBrokers { nodes: list(&[(1, 1), (2, 9), (4, 8)]), ..LiveBrokers::default() };
        let order = |nodes, gone: &[i32]| Order::UpdateMetadata {
            nodes: list(nodes),
            change: MetadataChange::NodesGone(gone.iter().copied().map(BrokerId).collect()),
        };
        assert_eq!(live.amendment(list(&[(1, 1), (2, 2), (3, 3)])), order(&[(2, 9), (4, 8)], &[3]));
        assert_eq!(live.amendment(list(&[(1, 1), (2, 9)])), order(&[(4, 8)], &[]));
    }
}
