//! Which candidates are standbys: those that hold one of a few ephemeral slots.

use std::time::Duration;

use controller_proto::{SessionInfo, StoreAnswer, StoreCall, Ticket};
use coord_api::{Op, Znode};
use replica_fsm::{Backoff, BrokerId, Moment};
use znodes::{ControllerZnode, Folder, Key};

use crate::outbox::Outbox;

/// The next standby's first read is large, and would compete with the failover for the store.
const KEPT_BY_WINNER: Duration = Duration::from_secs(1);

/// One candidate's bid for a slot, during one session.
#[derive(Clone, Debug)]
pub(crate) struct StandbySlot {
    id: BrokerId,
    session: SessionInfo,
    count: u16,
    pub(crate) holders: SlotHolders,
    is_controller: bool,
    call: Option<Ticket>,
    /// Whether the slots may have changed since the last read began.
    is_stale: bool,
    not_before: Moment,
    backoff: Backoff,
    pub(crate) out: Outbox,
}

/// Who was last seen to hold slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SlotHolders {
    Nobody,
    OnlyOthers,
    ThisNode,
}

impl StandbySlot {
    pub(crate) fn new(id: BrokerId, session: SessionInfo, count: u16, mut out: Outbox) -> Self {
        out.store(StoreCall::Watch(Folder::Standbys.children()));
        Self {
            id,
            session,
            count,
            holders: SlotHolders::Nobody,
            is_controller: false,
            call: None,
            is_stale: false,
            not_before: Moment::START,
            backoff: Backoff::default(),
            out,
        }
    }

    pub(crate) fn deadline(&self) -> Option<Moment> {
        (self.is_stale && self.call.is_none()).then_some(self.not_before)
    }

    pub(crate) fn advance(&mut self, now: Moment, is_controller: bool) {
        if std::mem::replace(&mut self.is_controller, is_controller) != is_controller {
            self.is_stale = true;
            self.not_before = if is_controller { now + KEPT_BY_WINNER } else { now };
        }
        if self.deadline().is_some_and(|due| due <= now) {
            self.is_stale = false;
            self.call = Some(self.out.store(StoreCall::Read(vec![Folder::Standbys.children()])));
        }
    }

    pub(crate) fn handle_store_answer(&mut self, now: Moment, ticket: Ticket, answer: StoreAnswer) {
        match (self.call.take_if(|awaited| *awaited == ticket), answer) {
            (_, StoreAnswer::Notice(_)) | (Some(_), StoreAnswer::Commit(Ok(_))) => {
                self.is_stale = true;
            }
            (Some(_), StoreAnswer::Read(Ok(slots))) => self.handle_read(now, &slots),
            (Some(_), _) => {
                self.is_stale = true;
                self.not_before = self.not_before.max(self.backoff.retry_at(now));
            }
            (None, _) => {}
        }
    }

    fn handle_read(&mut self, now: Moment, slots: &[Znode]) {
        let is_own = |slot: &&Znode| slot.stat.owner == Some(self.session.id);
        let own = slots.iter().filter(is_own);
        self.holders = match own.clone().next() {
            Some(_) => SlotHolders::ThisNode,
            None if slots.iter().any(|slot| slot.stat.owner.is_some()) => SlotHolders::OnlyOthers,
            None => SlotHolders::Nobody,
        };

        let keeps_one = !self.is_controller || now < self.not_before;
        let ownerless = slots.iter().filter(|slot| slot.stat.owner.is_none());
        let is_vacant = |path: &_| slots.iter().all(|slot| slot.path != *path);
        let op = if let Some(spare) = own.skip(usize::from(keeps_one)).chain(ownerless).next() {
            Op::DeleteTree { path: spare.path.clone() }
        } else if !(self.holders == SlotHolders::ThisNode || self.is_controller)
            && let Some(path) =
                (0..self.count).map(|slot| Key::Standby(slot).path()).find(is_vacant)
        {
            Op::create_ephemeral(path, ControllerZnode::encode(self.id, self.session.unix_millis))
        } else {
            return self.backoff.reset();
        };
        self.call = Some(self.out.store(StoreCall::Commit(vec![op])));
    }
}
