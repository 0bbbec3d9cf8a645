//! Describing, replacing and editing settings.

use std::collections::BTreeSet;

use controller_proto::topic_config::NO_EFFECT;
use controller_proto::{ConfigEdit, ConfigEntry, CopySide, Request, Response};
use replica_fsm::{BrokerId, TopicName};
use wire::messages::{
    AlterConfigsRequest, AlterConfigsResourceResponse, AlterConfigsResponse,
    DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResourceResult,
    DescribeConfigsResponse, DescribeConfigsResult, DescribeConfigsSynonym,
    IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse,
};
use wire::{ErrorCode, RequestHeader, Tags};

use super::dispatcher::{DEFAULT_TIMEOUT, Decision};
use super::items::{self, Repeats};
use super::{Host, Server};
use crate::convert::config;
use crate::refusal::{Refusal, status};
use crate::tags;

/// Kafka's reassignment tool sets and clears this too. A node has one folder, so it limits nothing.
const FOLDER_THROTTLE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";

/// A resource's kind and name.
type Resource<'a> = (i8, &'a str);
/// A setting's name, the kind of edit, and the value.
type Edit<'a> = (&'a str, i8, Option<&'a str>);
/// What to ask the controller, or `None` if there is nothing to do.
type Item = Result<Option<Request>, Refusal>;

/// Whose settings a request is about.
enum Owner {
    Topic(TopicName),
    /// `None` for all brokers.
    Broker(Option<BrokerId>),
}

impl<H: Host> Server<H> {
    pub(super) async fn describe_configs(
        &self,
        header: &RequestHeader,
        request: DescribeConfigsRequest,
    ) -> DescribeConfigsResponse {
        // Kafka answers every copy, which lets a small request ask for a huge response.
        let resources = request.resources.iter().map(|it| (it.resource_type, &*it.resource_name));
        let repeats = Repeats::among(resources.clone());
        let items = resources.map(|resource| {
            repeats.check(resource, format_args!("`{}`", resource.1))?;
            Ok(Some(match owner_of(resource)? {
                Owner::Topic(topic) => Request::DescribeConfig(topic),
                Owner::Broker(broker) => Request::DescribeThrottle(broker),
            }))
        });
        let items = items.collect();
        let decisions = self.decide_configs(header, items).await;
        let relayed = self.relay(&decisions, &request, |it| &mut it.tags).await;
        let mut response = relayed.unwrap_or_else(|| {
            let results = request.resources.into_iter().zip(decisions);
            let write = |(asked, decision)| describe(asked, decision, request.include_synonyms);
            DescribeConfigsResponse { results: results.map(write).collect(), ..Default::default() }
        });
        // Version 0 says this in a field that a relayed response has lost.
        for setting in response.results.iter_mut().flat_map(|result| &mut result.configs) {
            setting.is_default = setting.config_source == config::FROM_DEFAULT;
        }
        response
    }

    pub(super) async fn replace_configs(
        &self,
        header: &RequestHeader,
        request: AlterConfigsRequest,
    ) -> AlterConfigsResponse {
        let changes = request.resources.iter().map(|asked| {
            let edits =
                asked.configs.iter().map(|it| (&*it.name, config::SET, it.value.as_deref()));
            ((asked.resource_type, &*asked.resource_name), edits.collect())
        });
        let alteration = Alteration {
            changes: changes.collect(),
            replace: true,
            validate_only: request.validate_only,
        };
        let decisions = self.decide_configs(header, alteration.items()).await;
        let relayed = self.relay(&decisions, &request, |it| &mut it.tags).await;
        relayed.unwrap_or_else(|| AlterConfigsResponse {
            responses: alteration.results(&decisions),
            ..Default::default()
        })
    }

