//! Who may send what.

mod denial;

use std::collections::BTreeMap;

use controller_proto::inspect::Question;
use tracing::warn;
use wire::messages::{BalanceRequest, FetchRequest, InspectRequest};
use wire::{ApiKey, CodecError, Identity, Incoming, Reply};

use crate::convert::{balance, question};

/// What a peer may do. Each role includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// Reads and writes records, and has the cluster described.
    Client,
    /// Changes the cluster, and questions its controller.
    Admin,
    /// Gives orders, replicates, and passes on what admins ask.
    Node,
}

/// Which certificates are nodes' and admins', by their subjects' common names.
///
/// Any other that TLS lets in is a client's, and may use only the data and metadata requests.
/// Without TLS nobody can be told apart, and everyone may do everything.
///
/// ```
/// let access = kafka_api::Access::new().node("node-2").node("node-3").admin("alice");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Access(BTreeMap<String, Role>);

impl Access {
    /// It names nobody.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets this name send any request, control and replication included.
    #[must_use]
    pub fn node(self, name: impl Into<String>) -> Self {
        self.grant(name.into(), Role::Node)
    }

    /// Lets this name change topics, settings, leaders and assignments.
    #[must_use]
    pub fn admin(self, name: impl Into<String>) -> Self {
        self.grant(name.into(), Role::Admin)
    }

    fn grant(mut self, name: String, role: Role) -> Self {
        let held = self.0.entry(name).or_insert(role);
        *held = role.max(*held);
        self
    }

    /// Whether `sender` may send every request of the API with this key. One that is not known
    /// here is for nodes alone.
    pub fn allows(&self, sender: &Identity, api_key: i16) -> bool {
        self.role(sender) >= ApiKey::from_code(api_key).map_or(Role::Node, needed)
    }

    /// The reply that turns a request away, if its sender may not make it. That is logged.
    pub fn refusal(&self, call: &Incoming) -> Result<Option<Reply>, CodecError> {
        let (sender, api) = (call.identity(), call.header().api_key);
        if self.allows(sender, api.code()) || is_harmless(call)? {
            return Ok(None);
        }
        let role = if needed(api) == Role::Admin { "an admin" } else { "a node" };
        let reason = format!("{sender} may not send this {api}, which only {role} may");
        warn!(peer = %call.peer(), "refused a request: {reason}");
        denial::reply(call, reason).map(Some)
    }

    pub(crate) fn role(&self, sender: &Identity) -> Role {
        match sender {
            Identity::Unchecked => Role::Node,
            Identity::Certified(Some(name)) => self.0.get(&**name).copied().unwrap_or(Role::Client),
            _ => Role::Client,
        }
    }
}

/// The role that may send any request of an API. What is not listed is for nodes alone.
const fn needed(api: ApiKey) -> Role {
    match api {
        ApiKey::ApiVersions
        | ApiKey::Metadata
        | ApiKey::DescribeCluster
        | ApiKey::DescribeConfigs
        | ApiKey::DescribeLogDirs
        | ApiKey::ListPartitionReassignments
        | ApiKey::ListGroups
        | ApiKey::ListTransactions
        | ApiKey::Produce
        | ApiKey::ListOffsets
        | ApiKey::OffsetForLeaderEpoch
        | ApiKey::FindCoordinator
        | ApiKey::InitProducerId
        | ApiKey::Probe
        | ApiKey::Submit => Role::Client,
        ApiKey::CreateTopics
        | ApiKey::DeleteTopics
        | ApiKey::CreatePartitions
        | ApiKey::AlterConfigs
        | ApiKey::IncrementalAlterConfigs
        | ApiKey::AlterPartitionReassignments
        | ApiKey::ElectLeaders
        | ApiKey::Balance
        | ApiKey::Manage
        | ApiKey::Inspect => Role::Admin,
        _ => Role::Node,
    }
}

/// Three APIs also have a use that is any client's: a consumer's Fetch, describing a plan, and asking
/// for the cluster's health or what the autopilot is doing.
fn is_harmless(call: &Incoming) -> Result<bool, CodecError> {
    Ok(match call.header().api_key {
        ApiKey::Fetch => call.decode::<FetchRequest>()?.replica_id < 0,
        ApiKey::Balance => call.decode::<BalanceRequest>()?.action == balance::DESCRIBE,
        ApiKey::Inspect => {
            let asked = question::read(&call.decode::<InspectRequest>()?.question);
            matches!(
                asked,
                Ok(Question::Concerns | Question::FreshConcerns { .. } | Question::Autopilot)
            )
        }
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_counts_only_to_the_letter_and_keeps_its_highest_role() {
        let access = Access::new().node("n").admin("n").admin("a");
        let role = |name: &str| access.role(&Identity::Certified(Some(name.into())));
        assert_eq!(["n", "a"].map(role), [Role::Node, Role::Admin]);
        assert_eq!(["N", "n ", "n\0", "", "*"].map(role), [Role::Client; 5]);
        let nameless = [Identity::Anonymous, Identity::Certified(None)];
        assert_eq!(nameless.map(|it| access.role(&it)), [Role::Client; 2]);
    }

    #[test]
    fn of_all_keys_only_these_are_open_to_others_than_nodes() {
        let access = Access::new().admin("a");
        let open_to = |name: &str| {
            let sender = Identity::Certified(Some(name.into()));
            (i16::MIN..=i16::MAX).filter(|&key| access.allows(&sender, key)).collect::<Vec<_>>()
        };
        let (clients, mut admins) = (open_to("c"), open_to("a"));
        assert_eq!(clients, [0, 2, 3, 10, 16, 18, 22, 23, 32, 35, 46, 60, 66, 10_002, 10_003]);
        admins.retain(|key| !clients.contains(key));
        assert_eq!(admins, [19, 20, 33, 37, 43, 44, 45, 10_000, 10_001, 10_005]);
    }
}
