//! The table of APIs, and the traits that tie a message to its row.

use std::fmt;
use std::ops::RangeInclusive;

use bytes::Bytes;

use crate::codec::{Codec, Format, Reader, Writer};
use crate::{CodecError, Fault, MAX_REQUEST_ITEMS, messages};

/// The body of a request or a response.
pub trait Message:
    Codec + Clone + Default + fmt::Debug + PartialEq + Send + Sync + 'static
{
    /// The API that this message belongs to.
    const KEY: ApiKey;
    /// The versions that this crate can read and write.
    const VERSIONS: RangeInclusive<i16> = Self::KEY.versions();

    /// The body alone, without size or header.
    ///
    /// Fields that `version` lacks are left out, unless they are marked
    /// [essential](crate::messages).
    fn encode(&self, version: i16) -> Result<Bytes, CodecError> {
        Writer::encode(self, Self::KEY.format(version)?)
    }

    /// Reads a body. Records and tagged fields share `body`'s memory, and keep it alive.
    ///
    /// Bytes after the last field are ignored, as they are by Kafka's brokers.
    fn decode(body: &Bytes, version: i16) -> Result<Self, CodecError> {
        Self::read(&mut Reader::new(body, Self::KEY.format(version)?))
    }
}

/// A message that a client sends.
pub trait Request: Message {
    /// What the server answers with.
    type Response: Message;
}

/// An API, and the versions of it that a server offers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Api {
    /// Which API.
    pub key: ApiKey,
    /// The versions offered. Any beyond [`ApiKey::versions`] are ignored.
    pub versions: RangeInclusive<i16>,
}

impl Api {
    /// Every version of `R`.
    pub const fn of<R: Request>() -> Self {
        Self { key: R::KEY, versions: R::VERSIONS }
    }
}

macro_rules! apis {
    ($($name:ident = $code:literal, $versions:expr, flexible $flexible:literal,
       $request:ident => $response:ident;)*) => {
        /// An API that this crate speaks.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
        #[non_exhaustive]
        #[repr(i16)]
        pub enum ApiKey {
            $(
                #[doc = concat!("See [`messages::", stringify!($request), "`].")]
                $name = $code,
            )*
        }

        impl ApiKey {
            /// The API with this number, if this crate speaks it.
            pub const fn from_code(code: i16) -> Option<Self> {
                match code {
                    $($code => Some(Self::$name),)*
                    _ => None,
                }
            }

            /// The versions that this crate can read and write.
            pub const fn versions(self) -> RangeInclusive<i16> {
                match self {
                    $(Self::$name => $versions,)*
                }
            }

            /// The first version with compact lengths and tagged fields.
            pub(crate) const fn first_flexible(self) -> i16 {
                match self {
                    $(Self::$name => $flexible,)*
                }
            }
        }

        $(
            impl Message for messages::$request {
                const KEY: ApiKey = ApiKey::$name;
            }

            impl Message for messages::$response {
                const KEY: ApiKey = ApiKey::$name;
            }

            impl Request for messages::$request {
                type Response = messages::$response;
            }
        )*

        #[cfg(any(test, feature = "fuzzing"))]
        pub(crate) const SUBJECTS: &[[crate::fuzzing::Subject; 2]] = &[$([
            crate::fuzzing::Subject::of::<messages::$request>(),
            crate::fuzzing::Subject::of::<messages::$response>(),
        ]),*];
    };
}