    pub(super) async fn edit_configs(
        &self,
        header: &RequestHeader,
        request: IncrementalAlterConfigsRequest,
    ) -> IncrementalAlterConfigsResponse {
        let changes = request.resources.iter().map(|asked| {
            let edits = asked
                .configs
                .iter()
                .map(|it| (&*it.name, it.config_operation, it.value.as_deref()));
            ((asked.resource_type, &*asked.resource_name), edits.collect())
        });
        let alteration = Alteration {
            changes: changes.collect(),
            replace: false,
            validate_only: request.validate_only,
        };
        let decisions = self.decide_configs(header, alteration.items()).await;
        let relayed = self.relay(&decisions, &request, |it| &mut it.tags).await;
        relayed.unwrap_or_else(|| IncrementalAlterConfigsResponse {
            responses: alteration.results(&decisions),
            ..Default::default()
        })
    }

    async fn decide_configs(&self, header: &RequestHeader, items: Vec<Item>) -> Vec<Decision> {
        let is_idle: Vec<_> = items.iter().map(|item| matches!(item, Ok(None))).collect();
        let rest = items.into_iter().filter_map(Result::transpose).collect();
        let mut rest = self.dispatcher.dispatch(header, rest, DEFAULT_TIMEOUT).await.into_iter();
        let dispatch = |is_idle| if is_idle { Some(Ok(Response::Done)) } else { rest.next() };
        is_idle.into_iter().filter_map(dispatch).collect()
    }
}

/// What the two altering requests have in common.
struct Alteration<'a> {
    changes: Vec<(Resource<'a>, Vec<Edit<'a>>)>,
    replace: bool,
    validate_only: bool,
}

impl Alteration<'_> {
    fn items(&self) -> Vec<Item> {
        let Self { replace, validate_only, .. } = *self;
        let resources = Repeats::among(self.changes.iter().map(|&(resource, _)| resource));
        let items = self.changes.iter().map(|(resource, edits)| {
            resources.check(*resource, format_args!("`{}`", resource.1))?;
            let names = Repeats::among(edits.iter().map(|&(name, ..)| name));
            let edits = edits.iter().map(|&edit @ (name, ..)| {
                names.check(name, format_args!("`{name}`"))?;
                Ok((name.to_owned(), read_edit(edit)?))
            });
            let edits = edits.collect::<Result<Vec<_>, _>>()?;
            match owner_of(*resource)? {
                Owner::Topic(topic) => {
                    Ok(Some(Request::AlterConfig { topic, edits, replace, validate_only }))
                }
                Owner::Broker(broker) => {
                    Ok(edit_broker(broker, &edits, replace)?.filter(|_| !validate_only))
                }
            }
        });
        items.collect()
    }

    fn results(&self, decisions: &[Decision]) -> Vec<AlterConfigsResourceResponse> {
        let results = self.changes.iter().zip(decisions).map(|(&((kind, name), _), decision)| {
            let (error_code, error_message) = status(decision);
            AlterConfigsResourceResponse {
                error_code,
                error_message,
                resource_type: kind,
                resource_name: name.to_owned(),
                ..Default::default()
            }
        });
        results.collect()
    }
}

fn owner_of((kind, name): Resource<'_>) -> Result<Owner, Refusal> {
    match kind {
        config::TOPIC => items::legal_name(name).map(Owner::Topic),
        config::BROKER if name.is_empty() => Ok(Owner::Broker(None)),
        config::BROKER => match name.parse() {
            Ok(id @ 0..) => Ok(Owner::Broker(Some(BrokerId(id)))),
            _ => Err(Refusal::invalid_request(format_args!(
                "{name:?} is no broker id; give a number"
            ))),
        },
        _ => Err(Refusal::invalid_request(format_args!(
            "resources of type {kind} have no settings here; name a topic"
        ))),
    }
}

fn read_edit((name, kind, value): Edit<'_>) -> Result<ConfigEdit, Refusal> {
    match (kind, value.map(str::to_owned)) {
        (config::DELETE, _) => Ok(ConfigEdit::Delete),
        (config::SET, Some(value)) => Ok(ConfigEdit::Set(value)),
        (config::APPEND, Some(value)) => Ok(ConfigEdit::Append(value)),
        (config::SUBTRACT, Some(value)) => Ok(ConfigEdit::Subtract(value)),
        (config::SET | config::APPEND | config::SUBTRACT, None) => {
            Err(Refusal::invalid_request(format_args!("`{name}` has no value; give one")))
        }
        _ => Err(Refusal::invalid_request(format_args!(
            "operation {kind} on `{name}` is unknown; set, delete, append or subtract"
        ))),
    }
}

