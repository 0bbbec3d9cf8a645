//! An election's znodes, and which transaction each state of them calls for.

use std::sync::atomic::{AtomicU64, Ordering};

use super::FencingToken;
use crate::{Op, Revision, Select, Session, SessionId, Stat, StoreError, Version, ZPath, Znode};

/// Tells apart the claims that are made on one session.
static NEXT_CLAIM: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Debug)]
pub(super) struct Paths {
    root: ZPath,
    pub(super) leader: ZPath,
    epoch: ZPath,
    terms: ZPath,
}

/// The election's znodes at one moment.
#[derive(Debug)]
pub(super) struct View {
    leader: Option<Stat>,
    epoch: Option<Znode>,
    /// That of the claim for which it was read.
    term: Option<Stat>,
}

/// What a candidate does next.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Someone leads.
    Wait,
    /// Commit this, which makes `epoch` usable, and read again.
    Prepare(Vec<Op>),
    /// Claim the leadership, provided that `epoch` is still as it was read.
    Claim(Stat),
}

fn child(parent: &ZPath, name: &str) -> ZPath {
    parent.join(name).expect("the election's own names are valid")
}

impl Paths {
    pub(super) fn below(root: ZPath) -> Self {
        let [leader, epoch, terms] = ["leader", "epoch", "terms"].map(|name| child(&root, name));
        Self { root, leader, epoch, terms }
    }

    pub(super) fn all(&self) -> Select {
        Select::matching(self.root.clone(), ["leader", "epoch", "terms/*"])
    }

    /// Names each znode, which makes the read a snapshot.
    pub(super) async fn read(
        &self,
        session: &dyn Session,
        claim: Option<&Claim>,
    ) -> Result<View, StoreError> {
        let term = claim.map(|claim| &claim.term);
        let paths = [&self.leader, &self.epoch].into_iter().chain(term);
        let selects: Vec<_> = paths.cloned().map(Select::Node).collect();
        let found = session.read(&selects).await?;
        let find = |path: &ZPath| found.iter().find(|znode| znode.path == *path);
        Ok(View {
            leader: find(&self.leader).map(|znode| znode.stat),
            epoch: find(&self.epoch).cloned(),
            term: term.and_then(find).map(|znode| znode.stat),
        })
    }

    pub(super) fn next_step(&self, view: &View) -> Step {
        match (view.leader, &view.epoch) {
            (Some(_), _) => Step::Wait,
            (None, None) => Step::Prepare(self.create_epoch()),
            // A version that has wrapped is no safe condition: ZooKeeper takes -1 for any.
            (None, Some(epoch)) if epoch.stat.version == Version(i32::MAX) => {
                Step::Prepare(vec![Op::delete(self.epoch.clone(), epoch.stat.version)])
            }
            (None, Some(epoch)) => Step::Claim(epoch.stat),
        }
    }

    /// The new znode repeats the versions of any earlier one, so the terms of that one must go.
    fn create_epoch(&self) -> Vec<Op> {
        vec![Op::create(self.epoch.clone(), ""), Op::DeleteTree { path: self.terms.clone() }]
    }
}

/// One attempt to become the leader, and the leadership if it succeeds.
#[derive(Clone, Debug)]
pub(super) struct Claim {
    paths: Paths,
    term: ZPath,
    /// `epoch` as it was before the claim.
    previous: Stat,
    /// The claim's own transaction, once a read has shown it.
    applied: Option<Revision>,
}

impl Claim {
    pub(super) fn new(paths: Paths, session: SessionId, previous: Stat) -> Self {
        let number = NEXT_CLAIM.fetch_add(1, Ordering::Relaxed);
        let term = child(&paths.terms, &format!("{:x}-{number}", session.0));
        Self { paths, term, previous, applied: None }
    }

    /// The revision of the last write to `epoch`, which is known before the claim is sent. The claim
    /// writes `epoch` again, so the next token is higher.
    pub(super) fn token(&self) -> FencingToken {
        FencingToken(self.previous.modified.0)
    }

    pub(super) fn ops(&self, name: &str) -> [Op; 3] {
        [
            Op::create_ephemeral(self.paths.leader.clone(), name.to_owned()),
            self.write_epoch(self.term.name()),
            Op::create_ephemeral(self.term.clone(), ""),
        ]
    }

    fn write_epoch(&self, data: &str) -> Op {
        Op::put(self.paths.epoch.clone(), data.to_owned(), Some(self.previous.version))
    }

    pub(super) fn fence(&self) -> [Op; 3] {
        [
            Op::check(self.paths.leader.clone(), Version::CREATED),
            Op::check(self.paths.epoch.clone(), self.previous.version.next()),
            Op::check(self.term.clone(), Version::CREATED),
        ]
    }

    /// Reads the election's znodes, and [observes](Self::observe) them.
    pub(super) async fn read(&mut self, session: &dyn Session) -> Result<View, StoreError> {
        let view = self.paths.read(session, Some(self)).await?;
        self.observe(&view);
        Ok(view)
    }

    /// Learns which transaction applied the claim. That identifies its `leader` znode, which neither
    /// the owner nor the name does, as candidates may share both.
    pub(super) fn observe(&mut self, view: &View) {
        let own_epoch = view.epoch.as_ref().filter(|epoch| epoch.data == self.term.name());
        self.applied = self
            .applied
            .or(view.term.map(|term| term.created))
            .or(own_epoch.map(|epoch| epoch.stat.modified));
    }

    /// Whether all three znodes are as the claim wrote them.
    pub(super) fn holds(&self, view: &View) -> bool {
        [view.leader, view.epoch.as_ref().map(|epoch| epoch.stat), view.term]
            .iter()
            .all(|stat| stat.is_some_and(|stat| Some(stat.modified) == self.applied))
    }

    pub(super) fn may_yet_apply(&self, view: &View) -> bool {
        view.epoch.as_ref().is_some_and(|epoch| epoch.stat == self.previous)
    }

    /// The transaction that leaves nothing of the claim, and spares any successor. It may be empty.
    pub(super) fn release(&self, view: &View) -> Vec<Op> {
        if self.may_yet_apply(view) {
            // It may still be on its way. This write has it refused.
            return vec![self.write_epoch("")];
        }
        let delete_term = view.term.map(|term| Op::delete(self.term.clone(), term.version));
        let Some(leader) = view.leader.filter(|leader| Some(leader.created) == self.applied) else {
            return Vec::from_iter(delete_term);
        };
        // A successor's `leader` has the same version, so the deletion depends on `epoch` too.
        let mut ops = match &view.epoch {
            Some(epoch) => {
                let unchanged = Op::check(self.paths.epoch.clone(), epoch.stat.version);
                [unchanged].into_iter().chain(delete_term).collect()
            }
            None => self.paths.create_epoch(),
        };
        ops.push(Op::delete(self.paths.leader.clone(), leader.version));
        ops
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_epoch_is_made_anew_before_its_version_wraps() {
        let paths = Paths::below(ZPath::root());
        let step_at = |version| {
            let stat = Stat { version, created: Revision(1), modified: Revision(2), owner: None };
            let epoch = Znode { path: paths.epoch.clone(), data: "".into(), stat };
            paths.next_step(&View { leader: None, epoch: Some(epoch), term: None })
        };
        assert!(matches!(step_at(Version(i32::MAX - 1)), Step::Claim(_)));
        let last = Version(i32::MAX);
        assert_eq!(step_at(last), Step::Prepare(vec![Op::delete(paths.epoch.clone(), last)]));
    }
}
