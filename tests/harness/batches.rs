//! Batches that kafka-python builds, for tests that must choose each request themselves.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use test_servers::{eventually, kafka_python, stdout_of};
use wire::ErrorCode;
use wire::messages::{PartitionProduceData, ProduceRequest, TopicProduceData};

use crate::{Record, call};

/// A batch of one record.
pub struct Batch {
    value: String,
    bytes: Vec<u8>,
}

impl Batch {
    /// `flags` are those of `python/batch.py`.
    pub fn of(value: &str, flags: &str) -> Result<Self> {
        let mut python = kafka_python()?;
        python.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("python/batch.py"));
        let printed = stdout_of(python.arg(value).args(flags.split_whitespace()))?;
        Ok(Self { value: value.to_owned(), bytes: BASE64_STANDARD.decode(printed.trim())? })
    }

    /// Sends it to each of the first `count` partitions, in one request at `acks=all`.
    pub fn send_to_each(
        &self,
        address: &str,
        topic: &str,
        count: i32,
    ) -> Result<Vec<Result<Record, ErrorCode>>> {
        let records = Some(self.bytes.clone().into());
        let data = PartitionProduceData { records, ..Default::default() };
        let topic = TopicProduceData {
            name: topic.into(),
            partition_data: (0..count)
                .map(|index| PartitionProduceData { index, ..data.clone() })
                .collect(),
            ..Default::default()
        };
        let request = ProduceRequest {
            acks: -1,
            timeout_ms: 30_000,
            topic_data: vec![topic],
            ..Default::default()
        };
        let response = call(address, &request)?.responses.pop().context("it names no topic")?;
        let answers = response.partition_responses.into_iter().map(|it| match it.error_code {
            ErrorCode::NONE => {
                format!("{},{},{}", it.index, it.base_offset, self.value).parse().map(Ok)
            }
            code => Ok(Err(code)),
        });
        answers.collect()
    }

    /// Sends it to partition 0, and again for as long as the node has yet to take the lead.
    pub fn send(&self, address: &str, topic: &str) -> Result<Result<Record, ErrorCode>> {
        eventually("the node to lead", || {
            match self.send_to_each(address, topic, 1)?.pop().context("it names no partition")? {
                Err(code @ ErrorCode::NOT_LEADER_OR_FOLLOWER) => Err(anyhow!("it says {code}")),
                answer => Ok(answer),
            }
        })
    }

    /// As [`send`](Self::send), but it must be acknowledged.
    pub fn write(&self, address: &str, topic: &str) -> Result<Record> {
        self.send(address, topic)?.map_err(|code| anyhow!("the batch is refused with {code}"))
    }
}
