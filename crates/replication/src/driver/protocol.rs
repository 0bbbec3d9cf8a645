//! Asks and answers in the form of Kafka's Fetch 12, with tagged fields for what that lacks.

use bytes::Bytes;
use cluster::wire::messages::{DivergingEpoch, FetchPartition, FetchPartitionData};
use cluster::wire::{Tags, Uuid};
use cluster::{
    ErrorCode, FollowerToken, LeaderEpoch, Offset, ReadRound, ReplicaId, StaleToken, TopicId,
};
use replication_core::{Answer, Ask, EpochEnd, Fingerprint, Refusal, Tip};

/// The first with `last_fetched_epoch` and tagged fields.
pub(super) const FETCH_VERSION: i16 = 12;
pub(super) const PARTITION_BYTES: i32 = 8 << 20;
/// A request's session epoch. Ours belong to their connections, so the numbers need not count up.
pub(super) const NO_SESSION: i32 = -1;
pub(super) const NEW_SESSION: i32 = 0;
pub(super) const SAME_SESSION: i32 = 1;

/// Fetch 12 names topics by name alone, and a name may be used again.
const TOPIC_ID: u32 = 11_000;
const FOLLOWER: u32 = 11_001;
const REGISTRATION: u32 = 11_002;
const LEADER_EPOCH: u32 = 11_003;
const FINGERPRINT: u32 = 11_004;
/// An epoch and a serial, in both directions.
const ROUND: u32 = 11_005;
/// Only there while the follower is not [ready](super::readiness).
const UNREADY: u32 = 11_006;

pub(super) fn write_ask(
    replica: &ReplicaId,
    Ask { token, tip, round }: Ask,
    is_unready: bool,
) -> FetchPartition {
    let mut tags = write_round(round);
    if let Some(token) = token {
        tags.set(TOPIC_ID, &Uuid(replica.topic_id.0));
        tags.set(FOLLOWER, &token.follower.0);
        tags.set(REGISTRATION, &token.registration.0);
        tags.set(LEADER_EPOCH, &token.leader_epoch.0);
    }
    if let Some(Fingerprint(fingerprint)) = tip.fingerprint {
        tags.set(FINGERPRINT, &fingerprint);
    }
    if is_unready {
        tags.set(UNREADY, &true);
    }
    FetchPartition {
        partition: replica.partition.partition.0,
        fetch_offset: tip.end.0,
        last_fetched_epoch: tip.last_epoch.map_or(-1, |epoch| epoch.0),
        partition_max_bytes: PARTITION_BYTES,
        tags,
        ..Default::default()
    }
}

/// Also gives the topic's id, if the ask has a token.
pub(super) fn read_ask(asked: &FetchPartition) -> (Option<TopicId>, Ask) {
    let tags = &asked.tags;
    let named = || {
        let token = FollowerToken {
            follower: tags.get::<i32>(FOLLOWER).ok()??.into(),
            registration: tags.get::<i64>(REGISTRATION).ok()??.into(),
            leader_epoch: tags.get::<i32>(LEADER_EPOCH).ok()??.into(),
        };
        Some((TopicId(tags.get::<Uuid>(TOPIC_ID).ok()??.0), token))
    };
    let (topic_id, token) = named().unzip();
    let tip = Tip {
        last_epoch: epoch(asked.last_fetched_epoch),
        fingerprint: tags.get(FINGERPRINT).ok().flatten().map(Fingerprint),
        end: Offset(asked.fetch_offset),
    };
    (topic_id, Ask { token, tip, round: read_round(tags) })
}

pub(super) fn is_unready(asked: &FetchPartition) -> bool {
    matches!(asked.tags.get(UNREADY), Ok(Some(true)))
}

pub(super) fn write_answer(partition: i32, answer: Answer, records: Bytes) -> FetchPartitionData {
    let mut data = blank_answer(partition, ErrorCode::NONE);
    match answer {
        Answer::Records { committed, round, .. } => {
            (data.high_watermark, data.records) = (committed.0, Some(records));
            data.tags = write_round(round);
        }
        Answer::Diverged(EpochEnd { epoch, end }) => {
            let epoch = epoch.map_or(-1, |epoch| epoch.0);
            data.diverging_epoch =
                DivergingEpoch { epoch, end_offset: end.0, ..Default::default() };
        }
        Answer::Trimmed => data.error_code = ErrorCode::OFFSET_OUT_OF_RANGE,
        Answer::Refused(refusal) => data.error_code = write_refusal(refusal),
    }
    data
}

pub(super) fn blank_answer(partition_index: i32, error_code: ErrorCode) -> FetchPartitionData {
    FetchPartitionData { partition_index, error_code, high_watermark: -1, ..Default::default() }
}

/// `first` is where the records that came with it begin.
pub(super) fn read_answer(data: &FetchPartitionData, first: Option<Offset>) -> Answer {
    let DivergingEpoch { epoch: diverging, end_offset, .. } = data.diverging_epoch;
    match data.error_code {
        ErrorCode::NONE if end_offset >= 0 => {
            Answer::Diverged(EpochEnd { epoch: epoch(diverging), end: Offset(end_offset) })
        }
        ErrorCode::NONE => {
            let (committed, round) = (Offset(data.high_watermark), read_round(&data.tags));
            Answer::Records { from: first, committed, round }
        }
        ErrorCode::OFFSET_OUT_OF_RANGE => Answer::Trimmed,
        code => Answer::Refused(read_refusal(code)),
    }
}

pub(super) fn write_refusal(refusal: Refusal) -> ErrorCode {
    match refusal {
        Refusal::Stale(StaleToken::Ahead) => ErrorCode::UNKNOWN_LEADER_EPOCH,
        Refusal::Stale(StaleToken::Behind) => ErrorCode::FENCED_LEADER_EPOCH,
        Refusal::Stale(_) | Refusal::NotLeader => ErrorCode::NOT_LEADER_OR_FOLLOWER,
        Refusal::Throttled => ErrorCode::THROTTLING_QUOTA_EXCEEDED,
        Refusal::Other(code) => ErrorCode(code),
    }
}

pub(super) fn read_refusal(code: ErrorCode) -> Refusal {
    match code {
        ErrorCode::UNKNOWN_LEADER_EPOCH => Refusal::Stale(StaleToken::Ahead),
        ErrorCode::FENCED_LEADER_EPOCH => Refusal::Stale(StaleToken::Behind),
        ErrorCode::NOT_LEADER_OR_FOLLOWER => Refusal::NotLeader,
        ErrorCode::THROTTLING_QUOTA_EXCEEDED => Refusal::Throttled,
        other => Refusal::Other(other.0),
    }
}

fn epoch(number: i32) -> Option<LeaderEpoch> {
    (number >= 0).then_some(LeaderEpoch(number))
}

fn write_round(round: Option<ReadRound>) -> Tags {
    let mut tags = Tags::default();
    if let Some(ReadRound { epoch, serial }) = round {
        tags.set(ROUND, &vec![i64::from(epoch.0), serial.cast_signed()]);
    }
    tags
}

fn read_round(tags: &Tags) -> Option<ReadRound> {
    let [epoch, serial] = tags.get::<Vec<i64>>(ROUND).ok()??[..] else { return None };
    Some(ReadRound { epoch: LeaderEpoch(epoch.try_into().ok()?), serial: serial.cast_unsigned() })
}
