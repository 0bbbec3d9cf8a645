use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use balancer::{BalancePlan, ClusterLayout};
use proptest::prelude::*;
use replica_fsm::{Assignment, BrokerId, TopicId, TopicPartition};

pub(crate) type List = Vec<usize>;

/// Brokers go by their positions. Partition `n` is number `n` of topic `n % topics`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cluster {
    /// 0 stands for none.
    pub(crate) racks: Vec<u8>,
    pub(crate) down: BTreeSet<usize>,
    pub(crate) drained: BTreeSet<usize>,
    pub(crate) lists: Vec<List>,
    pub(crate) topics: usize,
}

pub(crate) fn id(broker: usize) -> BrokerId {
    BrokerId(broker.try_into().unwrap())
}

pub(crate) fn assignment(list: &[usize]) -> Assignment {
    Assignment::new(list.iter().copied().map(id)).unwrap()
}

pub(crate) fn copies(from: &[usize], to: &[usize]) -> usize {
    to.iter().filter(|broker| !from.contains(broker)).count()
}

impl Cluster {
    pub(crate) fn new(racks: &[u8], lists: &[&[usize]]) -> Self {
        let lists = lists.iter().map(|list| list.to_vec()).collect();
        Self { racks: racks.to_vec(), lists, topics: 1, ..Self::default() }
    }

    pub(crate) fn name(&self, nth: usize) -> TopicPartition {
        let topic = format!("t{}", nth % self.topics).parse().unwrap();
        TopicPartition::new(topic, i32::try_from(nth).unwrap())
    }

    pub(crate) fn layout(&self) -> ClusterLayout {
        let mut layout = ClusterLayout::default();
        for (broker, &rack) in self.racks.iter().enumerate() {
            if !self.down.contains(&broker) {
                layout.add_broker(id(broker), (rack > 0).then(|| rack.to_string()).as_deref());
            }
        }
        self.drained.iter().for_each(|&broker| layout.mark_drained(id(broker)));
        for (nth, list) in self.lists.iter().enumerate() {
            layout.add_partition(self.name(nth), TopicId([1; 16]), &assignment(list), true);
        }
        layout
    }

    pub(crate) fn after(&self, plan: &BalancePlan) -> Self {
        let mut after = self.clone();
        for planned in &plan.moves {
            let list = &mut after.lists[usize::try_from(planned.partition.partition.0).unwrap()];
            assert_eq!(planned.from, assignment(list));
            assert_ne!(planned.from, planned.to);
            *list = planned.to.replicas().iter().map(|id| id.0.try_into().unwrap()).collect();
        }
        after.drained.extend(plan.drains.iter().map(|id| usize::try_from(id.0).unwrap()));
        after
    }

    pub(crate) fn rebalanced(&self) -> Self {
        self.after(&self.layout().rebalance().unwrap())
    }

    /// The brokers that may be given replicas.
    pub(crate) fn open(&self) -> List {
        let is_open = |it: &usize| !self.down.contains(it) && !self.drained.contains(it);
        (0..self.racks.len()).filter(is_open).collect()
    }

    pub(crate) fn can_move(&self, list: &[usize]) -> bool {
        list.len() <= self.open().len()
            && list.iter().all(|it| self.drained.contains(it) || !self.down.contains(it))
    }

    pub(crate) fn span(&self, list: &[usize]) -> usize {
        list.iter().map(|&broker| self.racks[broker]).collect::<BTreeSet<_>>().len()
    }

    pub(crate) fn replicas(&self) -> Vec<usize> {
        self.count(|list, broker| list.contains(&broker))
    }

    pub(crate) fn leaders(&self) -> Vec<usize> {
        self.count(|list, broker| list[0] == broker)
    }

    fn count(&self, counts: fn(&List, usize) -> bool) -> Vec<usize> {
        let on = |broker| self.lists.iter().filter(|list| counts(list, broker)).count();
        (0..self.racks.len()).map(on).collect()
    }
}

/// Uneven racks or none, mixed replication factors, lopsided loads, and brokers down or drained.
pub(crate) fn clusters(
    brokers: RangeInclusive<usize>,
    partitions: RangeInclusive<usize>,
) -> impl Strategy<Value = Cluster> {
    (brokers, partitions, 0..=4_u8, any::<u64>()).prop_map(|(brokers, partitions, racks, seed)| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut some = || (0..brokers).filter(|_| random.u8(..10) == 0).collect();
        let (down, drained) = (some(), some());
        let racks = (0..brokers).map(|_| random.u8(racks.min(1)..=racks)).collect();
        let used = random.usize(1..=brokers);
        let list = |_| {
            let mut list: List = (0..random.usize(used..=brokers)).collect();
            random.shuffle(&mut list);
            list.truncate([1, 2, 2, 3, 3, 4][random.usize(..6)]);
            list
        };
        Cluster { racks, down, drained, lists: (0..partitions).map(list).collect(), topics: 3 }
    })
}
