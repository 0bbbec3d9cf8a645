use coord_api::{Select, SessionId, ZPath};

use crate::Spelling;
use crate::key::known_good;

/// A znode whose children matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Folder {
    /// Of [`Key::Broker`](crate::Key::Broker)
    Brokers,
    /// Of [`Key::Session`](crate::Key::Session)
    Sessions,
    /// Of [`Key::Suspicion`](crate::Key::Suspicion)
    Suspicions,
    /// Of [`Key::Standby`](crate::Key::Standby)
    Standbys,
    /// Of [`Key::Barrier`](crate::Key::Barrier)
    Barriers,
    /// Of [`Key::Term`](crate::Key::Term)
    Terms,
    /// Of [`Key::Stamp`](crate::Key::Stamp)
    Stamps,
    /// Of [`Key::Deleted`](crate::Key::Deleted)
    Deleted,
    /// Of [`Key::Leaving`](crate::Key::Leaving)
    Leaving,
    /// Of [`Key::LostRecords`](crate::Key::LostRecords)
    LostRecords,
    /// Of [`Key::Takeover`](crate::Key::Takeover)
    Takeovers,
    /// Of [`Key::Drained`](crate::Key::Drained)
    Drained,
    /// Of [`Key::Strays`](crate::Key::Strays)
    Strays,
    /// Of [`Key::Throttle`](crate::Key::Throttle)
    Throttles,
    /// Of [`Key::PlanPart`](crate::Key::PlanPart)
    PlanParts,
    /// Of [`Key::TopicConfig`](crate::Key::TopicConfig)
    TopicConfigs,
    /// Of [`Key::Topic`](crate::Key::Topic)
    Topics,
    /// Of [`Key::DeleteTopic`](crate::Key::DeleteTopic)
    DeleteTopics,
    /// Of [`Key::IsrChange`](crate::Key::IsrChange)
    IsrChanges(Spelling),
    /// Of [`Key::DiskFailure`](crate::Key::DiskFailure)
    DiskFailures,
    /// Of [`Key::ConfigChange`](crate::Key::ConfigChange)
    ConfigChanges,
}

impl Folder {
    const ALL: [Self; 22] = [
        Self::Topics,
        Self::Brokers,
        Self::Sessions,
        Self::Suspicions,
        Self::Standbys,
        Self::Barriers,
        Self::Terms,
        Self::Stamps,
        Self::Deleted,
        Self::Leaving,
        Self::LostRecords,
        Self::Takeovers,
        Self::Drained,
        Self::Strays,
        Self::Throttles,
        Self::PlanParts,
        Self::TopicConfigs,
        Self::DeleteTopics,
        Self::IsrChanges(Spelling::Kafka),
        Self::IsrChanges(Spelling::Described),
        Self::DiskFailures,
        Self::ConfigChanges,
    ];

    /// Its path.
    pub fn path(self) -> ZPath {
        known_good(self.as_str().to_owned())
    }

    /// Its children.
    pub fn children(self) -> Select {
        Select::children(self.path())
    }

    /// The folder that `path` stands directly in.
    pub fn of(path: &ZPath) -> Option<Self> {
        let (parent, _) = path.as_str().rsplit_once('/')?;
        Self::ALL.into_iter().find(|folder| folder.as_str() == parent)
    }

    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Self::Brokers => "/brokers/ids",
            Self::Sessions => "/regent/sessions",
            Self::Suspicions => "/regent/suspicions",
            Self::Standbys => "/regent/standbys",
            Self::Barriers => "/regent/barriers",
            Self::Terms => "/regent/terms",
            Self::Stamps => "/regent/stamps",
            Self::Deleted => "/regent/deleted",
            Self::Leaving => "/regent/leaving",
            Self::LostRecords => "/regent/lost_records",
            Self::Takeovers => "/regent/takeovers",
            Self::Drained => "/regent/drained",
            Self::Strays => "/regent/strays",
            Self::Throttles => "/regent/throttles",
            Self::PlanParts => "/regent/plan_parts",
            Self::TopicConfigs => "/config/topics",
            Self::Topics => "/brokers/topics",
            Self::DeleteTopics => "/admin/delete_topics",
            Self::IsrChanges(Spelling::Kafka) => "/isr_change_notification",
            Self::IsrChanges(Spelling::Described) => "/admin/isr_change_notification",
            Self::DiskFailures => "/log_dir_event_notification",
            Self::ConfigChanges => "/config/changes",
        }
    }

    pub(crate) fn child(self, name: impl std::fmt::Display) -> ZPath {
        known_good(format!("{}/{name}", self.as_str()))
    }

    pub(crate) fn child_in_session(self, number: i32, session: SessionId) -> ZPath {
        self.child(format_args!("{number}-{}", session.0.cast_unsigned()))
    }
}
