//! Each topic's own settings, from the znodes below `/config/topics`.

use std::collections::BTreeMap;

use controller_proto::topic_config::{self, NO_EFFECT, Overrides};
use controller_proto::{RequestError, SharedLogSettings};
use coord_api::{Op, Version, Znode};
use replica_fsm::TopicName;
use znodes::{ConfigZnode, Key};

use crate::env::Env;
use crate::follow_up::FollowUps;
use crate::shared::Shared;

#[derive(Clone, Debug, Default)]
pub(crate) struct TopicConfigs(Shared<BTreeMap<TopicName, TopicConfig>>);

#[derive(Clone, Debug)]
struct TopicConfig {
    /// `None` if it has been unreadable all through this term.
    znode: Option<ConfigZnode>,
    /// Whether it is unreadable now.
    is_garbled: bool,
    version: Version,
    overrides: Overrides,
    log: SharedLogSettings,
}

impl TopicConfigs {
    pub(super) fn handle_znode(
        &mut self,
        env: &Env,
        name: &TopicName,
        znode: Option<&Znode>,
        out: &mut FollowUps,
    ) {
        let known = self.0.remove(name);
        let Some(Znode { path, data, stat }) = znode else { return };
        let version = stat.version;
        let is_changed = known.as_ref().is_none_or(|known| known.version != version);
        let brokers = env.capabilities();
        let (config, flaws) = match (ConfigZnode::parse(data), known) {
            (Ok(znode), known) => {
                if env.is_loaded {
                    warn_of_ignored(env, name, &znode, known.and_then(|it| it.znode), out);
                }
                let flaws = topic_config::faulty_settings(&znode, brokers).collect();
                let overrides = Overrides::of(&znode.values);
                let log = topic_config::log_settings(Some(&znode.values), brokers);
                (
                    TopicConfig { znode: Some(znode), is_garbled: false, version, overrides, log },
                    flaws,
                )
            }
            (Err(cause), known) => {
                let (znode, overrides) =
                    known.map_or((None, Overrides::CAUTIOUS), |it| (it.znode, it.overrides));
                // Whoever has garbled the znode may have meant to keep records for longer.
                let log = topic_config::log_settings(None, brokers);
                let flaws = vec![cause.to_string()];
                (TopicConfig { znode, is_garbled: true, version, overrides, log }, flaws)
            }
        };
        if is_changed {
            for flaw in flaws {
                out.warn(format!("{path} is faulty, so safe values are in force: {flaw}"));
            }
        }
        self.0.insert(name.clone(), config);
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &TopicName> {
        self.0.keys()
    }

    pub(super) fn overrides(&self, name: &TopicName) -> Overrides {
        self.0.get(name).map(|config| config.overrides).unwrap_or_default()
    }

    pub(super) fn log_settings(&self, name: &TopicName) -> SharedLogSettings {
        self.0.get(name).map(|config| config.log.clone()).unwrap_or_default()
    }

    /// What the topic's znode held when it was last readable.
    pub(crate) fn get(&self, name: &TopicName) -> ConfigZnode {
        self.0.get(name).and_then(|config| config.znode.clone()).unwrap_or_default()
    }

    pub(crate) fn is_unreadable(&self, name: &TopicName) -> bool {
        self.0.get(name).is_some_and(|known| known.znode.is_none())
    }

    /// A keyed topic may not have more partitions.
    pub(crate) fn check_may_grow(&self, name: &TopicName) -> Result<(), RequestError> {
        match self.0.get(name).filter(|config| config.log.get().is_keyed) {
            None => Ok(()),
            Some(config) if config.is_garbled => Err(RequestError::ConfigUnreadable(name.clone())),
            Some(_) => Err(RequestError::Keyed(name.clone())),
        }
    }

    /// The write that gives the topic these settings.
    pub(crate) fn put(&self, name: &TopicName, config: &ConfigZnode) -> Op {
        let version = self.0.get(name).map(|known| known.version);
        Op::put(Key::TopicConfig(name.clone()).path(), config.encode(), version)
    }
}

/// Whoever has just set one may not have asked in a way that lets them be told.
fn warn_of_ignored(
    env: &Env,
    topic: &TopicName,
    config: &ConfigZnode,
    before: Option<ConfigZnode>,
    out: &mut FollowUps,
) {
    let before = before.unwrap_or_default().values;
    let changed = config.values.iter().filter(|&(name, value)| before.get(name) != Some(value));
    for (name, _) in changed.filter(|(name, _)| topic_config::is_ignored(name, env.capabilities()))
    {
        out.warn(format!("{name:.100} of topic `{topic}` {NO_EFFECT}"));
    }
}
