//! A new controller tells each broker only what it lacks.

use std::collections::BTreeMap;

use replica_fsm::{BrokerId, ReplicaState, TopicId};

use super::Term;
use super::context::{Context, PartitionKey};
use super::links::Links;
use crate::{BrokerKind, Digest};

impl Term {
    /// `digest` is that of the context, which has just been loaded.
    pub(super) fn greet(&mut self, broker: BrokerId, digest: Digest) {
        if self.settings.brokers == BrokerKind::Kafka {
            tell_roles(&mut self.links, &self.context, broker, self.context.hosted_by(broker));
        } else {
            self.links.compare_first(broker, digest);
        }
    }

    /// The topics' digests are still those of the load. Every change since is in the broker's news.
    pub(super) fn tell_difference(
        &mut self,
        broker: BrokerId,
        held: Vec<(TopicId, Digest)>,
        is_consistent: bool,
    ) {
        let mut held: BTreeMap<_, _> = held.into_iter().collect();
        let differing =
            self.context.staying().filter(|(_, it)| held.remove(&it.id) != Some(it.digest));
        let differing: Vec<_> = differing.map(|(key, _)| key).collect();
        self.links.retell(broker, &differing, !(is_consistent && held.is_empty()));
        if is_consistent {
            let keys =
                differing.iter().filter_map(|key| Some(self.context.topics.get(key)?.keys(*key)));
            tell_roles(&mut self.links, &self.context, broker, keys.flatten());
        } else {
            tell_roles(&mut self.links, &self.context, broker, self.context.hosted_by(broker));
        }
    }
}

/// Those that were settled without a word. The others are told when their partitions have a look.
fn tell_roles(
    links: &mut Links,
    context: &Context,
    broker: BrokerId,
    keys: impl Iterator<Item = PartitionKey>,
) {
    let replica = |key| context.get(key)?.1.replica(broker);
    for key in keys.filter(|&key| replica(key).is_some_and(|it| it.state == ReplicaState::Online)) {
        links.tell(broker, key);
    }
}
