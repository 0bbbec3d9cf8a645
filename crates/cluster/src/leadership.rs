use std::sync::Arc;
use std::time::Duration;

use node_core::Turn;

use crate::runtime::{LeadershipWatch, Shared, wait_for};
use crate::{
    FollowerToken, IsrChanges, LeaderEpoch, Offset, ReadBarrier, ReadRound, ReplicaId, StaleToken,
};

/// An election won. Nothing can be written until the service says that it is ready.
///
/// Dropping it while it stands takes the replica offline, so that another node leads.
///
/// ```
/// # fn write(offer: cluster::Offer) {
/// let may_write = offer.ready(0).permit().is_ok();
/// # }
/// ```
///
/// There is no way round [`ready`](Self::ready):
///
/// ```compile_fail,E0599
/// # fn write(offer: cluster::Offer) {
/// let may_write = offer.permit().is_ok();
/// # }
/// ```
#[derive(Debug)]
#[must_use = "dropping an offer takes the replica offline"]
pub struct Offer(LeadershipInner);

/// The right to lead one partition. Clones share it.
///
/// It ends when the node is deposed or [resigns](Self::resign). It also ends when the node is cut off
/// from its store for a session timeout, unless its followers make it safe to go on. Drop it then:
/// on an exclusive topic, that is what lets the next leader start. Dropping the last clone any
/// earlier takes the replica offline, so that another node leads.
#[derive(Clone, Debug)]
#[must_use = "dropping a leadership takes the replica offline"]
pub struct Leadership(Arc<LeadershipInner>);

#[derive(Debug)]
struct LeadershipInner {
    shared: Arc<Shared>,
    turn: Turn,
    epoch: LeaderEpoch,
    /// The log end at the election.
    start: Offset,
    watch: Arc<LeadershipWatch>,
}

/// Permission to make one write, as of a moment ago.
///
/// ```
/// # fn write(permit: cluster::Permit<'_>) {
/// let first = permit.committed(1);
/// # }
/// ```
///
/// It can be used only once:
///
/// ```compile_fail,E0382
/// # fn write(permit: cluster::Permit<'_>) {
/// let first = permit.committed(1);
/// let second = permit.committed(2);
/// # }
/// ```
///
/// And it cannot outlive its leadership, whose end lets the next leader start:
///
/// ```compile_fail,E0505
/// # fn write(leadership: cluster::Leadership) {
/// let permit = leadership.permit().unwrap();
/// drop(leadership);
/// let late = permit.committed(1);
/// # }
/// ```
#[derive(Debug)]
#[must_use = "a write is not safe to acknowledge until `committed` says so"]
pub struct Permit<'a> {
    leadership: &'a Leadership,
    valid_for: Duration,
}

/// Why nothing may be written or read now. Nothing was written, so the client may try again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PermitRefused {
    /// The leadership is over.
    #[error("this node no longer leads the partition; look up its leader again")]
    NotLeader,
    /// Too few replicas are in sync to commit anything. The leadership stands, so keep it.
    #[error("fewer replicas are in sync than min.insync.replicas; wait for one to catch up")]
    UnderMinIsr,
}

/// The leadership is over, so drop it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", PermitRefused::NotLeader)]
pub struct NotLeader;

/// The leadership ended, or its ISR fell under the minimum, before the write was committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the write may or may not survive, as the leader or its ISR changed; check before repeating it"
)]
pub struct OutcomeUnknown;

/// Why a follower must not be served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FollowerRefused {
    /// The leadership is over.
    #[error("this node no longer leads the partition")]
    NotLeader,
    /// The node has joined with [`Records::None`](crate::Records), and now stops.
    #[error("{}", crate::Error::RecordsUndeclared)]
    RecordsUndeclared,
    /// The token is not of this leadership.
    #[error(transparent)]
    Stale(#[from] StaleToken),
}

impl Offer {
    pub(crate) fn new(shared: Arc<Shared>, turn: Turn, epoch: LeaderEpoch) -> Self {
        let watch = shared.register_leadership(turn.clone(), epoch);
        Self(LeadershipInner { shared, turn, epoch, start: Offset(0), watch })
    }

    /// The replica.
    pub fn replica(&self) -> &ReplicaId {
        self.0.turn.replica()
    }

    /// The epoch that the leadership will have.
    pub fn epoch(&self) -> LeaderEpoch {
        self.0.epoch
    }

    /// Takes up the leadership, with a log that durably ends at `log_end`.
    ///
    /// If the offer has been overtaken meanwhile, the leadership is over from the start.
    pub fn ready(self, log_end: impl Into<Offset>) -> Leadership {
        self.ready_with_committed(log_end, 0)
    }

