//! Reading and editing a topic's settings.

use controller_proto::{ConfigEdit, ConfigEntry};
use replica_fsm::TopicName;
use wire::messages::{
    DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResponse,
    IncrementalAlterConfigsRequest, IncrementalAlterConfigsResource,
    IncrementalAlterConfigsResponse, IncrementalAlterableConfig,
};

use super::call::{AdminCall, garbled, only_result};
use super::{Admin, AdminError};
use crate::convert::config;
use crate::refusal::check;
use crate::tags;

impl Admin {
    /// A topic's own settings, and the defaults of those that the controller acts on.
    pub async fn topic_config(&self, topic: &str) -> Result<Vec<ConfigEntry>, AdminError> {
        let resource = DescribeConfigsResource {
            resource_type: config::TOPIC,
            resource_name: topic.parse::<TopicName>()?.to_string(),
            configuration_keys: None,
            ..Default::default()
        };
        let request = DescribeConfigsRequest { resources: vec![resource], ..Default::default() };
        let read = |response: DescribeConfigsResponse| {
            let result = only_result(response.results)?;
            check(result.error_code, result.error_message)?;
            let entries = result.configs.into_iter().map(|it| {
                let is_default = it.config_source != config::FROM_TOPIC;
                let mut entry = ConfigEntry::new(it.name, it.value.unwrap_or_default(), is_default);
                entry.is_ignored = tags::IGNORED.read(&it.tags).map_err(garbled)?;
                Ok(entry)
            });
            entries.collect()
        };
        AdminCall::new(self).ask(|_| request.clone(), read).await
    }

    /// Edits some of a topic's settings, all or none, and waits until they are in force.
    pub async fn alter_topic_config(
        &self,
        topic: &str,
        edits: impl IntoIterator<Item = (impl Into<String>, ConfigEdit)>,
    ) -> Result<(), AdminError> {
        let resource = IncrementalAlterConfigsResource {
            resource_type: config::TOPIC,
            resource_name: topic.parse::<TopicName>()?.to_string(),
            configs: edits.into_iter().map(|(name, edit)| write_edit(name.into(), edit)).collect(),
            ..Default::default()
        };
        let request =
            IncrementalAlterConfigsRequest { resources: vec![resource], ..Default::default() };
        let read = |response: IncrementalAlterConfigsResponse| {
            only_result(response.responses).and_then(|it| check(it.error_code, it.error_message))
        };
        AdminCall::new(self).ask(|_| request.clone(), read).await
    }
}

fn write_edit(name: String, edit: ConfigEdit) -> IncrementalAlterableConfig {
    let (config_operation, value) = match edit {
        ConfigEdit::Set(value) => (config::SET, Some(value)),
        ConfigEdit::Delete => (config::DELETE, None),
        ConfigEdit::Append(items) => (config::APPEND, Some(items)),
        ConfigEdit::Subtract(items) => (config::SUBTRACT, Some(items)),
    };
    IncrementalAlterableConfig { name, config_operation, value, ..Default::default() }
}
