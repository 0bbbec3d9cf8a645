//! The codec's limits and edge cases.

use bytes::Bytes;
use wire::messages::*;
use wire::{ApiKey, ErrorCode, Fault, Message, Tags, Uuid};

fn fault<M: Message>(bytes: &[u8], version: i16) -> Option<Fault> {
    M::decode(&Bytes::copy_from_slice(bytes), version).err().map(|error| error.fault)
}

#[test]
fn tiny_frames_that_declare_huge_lengths_are_refused() {
    let one_partition = b"\0\0\x01\0\0\0\0\x02\x02t\x02\0\0\0\0";
    let faults = [
        ("array", fault::<MetadataRequest>(b"\x7f\xff\xff\xff", 1)),
        ("compact array", fault::<MetadataRequest>(b"\xff\xff\xff\xff\x0f", 9)),
        ("string", fault::<FindCoordinatorRequest>(b"\x7f\xffa", 0)),
        ("compact string", fault::<FindCoordinatorRequest>(b"\xff\xff\xff\xff\x0fa", 3)),
        (
            "records",
            fault::<ProduceRequest>(&[one_partition, &b"\xff\xff\xff\x7f"[..]].concat(), 9),
        ),
        ("tag count", fault::<UpdateMetadataResponse>(b"\0\0\xff\xff\xff\xff\x0f", 8)),
        ("tag size", fault::<UpdateMetadataResponse>(b"\0\0\x01\x05\xff\xff\xff\xff\x0f", 8)),
    ];
    for (case, fault) in faults {
        assert_eq!(fault, Some(Fault::Truncated), "{case}");
    }
}

#[test]
fn malformed_values_are_told_apart() {
    assert_eq!(fault::<MetadataRequest>(b"\xff\xff\xff\xfe", 1), Some(Fault::BadNumber));
    assert_eq!(fault::<MetadataRequest>(b"\xff\xff\xff\xff\x1f", 9), Some(Fault::BadNumber));
    assert_eq!(fault::<MetadataRequest>(b"\x80\x80\x80\x80\x80\0", 9), Some(Fault::BadNumber));
    assert_eq!(fault::<MetadataRequest>(b"\xff\xff\xff\xff", 0), Some(Fault::Null));
    assert_eq!(fault::<MetadataRequest>(b"\xff\xff\xff\xff", 1), None);
    assert_eq!(fault::<FindCoordinatorRequest>(b"\xff\xff", 0), Some(Fault::Null));
    assert_eq!(fault::<FindCoordinatorRequest>(b"\0\x01\xff", 0), Some(Fault::NotUtf8));
    assert_eq!(fault::<UpdateMetadataResponse>(b"\0\0\x02\x05\0\x05\0", 8), Some(Fault::TagOrder));
}

#[test]
fn bytes_after_the_last_field_are_ignored() {
    assert_eq!(fault::<MetadataRequest>(b"\0\0\0\0\x01\0\0", 12), None);
}

#[test]
fn a_flood_of_tiny_items_exceeds_the_budget() {
    let request = |key: &str| FindCoordinatorRequest {
        coordinator_keys: vec![key.to_owned(); 50_000],
        ..Default::default()
    };
    let fault_with = |key| fault::<FindCoordinatorRequest>(&request(key).encode(4).unwrap(), 4);
    assert_eq!(fault_with(""), Some(Fault::OverBudget));
    assert_eq!(fault_with("g1"), None);
}

#[test]
fn a_hundred_thousand_of_the_smallest_topics_fit_the_budget() {
    let topic = |index| LeaderAndIsrTopicState {
        topic_name: format!("{index}"),
        partition_states: vec![LeaderAndIsrPartitionState {
            leader: index,
            isr: vec![index],
            replicas: vec![index],
            ..Default::default()
        }],
        ..Default::default()
    };
    let topic_states = (0..100_000).map(topic).collect();
    let request = LeaderAndIsrRequest { topic_states, ..Default::default() };
    assert_eq!(LeaderAndIsrRequest::decode(&request.encode(4).unwrap(), 4), Ok(request));
}