apis! {
    Produce = 0, 3..=9, flexible 9, ProduceRequest => ProduceResponse;
    Fetch = 1, 4..=12, flexible 12, FetchRequest => FetchResponse;
    ListOffsets = 2, 1..=7, flexible 6, ListOffsetsRequest => ListOffsetsResponse;
    Metadata = 3, 0..=12, flexible 9, MetadataRequest => MetadataResponse;
    LeaderAndIsr = 4, 4..=7, flexible 4, LeaderAndIsrRequest => LeaderAndIsrResponse;
    StopReplica = 5, 3..=4, flexible 2, StopReplicaRequest => StopReplicaResponse;
    UpdateMetadata = 6, 6..=8, flexible 6, UpdateMetadataRequest => UpdateMetadataResponse;
    ControlledShutdown = 7, 0..=3, flexible 3,
        ControlledShutdownRequest => ControlledShutdownResponse;
    FindCoordinator = 10, 0..=4, flexible 3, FindCoordinatorRequest => FindCoordinatorResponse;
    ListGroups = 16, 0..=5, flexible 3, ListGroupsRequest => ListGroupsResponse;
    ApiVersions = 18, 0..=4, flexible 3, ApiVersionsRequest => ApiVersionsResponse;
    CreateTopics = 19, 0..=7, flexible 5, CreateTopicsRequest => CreateTopicsResponse;
    DeleteTopics = 20, 0..=6, flexible 4, DeleteTopicsRequest => DeleteTopicsResponse;
    InitProducerId = 22, 0..=4, flexible 2, InitProducerIdRequest => InitProducerIdResponse;
    OffsetForLeaderEpoch = 23, 2..=4, flexible 4,
        OffsetForLeaderEpochRequest => OffsetForLeaderEpochResponse;
    DescribeConfigs = 32, 0..=4, flexible 4, DescribeConfigsRequest => DescribeConfigsResponse;
    AlterConfigs = 33, 0..=2, flexible 2, AlterConfigsRequest => AlterConfigsResponse;
    DescribeLogDirs = 35, 0..=4, flexible 2, DescribeLogDirsRequest => DescribeLogDirsResponse;
    CreatePartitions = 37, 0..=3, flexible 2, CreatePartitionsRequest => CreatePartitionsResponse;
    ElectLeaders = 43, 0..=2, flexible 2, ElectLeadersRequest => ElectLeadersResponse;
    IncrementalAlterConfigs = 44, 0..=1, flexible 1,
        IncrementalAlterConfigsRequest => IncrementalAlterConfigsResponse;
    AlterPartitionReassignments = 45, 0..=0, flexible 0,
        AlterPartitionReassignmentsRequest => AlterPartitionReassignmentsResponse;
    ListPartitionReassignments = 46, 0..=0, flexible 0,
        ListPartitionReassignmentsRequest => ListPartitionReassignmentsResponse;
    AlterPartition = 56, 0..=3, flexible 0, AlterPartitionRequest => AlterPartitionResponse;
    DescribeCluster = 60, 0..=1, flexible 0, DescribeClusterRequest => DescribeClusterResponse;
    ListTransactions = 66, 0..=1, flexible 0, ListTransactionsRequest => ListTransactionsResponse;
    AllocateProducerIds = 67, 0..=0, flexible 0,
        AllocateProducerIdsRequest => AllocateProducerIdsResponse;
    Inspect = 10000, 0..=0, flexible 0, InspectRequest => InspectResponse;
    Balance = 10001, 0..=0, flexible 0, BalanceRequest => BalanceResponse;
    Probe = 10002, 0..=0, flexible 0, ProbeRequest => ProbeResponse;
    Submit = 10003, 0..=0, flexible 0, SubmitRequest => SubmitResponse;
    CopySnapshot = 10004, 0..=0, flexible 0, CopySnapshotRequest => CopySnapshotResponse;
    Manage = 10005, 0..=0, flexible 0, ManageRequest => ManageResponse;
}

impl ApiKey {
    /// The number that stands for this API on the wire.
    pub const fn code(self) -> i16 {
        self as i16
    }

    /// The most entries that the arrays of one request may have together.
    pub const fn max_items(self) -> usize {
        match self {
            // Their senders cannot split these, so only memory limits them.
            Self::LeaderAndIsr
            | Self::UpdateMetadata
            | Self::AlterPartition
            | Self::ListPartitionReassignments
            | Self::Balance => usize::MAX,
            _ => MAX_REQUEST_ITEMS,
        }
    }

    /// The part of `offered` that this crate speaks. It may be empty.
    pub(crate) fn common_versions(self, offered: &RangeInclusive<i16>) -> RangeInclusive<i16> {
        let ours = self.versions();
        *ours.start().max(offered.start())..=*ours.end().min(offered.end())
    }

    pub(crate) fn format(self, version: i16) -> Result<Format, Fault> {
        if !self.versions().contains(&version) {
            return Err(Fault::UnsupportedVersion { api: self, version });
        }
        Ok(Format::new(version, version >= self.first_flexible()))
    }
}
