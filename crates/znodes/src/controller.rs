use replica_fsm::{BrokerId, ControllerEpoch};
use serde::Deserialize;

use crate::Unreadable;
use crate::json::object;

/// What `/controller` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ControllerZnode {
    /// The node that it names.
    pub holder: Option<BrokerId>,
    /// Whether a KRaft controller wrote it, during a migration.
    pub is_kraft: bool,
}

impl ControllerZnode {
    /// Reads versions 1 and 2.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Json {
            brokerid: i32,
            #[serde(rename = "kraftControllerEpoch")]
            kraft_epoch: Option<i32>,
        }
        let json: Json = object(data)?;
        Ok(Self {
            holder: BrokerId::from_kafka(json.brokerid),
            is_kraft: json.kraft_epoch.is_some_and(|epoch| epoch > 0),
        })
    }

    /// Writes version 1.
    pub fn encode(holder: BrokerId, unix_millis: u64) -> Vec<u8> {
        format!(r#"{{"version":1,"brokerid":{holder},"timestamp":"{unix_millis}"}}"#).into_bytes()
    }
}

/// Reads `/controller_epoch`.
pub fn parse_controller_epoch(data: &[u8]) -> Result<ControllerEpoch, Unreadable> {
    let number = str::from_utf8(data.trim_ascii()).ok().and_then(|text| text.parse().ok());
    let epoch = number.filter(|&number: &i32| number >= 0).map(ControllerEpoch);
    epoch.ok_or_else(|| Unreadable::new("it is no decimal number from 0 up"))
}

/// Writes `/controller_epoch`.
pub fn encode_controller_epoch(epoch: ControllerEpoch) -> Vec<u8> {
    epoch.to_string().into_bytes()
}
