//! The store's server: sessions that expire, watches that break, and the real tree.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use controller_core::{StoreAnswer, StoreCall, Ticket};
use coord_api::{CommitError, Notice, Op, Select, SessionId, StoreError, ZPath};
use coord_memory::Tree;
use replica_fsm::{BrokerId, ControllerEpoch, Moment};
use znodes::Key;

use super::host::{Address, Core, Mail};
use super::network::{Party, TIMEOUT};
use super::{Happening, World};
use crate::coverage::Path;

const MEND_AFTER: Duration = Duration::from_millis(300);

#[derive(Clone, Debug)]
pub(super) struct Store {
    pub(super) tree: Tree,
    /// The session in which the tree is edited by hand.
    pub(super) operator: SessionId,
    pub(super) sessions: BTreeMap<SessionId, (BrokerId, Moment)>,
    pub(super) watches: BTreeMap<Caller, Watch>,
    /// Nodes whose watches of these paths stay broken.
    pub(super) deaf: BTreeSet<(BrokerId, ZPath)>,
    pub(super) is_full: bool,
    pub(super) outage: Option<Outage>,
    /// Nodes whose controller's writes hang on the way, and those writes.
    pub(super) held: BTreeMap<BrokerId, Vec<StoreMail>>,
    /// Nodes whose next write hangs past its timeout, and such writes.
    pub(super) delay_next_write: BTreeSet<BrokerId>,
    pub(super) delayed: Vec<StoreMail>,
    pub(super) lose_next_reply: BTreeSet<BrokerId>,
    /// The writes of controllers in their terms so far, and after which the writer is killed.
    pub(super) term_writes: u64,
    pub(super) kill_after_write: Option<u64>,
}

/// How the store is away. No session ends meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outage {
    /// Its clock runs on, so the sessions that are overdue end as it wakes.
    Frozen,
    /// Once it has started again, every session gets a whole timeout.
    Stopped,
}

#[derive(Clone, Debug)]
pub(super) struct Watch {
    select: Select,
    is_broken: bool,
    /// One watch's notices arrive in order.
    last_arrival: Moment,
}

/// Where the answer to a store call goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Caller {
    pub(super) address: Address,
    pub(super) session: SessionId,
    pub(super) core: Core,
    pub(super) ticket: Ticket,
}

#[derive(Clone, Debug)]
pub(super) enum StoreMail {
    Connect(Address, Moment),
    Renew(Address, SessionId, Moment),
    CheckExpiry(SessionId),
    Call { caller: Caller, call: StoreCall, term: Option<ControllerEpoch>, sent: Moment },
    Mend(Caller),
}

impl Default for Store {
    fn default() -> Self {
        Self::over(Tree::new())
    }
}

impl Store {
    pub(super) fn over(mut tree: Tree) -> Self {
        Self {
            operator: tree.open_session(),
            tree,
            sessions: BTreeMap::new(),
            watches: BTreeMap::new(),
            deaf: BTreeSet::new(),
            is_full: false,
            outage: None,
            held: BTreeMap::new(),
            delay_next_write: BTreeSet::new(),
            delayed: Vec::new(),
            lose_next_reply: BTreeSet::new(),
            term_writes: 0,
            kill_after_write: None,
        }
    }
}

impl Caller {
    fn party(self) -> Party {
        Party::Host(self.address.id)
    }

    fn answer(self, answer: StoreAnswer) -> Happening {
        Happening::Host(self.address, Mail::Store(self, answer))
    }

    fn timeout(self, call: &StoreCall) -> Option<Happening> {
        let silence = StoreError::Unavailable("no answer".to_owned());
        match call {
            StoreCall::Read(_) => Some(self.answer(StoreAnswer::Read(Err(silence)))),
            StoreCall::Commit(_) => {
                Some(self.answer(StoreAnswer::Commit(Err(CommitError::Unknown(silence)))))
            }
            StoreCall::Watch(_) => None,
        }
    }
}

