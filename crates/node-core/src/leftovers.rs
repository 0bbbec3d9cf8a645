//! Removes what this node's earlier sessions and processes have left, so that it need not wait for the
//! store to.

use coord_api::{Op, SessionId, Znode};
use znodes::{Key, Registration, Suspicion};

use crate::Node;

impl Node {
    /// Frees this node's id for `session`, where that is safe.
    pub(crate) fn ops_to_free_id(&mut self, znodes: &[Znode], session: SessionId) -> Vec<Op> {
        match self.history.last_session {
            // A permit may rest on that session for as long as the store keeps it.
            Some(last) if last != session && !self.holds_exclusive_work() => {
                self.ops_to_end_session(znodes, last)
            }
            Some(_) => Vec::new(),
            None => self.ops_to_take_id_back(znodes).unwrap_or_default(),
        }
    }

    /// Evicts an earlier process of this node. Its session's znode stays, as it may be running elsewhere.
    fn ops_to_take_id_back(&mut self, znodes: &[Znode]) -> Option<Vec<Op>> {
        let theirs = Key::Broker(self.config.id).find(znodes)?;
        let owner = theirs.stat.owner?;
        self.has_replaced(theirs).then(|| self.ops_to_evict(znodes, owner))
    }

    /// Removes what this node's `last` session has left, as the store may keep it for a whole timeout
    /// after an outage.
    fn ops_to_end_session(&self, znodes: &[Znode], last: SessionId) -> Vec<Op> {
        let Some(in_session) = Key::Session(self.config.id, last).find(znodes) else {
            return Vec::new();
        };
        // It fails once the session is gone, so a late copy removes nothing of a later one.
        let mut ops = vec![Op::Delete { path: in_session.path.clone(), version: None }];
        ops.extend(self.ops_to_evict(znodes, last));
        ops
    }

    /// Removes one thing that this node suspected under an earlier registration, if any is left.
    pub(crate) fn op_to_withdraw(&self, znodes: &[Znode]) -> Option<Op> {
        let is_own = |znode: &&Znode| {
            matches!(Key::parse(&znode.path), Some(Key::Suspicion(..)))
                && Suspicion::parse(&znode.data).is_ok_and(|it| it.observer == self.config.id)
        };
        znodes.iter().find(is_own).map(|znode| Op::DeleteTree { path: znode.path.clone() })
    }

    /// Whether `registration` is of an earlier process of this node, which the address no longer leads to.
    fn has_replaced(&mut self, registration: &Znode) -> bool {
        let mine = &self.config.registration;
        let is_alike = |theirs: Registration| theirs.probes && theirs.endpoint == mine.endpoint;
        mine.probes
            && Registration::parse(&registration.data).is_ok_and(is_alike)
            && self.hangs.prober.confirm_own_address()
    }

    /// Removes this node's registration and `/controller`, as far as `session` owns them.
    fn ops_to_evict(&self, znodes: &[Znode], session: SessionId) -> Vec<Op> {
        let owned = |key: Key| key.find(znodes).filter(|it| it.stat.owner == Some(session));
        let remove = |znode: &Znode| Op::DeleteTree { path: znode.path.clone() };
        let mut ops = Vec::from_iter(owned(Key::Broker(self.config.id)).map(remove));
        if let Some((seat, epoch)) = owned(Key::Controller).zip(Key::ControllerEpoch.find(znodes)) {
            ops.extend([Op::check(epoch.path.clone(), epoch.stat.version), remove(seat)]);
        }
        ops
    }
}
