//! Encoding once what goes to every broker.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use controller_proto::{Answer, Envelope, MetadataChange, NodeInfo, Order, PartitionInfo};
use wire::messages::{UpdateMetadataBroker, UpdateMetadataRequest, UpdateMetadataTopicState};
use wire::{ClientError, CodecError, Connection, Encoded, List};

use super::update_metadata::{self, VERSION, pack_topics, write_node, write_topics};
use super::{Dialect, garbled, leader_and_isr, send_order};

/// A broker that is further behind has its metadata encoded anew.
const MOST_REMEMBERED: usize = 256;

/// Sends one controller's orders to all its brokers, and encodes only once what they share.
#[derive(Debug, Default)]
pub struct OrderSender {
    nodes: EncodingCache<NodeInfo, UpdateMetadataBroker>,
    slices: EncodingCache<PartitionInfo, UpdateMetadataTopicState>,
    packed_slices: EncodingCache<PartitionInfo, UpdateMetadataTopicState>,
}

/// Encodings, by the allocation that each was made from.
#[derive(Debug)]
struct EncodingCache<S, T>(Mutex<VecDeque<Entry<S, T>>>);

type Entry<S, T> = (Weak<[S]>, Encoded<T>);

impl OrderSender {
    /// As [`send_order`], but entries are grouped by topic within each slice only.
    ///
    /// `dialect` must start as the default on each connection. This notes there what the node reads.
    pub async fn send(
        &self,
        connection: &mut Connection,
        dialect: &mut Dialect,
        envelope: &Envelope,
    ) -> Result<Answer, ClientError> {
        self.nodes.forget_unused();
        self.slices.forget_unused();
        self.packed_slices.forget_unused();
        let answer = if let Order::LeaderAndIsr(roles) = &envelope.order {
            let request = leader_and_isr::request(envelope, roles, *dialect);
            leader_and_isr::answer(
                roles,
                &connection.call(&request, leader_and_isr::VERSION).await?,
            )
        } else if let Ok(Some(request)) = self.shared_request(envelope, *dialect) {
            let response = connection.call(&request, VERSION).await?;
            *dialect = update_metadata::dialect(&response);
            update_metadata::answer(&response)
        } else {
            // What cannot be encoded fails there too, with the peer's name.
            return send_order(connection, envelope).await;
        };
        Ok(answer.unwrap_or_else(|flaw| garbled(&flaw)))
    }

    fn shared_request(
        &self,
        envelope: &Envelope,
        dialect: Dialect,
    ) -> Result<Option<UpdateMetadataRequest>, CodecError> {
        let Order::UpdateMetadata { nodes, change } = &envelope.order else { return Ok(None) };
        Ok(Some(match change {
            // With nodes, each partition's offline replicas would depend on them.
            MetadataChange::Partitions(slices) if nodes.is_empty() => {
                let (cache, write): (_, fn(&[_]) -> _) = match dialect {
                    Dialect::Kafka => (&self.slices, |slice| write_topics(slice, &[])),
                    Dialect::Packed => (&self.packed_slices, pack_topics),
                };
                let encode =
                    |slice: &[_]| Encoded::new::<UpdateMetadataRequest>(&write(slice), VERSION);
                let runs = slices.iter().map(|slice| cache.get(slice, encode));
                let nothing = MetadataChange::Partitions(Vec::new());
                UpdateMetadataRequest {
                    topic_states: List::of_encoded(runs.collect::<Result<_, _>>()?),
                    ..update_metadata::request(envelope, nodes, List::default(), &nothing)
                }
            }
            _ => {
                let brokers = self.nodes.get(nodes, |nodes| {
                    let brokers: Vec<_> = nodes.iter().map(write_node).collect();
                    Encoded::new::<UpdateMetadataRequest>(&brokers, VERSION)
                })?;
                update_metadata::request(envelope, nodes, List::of_encoded(vec![brokers]), change)
            }
        }))
    }
}

impl<S, T: Clone> EncodingCache<S, T> {
    /// Encodes under the lock, as all the brokers' senders ask at once.
    fn get(
        &self,
        source: &Arc<[S]>,
        encode: impl FnOnce(&[S]) -> Result<Encoded<T>, CodecError>,
    ) -> Result<Encoded<T>, CodecError> {
        if Arc::strong_count(source) == 1 && Arc::weak_count(source) == 0 {
            return encode(source);
        }
        let mut known = self.lock();
        let key = Arc::downgrade(source);
        if let Some((_, encoded)) = known.iter().rfind(|(other, _)| other.ptr_eq(&key)) {
            return Ok(encoded.clone());
        }
        if known.len() == MOST_REMEMBERED {
            known.pop_front();
        }
        let encoded = encode(source)?;
        known.push_back((key, encoded.clone()));
        Ok(encoded)
    }

    /// A weak reference keeps the whole allocation.
    fn forget_unused(&self) {
        self.lock().retain(|(source, _)| source.strong_count() > 0);
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Entry<S, T>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<S, T> Default for EncodingCache<S, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_shared_slice_is_encoded_once_and_forgotten_when_it_is_gone() {
        let (cache, encodings) = (EncodingCache::default(), Cell::new(0));
        let encode = |numbers: &[i32]| {
            encodings.set(encodings.get() + 1);
            Encoded::new::<UpdateMetadataRequest>(numbers, VERSION)
        };
        for number in 1..=3 {
            let slice: Arc<[i32]> = Arc::new([number]);
            let brokers = [Arc::clone(&slice), slice];
            let [first, second] = brokers.map(|own| cache.get(&own, encode).unwrap());
            assert_eq!((first, encodings.get()), (second, number));
            cache.forget_unused();
            assert!(cache.lock().is_empty());
        }
    }
}
