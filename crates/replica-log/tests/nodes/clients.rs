//! Kafka's own clients against three nodes.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use tempfile::NamedTempFile;
use test_servers::{PATIENCE, Process, eventually, kafka_python, kcat};
use tokio::task::block_in_place;

use crate::rig::{Rig, TOPIC};

fn kcat_with(rig: &Rig, arguments: &str) -> Command {
    let mut command = block_in_place(kcat).unwrap();
    command.args(["-b", &rig.broker(2).endpoint().to_string()]).args(arguments.split(' '));
    command
}

/// Whether the command succeeded, and all that it wrote.
fn run(command: &mut Command) -> (bool, String) {
    let mut process = Process::spawn(command).unwrap();
    let status = block_in_place(|| process.wait(PATIENCE)).unwrap();
    (status.success(), process.log())
}

/// A client that doubts a broker sends its batches uncompressed, and says nothing.
fn stored_codecs(rig: &Rig) -> BTreeSet<u8> {
    let mut codecs = BTreeSet::new();
    let files = fs::read_dir(&rig.replica_folders(1)[0]).unwrap().map(|it| it.unwrap().path());
    for segment in files.filter(|path| path.extension().is_some_and(|it| it == "log")) {
        let bytes = fs::read(segment).unwrap();
        let mut rest = &bytes[..];
        while let Some(batch) = rest.get(4..) {
            codecs.insert(batch[22] & 0b111);
            rest = &batch[12 + u32::from_be_bytes(batch[8..12].try_into().unwrap()) as usize..];
        }
    }
    codecs
}

#[tokio::test(flavor = "multi_thread")]
async fn kcat_reads_back_what_it_wrote_with_every_codec() {
    let rig = Rig::with_topic(3, &[]).await;
    let (input, mut expected) = (NamedTempFile::new().unwrap(), Vec::new());
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let lines: Vec<_> = (0..1000).map(|nth| format!("{nth}:{codec}\n")).collect();
        fs::write(&input, lines.concat()).unwrap();
        expected.extend(lines);
        let arguments =
            format!("-P -t {TOPIC} -K: -H a=b -X enable.idempotence=true -z {codec} -l");
        assert_eq!(run(kcat_with(&rig, &arguments).arg(input.path())), (true, String::new()));
    }
    let read = |from| run(&mut kcat_with(&rig, &format!("-C -t {TOPIC} -K: -q -e -o {from}")));
    assert_eq!(read("beginning"), (true, expected.concat()));
    assert_eq!(read("-3"), (true, expected[4997..].concat()));
    assert_eq!(read("s@1"), (true, expected.concat()));
    assert_eq!(stored_codecs(&rig), (0..=4).collect());

    let error = rig.client().await.read(0, 0).await.unwrap_err();
    assert!(error.cause.contains("compressed"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn kcat_reads_what_the_small_client_wrote() {
    let rig = Rig::with_topic(3, &[]).await;
    let long = "x".repeat(300);
    rig.produce(&["a", &long]).await;
    let mut command = kcat_with(&rig, &format!("-C -t {TOPIC} -q -e -X check.crcs=true"));
    assert_eq!(run(&mut command), (true, format!("a\n{long}\n")));
}

#[tokio::test(flavor = "multi_thread")]
async fn kcat_shows_what_is_left_out() {
    let rig = Rig::with_topic(3, &[]).await;
    let input = NamedTempFile::new().unwrap();
    fs::write(&input, "a\n").unwrap();
    let arguments = format!("-P -t {TOPIC} -X transactional.id=t -l");
    // After a fatal error kcat 1.7 sometimes exits with 0, so its words are what counts.
    let (_, log) = run(kcat_with(&rig, &arguments).arg(input.path()));
    assert!(log.contains("this log has no transactions"), "{log}");
    let consumer = Process::spawn(&mut kcat_with(&rig, &format!("-G group {TOPIC}"))).unwrap();
    let refused = || {
        let log = consumer.log();
        anyhow::ensure!(log.contains("this log has no consumer groups"), log);
        Ok(())
    };
    block_in_place(|| eventually("the refusal", refused)).unwrap();
    assert_eq!(rig.values().await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn kafka_python_writes_and_reads_and_is_refused_a_group() {
    const SCRIPT: &str = r"
import sys
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError
servers, topic = sys.argv[1:]

def write(**settings):
    producer = KafkaProducer(bootstrap_servers=servers, acks='all', **settings)
    return producer.send(topic, b'x' * 1000).get(30).offset

def read():
    consumer = KafkaConsumer(bootstrap_servers=servers, auto_offset_reset='earliest')
    consumer.assign([TopicPartition(topic, 0)])
    return next(consumer).value == b'x' * 1000

def join():
    return next(KafkaConsumer(topic, bootstrap_servers=servers, group_id='group'))

for step in [lambda: write(compression_type='gzip'), read, lambda: write(enable_idempotence=True), join]:
    try:
        print(step())
    except KafkaError as error:
        print(type(error).__name__)
";
    let rig = Rig::with_topic(3, &[]).await;
    let servers = rig.broker(2).endpoint().to_string();
    let outcome = run(block_in_place(kafka_python).unwrap().args(["-c", SCRIPT, &servers, TOPIC]));
    let expected = "0\nTrue\n1\nGroupAuthorizationFailedError\n";
    assert_eq!(outcome, (true, expected.to_owned()));
}
