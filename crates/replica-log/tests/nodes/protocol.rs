use std::fs::File;

use bytes::Bytes;
use cluster::wire::messages::{
    FetchPartition, FetchPartitionData, FetchRequest, FetchTopic, ListOffsetsPartition,
    ListOffsetsRequest, ListOffsetsTopic, OffsetForLeaderEpochRequest, OffsetForLeaderPartition,
    OffsetForLeaderTopic, PartitionProduceData, ProduceRequest, TopicProduceData,
};
use cluster::{ErrorCode, Records};
use replica_log::ReplicaLog;

use crate::rig::{Rig, TOPIC, patiently};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

fn write(topic: &str, acks: i16, records: &Bytes) -> ProduceRequest {
    let data = PartitionProduceData { records: Some(records.clone()), ..Default::default() };
    let topic =
        TopicProduceData { name: topic.into(), partition_data: vec![data], ..Default::default() };
    ProduceRequest { acks, timeout_ms: 60_000, topic_data: vec![topic], ..Default::default() }
}

async fn produce(rig: &Rig, id: i32, request: ProduceRequest) -> Result<i64, ErrorCode> {
    let answer = &rig.call(id, &request).await.responses[0].partition_responses[0];
    if answer.error_code.is_error() { Err(answer.error_code) } else { Ok(answer.base_offset) }
}

fn read(fetch_offset: i64) -> FetchRequest {
    let asked = FetchPartition { fetch_offset, partition_max_bytes: 1, ..Default::default() };
    let topic = FetchTopic { topic: TOPIC.into(), partitions: vec![asked], ..Default::default() };
    FetchRequest { topics: vec![topic], ..Default::default() }
}

async fn fetch(rig: &Rig, id: i32, request: FetchRequest) -> FetchPartitionData {
    rig.call(id, &request).await.responses.remove(0).partitions.remove(0)
}

async fn offset_at(rig: &Rig, id: i32, timestamp: i64) -> Result<i64, ErrorCode> {
    let partitions = vec![ListOffsetsPartition { timestamp, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: TOPIC.into(), partitions, ..Default::default() }];
    let request = ListOffsetsRequest { replica_id: -1, topics, ..Default::default() };
    let answer = &rig.call(id, &request).await.topics[0].partitions[0];
    if answer.error_code.is_error() { Err(answer.error_code) } else { Ok(answer.offset) }
}

/// Commits one record at offset 0, and returns its batch, to be produced again.
async fn first_batch(rig: &Rig) -> Bytes {
    rig.produce(&["a"]).await;
    rig.until(|_| true).await;
    fetch(rig, 1, read(0)).await.records.unwrap()
}

