//! A leader election with a fencing token, on any [`Session`].
//!
//! **Invariant:** the store takes the fenced writes of at most one [`Leadership`] at a time, and
//! none from a leadership once a later one has begun.

mod backoff;
mod claim;
mod leadership;
mod release;

use std::fmt;
use std::sync::Arc;

use self::backoff::Backoff;
use self::claim::{Claim, Paths, Step};
pub use self::leadership::{FencedError, Leadership, LeadershipLost};
use self::release::ReleaseOnDrop;
use crate::{CommitError, Revision, Select, Session, StoreError, Watch, ZPath};

/// Elects one leader among all who campaign at the same path.
///
/// ```
/// use coord_api::{Election, Op, Store, ZPath};
///
/// async fn lead(store: &dyn Store) -> Result<(), Box<dyn std::error::Error>> {
///     let session = store.connect(std::time::Duration::from_secs(10)).await?;
///     let election = Election::new(session, ZPath::new("/billing/election")?);
///     let leadership = election.campaign("node-1").await?; // waits until it leads
///     println!("leading with token {}", leadership.token());
///     leadership.commit(&[Op::create_sequential(ZPath::new("/billing/run-")?, "")]).await?;
///     Err(leadership.lost().await.into()) // or `leadership.resign().await`
/// }
/// ```
///
/// There is no queue: all candidates try when the leader goes, and one wins. Several may share a
/// session. Once that has ended, campaign on a new one. It needs a tokio runtime with timers.
///
/// # Znodes
///
/// | Below the path | What it is |
/// |---|---|
/// | `leader` | Ephemeral. It holds the leader's name. Nobody is elected while it exists. |
/// | `epoch` | Persistent. Each election writes it, and takes its token from the write before. |
/// | `terms/<id>` | Ephemeral. Its name is never used again, so no old fence ever holds again. |
///
/// One transaction writes all three, and the [fence](Leadership::fence) checks all three. To depose
/// a leader by hand, delete `leader`. Writing or deleting any of them has the same effect.
#[derive(Clone, Debug)]
pub struct Election {
    session: Arc<dyn Session>,
    paths: Paths,
}

/// Rises with each leadership of one election, in steps of any size.
///
/// Send it with each request to a resource outside the store, which must refuse a token below the
/// highest that it has seen.
///
/// It is a [`Revision`] of the store, so it goes on rising after the election's znodes are deleted.
/// The exception is a candidate whose transaction is held up while `epoch` is deleted and returns to
/// the same version: it leads with an old token. Tokens also go back if the store does, or if its
/// znodes are copied to another store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FencingToken(pub i64);

impl fmt::Display for FencingToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Who leads, as anyone sees it. Two leaderships under one name are not equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leader {
    name: String,
    elected: Revision,
}

impl Leader {
    /// What it gave to [`Election::campaign`].
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl Election {
    /// The election whose znodes are below `path`. This does not call the store.
    pub fn new(session: Arc<dyn Session>, path: ZPath) -> Self {
        Self { session, paths: Paths::below(path) }
    }

    /// Waits until this candidate leads. Others see it as `name`, which may be its address.
    ///
    /// It waits out an unavailable store, and fails on any other error, such as the session's end.
    /// If it fails or is cancelled, a background task undoes any claim that it has sent.
    pub async fn campaign(&self, name: &str) -> Result<Leadership, StoreError> {
        let session = &*self.session;
        let mut watch = backoff::retry(|| session.watch(self.paths.all())).await?;
        let mut sent = ReleaseOnDrop::new(self.session.clone());
        let mut backoff = Backoff::default();
        loop {
            let view = backoff::retry(|| self.paths.read(session, sent.claim.as_ref())).await?;
            // Only a claim whose outcome was unknown is still here.
            if let Some(claim) = &mut sent.claim {
                claim.observe(&view);
                if claim.holds(&view) {
                    return Leadership::begin(sent, watch);
                }
                if !claim.may_yet_apply(&view) {
                    sent.release_in_background();
                }
            }
            let outcome = match self.paths.next_step(&view) {
                Step::Wait => {
                    changed(&mut watch).await?;
                    backoff = Backoff::default();
                    continue;
                }
                Step::Prepare(ops) => session.commit(&ops).await,
                Step::Claim(epoch) => {
                    // Both copies need the same version of `epoch`, so at most one is applied.
                    let is_resent = sent.claim.is_some();
                    let new = || Claim::new(self.paths.clone(), session.id(), epoch);
                    let claim = sent.claim.get_or_insert_with(new);
                    let outcome = session.commit(&claim.ops(name)).await;
                    match outcome {
                        Ok(_) => return Leadership::begin(sent, watch),
                        Err(CommitError::Unknown(_)) => {}
                        // This says nothing about the first copy.
                        Err(_) if is_resent => {}
                        Err(_) => sent.claim = None,
                    }
                    outcome
                }
            };
            if let Err(CommitError::NotApplied(error) | CommitError::Unknown(error)) = outcome
                && !backoff::is_transient(&error)
            {
                return Err(error);
            }
            backoff.pause().await;
        }
    }

    /// Who leads now, by one read. A leader that has crashed is named until its session expires.
    pub async fn leader(&self) -> Result<Option<Leader>, StoreError> {
        let found = self.session.read(&[Select::Node(self.paths.leader.clone())]).await?;
        Ok(found.first().map(|znode| Leader {
            name: String::from_utf8_lossy(&znode.data).into_owned(),
            elected: znode.stat.created,
        }))
    }

    /// Waits until [`leader`](Self::leader) differs from `known`, and returns it.
    ///
    /// It waits out an unavailable store. A leadership that is soon over may go unseen.
    pub async fn leader_change(
        &self,
        known: Option<&Leader>,
    ) -> Result<Option<Leader>, StoreError> {
        let watch = || self.session.watch(Select::Node(self.paths.leader.clone()));
        let mut watch = backoff::retry(watch).await?;
        loop {
            let leader = backoff::retry(|| self.leader()).await?;
            if leader.as_ref() != known {
                return Ok(leader);
            }
            changed(&mut watch).await?;
        }
    }
}

/// Every notice, `Missed` included, means the same here: read again.
async fn changed(watch: &mut Watch) -> Result<(), StoreError> {
    watch.next().await.map(drop).ok_or(StoreError::SessionEnded)
}
