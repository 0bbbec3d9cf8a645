//! Which registered nodes hang, and which of those are demoted.

use std::collections::BTreeMap;

use controller_proto::Hang;
use controller_proto::suspicions::{self, Vote};
use coord_api::Znode;
use itertools::Itertools;
use replica_fsm::{BrokerEpoch, BrokerId};
use znodes::{Key, Registration};

/// A copy of `/regent/suspicions`.
#[derive(Clone, Debug, Default)]
pub(super) struct Hangs {
    votes: BTreeMap<Key, Vote>,
    /// Whether a node or a vote has changed since the last count.
    is_outdated: bool,
}

impl Hangs {
    pub(super) fn handle_znode(&mut self, key: Key, znode: Option<&Znode>) {
        let vote = znode.and_then(Vote::read);
        let known = match vote {
            Some(vote) => self.votes.insert(key, vote),
            None => self.votes.remove(&key),
        };
        self.is_outdated |= known != vote;
    }

    pub(super) fn node_changed(&mut self) {
        self.is_outdated |= !self.votes.is_empty();
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = Key> + '_ {
        self.votes.keys().cloned()
    }

    pub(super) fn votes(&self) -> impl Iterator<Item = Vote> + '_ {
        self.votes.values().copied()
    }

    /// The votes of one observer.
    pub(super) fn cast_by(&self, id: BrokerId) -> impl Iterator<Item = &Key> {
        self.votes.iter().filter(move |(_, vote)| vote.suspicion.observer == id).map(|(key, _)| key)
    }

    /// Each node against which there is a vote, once.
    pub(super) fn suspects(&self) -> impl Iterator<Item = BrokerId> + '_ {
        self.votes.values().map(|vote| vote.suspect.id).dedup()
    }

    /// Every node that hangs, or `None` if nothing has changed since this was last asked.
    ///
    /// The first broker is demoted, and any others in its rack. More at once are a sign of overload or
    /// of a bad network, where moving their work to the rest would bring those down too.
    pub(super) fn recount<'a>(
        &mut self,
        node: impl Fn(BrokerId) -> Option<(BrokerEpoch, &'a Registration)>,
    ) -> Option<BTreeMap<BrokerId, Hang>> {
        if !std::mem::take(&mut self.is_outdated) {
            return None;
        }
        let is_current = |vote: &Vote| {
            node(vote.suspect.id).is_some_and(|(epoch, _)| epoch == vote.suspect.epoch)
                && node(vote.suspicion.observer).is_some()
        };
        let (mut hung, mut first) = (BTreeMap::new(), None);
        for (suspect, mut hang) in
            suspicions::count(self.votes.values().copied().filter(is_current))
        {
            if let Some((_, broker)) = node(suspect.id).filter(|(_, it)| it.holds_replicas) {
                let (first, rack) = *first.get_or_insert((suspect.id, &broker.rack));
                hang.demoted = suspect.id == first || (rack.is_some() && *rack == broker.rack);
            }
            hung.insert(suspect.id, hang);
        }
        Some(hung)
    }
}
