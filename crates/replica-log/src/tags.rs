//! The tagged fields by which a follower names itself, on each partition of its Fetch.

use cluster::wire::{Tags, Uuid};
use cluster::{FollowerToken, TopicId};

/// Fetch 12 names topics by name alone, and a name may be used again.
const TOPIC_ID: u32 = 11_000;
const FOLLOWER: u32 = 11_001;
const REGISTRATION: u32 = 11_002;
const LEADER_EPOCH: u32 = 11_003;

pub(crate) fn write(topic: TopicId, token: FollowerToken) -> Tags {
    let mut tags = Tags::default();
    tags.set(TOPIC_ID, &Uuid(topic.0));
    tags.set(FOLLOWER, &token.follower.0);
    tags.set(REGISTRATION, &token.registration.0);
    tags.set(LEADER_EPOCH, &token.leader_epoch.0);
    tags
}

pub(crate) fn read(tags: &Tags) -> Option<(TopicId, FollowerToken)> {
    let token = FollowerToken {
        follower: tags.get::<i32>(FOLLOWER).ok()??.into(),
        registration: tags.get::<i64>(REGISTRATION).ok()??.into(),
        leader_epoch: tags.get::<i32>(LEADER_EPOCH).ok()??.into(),
    };
    Some((TopicId(tags.get::<Uuid>(TOPIC_ID).ok()??.0), token))
}
