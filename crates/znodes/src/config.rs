use std::collections::BTreeMap;

use coord_api::Op;
use replica_fsm::TopicName;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::json::{bytes, object};
use crate::{Folder, Unknown, Unreadable};

/// A topic's own settings.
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

    /// The write that tells Kafka's brokers to read `topic`'s settings again.
    pub fn post_change(topic: &TopicName) -> Op {
        let notice = json!({"version": 2, "entity_path": format!("topics/{topic}")});
        Op::create_sequential(Folder::ConfigChanges.child("config_change_"), bytes(&notice))
    }
}
