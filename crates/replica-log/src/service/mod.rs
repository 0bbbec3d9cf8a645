//! Kafka's data requests. This runs on `cluster`'s threads, so it only queues and waits.

mod fetch;
mod offsets;
mod produce;
mod producer_ids;
mod unsupported;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use cluster::ErrorCode;
use cluster::wire::messages::{
    FetchRequest, FindCoordinatorRequest, InitProducerIdRequest, OffsetForLeaderEpochRequest,
    ProduceRequest,
};
use cluster::wire::{Api, ApiKey, CodecError, Incoming, Reply, Service};
use replication::log::Replicas;
use tokio::sync::Semaphore;

use crate::leaders::Leaders;

/// No request waits for longer, whatever it asks for.
const LONGEST_WAIT: Duration = Duration::from_mins(1);

pub(crate) struct LogService {
    leaders: Leaders,
    answers: Arc<Semaphore>,
    unsynced_bytes: Arc<Semaphore>,
}

impl LogService {
    pub(crate) fn new(replicas: Replicas) -> Self {
        Self {
            leaders: Leaders(replicas),
            answers: Arc::new(Semaphore::new(fetch::ANSWERS_AT_ONCE)),
            unsynced_bytes: Arc::new(Semaphore::new(produce::MOST_UNSYNCED_BYTES)),
        }
    }
}

impl Service for LogService {
    fn apis(&self) -> Vec<Api> {
        let own = [
            Api::of::<ProduceRequest>(),
            // Version 7 asks for the record with the highest timestamp, which is not indexed.
            Api { key: ApiKey::ListOffsets, versions: 1..=6 },
            Api::of::<OffsetForLeaderEpochRequest>(),
            Api::of::<InitProducerIdRequest>(),
            // Offered only to be refused. Some clients would otherwise wait for a node that has it.
            Api::of::<FindCoordinatorRequest>(),
        ];
        self.leaders.0.apis().into_iter().chain(own).collect()
    }

    async fn handle(&self, incoming: Incoming) -> Result<Reply, CodecError> {
        let (leaders, responder) = (&self.leaders, incoming.responder());
        let version = incoming.header().api_version;
        Ok(match incoming.header().api_key {
            ApiKey::Produce => {
                produce::start(leaders, &self.unsynced_bytes, incoming.decode()?, responder).await
            }
            ApiKey::Fetch => match incoming.decode::<FetchRequest>()? {
                request if request.replica_id >= 0 => leaders.0.serve_follower(&incoming, request),
                request => fetch::start(leaders, request, responder, Arc::clone(&self.answers)),
            },
            ApiKey::ListOffsets => {
                responder.reply(&offsets::list(leaders, incoming.decode()?, version).await)
            }
            ApiKey::OffsetForLeaderEpoch => {
                responder.reply(&offsets::epoch_ends(leaders, incoming.decode()?))
            }
            ApiKey::FindCoordinator => {
                unsupported::refuse(&incoming, unsupported::find_coordinator(incoming.decode()?))
            }
            ApiKey::InitProducerId => producer_ids::give_out(&incoming, &incoming.decode()?),
            _ => return leaders.0.handle(incoming).await,
        })
    }
}

/// The partitions that a request has named. One that is named again would be read again.
#[derive(Default)]
struct Named(HashMap<String, HashSet<i32>>);

impl Named {
    /// A check of one topic's partitions, which refuses all but the first mention of each.
    fn of(&mut self, topic: &str) -> impl FnMut(i32) -> Result<(), ErrorCode> + use<'_> {
        let named = self.0.entry(topic.to_owned()).or_default();
        |partition| named.insert(partition).then_some(()).ok_or(ErrorCode::INVALID_REQUEST)
    }
}

fn wait_of(millis: i32) -> Duration {
    Duration::from_millis(millis.try_into().unwrap_or(0)).min(LONGEST_WAIT)
}
