use std::collections::BTreeMap;

use coord_api::{Op, ZPath};
use derive_more::Display;
use replica_fsm::{BrokerId, TopicName};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::json::{bytes, object};
use crate::key::{known_good, plain_number};
use crate::{Folder, Unknown, Unreadable};

/// What Kafka keeps settings for, below `/config`. It prints as one znode's name.
#[derive(Clone, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ConfigEntity {
    /// A broker.
    #[display("broker-{_0}")]
    Broker(BrokerId),
    /// A topic.
    #[display("topic-{_0}")]
    Topic(TopicName),
}

impl ConfigEntity {
    /// Where its [`ConfigZnode`] stands.
    pub fn path(&self) -> ZPath {
        known_good(format!("/config/{}", self.below_config()))
    }

    /// The write that tells Kafka's brokers to read its settings again.
    pub fn post_change(&self) -> Op {
        let notice = json!({"version": 2, "entity_path": self.below_config()});
        Op::create_sequential(Folder::ConfigChanges.child("config_change_"), bytes(&notice))
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        match name.split_once('-')? {
            ("broker", id) => Some(Self::Broker(BrokerId(plain_number(id)?))),
            ("topic", topic) => Some(Self::Topic(topic.parse().ok()?)),
            _ => None,
        }
    }

    fn below_config(&self) -> String {
        match self {
            Self::Broker(id) => format!("brokers/{id}"),
            Self::Topic(name) => format!("topics/{name}"),
        }
    }
}

/// A topic's or a broker's own settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConfigZnode {
    /// Each setting's value, as text.
    pub values: BTreeMap<String, String>,
    unknown: Unknown,
}

impl ConfigZnode {
    /// Reads the znode. No data means no settings.
    ///
    /// A bare `false` or `2` counts as its text: ignoring it could turn unclean election back on.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Json {
            #[serde(default)]
            config: BTreeMap<String, Value>,
            #[serde(flatten)]
            rest: Map<String, Value>,
        }
        if data.is_empty() {
            return Ok(Self::default());
        }
        let json: Json = object(data)?;
        let as_text = |value| match value {
            Value::String(text) => text,
            other => other.to_string(),
        };
        let values = json.config.into_iter().map(|(name, value)| (name, as_text(value))).collect();
        Ok(Self { values, unknown: Unknown::besides(json.rest, &["version"]) })
    }

    /// Writes the znode.
    pub fn encode(&self) -> Vec<u8> {
        let mut json = format!(r#"{{"version":1,"config":{}"#, json!(self.values)).into_bytes();
        self.unknown.close(&mut json, false);
        json
    }
}
