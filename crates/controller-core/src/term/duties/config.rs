//! Each topic's own settings. They take effect as soon as their znode changes.

use coord_api::{Op, Version, Znode};
use replica_fsm::{Assignment, TopicName};
use znodes::{ConfigZnode, Key};

use crate::term::Term;
use crate::term::calls::{Job, Progress, Until};
use crate::term::plan::Plan;
use crate::topic_config::{self, Overrides};
use crate::{ConfigEdit, ConfigEntry, RequestError, Response};

#[derive(Clone, Debug)]
pub(in crate::term) struct Config {
    /// `None` if it has been unreadable all through this term.
    znode: Option<ConfigZnode>,
    version: Version,
    overrides: Overrides,
}

impl Term {
    pub(in crate::term) fn absorb_config(&mut self, name: &TopicName, znode: Option<&Znode>) {
        let known = self.duties.configs.remove(name);
        if let Some(Znode { path, data, stat }) = znode {
            let is_news = known.as_ref().is_none_or(|known| known.version != stat.version);
            let version = stat.version;
            let (config, flaws) = match (ConfigZnode::parse(data), known) {
                (Ok(znode), _) => {
                    let flaws = topic_config::faulty_settings(&znode).collect();
                    let overrides = Overrides::of(&znode.values);
                    (Config { znode: Some(znode), version, overrides }, flaws)
                }
                (Err(cause), Some(known)) => (Config { version, ..known }, vec![cause.to_string()]),
                (Err(cause), None) => {
                    let (znode, overrides) = (None, Overrides::CAUTIOUS);
                    (Config { znode, version, overrides }, vec![cause.to_string()])
                }
            };
            for flaw in flaws.into_iter().filter(|_| is_news) {
                self.out.warn(format!("{path} is faulty, so safe values are in force: {flaw}"));
            }
            self.duties.configs.insert(name.clone(), config);
        }
        let overrides = self.overrides_of(name);
        if let Some(&key) = self.context.by_name.get(name)
            && let Some(topic) = self.context.topics.get_mut(&key)
            && std::mem::replace(&mut topic.overrides, overrides) != overrides
        {
            self.agenda.routine.extend(topic.keys(key));
            topic.keys(key).for_each(|key| self.links.announce(key));
        }
    }

    pub(super) fn overrides_of(&self, name: &TopicName) -> Overrides {
        self.duties.configs.get(name).map(|config| config.overrides).unwrap_or_default()
    }

    pub(in crate::term) fn describe_config(
        &self,
        plan: &Plan,
        name: &TopicName,
    ) -> Result<Progress, RequestError> {
        if plan.is_reserved(name) {
            return Ok(Progress::Blocked);
        }
        let (_, topic) = self.open_topic(name)?;
        let entries = self.entries_of(&self.config_of(name), &topic.partitions[0].assignment);
        Ok(Progress::Done(Response::Config(entries)))
    }

    /// The settings of a topic whose first partition has these replicas.
    pub(super) fn entries_of(&self, config: &ConfigZnode, first: &Assignment) -> Vec<ConfigEntry> {
        let (holds_records, factor) = (self.context.holds_records(), first.replication_factor());
        topic_config::describe(
            &config.values,
            self.settings.least_isr(holds_records, factor),
            self.settings.allows_unclean(holds_records),
            self.settings.brokers.capabilities(),
        )
    }

    pub(in crate::term) fn alter_config(
        &self,
        plan: &mut Plan,
        job: &Job,
        name: &TopicName,
        edits: &[(String, ConfigEdit)],
        replace: bool,
        validate_only: bool,
    ) -> Result<Progress, RequestError> {
        if plan.is_reserved(name) {
            return Ok(Progress::Blocked);
        }
        self.open_topic(name)?;
        let mut config = self.config_of(name);
        if replace {
            config.values.clear();
        } else if self.duties.configs.get(name).is_some_and(|known| known.znode.is_none()) {
            return Err(RequestError::ConfigUnreadable(name.clone()));
        }
        for (setting, edit) in edits {
            self.edit_config(name, &mut config, setting, edit)?;
        }
        let ops = vec![self.put_config(name, &config), ConfigZnode::post_change(name)];
        if !plan.chores.admits(&ops, 0) {
            return Err(self.too_large(name));
        }
        if validate_only {
            return Ok(Progress::Done(Response::Done));
        }
        plan.reserve(name);
        plan.add_chore(
            ops,
            Some(job.promise(Until::Settled(name.clone(), Box::new(Response::Done)))),
        );
        Ok(Progress::Promised)
    }

    pub(super) fn put_config(&self, name: &TopicName, config: &ConfigZnode) -> Op {
        let version = self.duties.configs.get(name).map(|known| known.version);
        Op::put(Key::TopicConfig(name.clone()).path(), config.encode(), version)
    }

    /// For a topic whose settings are lost.
    pub(super) fn put_cautious_config(&self, name: &TopicName) -> Op {
        let mut config = self.config_of(name);
        config.values.extend(topic_config::cautious_values());
        self.put_config(name, &config)
    }

    fn config_of(&self, name: &TopicName) -> ConfigZnode {
        self.duties.configs.get(name).and_then(|config| config.znode.clone()).unwrap_or_default()
    }

    pub(super) fn edit_config(
        &self,
        topic: &TopicName,
        config: &mut ConfigZnode,
        name: &str,
        edit: &ConfigEdit,
    ) -> Result<(), RequestError> {
        topic_config::edit(&mut config.values, name, edit, self.settings.brokers.capabilities())
            .map_err(|cause| RequestError::InvalidConfig {
                topic: topic.clone(),
                name: name.chars().take(100).collect(),
                cause,
            })
    }
}
