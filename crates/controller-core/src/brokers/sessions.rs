//! The znodes below `/regent/sessions`. One outlasts a registration that was ended on suspicion of
//! a crash, and so shows that the node may still be at work.

use std::collections::BTreeMap;

use coord_api::{SessionId, Version, Znode};
use replica_fsm::{BrokerEpoch, BrokerId, Brokers, Member};
use znodes::{Key, SessionZnode};

use crate::election::suspect::Suspect;

#[derive(Clone, Debug, Default)]
pub(super) struct Sessions {
    /// Each is written in one transaction with a registration, whose epoch is kept here.
    znodes: BTreeMap<(BrokerId, SessionId), (BrokerEpoch, Version)>,
    /// Registrations that are gone, though their sessions are not.
    lingering: Vec<Member>,
    /// Whether a node or a session has changed since that list was made.
    is_outdated: bool,
}

impl Sessions {
    pub(super) fn handle_znode(&mut self, id: BrokerId, session: SessionId, znode: Option<&Znode>) {
        let owned = znode.filter(|znode| znode.stat.owner == Some(session));
        let found = owned.map(|znode| (SessionZnode::broker_epoch(znode), znode.stat.version));
        let known = match found {
            Some(found) => self.znodes.insert((id, session), found),
            None => self.znodes.remove(&(id, session)),
        };
        self.is_outdated |= known != found;
    }

    pub(super) fn node_changed(&mut self) {
        self.is_outdated = true;
    }

    /// Gives the brokers that linger no longer, or `None` if the list was up to date.
    pub(super) fn update_lingering(
        &mut self,
        is_registered: impl Fn(Member) -> bool,
    ) -> Option<Vec<BrokerId>> {
        if !std::mem::take(&mut self.is_outdated) {
            return None;
        }
        let all = self.znodes.iter().map(|(&(id, _), &(epoch, _))| Member { id, epoch });
        let lingering = all.filter(|&member| !is_registered(member)).collect();
        let before = std::mem::replace(&mut self.lingering, lingering);
        Some(before.iter().filter(|it| !self.lingering.contains(it)).map(|it| it.id).collect())
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = Key> + '_ {
        self.znodes.keys().map(|&(id, session)| Key::Session(id, session))
    }

    pub(super) fn lingering(&self) -> &[Member] {
        &self.lingering
    }

    pub(super) fn lingers(&self, id: BrokerId) -> bool {
        self.lingering.iter().any(|member| member.id == id)
    }

    /// Whether the broker is gone ahead of its session, and so may be alive after all.
    pub(super) fn is_only_suspected(&self, id: BrokerId, brokers: &Brokers) -> bool {
        self.lingers(id) && !brokers.contains_key(&id)
    }

    /// `None` for a broker with no session znode, such as Kafka's, which would never register again.
    pub(super) fn suspect(
        &self,
        id: BrokerId,
        is_registered: impl Fn(Member) -> bool,
    ) -> Option<Suspect> {
        let mut own = self.znodes.range((id, SessionId(i64::MIN))..=(id, SessionId(i64::MAX)));
        let (&(_, session), &(_, version)) =
            own.find(|&(_, &(epoch, _))| is_registered(Member { id, epoch }))?;
        Some(Suspect { id, session, version })
    }
}
