use std::str::FromStr;

use coord_api::{Select, SessionId, ZPath, Znode};
use replica_fsm::{BrokerId, ControllerEpoch, PartitionIndex, TopicId, TopicName, TopicPartition};

use crate::{ConfigEntity, DeltaNumber, Folder};

/// A znode that means something to Regent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    /// `/controller`
    Controller,
    /// `/controller_epoch`
    ControllerEpoch,
    /// `/cluster/id`
    ClusterId,
    /// `/latest_producer_id_block`
    ProducerIds,
    /// `/migration`: Kafka has begun to move the cluster to KRaft.
    Migration,
    /// `/regent/format`: written by a release whose tree the first one would misread.
    Format,
    /// `/regent/restoring`: a restore has begun and not finished, so the tree is not to be used.
    Restoring,
    /// `/regent/restored`: names the restore that made this tree, or the finding that it has gone
    /// back in time. No state that was written before it is believed.
    Restored,
    /// `/regent/write_trial`: never created. A write to it shows whether the store takes any.
    WriteTrial,
    /// `/config/brokers/<default>`: the settings that Kafka's brokers were given while running.
    BrokerDefaults,
    /// `/brokers/ids/<id>`
    Broker(BrokerId),
    /// `/regent/sessions/<id>-<session>`: written with each registration of that session. It stays
    /// if the registration is ended early, and so shows that the node may still be at work.
    Session(BrokerId, SessionId),
    /// `/regent/suspicions/<id>-<session>`: the node with that session finds that this one hangs.
    Suspicion(BrokerId, SessionId),
    /// `/regent/standbys/<slot>`: held by a node that keeps a copy, to take over with.
    Standby(u16),
    /// `/regent/barriers/<epoch>-<session>`: a standby's first write once it is elected.
    Barrier(ControllerEpoch, SessionId),
    /// `/regent/terms/<epoch>-<session>`: every write of that term requires it.
    Term(ControllerEpoch, SessionId),
    /// `/regent/stamps/<id>`: tells the broker's latest data from older copies of it.
    Stamp(BrokerId),
    /// `/regent/deleted/<topic id>`: the topic is gone though brokers may hold it, and is not to be
    /// reclaimed. With [`DELETED_MARK`](crate::DELETED_MARK) they remove what they hold.
    Deleted(TopicId),
    /// `/regent/leaving/<id>`: the broker has asked for a controlled shutdown.
    Leaving(BrokerId),
    /// `/regent/lost_records/<id>`: last written when the broker came back without its records.
    LostRecords(BrokerId),
    /// `/regent/takeovers/<id>`: Kafka's brokers may have taken this controller for one of them.
    Takeover(BrokerId),
    /// `/regent/drained/<id>`: the broker is to be given no replica. What it holds means nothing.
    Drained(BrokerId),
    /// `/regent/strays/<id>`: the broker holds replicas that are not assigned to it.
    Strays(BrokerId),
    /// `/regent/throttles/<entity>`: what a plan's throttle has changed in Kafka's settings.
    Throttle(ConfigEntity),
    /// `/regent/copy_rates`: the replication throttle of Regent's own nodes.
    CopyRates,
    /// `/regent/autopilot`: switches, absences and permissions to stop.
    Autopilot,
    /// `/regent/last_node_id`: the last id that was given to a node which brought none.
    LastNodeId,
    /// `/regent/plan`: the head of the latest plan of moves.
    Plan,
    /// `/regent/plan_parts/<n>`: some of that plan's moves.
    PlanPart(u32),
    /// `/config/topics/<topic>`
    TopicConfig(TopicName),
    /// `/brokers/topics/<topic>`
    Topic(TopicName),
    /// `/brokers/topics/<topic>/partitions/<partition>/state`
    State(TopicPartition),
    /// `/brokers/topics/<topic>/deltas/<n>`: changes that the topic's other znodes may lack.
    Delta(TopicName, DeltaNumber),
    /// `/admin/delete_topics/<topic>`
    DeleteTopic(TopicName),
    /// `/admin/reassign_partitions`
    Reassign,
    /// `/admin/preferred_replica_election`, or `/admin/preferred-replica-election`
    PreferredElection(Spelling),
    /// A child of `/isr_change_notification`, or of `/admin/isr_change_notification`
    IsrChange(ZPath),
    /// A child of `/log_dir_event_notification`
    DiskFailure(ZPath),
    /// A child of `/config/changes`
    ConfigChange(ZPath),
}

