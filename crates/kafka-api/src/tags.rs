//! Every tagged field that Regent adds to Kafka's messages.
//!
//! A number is never reused and its type never changes, so nodes of different releases can meet.

use std::marker::PhantomData;

use wire::{CodecError, TagValue, Tags};

// On an order, and on its answer.
pub(crate) const SEQUENCE: Tag<u64> = Tag::new(10_000);
pub(crate) const ALL_TOPICS: Tag<Vec<String>> = Tag::new(10_001);
/// Also on a refusal for want of a role, where Kafka's response has no message.
pub(crate) const REASON: Tag<String> = Tag::new(10_002);
pub(crate) const COMPARE: Tag<u64> = Tag::new(10_003);
pub(crate) const IN_STEP: Tag<bool> = Tag::new(10_004);
pub(crate) const HELD_TOPICS: Tag<Vec<wire::Uuid>> = Tag::new(10_005);
/// One for each of the held topics.
pub(crate) const HELD_DIGESTS: Tag<Vec<u64>> = Tag::new(10_006);
pub(crate) const CONSISTENT: Tag<bool> = Tag::new(10_007);
/// With it, the live brokers are only those that are new or different.
pub(crate) const NODES_GONE: Tag<Vec<i32>> = Tag::new(10_008);
/// Also on a ControlledShutdown.
pub(crate) const CLUSTER: Tag<String> = Tag::new(10_009);
pub(crate) const ADDRESSEE: Tag<i32> = Tag::new(10_010);
/// One for each reclaimed replica, as in the next two.
pub(crate) const RECLAIMED_IDS: Tag<Vec<wire::Uuid>> = Tag::new(10_011);
pub(crate) const RECLAIMED_TOPICS: Tag<Vec<String>> = Tag::new(10_012);
pub(crate) const RECLAIMED_PARTITIONS: Tag<Vec<i32>> = Tag::new(10_013);
/// One for each of [`ALL_TOPICS`].
pub(crate) const TOPIC_SIZES: Tag<Vec<i32>> = Tag::new(10_014);
/// On the answer to an UpdateMetadata: the node reads [`PACKED`].
pub(crate) const READS_PACKED: Tag<bool> = Tag::new(10_015);
/// With [`COMPARE`] and [`NODES_GONE`]: the digest of the nodes that are left.
pub(crate) const COMPARE_NODES: Tag<u64> = Tag::new(10_016);
pub(crate) const LACKS_NODES: Tag<bool> = Tag::new(10_017);

// On a node.
pub(crate) const BROKER_EPOCH: Tag<i64> = Tag::new(10_100);
/// Names and addresses, in turn.
pub(crate) const ADDRESSES: Tag<Vec<String>> = Tag::new(10_101);
pub(crate) const CONTROLLER_ONLY: Tag<bool> = Tag::new(10_102);
pub(crate) const LEAVING: Tag<bool> = Tag::new(10_103);
pub(crate) const PROBES: Tag<bool> = Tag::new(10_104);
/// JSON.
pub(crate) const HANG: Tag<String> = Tag::new(10_105);
pub(crate) const BROKER_ONLY: Tag<bool> = Tag::new(10_106);
/// In bytes a second, as is the next.
pub(crate) const LEADER_RATE: Tag<u64> = Tag::new(10_107);
pub(crate) const FOLLOWER_RATE: Tag<u64> = Tag::new(10_108);

// On a topic.
pub(crate) const TOPIC_ID: Tag<wire::Uuid> = Tag::new(10_200);
/// For a topic with no partition to bear Kafka's mark of deletion.
pub(crate) const DELETED: Tag<bool> = Tag::new(10_201);
/// Partitions that follow its last one.
pub(crate) const PACKED: Tag<bytes::Bytes> = Tag::new(10_202);