    /// As [`ready`](Self::ready), for a service that knows its log to be committed up to some
    /// offset. The high watermark starts there, rather than at 0 until the followers report.
    pub fn ready_with_committed(
        self,
        log_end: impl Into<Offset>,
        committed: impl Into<Offset>,
    ) -> Leadership {
        let (mut inner, log_end, committed) = (self.0, log_end.into(), committed.into());
        inner.start = log_end;
        inner.shared.with_core(|core, now| core.ready(now, &inner.turn, log_end, committed));
        Leadership(Arc::new(inner))
    }
}

impl Drop for LeadershipInner {
    fn drop(&mut self) {
        self.shared.with_core(|core, _| core.let_go(&self.turn));
        self.shared.exclusive_released.notify_waiters();
    }
}

impl Leadership {
    /// The replica.
    pub fn replica(&self) -> &ReplicaId {
        self.0.turn.replica()
    }

    /// The fencing token: every later leader has a higher one. Stamp each record with it.
    pub fn epoch(&self) -> LeaderEpoch {
        self.0.epoch
    }

    /// The partition's leader epoch as clients see it. Unlike [`epoch`](Self::epoch) it also rises
    /// when the controller changes the ISR or the replicas under the same leader.
    pub fn current_epoch(&self) -> LeaderEpoch {
        self.0.watch.state().leader_epoch
    }

    /// Every record before this offset is committed, and may be shown to readers.
    pub fn high_watermark(&self) -> Offset {
        self.0.watch.state().high_watermark
    }

    /// Whether the leadership still stands, by the node's own clock too.
    ///
    /// This is no read lease, nor is a [permit](Self::permit): the node may have been replaced
    /// without knowing it. Read through a [barrier](Self::read_barrier).
    pub fn is_current(&self) -> bool {
        !matches!(self.permit(), Err(PermitRefused::NotLeader))
    }

