//! A plan's JSON. Each entry is checked as it is read, since only then does an error get its place.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use cluster::{BrokerId, PartitionIndex, TopicName, TopicPartition};
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Detail, PlanEntries};

#[derive(Deserialize)]
#[serde(bound = "T: Detail")]
pub(super) struct File<T> {
    pub(super) version: Option<u64>,
    pub(super) partitions: PlanEntries<T>,
}

#[derive(Deserialize)]
struct Entry {
    topic: TopicName,
    partition: PartitionIndex,
    replicas: Option<Vec<BrokerId>>,
    log_dirs: Option<Vec<Folder>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(field_identifier, rename_all = "lowercase")]
enum Folder {
    Any,
    #[serde(other)]
    Named,
}

impl<T: Detail> PlanEntries<T> {
    fn add(&mut self, entry: Entry) -> Result<(), String> {
        let partition = TopicPartition::new(entry.topic, entry.partition);
        if partition.partition.0 < 0 {
            return Err(format!("partition {} is negative; they start at 0", partition.partition));
        }
        if self.partitions.contains_key(&partition) {
            return Err(format!("{partition} is listed a second time; keep one of the two"));
        }
        let detail = T::of(entry.replicas).map_err(|cause| format!("{partition}: {cause}"))?;
        self.partitions.insert(partition, detail);
        self.names_folders |= entry.log_dirs.unwrap_or_default().contains(&Folder::Named);
        Ok(())
    }
}

impl<'de, T: Detail> Deserialize<'de> for PlanEntries<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Entries(PhantomData))
    }
}

struct Entries<T>(PhantomData<T>);

impl<'de, T: Detail> Visitor<'de> for Entries<T> {
    type Value = PlanEntries<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of partitions")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<PlanEntries<T>, A::Error> {
        let mut plan = PlanEntries { partitions: BTreeMap::new(), names_folders: false };
        while entries.next_element_seed(AddTo(&mut plan))?.is_some() {}
        Ok(plan)
    }
}

struct AddTo<'a, T>(&'a mut PlanEntries<T>);

impl<'de, T: Detail> DeserializeSeed<'de> for AddTo<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, T: Detail> Visitor<'de> for AddTo<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a topic and a partition")
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<(), A::Error> {
        let entry = Entry::deserialize(MapAccessDeserializer::new(fields))?;
        self.0.add(entry).map_err(A::Error::custom)
    }
}
