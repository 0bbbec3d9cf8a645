use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;

use arcstr::ArcStr;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use derive_more::Display;
use serde::{Deserialize, Serialize, Serializer};

use crate::PartitionIndex;

const MAX_NAME_LENGTH: usize = 249;

/// A name that Kafka accepts for a topic, and so is safe as a znode's or a file's name.
#[derive(Clone, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct TopicName(ArcStr);

/// Why some text is no [`TopicName`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is no topic name; use 1 to {MAX_NAME_LENGTH} letters, digits, `.`, `_` and `-`, and \
     not `.` or `..` alone"
)]
pub struct TopicNameError(String);

impl TopicName {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name as Kafka's metrics spell it. Two topics may not share this spelling.
    pub fn metric_spelling(&self) -> String {
        self.0.replace('.', "_")
    }
}

impl FromStr for TopicName {
    type Err = TopicNameError;

    fn from_str(name: &str) -> Result<Self, TopicNameError> {
        let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if name.len() > MAX_NAME_LENGTH
            || !name.bytes().all(legal)
            || matches!(name, "" | "." | "..")
        {
            return Err(TopicNameError(name.chars().take(MAX_NAME_LENGTH + 1).collect()));
        }
        Ok(Self(name.into()))
    }
}

impl TryFrom<String> for TopicName {
    type Error = TopicNameError;

    fn try_from(name: String) -> Result<Self, TopicNameError> {
        name.parse()
    }
}

impl Serialize for TopicName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl Borrow<str> for TopicName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// Tells a topic from an earlier one of the same name. It reads as Kafka prints it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct TopicId(pub [u8; 16]);

/// Why some text is no [`TopicId`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is no topic id; one is 16 bytes in URL-safe base64, without padding")]
pub struct TopicIdError(String);

impl TopicId {
    /// Makes an id of random bits, avoiding those that Kafka reserves or that look like a flag.
    pub fn from_random(bits: u128) -> Self {
        const FIRST_BIT: u128 = 1 << 127;
        const NOT_RESERVED: u128 = 1 << 63;
        Self(((bits & !FIRST_BIT) | NOT_RESERVED).to_be_bytes())
    }

    /// The id as it prints, without allocating.
    pub fn to_ascii(self) -> [u8; 22] {
        let mut text = [0; 22];
        // Sixteen bytes always fit.
        let _ = URL_SAFE_NO_PAD.encode_slice(self.0, &mut text);
        text
    }
}

impl FromStr for TopicId {
    type Err = TopicIdError;

    fn from_str(text: &str) -> Result<Self, TopicIdError> {
        let mut bytes = [0; 16];
        if text.len() != 22 || URL_SAFE_NO_PAD.decode_slice(text, &mut bytes) != Ok(bytes.len()) {
            return Err(TopicIdError(text.chars().take(40).collect()));
        }
        Ok(Self(bytes))
    }
}

impl TryFrom<String> for TopicId {
    type Error = TopicIdError;

    fn try_from(text: String) -> Result<Self, TopicIdError> {
        text.parse()
    }
}

impl Serialize for TopicId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(&self.to_ascii()))
    }
}

impl fmt::Debug for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TopicId({self})")
    }
}

/// One partition of a topic, by name. It prints as `orders-0`.
#[derive(Clone, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[display("{topic}-{partition}")]
pub struct TopicPartition {
    /// The topic.
    pub topic: TopicName,
    /// The partition's number.
    pub partition: PartitionIndex,
}

impl TopicPartition {
    /// Partition `partition` of `topic`.
    pub fn new(topic: TopicName, partition: impl Into<PartitionIndex>) -> Self {
        Self { topic, partition: partition.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_kafkas_rules() {
        for good in ["a", "A.b_c-9", "...", &"x".repeat(249)] {
            assert!(good.parse::<TopicName>().is_ok(), "{good}");
        }
        for bad in ["", ".", "..", "a/b", "a b", "é", &"x".repeat(250)] {
            assert!(bad.parse::<TopicName>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_new_id_is_neither_reserved_nor_like_a_flag() {
        for bits in [0, 1, 0xf8 << 120, u128::MAX] {
            let id = TopicId::from_random(bits);
            assert!(u128::from_be_bytes(id.0) > 1 && !id.to_string().starts_with('-'));
            assert_eq!(id.to_string().parse(), Ok(id));
        }
    }
}