#[test]
fn decoded_records_share_the_frame() {
    let records = Some(Bytes::from("a batch"));
    let partition_data = vec![PartitionProduceData { records, ..Default::default() }];
    let topic_data = vec![TopicProduceData { partition_data, ..Default::default() }];
    let body = ProduceRequest { topic_data, ..Default::default() }.encode(9).unwrap();

    let decoded = ProduceRequest::decode(&body, 9).unwrap();
    let records = decoded.topic_data[0].partition_data[0].records.as_ref().unwrap();
    assert_eq!(records, "a batch");
    assert!(body.as_ptr_range().contains(&records.as_ptr()));
}

#[test]
fn an_old_version_leaves_out_what_it_lacks_unless_that_is_essential() {
    let mut request =
        ControlledShutdownRequest { broker_id: 1, broker_epoch: 9, ..Default::default() };
    request.tags.set(10_000, &true);
    assert_eq!(request.encode(1).unwrap(), &b"\0\0\0\x01"[..]);

    let dry_run = CreateTopicsRequest { validate_only: true, ..Default::default() };
    assert_eq!(
        dry_run.encode(0).unwrap_err().to_string(),
        "CreateTopicsRequest.validate_only is set, but this version cannot carry it; \
         use a newer one"
    );
}

#[test]
fn what_has_no_wire_form_is_refused() {
    let all_topics = MetadataRequest { topics: None, ..Default::default() };
    assert_eq!(all_topics.encode(0).unwrap_err().fault, Fault::Null);
    assert_eq!(
        all_topics.encode(13).unwrap_err().fault,
        Fault::UnsupportedVersion { api: ApiKey::Metadata, version: 13 }
    );

    let topics = vec![CreatableTopic { name: "n".repeat(1 << 15), ..Default::default() }];
    let error = CreateTopicsRequest { topics, ..Default::default() }.encode(4).unwrap_err();
    assert_eq!((error.field, error.fault), (Some("CreatableTopic.name"), Fault::TooLong));
}

#[test]
fn a_compact_string_is_no_longer_than_kafka_takes() {
    let request = |len| FindCoordinatorRequest { key: "k".repeat(len), ..Default::default() };
    assert_eq!(fault::<FindCoordinatorRequest>(&request(32_767).encode(3).unwrap(), 3), None);
    assert_eq!(request(32_768).encode(3).unwrap_err().fault, Fault::TooLong);
    let too_long = [&b"\x81\x80\x02"[..], &vec![b'k'; 32_768], b"\0\0"].concat();
    assert_eq!(fault::<FindCoordinatorRequest>(&too_long, 3), Some(Fault::TooLong));

    let (mut tags, text) = (Tags::default(), "k".repeat(32_768));
    tags.set(10_000, &text);
    assert_eq!(tags.get(10_000), Ok(Some(text)));
}

#[test]
fn tags_keep_their_types_across_the_wire() {
    let names = vec![vec!["a".to_owned()], vec![]];
    let mut sent = UpdateMetadataResponse::default();
    sent.tags.set(u32::MAX, &names);
    sent.tags.set(7, &1_i64);
    sent.tags.set(300, &Uuid([3; 16]));
    sent.tags.set(7, &-2_i64);

    let mut tags = UpdateMetadataResponse::decode(&sent.encode(8).unwrap(), 8).unwrap().tags;
    assert_eq!(tags.get(u32::MAX), Ok(Some(names)));
    assert_eq!(tags.get(300), Ok(Some(Uuid([3; 16]))));
    assert_eq!(tags.get(7), Ok(Some(-2_i64)));
    assert_eq!(tags.get::<i32>(7).unwrap_err().fault, Fault::TagTooLong);
    assert_eq!(tags.get::<Uuid>(7).unwrap_err().fault, Fault::Truncated);
    for tag in [7, 300, u32::MAX] {
        assert!(tags.remove(tag).is_some());
    }
    assert_eq!(tags, Tags::default());
}

#[test]
fn error_codes_print_their_names() {
    assert_eq!(ErrorCode(41).to_string(), "NOT_CONTROLLER");
    assert_eq!(ErrorCode(999).to_string(), "error code 999");
}