    /// Asks to make one write. This takes no lock that I/O holds, and allocates nothing.
    pub fn permit(&self) -> Result<Permit<'_>, PermitRefused> {
        // The lease first: if it belongs to a later session, this leadership has already ended.
        let valid_for = self.0.shared.lease_left();
        if valid_for.is_zero() {
            self.0.shared.check_lease();
        }
        match self.0.watch.state() {
            state if state.is_over => Err(PermitRefused::NotLeader),
            state if state.under_min_isr => Err(PermitRefused::UnderMinIsr),
            _ => Ok(Permit { leadership: self, valid_for }),
        }
    }

    /// Waits for a [permit](Self::permit) for as long as the ISR is under its minimum.
    pub async fn wait_for_permit(&self) -> Result<Permit<'_>, NotLeader> {
        let mut state = self.0.watch.subscribe_to_commits();
        loop {
            state.mark_unchanged();
            match self.permit() {
                Ok(permit) => return Ok(permit),
                Err(PermitRefused::NotLeader) => return Err(NotLeader),
                Err(PermitRefused::UnderMinIsr) => state.changed().await.or(Err(NotLeader))?,
            }
        }
    }

    /// Says that the leader's own log durably holds everything before `end`.
    ///
    /// [`Permit::committed`] does this too. Call it yourself if you sync in batches.
    pub fn appended(&self, end: impl Into<Offset>) {
        let end = end.into();
        // With no other replica, a write that waits for none is committed all the same.
        if self.0.shared.holds_no_records && end > Offset(0) && self.has_followers() {
            self.0.shared.refuse_to_replicate();
        }
        self.0.shared.with_leadership(|core| core.appended(&self.0.turn, end));
    }

    /// Whether `token` was given out for this leadership. Ask before telling a follower where its
    /// log diverges: a leader that has missed an election would have it drop committed records.
    pub fn check_follower(&self, token: FollowerToken) -> Result<(), FollowerRefused> {
        self.check_records()?;
        let checked =
            self.0.shared.with_leadership(|core| core.check_follower(&self.0.turn, token));
        Ok(checked.filter(|_| self.is_current()).ok_or(FollowerRefused::NotLeader)??)
    }

    /// Says that a follower's log durably equals this one up to `offset`. The library moves the
    /// high watermark, and has the follower added to the ISR or dropped from it.
    ///
    /// Check first that the logs do not diverge, and serve the follower only if this succeeds.
    pub fn follower_at(
        &self,
        token: FollowerToken,
        offset: impl Into<Offset>,
    ) -> Result<(), FollowerRefused> {
        self.check_records()?;
        let offset = offset.into();
        let checked =
            self.0.shared.with_core(|core, now| core.follower_at(now, &self.0.turn, token, offset));
        Ok(checked.ok_or(FollowerRefused::NotLeader)??)
    }

    /// Waits until everything before `end` is committed.
    pub fn committed<End: Into<Offset>>(
        &self,
        end: End,
    ) -> impl Future<Output = Result<(), OutcomeUnknown>> + Send + use<End> {
        let (mut state, end) = (self.0.watch.subscribe_to_commits(), end.into());
        async move {
            let settled =
                state.wait_for(|it| it.high_watermark >= end || it.is_over || it.under_min_isr);
            if settled.await.is_ok_and(|it| it.high_watermark >= end) {
                Ok(())
            } else {
                Err(OutcomeUnknown)
            }
        }
    }

    /// Waits until the high watermark is above `offset`, or the leadership is over.
    pub async fn committed_beyond(&self, offset: impl Into<Offset>) {
        let (mut state, offset) = (self.0.watch.subscribe_to_commits(), offset.into());
        let _ = state.wait_for(|it| it.high_watermark > offset || it.is_over).await;
    }

    /// Begins a linearizable read, which writes nothing to the log.
    ///
    /// The barrier is passed once every in-sync follower has [confirmed](Self::confirm) its round,
    /// and all that earlier leaders may have committed is committed. That takes no clock.
    pub fn read_barrier(&self) -> Result<ReadBarrier, PermitRefused> {
        let LeadershipInner { shared, turn, start, watch, .. } = &*self.0;
        drop(self.permit()?);
        let round = shared.with_leadership(|core| core.begin_read(turn));
        let round = round.ok_or(PermitRefused::NotLeader)?;
        // Its followers would never confirm.
        if shared.holds_no_records && self.has_followers() {
            shared.refuse_to_replicate();
            return Err(PermitRefused::NotLeader);
        }
        watch.begin_round(round.serial);
        Ok(ReadBarrier::new(Arc::clone(watch), round, self.high_watermark().max(*start)))
    }

    /// The latest round begun. Put it into each answer to a follower, which sends it back.
    pub fn read_round(&self) -> ReadRound {
        ReadRound { epoch: self.0.epoch, serial: self.0.watch.begun_round() }
    }

    /// Says that a follower has sent `round` back. A round that this leadership has not begun
    /// counts for nothing.
    pub fn confirm(&self, token: FollowerToken, round: ReadRound) -> Result<(), FollowerRefused> {
        self.check_records()?;
        let checked =
            self.0.shared.with_leadership(|core| core.confirm(&self.0.turn, token, round));
        Ok(checked.ok_or(FollowerRefused::NotLeader)??)
    }

    /// Waits until a later round than `round` has begun, or the leadership is over. Answer a
    /// follower's long poll then.
    pub async fn read_began_after(&self, round: ReadRound) {
        let watch = &self.0.watch;
        let is_due = || (self.read_round() > round || watch.state().is_over).then_some(());
        wait_for(&watch.read_began, is_due).await;
    }

    /// The changes to the stored ISR and replicas from now on. Commits and reads do not wake it.
    pub fn isr_changes(&self) -> IsrChanges {
        IsrChanges::new(Arc::clone(&self.0.watch))
    }

    /// Says how much work the leader does, in any unit that all partitions of the cluster share, such
    /// as requests a second. Balancing evens that out.
    ///
    /// This only notes the figure, which holds until the next. The node sends it in its own time.
    pub fn report_load(&self, load: u64) {
        self.0.shared.with_leadership(|core| core.note_load(&self.0.turn, load));
    }

    /// Says how much room each replica takes. Like a [load](Self::report_load), it is only noted.
    pub fn report_bytes(&self, bytes: u64) {
        self.0.shared.with_leadership(|core| core.note_bytes(&self.0.turn, bytes));
    }

    /// Ends the leadership at once, and asks that another replica leads. Unlike a replica that has
    /// failed, this one then follows, and may lead again. If no other can lead, it gets a new offer.
    pub fn resign(&self) {
        self.0.shared.with_core(|core, _| core.resign(&self.0.turn));
    }

    /// Waits until the leadership is over.
    pub async fn ended(&self) {
        self.committed_beyond(i64::MAX).await;
    }

    fn check_records(&self) -> Result<(), FollowerRefused> {
        if self.0.shared.holds_no_records {
            self.0.shared.refuse_to_replicate();
            return Err(FollowerRefused::RecordsUndeclared);
        }
        Ok(())
    }

    fn has_followers(&self) -> bool {
        self.0.shared.with_leadership(|core| core.has_followers(&self.0.turn))
    }
}

impl Permit<'_> {
    /// The epoch to stamp the write with.
    pub fn epoch(&self) -> LeaderEpoch {
        self.leadership.epoch()
    }

    /// For this long from when the permit was given, no other node can lead an exclusive
    /// partition, unless the [`Leadership`] is dropped. Work that epochs cannot fence must fit in.
    ///
    /// It is zero for a leadership that goes on while the store is away, which an exclusive one never does.
    pub fn valid_for(&self) -> Duration {
        self.valid_for
    }

    /// Says that the write is durable here and ends at `end`, and waits until it is committed.
    /// Only then may it be acknowledged.
    pub fn committed<End: Into<Offset>>(
        self,
        end: End,
    ) -> impl Future<Output = Result<(), OutcomeUnknown>> + Send + use<End> {
        let end = end.into();
        self.leadership.appended(end);
        self.leadership.committed(end)
    }
}
