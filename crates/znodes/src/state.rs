use coord_api::Version;
use replica_fsm::{
    BrokerEpoch, BrokerId, BrokerIds, ControllerEpoch, LeaderAndIsr, LeaderEpoch, Member, Offset,
    PartitionEpoch, TopicId, UncleanElection, Unheard,
};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use smallvec::SmallVec;

use crate::json::{object, put_all, put_number};
use crate::{Unknown, Unreadable};

const FIELDS: [&str; 7] = [
    "version",
    "leader",
    "leader_epoch",
    "controller_epoch",
    "isr",
    "leader_recovery_state",
    "regent",
];

const ADDED_FIELDS: [&str; 10] = [
    "topic_id",
    "epoch_offset",
    "registrations",
    "eligible",
    "min_isr",
    "releasing",
    "restored",
    "unclean_epoch",
    "unclean_log_end",
    "unheard",
];

/// A partition's state znode.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StateZnode {
    /// The leader, the ISR and all that goes with them.
    pub state: LeaderAndIsr,
    /// The controller that last wrote it.
    pub controller_epoch: ControllerEpoch,
    /// Whatever else it holds.
    pub unknown: Unknown,
    /// The topic that it belongs to, unless Kafka or an operator wrote it.
    pub topic_id: Option<TopicId>,
    /// How far its partition epoch is above its znode's version, as [deltas](crate::Delta) have taken
    /// some changes in its place.
    pub epoch_offset: i32,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Json {
    #[serde(default, rename = "version")]
    _version: IgnoredAny,
    leader: i32,
    leader_epoch: LeaderEpoch,
    controller_epoch: ControllerEpoch,
    isr: BrokerIds,
    #[serde(default)]
    leader_recovery_state: u8,
    #[serde(default)]
    regent: Additions,
}

type Pair = (BrokerId, BrokerEpoch);

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Additions {
    topic_id: Option<TopicId>,
    epoch_offset: i32,
    /// Keyed by id rather than by position, so that a hand edit of `isr` cannot mix them up.
    registrations: SmallVec<[Pair; 3]>,
    eligible: Vec<Pair>,
    min_isr: u16,
    releasing: Option<Pair>,
    restored: bool,
    unclean_epoch: Option<LeaderEpoch>,
    unclean_log_end: Option<Offset>,
    unheard: Vec<Unheard>,
}

impl StateZnode {
    /// A state with no unknown fields.
    pub fn new(state: LeaderAndIsr, controller_epoch: ControllerEpoch) -> Self {
        Self {
            state,
            controller_epoch,
            unknown: Unknown::default(),
            topic_id: None,
            epoch_offset: 0,
        }
    }

    /// Its partition epoch, given the version of the partition's state znode, if there is one.
    pub fn partition_epoch(&self, version: Option<Version>) -> PartitionEpoch {
        PartitionEpoch(version.map_or(-1, |it| it.0).wrapping_add(self.epoch_offset))
    }

    /// Makes `epoch` its partition epoch at that `version`.
    pub fn set_partition_epoch(&mut self, epoch: PartitionEpoch, version: Option<Version>) {
        self.epoch_offset = epoch.0.wrapping_sub(version.map_or(-1, |it| it.0));
    }

