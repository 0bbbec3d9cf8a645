//! What a plan's throttle has changed, so that any later takeover can undo it.

use std::collections::BTreeMap;

use replica_fsm::PlanId;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::json::{bytes, object};
use crate::{ConfigZnode, Unreadable};

/// `/regent/throttles/<entity>`. It is written and removed together with the settings that it is about.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct ThrottleZnode {
    /// The plan that the throttle is for.
    pub plan: PlanId,
    settings: BTreeMap<String, Replaced>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Replaced {
    before: Option<String>,
    after: String,
}

impl ThrottleZnode {
    /// Gives `config` these values, and notes what it had before.
    pub fn apply(
        plan: PlanId,
        config: &mut ConfigZnode,
        values: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        let mut settings = BTreeMap::new();
        for (name, after) in values {
            let before = config.values.insert(name.clone(), after.clone());
            settings.insert(name, Replaced { before, after });
        }
        Self { plan, settings }
    }

    /// Puts back what `config` had before. A value that someone has changed since is theirs, and stays.
    pub fn undo(&self, config: &mut ConfigZnode) {
        for (name, Replaced { before, after }) in &self.settings {
            if config.values.get(name) == Some(after) {
                config.values.remove(name);
                config.values.extend(before.clone().map(|value| (name.clone(), value)));
            }
        }
    }

    /// Reads the znode.
    pub fn parse(data: &[u8]) -> Result<Self, Unreadable> {
        object(data)
    }

    /// Writes the znode.
    pub fn encode(&self) -> Vec<u8> {
        bytes(&json!({"version": 1, "plan": self.plan, "settings": self.settings}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
    }

    #[test]
    fn undoing_puts_back_what_was_there_and_spares_a_later_change() {
        let mut config = ConfigZnode::default();
        config.values = values([("had", "1"), ("other", "2")]);
        let throttle = values([("had", "9"), ("new", "9"), ("raised", "9")]);
        let stored = ThrottleZnode::apply(PlanId(7), &mut config, throttle).encode();
        config.values.extend(values([("raised", "99")]));

        ThrottleZnode::parse(&stored).unwrap().undo(&mut config);
        assert_eq!(config.values, values([("had", "1"), ("other", "2"), ("raised", "99")]));
    }
}
