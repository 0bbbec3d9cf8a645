//! Which of Kafka's settings throttle a plan's moves. There is no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;

use replica_fsm::{BrokerId, PlanId, PlannedMove, TopicName};
use znodes::{ConfigEntity, ConfigZnode};

const RATES: [&str; 2] =
    ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];
const REPLICAS: [&str; 2] =
    ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
const EVERY_REPLICA: &str = "*";
/// The longest string in Kafka's protocol. No client could be told a longer list.
const MAX_LIST_BYTES: usize = i16::MAX as usize;

/// One plan's throttle.
#[derive(Debug)]
pub(super) struct Throttle {
    pub(super) plan: PlanId,
    rate: NonZeroU64,
    brokers: BTreeSet<BrokerId>,
    /// Of each topic, the replicas that may be copied from, and those that copy.
    topics: BTreeMap<TopicName, [Vec<String>; 2]>,
}

impl Throttle {
    /// A move that only drops or reorders replicas copies nothing, and needs none.
    pub(super) fn of<'a>(
        plan: PlanId,
        rate: NonZeroU64,
        moves: impl IntoIterator<Item = &'a PlannedMove>,
    ) -> Self {
        let mut throttle = Self { plan, rate, brokers: BTreeSet::new(), topics: BTreeMap::new() };
        for planned in moves.into_iter().filter(|it| it.adding().next().is_some()) {
            let name = |id| format!("{}:{id}", planned.partition.partition);
            let sources = planned.from.replicas().iter().copied();
            let [leaders, followers] =
                throttle.topics.entry(planned.partition.topic.clone()).or_default();
            leaders.extend(sources.clone().map(name));
            followers.extend(planned.adding().map(name));
            throttle.brokers.extend(sources.chain(planned.adding()));
        }
        throttle
    }

    pub(super) fn entities(&self) -> impl Iterator<Item = ConfigEntity> + '_ {
        let brokers = self.brokers.iter().copied().map(ConfigEntity::Broker);
        brokers.chain(self.topics.keys().cloned().map(ConfigEntity::Topic))
    }

    /// What an entity that has `config` is to be given.
    pub(super) fn values(
        &self,
        entity: &ConfigEntity,
        config: &ConfigZnode,
    ) -> Vec<(String, String)> {
        match entity {
            ConfigEntity::Broker(_) => {
                RATES.map(|name| (name.to_owned(), self.rate.to_string())).into()
            }
            ConfigEntity::Topic(topic) => {
                let lists = REPLICAS.into_iter().zip(self.topics.get(topic).into_iter().flatten());
                lists
                    .map(|(name, ours)| (name.to_owned(), merged(config.values.get(name), ours)))
                    .collect()
            }
        }
    }
}

/// Whatever someone else has throttled stays so.
fn merged(theirs: Option<&String>, ours: &[String]) -> String {
    let theirs = theirs.into_iter().flat_map(|list| list.split(',')).map(str::trim);
    let all: BTreeSet<_> =
        theirs.filter(|it| !it.is_empty()).chain(ours.iter().map(String::as_str)).collect();
    let list = all.iter().copied().collect::<Vec<_>>().join(",");
    if all.contains(EVERY_REPLICA) || list.len() > MAX_LIST_BYTES {
        return EVERY_REPLICA.to_owned();
    }
    list
}

#[cfg(test)]
mod tests {
    use replica_fsm::{Assignment, TopicId, TopicPartition};

    use super::*;

    fn planned(index: i32, from: [i32; 2], to: [i32; 2]) -> PlannedMove {
        let [from, to] = [from, to].map(|ids| Assignment::new(ids.map(BrokerId)).unwrap());
        let partition = TopicPartition::new("t".parse().unwrap(), index);
        PlannedMove { partition, topic_id: TopicId([1; 16]), from, to }
    }

    fn lists(moves: &[PlannedMove], theirs: &str) -> Vec<String> {
        let mut config = ConfigZnode::default();
        config.values.insert(REPLICAS[1].to_owned(), theirs.to_owned());
        let topic = ConfigEntity::Topic("t".parse().unwrap());
        let values = Throttle::of(PlanId(1), NonZeroU64::MIN, moves).values(&topic, &config);
        values.into_iter().map(|(_, list)| list).collect()
    }

    #[test]
    fn sources_and_newcomers_are_throttled_beside_what_was_before() {
        let moves = [planned(0, [3, 2], [1, 2]), planned(1, [4, 5], [5, 4])];
        assert_eq!(lists(&moves, ""), ["0:2,0:3", "0:1"]);
        assert_eq!(lists(&moves, "7:7, 0:1"), ["0:2,0:3", "0:1,7:7"]);
        assert_eq!(lists(&moves, "*"), ["0:2,0:3", "*"]);
        assert_eq!(Throttle::of(PlanId(1), NonZeroU64::MIN, &moves).entities().count(), 4);
    }

    #[test]
    fn a_list_that_no_client_could_be_told_becomes_a_wildcard() {
        let moves: Vec<_> = (0..10_000).map(|index| planned(index, [3, 2], [1, 2])).collect();
        assert_eq!(lists(&moves, ""), ["*", "*"]);
    }
}