impl World {
    pub(super) fn call_store(
        &mut self,
        caller: Caller,
        call: StoreCall,
        term: Option<ControllerEpoch>,
    ) {
        if let StoreCall::Watch(select) = call {
            let watch = Watch { select, is_broken: true, last_arrival: self.now };
            self.store.watches.insert(caller, watch);
            let delay = self.travel(caller.party(), Party::Store).unwrap_or(MEND_AFTER);
            return self.after(delay, Happening::Store(StoreMail::Mend(caller)));
        }
        let timeout = caller.timeout(&call);
        let is_held = term.is_some() && matches!(call, StoreCall::Commit(_));
        let mail = StoreMail::Call { caller, call, term, sent: self.now };
        if is_held && self.store.delay_next_write.remove(&caller.address.id) {
            self.store.delayed.push(mail);
            if let Some(timeout) = timeout {
                self.after(TIMEOUT, timeout);
            }
            return;
        }
        match self.store.held.get_mut(&caller.address.id).filter(|_| is_held) {
            Some(held) => held.push(mail),
            None => self.transmit(caller.party(), Party::Store, Happening::Store(mail), timeout),
        }
    }

    pub(super) fn at_store(&mut self, mail: StoreMail) {
        let life = self.session_life();
        match mail {
            StoreMail::Connect(address, sent) => {
                let session = self.store.tree.open_session();
                self.store.sessions.insert(session, (address.id, self.now + life));
                self.after(life, Happening::Store(StoreMail::CheckExpiry(session)));
                self.answer_session(address, Mail::Connected(session, sent));
            }
            StoreMail::Renew(address, session, sent) => {
                let known = self.store.sessions.get_mut(&session);
                let renewed = known.map(|(_, expiry)| *expiry = self.now + life).map(|()| sent);
                self.answer_session(address, Mail::Renewed(session, renewed));
            }
            StoreMail::CheckExpiry(_) if self.store.outage.is_some() => {
                self.after(MEND_AFTER, Happening::Store(mail));
            }
            StoreMail::CheckExpiry(session) => match self.store.sessions.get(&session) {
                Some(&(_, expiry)) if expiry > self.now => {
                    self.after(expiry.since(self.now), Happening::Store(mail));
                }
                _ => self.end_session(session),
            },
            StoreMail::Call { caller, call, term, sent } => {
                self.answer_call(caller, &call, term, sent);
            }
            StoreMail::Mend(caller) => self.mend_watch(caller),
        }
    }

    pub(super) fn end_outage(&mut self) {
        if self.store.outage.take() == Some(Outage::Stopped) {
            let until = self.now + self.session_life();
            for (_, expiry) in self.store.sessions.values_mut() {
                *expiry = until;
            }
        }
    }

    /// Real stores expire a session a little late. That slack is what covers clock drift.
    fn session_life(&self) -> Duration {
        self.setup.session_timeout * 11 / 10
    }

    pub(super) fn end_session(&mut self, session: SessionId) {
        self.store.sessions.remove(&session);
        self.store.watches.retain(|caller, _| caller.session != session);
        let deleted = self.store.tree.end_session(session);
        self.notify(&deleted);
    }

    /// Writes as an operator would, with a store's own tool.
    pub(super) fn edit_by_hand(&mut self, op: Op) {
        if let Ok(applied) = self.store.tree.commit(self.store.operator, &[op]) {
            self.note_hand_edit(&applied.changed);
            self.notify(&applied.changed);
        }
    }

    pub(super) fn break_watches(&mut self, id: BrokerId) {
        let callers = self.store.watches.keys().filter(|caller| caller.address.id == id);
        for caller in callers.copied().collect::<Vec<_>>() {
            self.break_watch(caller);
        }
    }

    pub(super) fn deafen(&mut self, id: BrokerId, root: ZPath) {
        let watches = self.store.watches.iter();
        let chosen =
            watches.filter(|(it, watch)| it.address.id == id && *watch.select.root() == root);
        for caller in chosen.map(|(&caller, _)| caller).collect::<Vec<_>>() {
            self.break_watch(caller);
        }
        self.store.deaf.insert((id, root));
    }

    fn answer_session(&mut self, address: Address, mail: Mail) {
        self.transmit(Party::Store, Party::Host(address.id), Happening::Host(address, mail), None);
    }

