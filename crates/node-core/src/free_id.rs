//! Chooses an id for a node that brings none.

use std::collections::BTreeSet;

use coord_api::{Op, Select, Znode};
use replica_fsm::BrokerId;
use znodes::{Folder, Key, check_format, parse_last_node_id};

use crate::JoinRefusal;
use crate::admission::put;

/// Kafka's `reserved.broker.max.id`. The ids up to it are for people to give.
const LAST_RESERVED: i32 = 1000;

/// The ids that nodes have already. The stored counter does not cover those that people gave, nor
/// those given before the store went back.
#[derive(Clone, Debug)]
pub struct TakenIds(BTreeSet<BrokerId>);

impl TakenIds {
    /// What to read for [`parse`](Self::parse).
    pub fn selects() -> Vec<Select> {
        let folders = [Folder::Brokers, Folder::Sessions, Folder::Stamps, Folder::LostRecords];
        let keys = [Key::Format, Key::Restoring];
        folders.map(Folder::children).into_iter().chain(keys.iter().map(Key::select)).collect()
    }

    /// Fails for a tree that no node may write to.
    pub fn parse(znodes: &[Znode]) -> Result<Self, JoinRefusal> {
        check_format(znodes)?;
        if Key::Restoring.find(znodes).is_some() {
            return Err(JoinRefusal::RestoreUnfinished);
        }
        let ids = znodes.iter().filter_map(|znode| match Key::parse(&znode.path)? {
            Key::Broker(id) | Key::Session(id, _) | Key::Stamp(id) | Key::LostRecords(id) => {
                Some(id)
            }
            _ => None,
        });
        Ok(Self(ids.collect()))
    }

    /// The next free id, given a read of [`Key::LastNodeId`], and the write that claims it. The store
    /// refuses that write if another node has claimed an id since the read.
    pub fn claim(&self, counter: &[Znode]) -> Result<(BrokerId, Op), JoinRefusal> {
        let last = match Key::LastNodeId.find(counter) {
            Some(znode) => {
                parse_last_node_id(&znode.data).ok_or(JoinRefusal::NoFreeId("holds no id"))?.0
            }
            None => LAST_RESERVED,
        };
        let mut later = (last.max(LAST_RESERVED)..i32::MAX).map(|id| BrokerId(id + 1));
        let id = later.find(|id| !self.0.contains(id));
        let id = id.ok_or(JoinRefusal::NoFreeId("has reached the highest id"))?;
        Ok((id, put(&Key::LastNodeId, id.to_string().into_bytes(), counter)))
    }
}
