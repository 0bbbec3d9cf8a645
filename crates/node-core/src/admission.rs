//! Whether a node belongs in the tree that it has read, and what it writes there to join.

use controller_proto::SessionInfo;
use coord_api::{Op, Znode};
use replica_fsm::{BrokerEpoch, ControllerEpoch, LeaderEpoch};
use znodes::{
    ClusterId, Folder, Incarnation, Key, RESTORED_MARK, Registration, SessionZnode,
    encode_controller_epoch, parse_controller_epoch,
};

use crate::{JoinRefusal, Node, Records};

/// Why the node cannot register beside another.
pub(crate) struct Conflict {
    pub(crate) refusal: JoinRefusal,
    /// Whether the other may well be a dead process, whose registration will go.
    pub(crate) may_expire: bool,
}

impl Node {
    pub(crate) fn holds_records(&self) -> bool {
        self.config.registration.holds_replicas && self.config.records != Records::None
    }

    /// `is_known` says that the store has some trace of this node, and so has not been wiped.
    pub(crate) fn check_cluster(
        &mut self,
        znodes: &[Znode],
        is_known: bool,
    ) -> Result<(), JoinRefusal> {
        let found = match Key::ClusterId.find(znodes).map(|znode| ClusterId::parse(&znode.data)) {
            Some(Ok(found)) => Some(found),
            Some(Err(cause)) => {
                self.out
                    .warn(format!("cannot check the cluster's id, as it is unreadable: {cause}"));
                return Ok(());
            }
            // Someone has removed the id alone, and the node puts it back.
            None if is_known => return Ok(()),
            None => None,
        };
        match self.config.cluster_id.clone() {
            Some(expected) if found.as_ref() != Some(&expected) => {
                Err(JoinRefusal::WrongCluster { expected, found })
            }
            _ => Ok(()),
        }
    }

    /// Refuses a node without records in a cluster that has some. It would count as intact, and as a
    /// leader would add followers to the ISR that have copied nothing. And while all others are down,
    /// the cluster would seem to hold no records, and give it every partition.
    pub(crate) fn check_records(&self, znodes: &[Znode]) -> Result<(), JoinRefusal> {
        if self.holds_records() || !self.config.registration.holds_replicas {
            return Ok(());
        }
        let holders = znodes.iter().filter_map(|znode| match Key::parse(&znode.path) {
            Some(Key::LostRecords(id) | Key::Stamp(id)) => Some(id),
            _ => None,
        });
        match holders.min_by_key(|&id| id != self.config.id) {
            Some(id) if id == self.config.id => Err(JoinRefusal::RecordsMissing(id)),
            Some(other) => Err(JoinRefusal::RecordsElsewhere(other)),
            None => Ok(()),
        }
    }

    /// Of two nodes that register at once, the later is refused when it reads its registration back.
    pub(crate) fn conflict(&self, znodes: &[Znode], own: Option<&Znode>) -> Option<Conflict> {
        let is_earlier = |it: &&Znode| own.is_none_or(|own| it.stat.created < own.stat.created);
        let earlier = znodes.iter().filter(|znode| znode.stat.owner.is_some()).filter(is_earlier);
        let mine = &self.config.registration;
        let conflicts = earlier.filter_map(|znode| {
            let other = match Key::parse(&znode.path)? {
                Key::Broker(other) if other != self.config.id => other,
                _ => return None,
            };
            let theirs = Registration::parse(&znode.data).ok()?;
            let refusal = JoinRefusal::Conflict { other, cause: mine.conflict_with(&theirs)? };
            Some(Conflict {
                refusal,
                may_expire: own.is_none() && mine.endpoint == theirs.endpoint,
            })
        });
        conflicts.min_by_key(|conflict| conflict.may_expire)
    }

    /// A loss is also noted in a znode that stays. So the mark outlives this registration, and
    /// every later one can say since when the node has been intact.
    pub(crate) fn registration_ops(
        &self,
        znodes: &[Znode],
        session: SessionInfo,
        unix_millis: u64,
        declares_loss: bool,
    ) -> Vec<Op> {
        let id = self.config.id;
        let in_session = Key::Session(id, session.id);
        let mut registration = self.config.registration.clone();
        registration.intact_since = (!declares_loss).then(|| self.intact_since(znodes));
        registration.continues = self.outage.map(|outage| outage.epoch);
        // Small enough for any reader of JSON to hold exactly.
        registration.process = Some(Incarnation((self.process() >> 11).cast_signed()));
        let content = SessionZnode { continues: registration.continues }.encode();

        let mut ops =
            vec![Op::create_ephemeral(Key::Broker(id).path(), registration.encode(unix_millis))];
        ops.push(match in_session.find(znodes) {
            Some(znode) => Op::put(znode.path.clone(), content, Some(znode.stat.version)),
            None => Op::create_ephemeral(in_session.path(), content),
        });
        if declares_loss {
            ops.push(put(&Key::LostRecords(id), Vec::new(), znodes));
        }
        if Key::ClusterId.find(znodes).is_none() {
            let id = self.config.cluster_id.clone().unwrap_or(ClusterId::from_random(self.random));
            ops.push(Op::create(Key::ClusterId.path(), id.encode()));
        }
        ops
    }

    /// The latest registration under this node's id that declared a loss.
    pub(crate) fn intact_since(&self, znodes: &[Znode]) -> BrokerEpoch {
        let loss = Key::LostRecords(self.config.id).find(znodes);
        let loss = loss.filter(|mark| mark.data != RESTORED_MARK);
        BrokerEpoch(loss.map_or(0, |mark| mark.stat.modified.0))
    }

    /// The store has gone back in time. Marks the tree as a restore does, and ends the controller's term.
    pub(crate) fn store_behind_ops(&self, znodes: &[Znode]) -> Vec<Op> {
        let stored = stored_controller_epoch(znodes).unwrap_or_default();
        let epoch = stored.max(self.latest_order.0).leap(LeaderEpoch::LEAP);
        let store_behind_mark =
            self.stamper.store_behind_mark(self.config.id, self.history.last_rollback).into_bytes();
        let mut ops = vec![put(&Key::Restored, store_behind_mark, znodes)];
        ops.extend(end_term_ops(epoch, znodes));
        ops
    }
}

/// `None` if `/controller_epoch` is missing or unreadable.
pub(crate) fn stored_controller_epoch(znodes: &[Znode]) -> Option<ControllerEpoch> {
    parse_controller_epoch(&Key::ControllerEpoch.find(znodes)?.data).ok()
}

/// Ends the controller's term, and has the next one follow `epoch`.
pub(crate) fn end_term_ops(epoch: ControllerEpoch, znodes: &[Znode]) -> Vec<Op> {
    vec![
        put(&Key::ControllerEpoch, encode_controller_epoch(epoch), znodes),
        Op::DeleteTree { path: Key::Controller.path() },
        // The epoch's version may now be one that a controller had before the store went back.
        Op::DeleteTree { path: Folder::Terms.path() },
    ]
}

/// Writes a znode, provided that it is still as it was read.
pub(crate) fn put(key: &Key, data: Vec<u8>, znodes: &[Znode]) -> Op {
    Op::put(key.path(), data, key.find(znodes).map(|znode| znode.stat.version))
}
