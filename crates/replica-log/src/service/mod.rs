//! Kafka's data requests. This runs on `cluster`'s threads, so it only queues and waits.

mod fetch;
mod offsets;
mod produce;
mod unsupported;

use std::sync::Arc;
use std::time::Duration;

use cluster::wire::messages::{
    FetchRequest, FindCoordinatorRequest, InitProducerIdRequest, OffsetForLeaderEpochRequest,
    ProduceRequest,
};
use cluster::wire::{Api, ApiKey, CodecError, Incoming, Reply, Service};

use crate::leader::Leaders;

/// No request waits for longer, whatever it asks for.
const LONGEST_WAIT: Duration = Duration::from_mins(1);

pub(crate) struct LogService {
    leaders: Arc<Leaders>,
}

impl LogService {
    pub(crate) fn new(leaders: Arc<Leaders>) -> Self {
        Self { leaders }
    }
}

impl Service for LogService {
    fn apis(&self) -> Vec<Api> {
        vec![
            Api::of::<ProduceRequest>(),
            Api::of::<FetchRequest>(),
            // Version 7 asks for the record with the highest timestamp, which is not indexed.
            Api { key: ApiKey::ListOffsets, versions: 1..=6 },
            Api::of::<OffsetForLeaderEpochRequest>(),
            // Offered only to be refused. Some clients would otherwise wait for a node that has them.
            Api::of::<FindCoordinatorRequest>(),
            Api::of::<InitProducerIdRequest>(),
        ]
    }

    async fn handle(&self, incoming: Incoming) -> Result<Reply, CodecError> {
        let (leaders, responder) = (&*self.leaders, incoming.responder());
        let version = incoming.header().api_version;
        Ok(match incoming.header().api_key {
            ApiKey::Produce => produce::start(leaders, incoming.decode()?, responder).await,
            ApiKey::Fetch => fetch::start(leaders, incoming.decode()?, responder),
            ApiKey::ListOffsets => {
                responder.reply(&offsets::list(leaders, incoming.decode()?, version).await)
            }
            ApiKey::OffsetForLeaderEpoch => {
                responder.reply(&offsets::epoch_ends(leaders, incoming.decode()?))
            }
            ApiKey::FindCoordinator => {
                responder.reply(&unsupported::find_coordinator(incoming.decode()?))
            }
            ApiKey::InitProducerId => responder.reply(&unsupported::init_producer_id()),
            other => Reply::close(format!("the log does not serve {other}")),
        })
    }
}

fn wait_of(millis: i32) -> Duration {
    Duration::from_millis(millis.try_into().unwrap_or(0)).min(LONGEST_WAIT)
}