// On a partition.
pub(crate) const ELIGIBLE: Tag<Vec<i32>> = Tag::new(10_300);
pub(crate) const FAILED: Tag<Vec<i32>> = Tag::new(10_301);
pub(crate) const MIN_ISR: Tag<u16> = Tag::new(10_302);
pub(crate) const UNCLEAN_EPOCH: Tag<i32> = Tag::new(10_303);
pub(crate) const UNCLEAN_LOG_END: Tag<i64> = Tag::new(10_304);
pub(crate) const ADDING: Tag<Vec<i32>> = Tag::new(10_305);
pub(crate) const REMOVING: Tag<Vec<i32>> = Tag::new(10_306);
pub(crate) const RECOVERING: Tag<bool> = Tag::new(10_307);
pub(crate) const PARTITION_EPOCH: Tag<i32> = Tag::new(10_308);
pub(crate) const REPORT_LOG: Tag<bool> = Tag::new(10_309);
pub(crate) const EXCLUSIVE: Tag<bool> = Tag::new(10_310);
pub(crate) const EXPECTS_RECORDS: Tag<bool> = Tag::new(10_311);
pub(crate) const ELECTED_LOG: (Tag<i64>, Tag<i32>) = (Tag::new(10_312), Tag::new(10_313));
pub(crate) const ALLOWS_UNCLEAN: Tag<bool> = Tag::new(10_314);
pub(crate) const RETENTION_MS: Tag<u64> = Tag::new(10_315);
pub(crate) const RETENTION_BYTES: Tag<u64> = Tag::new(10_316);
pub(crate) const SEGMENT_BYTES: Tag<u64> = Tag::new(10_317);
pub(crate) const SEGMENT_MS: Tag<u64> = Tag::new(10_318);
pub(crate) const MAX_MESSAGE_BYTES: Tag<u32> = Tag::new(10_319);
pub(crate) const KEYED: Tag<bool> = Tag::new(10_320);

// On a replica's result.
pub(crate) const BUSY: Tag<bool> = Tag::new(10_400);
pub(crate) const LOG_END: (Tag<i64>, Tag<i32>) = (Tag::new(10_401), Tag::new(10_402));
pub(crate) const EPOCH_SEEN: Tag<i32> = Tag::new(10_403);
pub(crate) const COMMITTED: Tag<i64> = Tag::new(10_404);
pub(crate) const LOST: Tag<bool> = Tag::new(10_405);
pub(crate) const REFUSED_CUT: Tag<i64> = Tag::new(10_406);
/// True if it has resigned, and false if its leadership has lapsed.
pub(crate) const STEPPED_DOWN: Tag<bool> = Tag::new(10_407);

// On a Metadata request.
pub(crate) const WANTS_EXTRAS: Tag<bool> = Tag::new(10_500);
pub(crate) const SEEN_VERSION: Tag<u64> = Tag::new(10_501);
pub(crate) const MAX_WAIT_MS: Tag<u32> = Tag::new(10_502);
pub(crate) const KNOWN_DIGEST: Tag<u64> = Tag::new(10_503);

// On a Metadata response.
pub(crate) const ANSWERED_BY: Tag<i32> = Tag::new(10_600);
/// Also on each partition, for the controller that last wrote it.
pub(crate) const CONTROLLER_EPOCH: Tag<i32> = Tag::new(10_601);
pub(crate) const VERSION: Tag<u64> = Tag::new(10_602);
pub(crate) const INCOMPLETE: Tag<bool> = Tag::new(10_603);
pub(crate) const STORE_AWAY: Tag<bool> = Tag::new(10_604);
/// If it is the [`KNOWN_DIGEST`], the topics are left out.
pub(crate) const DIGEST: Tag<u64> = Tag::new(10_605);

// On a request about settings.
pub(crate) const RELAYED: Tag<bool> = Tag::new(10_700);
/// On one setting in the response.
pub(crate) const IGNORED: Tag<bool> = Tag::new(10_701);

// On a plan that is started or described.
/// In bytes a second.
pub(crate) const THROTTLE: Tag<u64> = Tag::new(10_800);
/// In a plan's progress: it has moves that wait for the store to have room.
pub(crate) const WAITS_FOR_SPACE: Tag<bool> = Tag::new(10_801);

/// A tag's number, bound to the type of its value.
pub(crate) struct Tag<T> {
    number: u32,
    value: PhantomData<T>,
}

impl<T: TagValue + Default + PartialEq> Tag<T> {
    const fn new(number: u32) -> Self {
        Self { number, value: PhantomData }
    }

    /// Leaves out a value that is its type's default.
    pub(crate) fn write(self, tags: &mut Tags, value: T) {
        self.write_optional(tags, Some(value).filter(|value| *value != T::default()));
    }

    pub(crate) fn write_optional(self, tags: &mut Tags, value: Option<T>) {
        if let Some(value) = value {
            tags.set(self.number, &value);
        }
    }

    /// Takes an absent tag for its type's default.
    pub(crate) fn read(self, tags: &Tags) -> Result<T, CodecError> {
        self.read_optional(tags).map(Option::unwrap_or_default)
    }

    pub(crate) fn read_optional(self, tags: &Tags) -> Result<Option<T>, CodecError> {
        tags.get(self.number)
    }
}