/// Two admin paths go by two names. Both are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Spelling {
    /// As Kafka spells it.
    Kafka,
    /// As it is often described.
    Described,
}

const SINGLES: [(Key, &str); 17] = [
    (Key::Controller, "/controller"),
    (Key::ControllerEpoch, "/controller_epoch"),
    (Key::ClusterId, "/cluster/id"),
    (Key::ProducerIds, "/latest_producer_id_block"),
    (Key::Migration, "/migration"),
    (Key::Format, "/regent/format"),
    (Key::Restoring, "/regent/restoring"),
    (Key::Restored, "/regent/restored"),
    (Key::WriteTrial, "/regent/write_trial"),
    (Key::BrokerDefaults, "/config/brokers/<default>"),
    (Key::CopyRates, "/regent/copy_rates"),
    (Key::Autopilot, "/regent/autopilot"),
    (Key::LastNodeId, "/regent/last_node_id"),
    (Key::Plan, "/regent/plan"),
    (Key::Reassign, "/admin/reassign_partitions"),
    (Key::PreferredElection(Spelling::Kafka), "/admin/preferred_replica_election"),
    (Key::PreferredElection(Spelling::Described), "/admin/preferred-replica-election"),
];

impl Key {
    /// What stands at `path`, if anything that Regent knows. Numbers count in one spelling only.
    pub fn parse(path: &ZPath) -> Option<Self> {
        let name = path.name();
        Some(match Folder::of(path) {
            Some(Folder::Brokers) => Self::Broker(BrokerId(plain_number(name)?)),
            Some(Folder::Sessions) => number_and_session(name)
                .map(|(id, session)| Self::Session(BrokerId(id), session))?,
            Some(Folder::Suspicions) => number_and_session(name)
                .map(|(id, session)| Self::Suspicion(BrokerId(id), session))?,
            Some(Folder::Standbys) => Self::Standby(plain_number(name)?),
            Some(Folder::Barriers) => number_and_session(name)
                .map(|(epoch, session)| Self::Barrier(ControllerEpoch(epoch), session))?,
            Some(Folder::Terms) => number_and_session(name)
                .map(|(epoch, session)| Self::Term(ControllerEpoch(epoch), session))?,
            Some(Folder::Stamps) => Self::Stamp(BrokerId(plain_number(name)?)),
            Some(Folder::Deleted) => Self::Deleted(name.parse().ok()?),
            Some(Folder::Leaving) => Self::Leaving(BrokerId(plain_number(name)?)),
            Some(Folder::LostRecords) => Self::LostRecords(BrokerId(plain_number(name)?)),
            Some(Folder::Takeovers) => Self::Takeover(BrokerId(plain_number(name)?)),
            Some(Folder::Drained) => Self::Drained(BrokerId(plain_number(name)?)),
            Some(Folder::Strays) => Self::Strays(BrokerId(plain_number(name)?)),
            Some(Folder::Throttles) => Self::Throttle(ConfigEntity::parse(name)?),
            Some(Folder::PlanParts) => Self::PlanPart(plain_number(name)?),
            Some(Folder::TopicConfigs) => Self::TopicConfig(name.parse().ok()?),
            Some(Folder::Topics) => Self::Topic(name.parse().ok()?),
            Some(Folder::DeleteTopics) => Self::DeleteTopic(name.parse().ok()?),
            Some(Folder::IsrChanges(_)) => Self::IsrChange(path.clone()),
            Some(Folder::DiskFailures) => Self::DiskFailure(path.clone()),
            Some(Folder::ConfigChanges) => Self::ConfigChange(path.clone()),
            None if let Some((topic, index)) = Self::state_at(path) => {
                Self::State(TopicPartition::new(topic.parse().ok()?, index))
            }
            None if let Some((topic, number)) = Self::delta_at(path) => Self::Delta(topic, number),
            None => SINGLES.into_iter().find(|(_, single)| *single == path.as_str())?.0,
        })
    }

