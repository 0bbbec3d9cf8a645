//! An ordered set of partitions, in a bit for each. Mass events list them by the hundred thousand.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::keys::{PartitionKey, TopicKey};

const PER_WORD: i32 = u64::BITS.cast_signed();

/// Each word is kept under the partition of its lowest bit, and none is zero.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeySet(BTreeMap<PartitionKey, u64>);

impl KeySet {
    pub(crate) fn insert(&mut self, key: PartitionKey) {
        let (first, bit) = place(key);
        *self.0.entry(first).or_default() |= bit;
    }

    pub(crate) fn remove(&mut self, key: PartitionKey) {
        let (first, bit) = place(key);
        if let Entry::Occupied(mut word) = self.0.entry(first) {
            *word.get_mut() &= !bit;
            if *word.get() == 0 {
                word.remove();
            }
        }
    }

    pub(crate) fn pop_first(&mut self) -> Option<PartitionKey> {
        let mut word = self.0.first_entry()?;
        let (first, offset) = (*word.key(), word.get().trailing_zeros());
        *word.get_mut() &= !(1 << offset);
        if *word.get() == 0 {
            word.remove();
        }
        Some(first.topic.partition(first.index.0 + offset.cast_signed()))
    }

    pub(crate) fn remove_topic(&mut self, topic: TopicKey) {
        self.0.extract_if(topic.all_partitions(), |_, _| true).for_each(drop);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn contains(&self, key: PartitionKey) -> bool {
        let (first, bit) = place(key);
        self.0.get(&first).is_some_and(|word| word & bit != 0)
    }

    pub(crate) fn contains_topic(&self, topic: TopicKey) -> bool {
        self.0.range(topic.all_partitions()).next().is_some()
    }
}

fn place(key: PartitionKey) -> (PartitionKey, u64) {
    let offset = key.index.0.rem_euclid(PER_WORD);
    (key.topic.partition(key.index.0 - offset), 1 << offset)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_behaves_as_a_set_of_keys() {
        let mut random = fastrand::Rng::with_seed(1);
        let topics = [TopicKey::default(), TopicKey::default().next()];
        let (mut set, mut model) = (KeySet::default(), BTreeSet::new());
        for _ in 0..20_000 {
            let topic = topics[random.usize(..2)];
            let index = random.i32(0..200);
            let key = topic.partition(if random.bool() { index } else { i32::MAX - index });
            match random.u8(..100) {
                0 => {
                    set.remove_topic(topic);
                    model.retain(|it: &PartitionKey| it.topic != topic);
                }
                1..20 => assert_eq!(set.pop_first(), model.pop_first()),
                20..45 => {
                    set.remove(key);
                    model.remove(&key);
                }
                _ => {
                    set.insert(key);
                    model.insert(key);
                }
            }
            assert_eq!(set.contains(key), model.contains(&key));
            assert_eq!(set.contains_topic(topic), model.iter().any(|it| it.topic == topic));
            assert_eq!(set.is_empty(), model.is_empty());
        }
    }
}