    fn answer_call(
        &mut self,
        caller: Caller,
        call: &StoreCall,
        term: Option<ControllerEpoch>,
        sent: Moment,
    ) {
        let answer = match call {
            StoreCall::Read(selects) if self.store.tree.is_open(caller.session) => {
                StoreAnswer::Read(Ok(self.store.tree.read(selects)))
            }
            StoreCall::Read(_) | StoreCall::Watch(_) => {
                StoreAnswer::Read(Err(StoreError::SessionEnded))
            }
            StoreCall::Commit(_) if self.store.is_full => {
                let full = StoreError::Rejected("it is full".to_owned());
                StoreAnswer::Commit(Err(CommitError::NotApplied(full)))
            }
            StoreCall::Commit(ops) => {
                let before = self.before_removal_of_deltas(ops);
                let result = self.store.tree.commit(caller.session, ops);
                if let Some(before) = before {
                    self.check_removal_of_deltas(&before);
                }
                match &result {
                    Ok(applied) => {
                        self.check_commit(caller, term, ops, &applied.changed);
                        self.notify(&applied.changed);
                        self.count_write(caller, term, ops, sent);
                    }
                    Err(CommitError::Refused { index: 1.., .. }) if term.is_some() => {
                        self.coverage.reach(Path::Conflict);
                    }
                    Err(error @ CommitError::NotApplied(StoreError::Rejected(_))) => {
                        self.violated(format!(
                            "a core made a transaction that no store takes: {error}"
                        ));
                    }
                    Err(_) => {}
                }
                StoreAnswer::Commit(result.map(|applied| applied.committed))
            }
        };
        let timeout = caller.timeout(call);
        let is_write = matches!(call, StoreCall::Commit(_));
        match timeout {
            Some(timeout) if is_write && self.store.lose_next_reply.remove(&caller.address.id) => {
                self.after(Duration::from_millis(10), timeout);
            }
            _ => self.transmit(Party::Store, caller.party(), caller.answer(answer), timeout),
        }
    }

    fn count_write(
        &mut self,
        caller: Caller,
        term: Option<ControllerEpoch>,
        ops: &[Op],
        sent: Moment,
    ) {
        if self.now.since(sent) > TIMEOUT {
            self.coverage.reach(Path::LateWrite);
        }
        if term.is_some() {
            if matches!(ops, [moved, _] if *moved.path() == Key::ControllerEpoch.path()) {
                self.coverage.reach(Path::FenceMoved);
            }
            self.store.term_writes += 1;
            if self.store.kill_after_write == Some(self.store.term_writes) {
                self.kill(caller.address.id);
            }
        }
    }

    fn notify(&mut self, changed: &[ZPath]) {
        let mut notices = Vec::new();
        for (&caller, watch) in self.store.watches.iter().filter(|(_, watch)| !watch.is_broken) {
            let paths: BTreeSet<_> =
                changed.iter().filter(|path| watch.select.covers(path)).cloned().collect();
            if !paths.is_empty() {
                notices.push((caller, paths));
            }
        }
        for (caller, paths) in notices {
            match self.travel(Party::Store, caller.party()) {
                Some(delay) => self.send_notice(caller, delay, Notice::Changed(paths)),
                None => self.break_watch(caller),
            }
        }
    }

    fn send_notice(&mut self, caller: Caller, delay: Duration, notice: Notice) {
        let Some(watch) = self.store.watches.get_mut(&caller) else { return };
        watch.last_arrival = watch.last_arrival.max(self.now + delay);
        let delay = watch.last_arrival.since(self.now);
        self.after(delay, caller.answer(StoreAnswer::Notice(notice)));
    }

    fn break_watch(&mut self, caller: Caller) {
        if let Some(watch) = self.store.watches.get_mut(&caller).filter(|watch| !watch.is_broken) {
            watch.is_broken = true;
            self.coverage.reach(Path::WatchMended);
            self.after(MEND_AFTER, Happening::Store(StoreMail::Mend(caller)));
        }
    }

    fn mend_watch(&mut self, caller: Caller) {
        if !self.store.tree.is_open(caller.session) {
            self.store.watches.remove(&caller);
        }
        let delay = self.travel(Party::Store, caller.party());
        let Some(watch) = self.store.watches.get_mut(&caller) else { return };
        let is_deaf = self.store.deaf.contains(&(caller.address.id, watch.select.root().clone()));
        if let Some(delay) = delay.filter(|_| !is_deaf) {
            watch.is_broken = false;
            self.send_notice(caller, delay, Notice::Missed);
        } else {
            self.after(MEND_AFTER, Happening::Store(StoreMail::Mend(caller)));
        }
    }
}