    /// Reads the znode. Kafka stores no registrations, so `assume` gives any that is missing.
    pub fn parse(
        data: &[u8],
        assume: impl Fn(BrokerId) -> BrokerEpoch,
    ) -> Result<Self, Unreadable> {
        // Nearly every state has only known fields, and is read in one pass.
        let (json, unknown) = match object(data) {
            Ok(json) => (json, Unknown::default()),
            Err(_) => parse_with_unknown_fields(data)?,
        };
        let longest =
            json.isr.len().max(json.regent.eligible.len()).max(json.regent.unheard.len() / 2);
        if json.leader_epoch.0 < 0 || longest > 2 * replica_fsm::MAX_REPLICAS {
            return Err(Unreadable::new("its leader epoch is negative, or a list is far too long"));
        }
        let Additions { registrations, eligible, min_isr, releasing, .. } = &json.regent;
        let member = |&(id, epoch): &Pair| Member { id, epoch };

        let leader = BrokerId::from_kafka(json.leader);
        let mut state = LeaderAndIsr::new(leader, json.leader_epoch, SmallVec::new());
        for id in json.isr {
            if state.member(id).is_none() {
                let known = registrations.iter().find(|(other, _)| *other == id);
                state.isr.push(known.map_or_else(|| Member { id, epoch: assume(id) }, member));
            }
        }
        state.set_eligible(eligible.iter().map(member).collect());
        state.min_isr = (*min_isr).max(1);
        state.recovering = json.leader_recovery_state != 0;
        state.set_releasing(releasing.as_ref().map(member));
        state.restored = json.regent.restored;
        let log_end = json.regent.unclean_log_end;
        state.set_last_unclean(
            json.regent.unclean_epoch.map(|leader_epoch| UncleanElection { leader_epoch, log_end }),
        );
        state.set_unheard(json.regent.unheard);
        Ok(Self {
            state,
            controller_epoch: json.controller_epoch,
            unknown,
            topic_id: json.regent.topic_id,
            epoch_offset: json.regent.epoch_offset,
        })
    }

    /// Writes the znode.
    pub fn encode(&self) -> Vec<u8> {
        let state = &self.state;
        let mut bytes = Vec::with_capacity(208);
        let json = &mut bytes;
        put_number(json, r#"{"version":1,"leader":"#, BrokerId::to_kafka(state.leader));
        put_number(json, r#","leader_epoch":"#, state.leader_epoch.0);
        put_number(json, r#","controller_epoch":"#, self.controller_epoch.0);
        put_all(json, [r#","isr":["#, "]"], &state.isr, |json, it| put_number(json, "", it.id.0));
        if state.recovering {
            put_number(json, r#","leader_recovery_state":"#, 1);
        }
        put_all(json, [r#","regent":{"registrations":["#, "]"], &state.isr, put_member);
        if let Some(id) = self.topic_id {
            json.extend_from_slice(br#","topic_id":""#);
            json.extend(id.to_ascii());
            json.push(b'"');
        }
        if self.epoch_offset != 0 {
            put_number(json, r#","epoch_offset":"#, self.epoch_offset);
        }
        if !state.eligible().is_empty() {
            put_all(json, [r#","eligible":["#, "]"], state.eligible(), put_member);
        }
        if state.min_isr > 1 {
            put_number(json, r#","min_isr":"#, state.min_isr);
        }
        if let Some(holder) = state.releasing() {
            put_all(json, [r#","releasing":"#, ""], [&holder], put_member);
        }
        if state.restored {
            json.extend_from_slice(br#","restored":true"#);
        }
        if let Some(election) = state.last_unclean() {
            put_number(json, r#","unclean_epoch":"#, election.leader_epoch.0);
            if let Some(end) = election.log_end {
                put_number(json, r#","unclean_log_end":"#, end.0);
            }
        }
        if !state.unheard().is_empty() {
            json.extend(format!(r#","unheard":{}"#, serde_json::json!(state.unheard())).bytes());
        }
        self.unknown.close_additions(json);
        self.unknown.close(json, true);
        bytes
    }
}

fn parse_with_unknown_fields(data: &[u8]) -> Result<(Json, Unknown), Unreadable> {
    let mut fields: Map<String, Value> = object(data)?;
    let mut known = take(&mut fields, &FIELDS);
    let mut later_additions = Map::new();
    if let Some(Value::Object(additions)) = known.get_mut("regent") {
        later_additions = std::mem::take(additions);
        *additions = take(&mut later_additions, &ADDED_FIELDS);
    }
    let json = Json::deserialize(Value::Object(known)).map_err(Unreadable::new)?;
    Ok((json, Unknown::besides(fields, &[]).and_additions(later_additions)))
}

fn take(fields: &mut Map<String, Value>, names: &[&str]) -> Map<String, Value> {
    names.iter().filter_map(|&name| fields.remove_entry(name)).collect()
}

pub(crate) fn put_member(json: &mut Vec<u8>, member: &Member) {
    put_number(json, "[", member.id.0);
    put_number(json, ",", member.epoch.0);
    json.push(b']');
}