    /// The topic and partition whose state would stand at `path`. The topic's name is not checked.
    pub fn state_at(path: &ZPath) -> Option<(&str, PartitionIndex)> {
        let within = path.as_str().strip_prefix("/brokers/topics/")?.strip_suffix("/state")?;
        let (topic, rest) = within.split_at(within.bytes().position(|byte| byte == b'/')?);
        Some((topic, PartitionIndex(plain_number(rest.strip_prefix("/partitions/")?)?)))
    }

    pub(crate) fn delta_at(path: &ZPath) -> Option<(TopicName, DeltaNumber)> {
        let (topic, rest) = path.as_str().strip_prefix("/brokers/topics/")?.split_once('/')?;
        let number = DeltaNumber(plain_number(rest.strip_prefix("deltas/")?)?);
        Some((topic.parse().ok()?, number))
    }

    /// Where it stands.
    pub fn path(&self) -> ZPath {
        match self {
            Self::Broker(id) => Folder::Brokers.child(id),
            Self::Session(id, session) => Folder::Sessions.child_in_session(id.0, *session),
            Self::Suspicion(id, session) => Folder::Suspicions.child_in_session(id.0, *session),
            Self::Standby(slot) => Folder::Standbys.child(slot),
            Self::Barrier(epoch, session) => Folder::Barriers.child_in_session(epoch.0, *session),
            Self::Term(epoch, session) => Folder::Terms.child_in_session(epoch.0, *session),
            Self::Stamp(id) => Folder::Stamps.child(id),
            Self::Deleted(id) => Folder::Deleted.child(id),
            Self::Leaving(id) => Folder::Leaving.child(id),
            Self::LostRecords(id) => Folder::LostRecords.child(id),
            Self::Takeover(id) => Folder::Takeovers.child(id),
            Self::Drained(id) => Folder::Drained.child(id),
            Self::Strays(id) => Folder::Strays.child(id),
            Self::Throttle(entity) => Folder::Throttles.child(entity),
            Self::PlanPart(number) => Folder::PlanParts.child(number),
            Self::TopicConfig(topic) => Folder::TopicConfigs.child(topic),
            Self::Topic(topic) => Folder::Topics.child(topic),
            Self::DeleteTopic(topic) => Folder::DeleteTopics.child(topic),
            Self::State(TopicPartition { topic, partition }) => {
                let mut digits = itoa::Buffer::new();
                let number = digits.format(partition.0);
                let topics = Folder::Topics.as_str();
                known_good([topics, "/", topic.as_str(), "/partitions/", number, "/state"].concat())
            }
            Self::Delta(topic, number) => {
                Folder::Topics.child(format_args!("{topic}/deltas/{}", number.0))
            }
            Self::IsrChange(path) | Self::DiskFailure(path) | Self::ConfigChange(path) => {
                path.clone()
            }
            Self::Controller
            | Self::ControllerEpoch
            | Self::ClusterId
            | Self::ProducerIds
            | Self::Migration
            | Self::Format
            | Self::Restoring
            | Self::Restored
            | Self::WriteTrial
            | Self::BrokerDefaults
            | Self::CopyRates
            | Self::Autopilot
            | Self::LastNodeId
            | Self::Plan
            | Self::Reassign
            | Self::PreferredElection(_) => {
                let single = SINGLES.into_iter().find(|(key, _)| key == self);
                known_good(single.map_or("", |(_, path)| path).to_owned())
            }
        }
    }