#[tokio::test]
async fn a_refused_write_says_why_and_leaves_no_trace() {
    let rig = Rig::with_topic(2, &[]).await;
    let good = first_batch(&rig).await;
    let flipped = [&good[..good.len() - 1], &[1]].concat().into();
    let transactional = Some("t".to_owned());
    let cases = [
        (2, write(TOPIC, -1, &good), ErrorCode::NOT_LEADER_OR_FOLLOWER),
        (1, write("other", -1, &good), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (1, write(TOPIC, 2, &good), ErrorCode::INVALID_REQUIRED_ACKS),
        (1, write(TOPIC, -1, &flipped), ErrorCode::CORRUPT_MESSAGE),
        (1, write(TOPIC, -1, &vec![0; 2 << 20].into()), ErrorCode::MESSAGE_TOO_LARGE),
        (
            1,
            ProduceRequest { transactional_id: transactional, ..write(TOPIC, -1, &good) },
            ErrorCode::UNSUPPORTED_FOR_MESSAGE_FORMAT,
        ),
    ];
    for (id, request, code) in cases {
        assert_eq!(produce(&rig, id, request).await, Err(code));
    }
    assert_eq!(produce(&rig, 1, write(TOPIC, -1, &good)).await, Ok(1));
}

#[tokio::test]
async fn unanswered_writes_keep_their_order_and_a_failed_one_ends_the_connection() {
    let rig = Rig::with_topic(1, &[]).await;
    let a = first_batch(&rig).await;
    rig.produce(&["b"]).await;
    let b = fetch(&rig, 1, read(1)).await.records.unwrap();

    let mut connection = rig.connect(1).await;
    for batch in [&a, &b].repeat(100) {
        connection.send(&write(TOPIC, 0, batch), 9).await.unwrap();
    }
    let last = connection.call(&write(TOPIC, 1, &a), 9).await.unwrap();
    assert_eq!(last.responses[0].partition_responses[0].base_offset, 202);
    assert_eq!(rig.values().await.concat(), "ab".repeat(101) + "a");

    connection.send(&write("other", 0, &a), 9).await.unwrap();
    patiently("the connection to end", connection.closed()).await;
}

#[tokio::test]
async fn a_fetch_checks_its_offset_and_epoch_and_waits_for_news() {
    let mut rig = Rig::with_topic(2, &[]).await;
    let batch = first_batch(&rig).await;
    assert_eq!(fetch(&rig, 1, read(2)).await.error_code, ErrorCode::OFFSET_OUT_OF_RANGE);
    assert_eq!(fetch(&rig, 2, read(0)).await.error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
    let without_token = FetchRequest { replica_id: 2, ..read(0) };
    assert_eq!(fetch(&rig, 1, without_token).await.error_code, ErrorCode::INVALID_REQUEST);
    assert_eq!(offset_at(&rig, 1, 0).await, Ok(0));
    assert_eq!(offset_at(&rig, 1, i64::MAX).await, Ok(-1));

    let waiting = FetchRequest { min_bytes: 1, max_wait_ms: 60_000, ..read(1) };
    let (news, _) = tokio::join!(fetch(&rig, 1, waiting), rig.produce(&["b"]));
    assert_eq!((news.high_watermark, news.records.unwrap().len()), (2, batch.len()));

    rig.crash(1).await;
    rig.produce(&["c"]).await;
    let epoch = rig.until_isr(1).await.leader_epoch.0;
    let codes = [ErrorCode::FENCED_LEADER_EPOCH, ErrorCode::NONE, ErrorCode::UNKNOWN_LEADER_EPOCH];
    for (epoch, code) in (epoch - 1..).zip(codes) {
        let mut request = read(0);
        request.topics[0].partitions[0].current_leader_epoch = epoch;
        assert_eq!(fetch(&rig, 2, request).await.error_code, code);
    }

    let asked = |leader_epoch| OffsetForLeaderPartition { leader_epoch, ..Default::default() };
    let partitions = [0, epoch, epoch + 1].map(asked).into();
    let topic = OffsetForLeaderTopic { topic: TOPIC.into(), partitions, ..Default::default() };
    let request = OffsetForLeaderEpochRequest { topics: vec![topic], ..Default::default() };
    let answers = rig.call(2, &request).await.topics.remove(0).partitions;
    let ends: Vec<_> = answers.iter().map(|it| (it.leader_epoch, it.end_offset)).collect();
    assert_eq!(ends, [(0, 2), (epoch, 3), (-1, -1)]);
}

#[tokio::test]
async fn under_the_minimum_nothing_is_written_and_the_end_never_falls() {
    let mut rig = Rig::with_topic(2, &[("min.insync.replicas", "2")]).await;
    let batch = first_batch(&rig).await;
    rig.crash(2).await;
    rig.until_isr(1).await;
    let refused = produce(&rig, 1, write(TOPIC, -1, &batch)).await;
    assert_eq!(refused, Err(ErrorCode::NOT_ENOUGH_REPLICAS));
    assert_eq!(offset_at(&rig, 1, LATEST).await, Ok(1));

    // Back alone and without its note of it, the leader cannot tell what was committed.
    rig.crash(1).await;
    std::fs::write(rig.replica_folders(1)[0].join("committed"), "").unwrap();
    rig.start(1).await;
    patiently("the leader", async { while offset_at(&rig, 1, EARLIEST).await != Ok(0) {} }).await;
    assert_eq!(offset_at(&rig, 1, LATEST).await, Err(ErrorCode::OFFSET_NOT_AVAILABLE));
    let answer = fetch(&rig, 1, read(0)).await;
    assert_eq!((answer.high_watermark, answer.records), (-1, Some(Bytes::new())));

    rig.start(2).await;
    assert_eq!(rig.produce(&["b"]).await, 1);
    assert_eq!(offset_at(&rig, 1, LATEST).await, Ok(2));
}

#[tokio::test]
async fn what_a_silent_follower_lacks_is_neither_acknowledged_at_acks_all_nor_shown() {
    let mut rig = Rig::with_topic(
        2,
        &[("session.timeout.ms", "600000"), ("crash.detection.enable", "false")],
    )
    .await;
    let batch = first_batch(&rig).await;
    rig.kill(2).await;
    assert_eq!(produce(&rig, 1, write(TOPIC, 1, &batch)).await, Ok(1));
    let hasty = ProduceRequest { timeout_ms: 50, ..write(TOPIC, -1, &batch) };
    assert_eq!(produce(&rig, 1, hasty).await, Err(ErrorCode::REQUEST_TIMED_OUT));
    assert_eq!(rig.values().await, ["a"]);
    assert_eq!(offset_at(&rig, 1, LATEST).await, Ok(1));
}

#[tokio::test]
async fn a_request_reads_each_partition_once() {
    let rig = Rig::with_topic(1, &[]).await;
    first_batch(&rig).await;
    let mut request = read(0);
    request.topics.push(request.topics[0].clone());
    let answers = rig.call(1, &request).await.responses;
    let codes: Vec<_> = answers.iter().map(|topic| topic.partitions[0].error_code).collect();
    assert_eq!(codes, [ErrorCode::NONE, ErrorCode::INVALID_REQUEST]);

    let partitions = vec![ListOffsetsPartition::default(); 2];
    let topics = vec![ListOffsetsTopic { name: TOPIC.into(), partitions, ..Default::default() }];
    let request = ListOffsetsRequest { topics, ..Default::default() };
    let answers = rig.call(1, &request).await.topics.remove(0).partitions;
    assert_eq!(answers.iter().map(|it| it.error_code).collect::<Vec<_>>(), codes);
}

#[tokio::test]
async fn records_that_a_fetch_finds_missing_are_a_loss_at_the_next_start() {
    let mut rig = Rig::with_topic(1, &[]).await;
    let batch = first_batch(&rig).await;
    let segment = rig.replica_folders(1)[0].join("00000000000000000000.log");
    File::options().write(true).open(segment).unwrap().set_len(30).unwrap();
    let first_error = async {
        loop {
            // For a moment it is still served from memory.
            match fetch(&rig, 1, read(0)).await {
                answer if answer.error_code.is_error() => return answer.error_code,
                answer => assert_eq!(answer.records.as_ref(), Some(&batch)),
            }
        }
    };
    assert_eq!(patiently("the error", first_error).await, ErrorCode::KAFKA_STORAGE_ERROR);

    rig.kill(1).await;
    let log = ReplicaLog::open(rig.folder(1)).unwrap();
    assert_eq!((log.records(), log.damaged().len()), (Records::Intact, 1));
}
