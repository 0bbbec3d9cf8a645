//! The list of nodes, and how it differs from the lists that brokers were last told.

use std::sync::Arc;

use super::context::Context;
use super::orders;
use crate::{MetadataChange, NodeInfo, Order};

#[derive(Clone, Debug, Default)]
pub(super) struct Roll {
    /// By rising id.
    nodes: Arc<[NodeInfo]>,
    pub(super) is_current: bool,
    /// An earlier list, and the order that turns it into this one. Most brokers need the same.
    last_amendment: Option<(Arc<[NodeInfo]>, Order)>,
}

impl Roll {
    pub(super) fn refresh(&mut self, context: &Context) {
        if !self.is_current {
            *self = Self { nodes: orders::nodes(context), is_current: true, last_amendment: None };
        }
    }

    pub(super) fn nodes(&self) -> Arc<[NodeInfo]> {
        Arc::clone(&self.nodes)
    }

    pub(super) fn is(&self, told: &Arc<[NodeInfo]>) -> bool {
        Arc::ptr_eq(&self.nodes, told)
    }

    /// Telling every broker the whole list would cost the square of their number.
    pub(super) fn amendment(&mut self, told: Arc<[NodeInfo]>) -> Order {
        self.last_amendment.take_if(|(known, _)| !Arc::ptr_eq(known, &told));
        let (_, order) = self.last_amendment.get_or_insert_with(|| {
            let differs = |node: &&NodeInfo| find(&told, node) != Some(node);
            let nodes = self.nodes.iter().filter(differs).cloned().collect();
            let gone = told.iter().filter(|node| find(&self.nodes, node).is_none());
            let change = MetadataChange::NodesGone(gone.map(|node| node.id).collect());
            (told, Order::UpdateMetadata { nodes, change })
        });
        order.clone()
    }
}

fn find<'a>(list: &'a [NodeInfo], namesake: &NodeInfo) -> Option<&'a NodeInfo> {
    list.get(list.binary_search_by_key(&namesake.id, |node| node.id).ok()?)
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
        let mut roll = Roll { nodes: list(&[(1, 1), (2, 9), (4, 8)]), ..Roll::default() };
        let order = |nodes, gone: &[i32]| Order::UpdateMetadata {
            nodes: list(nodes),
            change: MetadataChange::NodesGone(gone.iter().copied().map(BrokerId).collect()),
        };
        assert_eq!(roll.amendment(list(&[(1, 1), (2, 2), (3, 3)])), order(&[(2, 9), (4, 8)], &[3]));
        assert_eq!(roll.amendment(list(&[(1, 1), (2, 9)])), order(&[(4, 8)], &[]));
    }
}
