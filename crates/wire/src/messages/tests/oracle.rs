//! Holds the codec against `kafka-protocol`, which is generated from Kafka's own specifications.

use std::collections::BTreeMap;
use std::fmt::Debug;

use bytes::Bytes;
use kafka_protocol::protocol::{self, Decodable, Encodable, HeaderVersion};
use kafka_protocol::{ResponseError, messages as theirs};

use crate::fuzzing::{Sample, sample};
use crate::{ErrorCode, Message, Request, RequestHeader, header};

/// Fields that exist only in versions that this crate does not speak.
const OUT_OF_RANGE: &[(&str, &[&str])] = &[
    ("LeaderAndIsrRequest", &["ungroupedpartitionstates", "topicname"]),
    ("UpdateMetadataRequest", &["ungroupedpartitionstates", "topicname", "v0host", "v0port"]),
    ("StopReplicaRequest", &["deletepartitions", "ungroupedpartitions", "topics"]),
    ("ProduceResponse", &["currentleader", "nodeendpoints"]),
    ("FetchRequest", &["replicastate", "topicid", "replicadirectoryid"]),
    ("FetchResponse", &["nodeendpoints", "topicid"]),
    ("ListOffsetsRequest", &["maxnumoffsets"]),
    ("ListOffsetsResponse", &["oldstyleoffsets"]),
];

pub(super) fn check_message<Ours, Theirs>()
where
    Ours: Message + Sample,
    Theirs: Decodable + Encodable + Default + Debug,
{
    assert_same_fields(&Ours::default(), &Theirs::default(), "by default");
    for version in Ours::VERSIONS {
        for seed in 0..8 {
            let case = format!("in v{version} with seed {seed}");
            let ours: Ours = sample(version, seed);
            let bytes = ours.encode(version).unwrap();

            let mut unread = bytes.clone();
            let theirs = Theirs::decode(&mut unread, version).expect(&case);
            assert!(unread.is_empty(), "bytes left over {case}");
            assert_same_fields(&ours, &theirs, &case);

            let mut again = Vec::new();
            theirs.encode(&mut again, version).expect(&case);
            assert_eq!(again, bytes, "{case}");
            assert_eq!(Ours::decode(&bytes, version), Ok(ours), "{case}");
        }
    }
}

pub(super) fn check_headers<Ours: Request, Theirs: protocol::Request>() {
    for version in Ours::VERSIONS {
        let request = Ours::default();
        let ours = RequestHeader {
            api_key: Ours::KEY,
            api_version: version,
            correlation_id: 77,
            client_id: (Theirs::header_version(version) > 0).then(|| "me".to_owned()),
        };
        let mut frame = ours.frame(&request).unwrap().slice(4..);
        let (read_back, body) = RequestHeader::split(&frame).unwrap();
        assert_eq!(read_back, ours);

        let read = theirs::RequestHeader::decode(&mut frame, Theirs::header_version(version));
        let read = read.unwrap();
        assert_eq!((read.request_api_key, read.request_api_version), (Theirs::KEY, version));
        assert_eq!(read.correlation_id, 77);
        assert_eq!(read.client_id.as_deref().unwrap_or(""), ours.client_id.unwrap_or_default());
        assert_eq!((&frame, &body), (&request.encode(version).unwrap(), &frame));

        let response = Ours::Response::default();
        let mut frame: Bytes = header::response_frame(77, &response, version).unwrap().slice(4..);
        let (correlation_id, body) = header::split_response(&frame, Ours::KEY, version).unwrap();
        let read =
            theirs::ResponseHeader::decode(&mut frame, Theirs::Response::header_version(version));
        assert_eq!((read.unwrap().correlation_id, correlation_id), (77, 77));
        assert_eq!((&frame, &body), (&response.encode(version).unwrap(), &frame));
    }
}

/// A round trip cannot see two fields of one type swapped. Comparing values by name does.
fn assert_same_fields<Ours: Debug>(ours: &Ours, theirs: &impl Debug, case: &str) {
    let name = std::any::type_name::<Ours>().rsplit("::").next().unwrap();
    let excused = OUT_OF_RANGE.iter().find(|(message, _)| *message == name);
    let is_excused = |step: &String| excused.is_some_and(|(_, fields)| fields.contains(&&**step));

    let (ours, mut theirs) = (leaves(ours), leaves(theirs));
    theirs.retain(|path, _| ours.contains_key(path) || !path.iter().any(is_excused));
    assert_eq!(ours, theirs, "{name} {case}");
}

/// Every innermost value of the `Debug` output, under the field names and indices that lead to it.
fn leaves(value: &impl Debug) -> BTreeMap<Vec<String>, String> {
    let text = format!("{value:#?}")
        .replace("unknown_tagged_fields", "tags")
        .replace("error code ", "")
        .replace("NONE", "0");
    let mut leaves = BTreeMap::new();
    let mut path = Vec::new();
    let mut children_seen = vec![0];
    for line in text.lines().map(|line| line.trim().trim_end_matches(',')) {
        if matches!(line, "}" | "]" | ")") {
            path.pop();
            children_seen.pop();
            continue;
        }
        let index = children_seen.last_mut().unwrap();
        let (step, value) = match line.split_once(": ") {
            Some((name, value)) => (name.replace('_', ""), value),
            None => (index.to_string(), line),
        };
        *index += 1;
        path.push(step);
        if value.ends_with(['{', '[', '(']) {
            children_seen.push(0);
        } else {
            leaves.insert(path.clone(), value.to_owned());
            path.pop();
        }
    }
    leaves
}

#[test]
fn leaves_name_every_value() {
    let found = leaves(&crate::messages::TopicPartitions {
        topic: "orders".to_owned(),
        partitions: vec![4, 5],
        ..Default::default()
    });
    let found: Vec<_> =
        found.iter().map(|(at, value)| format!("{}={value}", at.join("."))).collect();
    assert_eq!(found, ["0.partitions.0=4", "0.partitions.1=5", "0.tags={}", "0.topic=\"orders\""]);
}

#[test]
fn error_codes_have_kafkas_names() {
    for code in -2..200 {
        match ResponseError::try_from_code(code) {
            None => assert_eq!(ErrorCode(code), ErrorCode::NONE),
            Some(ResponseError::Unknown(_)) => {}
            Some(theirs) => assert_eq!(
                ErrorCode(code).to_string().replace('_', ""),
                format!("{theirs:?}").to_uppercase()
            ),
        }
    }
}