    /// Its znode, if a read has found it.
    pub fn find<'a>(&self, znodes: &'a [Znode]) -> Option<&'a Znode> {
        let path = self.path();
        znodes.iter().find(|znode| znode.path == path)
    }

    /// This one znode, to read or watch.
    pub fn select(&self) -> Select {
        Select::Node(self.path())
    }

    /// Every topic with every state and delta, in one read.
    pub fn topics_and_states() -> Select {
        Select::matching(Folder::Topics.path(), ["*", "*/partitions/*/state", "*/deltas/*"])
    }

    /// Every topic with all that belongs to it, and the barriers, for one watch to report in order.
    pub fn topics_and_barriers() -> Select {
        let patterns = [
            "brokers/topics/*/partitions/*/state",
            "brokers/topics/*/deltas/*",
            "brokers/topics/*",
            "config/topics/*",
            "regent/barriers/*",
        ];
        Select::matching(ZPath::root(), patterns)
    }

    /// The deltas of one topic.
    pub fn deltas_of(topic: &TopicName) -> Select {
        Select::matching(Folder::Topics.child(topic), ["deltas/*"])
    }

    /// The states and deltas of one topic.
    pub fn states_of(topic: &TopicName) -> Select {
        Select::matching(Folder::Topics.child(topic), ["partitions/*/state", "deltas/*"])
    }
}

/// Reads a number that is not negative and has no sign or leading zero.
pub(crate) fn plain_number<N: FromStr>(text: &str) -> Option<N> {
    let plain = text == "0" || text.starts_with(|first| ('1'..='9').contains(&first));
    text.parse().ok().filter(|_| plain)
}

fn number_and_session(name: &str) -> Option<(i32, SessionId)> {
    let (number, session) = name.split_once('-')?;
    Some((plain_number(number)?, SessionId(plain_number::<u64>(session)?.cast_signed())))
}

pub(crate) fn known_good(path: String) -> ZPath {
    ZPath::new(path).expect("constants, numbers and topic names make valid paths")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_reads_back_from_its_path() {
        for path in [
            "/controller",
            "/controller_epoch",
            "/cluster/id",
            "/latest_producer_id_block",
            "/migration",
            "/regent/format",
            "/regent/restoring",
            "/regent/restored",
            "/regent/write_trial",
            "/config/brokers/<default>",
            "/regent/takeovers/100",
            "/regent/drained/4",
            "/regent/strays/4",
            "/regent/throttles/broker-4",
            "/regent/throttles/topic-broker-4",
            "/regent/copy_rates",
            "/regent/autopilot",
            "/regent/last_node_id",
            "/regent/plan",
            "/regent/plan_parts/0",
            "/brokers/ids/0",
            "/regent/sessions/3-18446744073709551615",
            "/regent/standbys/0",
            "/regent/suspicions/3-7",
            "/regent/barriers/12-7",
            "/regent/terms/12-7",
            "/regent/stamps/3",
            "/regent/deleted/HEuhJk1IkjK8jWq7hz0a2g",
            "/regent/leaving/10",
            "/regent/lost_records/2",
            "/config/topics/a.b",
            "/config/changes/config_change_0000000001",
            "/brokers/topics/state",
            "/brokers/topics/partitions/partitions/12/state",
            "/brokers/topics/deltas/deltas/1",
            "/admin/delete_topics/t",
            "/admin/reassign_partitions",
            "/admin/preferred_replica_election",
            "/admin/preferred-replica-election",
            "/isr_change_notification/isr_change_0000000001",
            "/admin/isr_change_notification/anything",
            "/log_dir_event_notification/log_dir_event_0000000001",
        ] {
            let path = ZPath::new(path).unwrap();
            assert_eq!(Key::parse(&path).map(|key| key.path()), Some(path));
        }
    }

    #[test]
    fn near_misses_mean_nothing() {
        for path in [
            "/brokers/ids/01",
            "/brokers/ids/+1",
            "/brokers/ids/-1",
            "/regent/sessions/3",
            "/regent/sessions/3--1",
            "/brokers/ids/4294967296",
            "/brokers/topics/a b",
            "/brokers/topics/t/partitions",
            "/brokers/topics/t/partitions/0",
            "/brokers/topics/t/x/partitions/0/state",
            "/brokers/topics/t/deltas",
            "/brokers/topics/t/deltas/0",
            "/brokers/topics/t/deltas/01",
            "/controller/x",
        ] {
            assert_eq!(Key::parse(&ZPath::new(path).unwrap()), None, "{path}");
        }
    }
}
