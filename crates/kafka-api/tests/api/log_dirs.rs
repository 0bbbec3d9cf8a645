use std::future::pending;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use controller_proto::{MetadataChange, NodeInfo};
use kafka_api::{Admin, ErrorCode, LogDirsError};
use node_core::Metadata;
use replica_fsm::BrokerId;
use tokio::net::TcpListener;
use wire::messages::*;
use wire::{Api, ApiKey, CodecError, Incoming, Limits, Reply, Service};

use crate::support::{at, node, partition, replicas};

#[derive(Clone)]
enum Broker {
    /// Each replica that it is asked about has 1000 bytes, and lags by its number less one.
    Answers(RangeInclusive<i16>),
    Refuses,
    NeverAnswers,
    HasNoLog,
}

impl Service for Broker {
    fn apis(&self) -> Vec<Api> {
        let key = ApiKey::DescribeLogDirs;
        match self {
            Self::HasNoLog => Vec::new(),
            Self::Answers(versions) => vec![Api { key, versions: versions.clone() }],
            Self::Refuses | Self::NeverAnswers => vec![Api { key, versions: key.versions() }],
        }
    }

    async fn handle(&self, incoming: Incoming) -> Result<Reply, CodecError> {
        let mut response = DescribeLogDirsResponse::default();
        match self {
            Self::Answers(_) => response.results = folders(incoming.decode()?),
            Self::Refuses => response.error_code = ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
            Self::NeverAnswers | Self::HasNoLog => pending().await,
        }
        Ok(incoming.reply(&response))
    }
}

fn folders(request: DescribeLogDirsRequest) -> Vec<DescribeLogDirsResult> {
    let with_future_copy = |partition_index: i32| {
        [(1000, false), (5, true)].map(|(partition_size, is_future_key)| DescribeLogDirsPartition {
            partition_index,
            partition_size,
            offset_lag: i64::from(partition_index) - 1,
            is_future_key,
            ..Default::default()
        })
    };
    let topics = request.topics.unwrap().into_iter().map(|asked| DescribeLogDirsTopic {
        name: asked.topic,
        partitions: asked.partitions.into_iter().flat_map(with_future_copy).collect(),
        ..Default::default()
    });
    let sound = DescribeLogDirsResult {
        log_dir: "/data".into(),
        topics: topics.collect(),
        total_bytes: 90,
        usable_bytes: 40,
        ..Default::default()
    };
    let error_code = ErrorCode::KAFKA_STORAGE_ERROR;
    vec![sound, DescribeLogDirsResult { error_code, ..Default::default() }]
}

async fn start(id: i32, broker: Broker) -> NodeInfo {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let info = node(id, listener.local_addr().unwrap().port());
    tokio::spawn(wire::serve(listener, broker, Limits::default()));
    info
}

fn metadata(nodes: &[NodeInfo], lists: &[&[i32]]) -> Metadata {
    let partitions = (0..).zip(lists).map(|(index, list)| {
        let mut info = partition("t", index, 1, 0);
        info.assignment = replicas(list);
        info
    });
    let mut metadata = Metadata::default();
    metadata.update(nodes, &MetadataChange::Partitions(vec![partitions.collect()]));
    metadata
}

#[tokio::test]
async fn each_broker_is_asked_about_its_own_replicas_in_a_version_that_it_speaks() {
    let nodes = [start(1, Broker::Answers(0..=4)).await, start(2, Broker::Answers(0..=1)).await];
    let metadata = metadata(&nodes, &[&[1], &[1, 2], &[2]]);
    let found = Admin::new([]).log_dirs(&metadata, metadata.partitions()).await;
    let dirs = |id| found[&BrokerId(id)].as_ref().unwrap();
    let logs = |id| {
        let replicas = dirs(id)[0].replicas.iter();
        replicas.map(|(name, log)| (name.clone(), log.size_bytes, log.lag)).collect::<Vec<_>>()
    };
    assert_eq!(logs(1), [(at("t", 0), Some(1000), None), (at("t", 1), Some(1000), Some(0))]);
    assert_eq!(logs(2), [(at("t", 1), Some(1000), Some(0)), (at("t", 2), Some(1000), Some(1))]);
    let (new, old) = (&dirs(1)[0], &dirs(2)[0]);
    assert_eq!((&*new.path, new.total_bytes, new.usable_bytes), ("/data", Some(90), Some(40)));
    assert_eq!((old.total_bytes, old.usable_bytes), (None, None));
    assert_eq!((new.has_failed, dirs(1)[1].has_failed), (false, true));
}

#[tokio::test]
async fn a_broker_that_does_not_tell_spoils_no_other_and_is_not_waited_for_long() {
    let never_accepts = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let nodes = [
        start(1, Broker::Answers(0..=4)).await,
        start(2, Broker::HasNoLog).await,
        start(3, Broker::Refuses).await,
        start(4, Broker::NeverAnswers).await,
        node(5, never_accepts.local_addr().unwrap().port()),
    ];
    let metadata = metadata(&nodes, &[&[1, 2, 3, 4, 5, 6]]);
    let (admin, began) = (Admin::new([]).with_patience(Duration::from_secs(1)), Instant::now());
    let found = admin.log_dirs(&metadata, metadata.partitions()).await;
    assert!(began.elapsed() < Duration::from_secs(10));
    let errors: Vec<_> = found.into_values().map(Result::err).collect();
    assert!(
        matches!(
            errors[..],
            [
                None,
                Some(LogDirsError::NotServed),
                Some(LogDirsError::Refused(ErrorCode::CLUSTER_AUTHORIZATION_FAILED)),
                Some(LogDirsError::Unanswered(_)),
                Some(LogDirsError::Unanswered(_)),
                Some(LogDirsError::Down),
            ]
        ),
        "{errors:?}"
    );
}