/// A throttle is all that a broker can be given. `None` if there is nothing to store.
fn edit_broker(
    broker: Option<BrokerId>,
    edits: &[(String, ConfigEdit)],
    replace: bool,
) -> Result<Option<Request>, Refusal> {
    let cleared = CopySide::ALL.into_iter().filter(|_| replace);
    let mut rates: Vec<_> = cleared.map(|side| (side, None)).collect();
    for (name, edit) in edits {
        let rate = read_rate(name, edit)?;
        rates.extend(CopySide::of_setting(name).map(|side| (side, rate)));
    }
    Ok((!rates.is_empty()).then_some(Request::AlterThrottle { broker, edits: rates }))
}

fn read_rate(name: &str, edit: &ConfigEdit) -> Result<Option<u64>, Refusal> {
    let refusal = |remedy| {
        Refusal::new(ErrorCode::INVALID_CONFIG, format_args!("cannot change `{name}`: {remedy}"))
    };
    let no_rate = || refusal("it is a rate; set it to a number of bytes a second");
    match edit {
        _ if CopySide::of_setting(name).is_none() && name != FOLDER_THROTTLE => Err(refusal(
            "a node's settings are fixed while it runs; restart the node with the setting",
        )),
        ConfigEdit::Delete => Ok(None),
        ConfigEdit::Set(rate) => rate.trim().parse().map(Some).map_err(|_| no_rate()),
        ConfigEdit::Append(_) | ConfigEdit::Subtract(_) => Err(no_rate()),
    }
}

fn describe(
    asked: DescribeConfigsResource,
    decision: Decision,
    with_synonyms: bool,
) -> DescribeConfigsResult {
    let (mut error_code, mut error_message) = status(&decision);
    let mut entries =
        if let Ok(Response::Config(entries)) = decision { entries } else { Vec::new() };
    // As in Kafka, an empty list of keys means all of them.
    if let Some(keys) = asked.configuration_keys.filter(|keys| !keys.is_empty()) {
        let keys: BTreeSet<_> = keys.into_iter().collect();
        entries.retain(|entry| keys.contains(&entry.name));
    }
    // Only a znode's editor can store one, and it would keep the whole response from being sent.
    let is_too_long = |entry: &&ConfigEntry| i16::try_from(entry.value.len()).is_err();
    if let Some(ConfigEntry { name, .. }) = entries.iter().find(is_too_long) {
        let message = format!("the value of {name:.255} is over 32767 bytes; shorten or delete it");
        (error_code, error_message) = (ErrorCode::INVALID_CONFIG, Some(message));
        entries.clear();
    }
    let write = |entry: ConfigEntry| {
        let source = match (asked.resource_type, asked.resource_name.is_empty()) {
            (config::BROKER, true) => config::FROM_ALL_BROKERS,
            (config::BROKER, false) => config::FROM_BROKER,
            _ => config::source(&entry),
        };
        let mut extras = Tags::default();
        tags::IGNORED.write(&mut extras, entry.is_ignored);
        let documentation = entry.is_ignored.then(|| format!("It {NO_EFFECT}."));
        let (name, value) = (entry.name, Some(entry.value));
        let itself = with_synonyms.then(|| DescribeConfigsSynonym {
            name: name.clone(),
            value: value.clone(),
            source,
            ..Default::default()
        });
        DescribeConfigsResourceResult {
            name,
            value,
            config_source: source,
            synonyms: itself.into_iter().collect(),
            documentation,
            tags: extras,
            ..Default::default()
        }
    };
    let configs = entries.into_iter().map(write).collect();
    DescribeConfigsResult {
        error_code,
        error_message,
        resource_type: asked.resource_type,
        resource_name: asked.resource_name,
        configs,
        ..Default::default()
    }
}
