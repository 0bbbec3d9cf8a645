//! Kafka's notification znodes. Each says "look again", and is then deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use coord_api::{Op, Znode};
use replica_fsm::Moment;
use znodes::{DiskFailure, Key, PartitionList};

use super::duty::Duty;
use crate::context::Context;
use crate::follow_up::{FollowUp, FollowUps};
use crate::rounds::plan::RoundPlan;

/// How long Kafka's brokers leave a notice of changed settings for each other to read.
const CONFIG_NOTICE_LIFE: Duration = Duration::from_mins(15);

#[derive(Clone, Debug, Default)]
pub(crate) struct Notices {
    to_delete: BTreeSet<Key>,
    /// Their names rise with their age, so the first is the next to go.
    ageing: BTreeMap<Key, Moment>,
}

impl Notices {
    /// A leader has written its partitions' ISRs itself.
    pub(crate) fn handle_isr_change(
        &mut self,
        key: Key,
        znode: Option<&Znode>,
        out: &mut FollowUps,
    ) {
        let Some(Znode { path, data, .. }) = znode else { return };
        let list = out.readable(path, PartitionList::parse(data)).unwrap_or_default();
        for entry in list.entries {
            match entry.partition() {
                Ok(partition) => out.push(FollowUp::Reread(Key::State(partition))),
                Err(cause) => out.warn(format!("dropping an entry of {path}: {cause}")),
            }
        }
        self.delete(key);
    }

    /// Sent its roles again, the broker says which of its replicas have failed.
    pub(crate) fn handle_disk_failure(
        &mut self,
        cx: &Context,
        key: Key,
        znode: Option<&Znode>,
        out: &mut FollowUps,
    ) {
        let Some(Znode { path, data, .. }) = znode else { return };
        if let Some(DiskFailure { broker, .. }) = out.readable(path, DiskFailure::parse(data)) {
            for partition in cx.catalog().hosted_by(broker) {
                out.push(FollowUp::SendRole(broker, partition));
            }
        }
        self.delete(key);
    }

    /// The settings themselves are watched, so this tells the controller nothing new.
    pub(crate) fn handle_config_change(&mut self, now: Moment, key: Key, znode: Option<&Znode>) {
        if znode.is_some() {
            self.ageing.entry(key).or_insert(now + CONFIG_NOTICE_LIFE);
        }
    }

    pub(crate) fn delete(&mut self, key: Key) {
        self.to_delete.insert(key);
    }
}

impl Duty for Notices {
    fn deadline(&self) -> Option<Moment> {
        self.ageing.first_key_value().map(|(_, &due)| due)
    }

    fn handle_timeout(&mut self, cx: &Context, _out: &mut FollowUps) {
        while let Some(oldest) = self.ageing.first_entry().filter(|it| *it.get() <= cx.env.now) {
            self.to_delete.insert(oldest.remove_entry().0);
        }
    }

    fn plan(&mut self, _cx: &Context, plan: &mut RoundPlan, _out: &mut FollowUps) {
        while plan.take_turn()
            && let Some(key) = self.to_delete.pop_first()
        {
            plan.write(vec![Op::DeleteTree { path: key.path() }], None);
        }
    }
}
