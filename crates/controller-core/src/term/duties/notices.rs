//! Znodes that say "look again", and are then swept away.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use coord_api::{Op, Znode};
use replica_fsm::Moment;
use znodes::{DiskFailure, Key, PartitionList, Unreadable};

use crate::term::Term;
use crate::term::plan::Plan;

/// How long Kafka's brokers leave a notice of changed settings for each other to read.
const CONFIG_NOTICE_LIFE: Duration = Duration::from_mins(15);

#[derive(Clone, Debug, Default)]
pub(in crate::term) struct Notices {
    spent: BTreeSet<Key>,
    /// Their names rise with their age, so the first is the next to go.
    ageing: BTreeMap<Key, Moment>,
}

impl Notices {
    pub(in crate::term) fn sweep(&mut self, key: Key) {
        self.spent.insert(key);
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        self.ageing.first_key_value().map(|(_, &due)| due)
    }

    pub(super) fn fire_timer(&mut self, now: Moment) {
        while let Some(oldest) = self.ageing.first_entry().filter(|oldest| *oldest.get() <= now) {
            self.spent.insert(oldest.remove_entry().0);
        }
    }
}

impl Term {
    pub(in crate::term) fn absorb_notice(&mut self, key: Key, znode: &Znode) {
        let heeded = match key {
            Key::IsrChange(_) => self.reread_states(znode),
            Key::DiskFailure(_) => self.probe_replicas(znode),
            // The settings themselves are watched, so this one tells us nothing new.
            Key::ConfigChange(_) => {
                self.duties.notices.ageing.entry(key).or_insert(self.now + CONFIG_NOTICE_LIFE);
                return;
            }
            _ => return,
        };
        if let Err(cause) = heeded {
            self.out.warn(format!("removing {}, which is unreadable: {cause}", znode.path));
        }
        self.duties.notices.sweep(key);
    }

    fn reread_states(&mut self, znode: &Znode) -> Result<(), Unreadable> {
        for entry in PartitionList::parse(&znode.data)?.entries {
            match entry.partition() {
                Ok(partition) => self.stale.add(Key::State(partition)),
                Err(cause) => {
                    self.out.warn(format!("dropping an entry of {}: {cause}", znode.path));
                }
            }
        }
        Ok(())
    }

    /// Told its roles again, the broker says which of its replicas have failed.
    fn probe_replicas(&mut self, znode: &Znode) -> Result<(), Unreadable> {
        let broker = DiskFailure::parse(&znode.data)?.broker;
        self.context.hosted_by(broker).for_each(|key| self.links.tell(broker, key));
        Ok(())
    }

    pub(in crate::term) fn plan_notices(&mut self, plan: &mut Plan) {
        while plan.take_turn()
            && let Some(key) = self.duties.notices.spent.pop_first()
        {
            plan.add_chore(vec![Op::DeleteTree { path: key.path() }], None);
        }
    }
}
