//! A tree's topics and whose each state is, as a new controller would see them.

use std::collections::BTreeMap;

use coord_api::Znode;
use replica_fsm::{BrokerEpoch, TopicName, TopicPartition};
use znodes::{Key, StateZnode, TopicZnode, Unreadable};

#[derive(Debug)]
pub(crate) struct Topics<'a>(pub(crate) BTreeMap<TopicName, Topic<'a>>);

#[derive(Debug)]
pub(crate) struct Topic<'a> {
    pub(crate) znode: &'a Znode,
    pub(crate) content: Result<TopicZnode, TopicFault>,
}

#[derive(Debug)]
pub(crate) enum TopicFault {
    Unreadable(Unreadable),
    /// This older topic has the same id, and keeps it.
    SharesId(TopicName),
}

impl<'a> Topics<'a> {
    pub(crate) fn of(tree: &'a [Znode]) -> Self {
        let named = |znode: &'a Znode| match Key::parse(&znode.path) {
            Some(Key::Topic(name)) => Some((name, znode)),
            _ => None,
        };
        let mut found: Vec<_> = tree.iter().filter_map(named).collect();
        found.sort_by_key(|(name, znode)| (znode.stat.created, name.clone()));
        let mut owners = BTreeMap::new();
        let topics = found.into_iter().map(|(name, znode)| {
            let content = TopicZnode::parse(&znode.data).map_err(TopicFault::Unreadable);
            let content = content.and_then(|topic| {
                match topic.id.map(|id| owners.entry(id).or_insert_with(|| name.clone())) {
                    Some(owner) if *owner != name => Err(TopicFault::SharesId(owner.clone())),
                    _ => Ok(topic),
                }
            });
            (name, Topic { znode, content })
        });
        Self(topics.collect())
    }

    /// The topic that a state belongs to. An orphan has none.
    pub(crate) fn owner(
        &self,
        partition: &TopicPartition,
        znode: &Znode,
        state: Option<&StateZnode>,
    ) -> Option<&Topic<'a>> {
        let topic = self.0.get(&partition.topic)?;
        let content = topic.content.as_ref().ok();
        let position = usize::try_from(partition.partition.0).ok()?;
        let belongs = match (state.and_then(|it| it.topic_id), content.and_then(|it| it.id)) {
            (Some(own), Some(topics)) => own == topics,
            (Some(_), None) if content.is_some() => {
                TopicZnode::may_own(topic.znode.stat, znode.stat)
            }
            _ => znode.stat.created >= topic.znode.stat.created,
        };
        (belongs && content.is_none_or(|it| position < it.partitions.len())).then_some(topic)
    }
}

/// Nothing here depends on the registrations that Kafka leaves out.
pub(crate) fn parse_state(data: &[u8]) -> Result<StateZnode, Unreadable> {
    StateZnode::parse(data, |_| BrokerEpoch(0))
}
