//! The leader's side: the high watermark, the confirmed reads, and the ISR changes to ask for.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    BrokerEpoch, BrokerId, BrokerIds, IsrProposal, LeaderEpoch, Member, Moment, Offset,
    PartitionEpoch,
};

/// What a follower shows its leader: who it is, under which registration, and whom it was told to follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FollowerToken {
    /// The follower.
    pub follower: BrokerId,
    /// Its registration.
    pub registration: BrokerEpoch,
    /// The leader epoch in which it was told to follow.
    pub leader_epoch: LeaderEpoch,
}

/// What a leader sends its followers, and they send back, to show that they still followed it
/// after a read began. Confirming one round confirms all earlier ones, so reads share the trip.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ReadRound {
    /// The epoch in which the leadership began.
    pub epoch: LeaderEpoch,
    /// How many reads it had begun.
    pub serial: u64,
}

/// Why a [`FollowerToken`] counts for nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StaleToken {
    /// The follower has yet to hear of this leadership, or has shown a later token.
    #[error("the follower's token is outdated; it will be given a new one")]
    Behind,
    /// The follower has heard of a leader epoch before the leader has.
    #[error("the follower knows a later leader epoch than its leader; try again")]
    Ahead,
    /// The follower is no replica of the partition.
    #[error("the follower is no replica of the partition; it will be told to stop")]
    NotAReplica,
}

/// The part of a partition's stored state that its leader acts on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoredIsr {
    /// The leader epoch.
    pub leader_epoch: LeaderEpoch,
    /// The partition epoch.
    pub partition_epoch: PartitionEpoch,
    /// Every replica.
    pub replicas: BrokerIds,
    /// The in-sync replicas.
    pub isr: BrokerIds,
    /// The least ISR that may commit.
    pub min_isr: u16,
    /// Whether the leader has yet to say that it recovered from an unclean election.
    pub recovering: bool,
}

impl StoredIsr {
    /// Whether it was stored after `other`.
    pub fn is_later_than(&self, other: &Self) -> bool {
        (self.leader_epoch, self.partition_epoch) > (other.leader_epoch, other.partition_epoch)
    }
}

/// Keeps the high watermark of one leadership, and works out the ISR that it should ask for.
///
/// The high watermark is the lowest log end over the stored ISR and any proposed additions, so a
/// replica that the controller may count as in sync holds every committed record. It stands still
/// while the stored ISR is under its minimum, which is what makes eligible replicas safe.
///
/// A read waits for the same replicas. A clean successor is one of them, and stops following before
/// it leads, so none had committed anything when a confirmed read began.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct IsrTracker {
    leader: Member,
    began: LeaderEpoch,
    /// The log end at the election. An earlier leader may have committed up to here.
    start: Offset,
    log_end: Offset,
    high_watermark: Offset,
    begun_round: u64,
    confirmed_round: u64,
    stored: StoredIsr,
    followers: Vec<Follower>,
    /// Stays until a later state is known, since only that proves it can no longer land.
    pending: Option<IsrProposal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Follower {
    id: BrokerId,
    /// The last time at which it had all that the leader had.
    caught_up_at: Moment,
    last: Option<Report>,
    confirmed_round: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Report {
    token: FollowerToken,
    offset: Offset,
    at: Moment,
    leader_end: Offset,
    /// The state in force when it came, as a report from before a removal cannot undo that removal.
    partition_epoch: PartitionEpoch,
    /// Whether it had all that the leader had then, or at the report before.
    keeps_up: bool,
    is_kept_out: bool,
}

impl IsrTracker {
    /// Starts a leadership whose log ends at `log_end` and is known committed up to `committed`.
    pub fn new(
        now: Moment,
        leader: Member,
        stored: StoredIsr,
        log_end: Offset,
        committed: Offset,
    ) -> Self {
        let mut tracker = Self {
            leader,
            began: stored.leader_epoch,
            start: log_end,
            log_end,
            high_watermark: committed.min(log_end),
            begun_round: 0,
            confirmed_round: 0,
            stored,
            followers: Vec::new(),
            pending: None,
        };
        tracker.update_followers(now);
        tracker
    }

    /// Every record before this offset is committed. It never falls.
    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    /// The latest state known to be stored.
    pub fn stored(&self) -> &StoredIsr {
        &self.stored
    }

    /// Whether the stored ISR is too small to commit anything.
    pub fn is_under_min_isr(&self) -> bool {
        self.stored.isr.len() < usize::from(self.stored.min_isr)
    }

    /// Notes that the leader's own log now holds everything before `end`.
    pub fn appended(&mut self, end: Offset) {
        self.log_end = self.log_end.max(end);
        self.advance();
    }

    /// Whether `token` belongs to a present follower of this leadership.
    pub fn check(&self, token: FollowerToken) -> Result<(), StaleToken> {
        self.position(token).map(drop)
    }

    /// Notes that a follower's log equals the leader's up to `offset`.
    pub fn follower_at(
        &mut self,
        now: Moment,
        token: FollowerToken,
        offset: Offset,
    ) -> Result<(), StaleToken> {
        let position = self.position(token)?;
        let follower = &mut self.followers[position];
        let caught_up_at = if offset >= self.log_end {
            Some(now)
        } else {
            // Under steady writes a healthy follower is always one round behind.
            follower.last.filter(|last| offset >= last.leader_end).map(|last| last.at)
        };
        follower.caught_up_at = follower.caught_up_at.max(caught_up_at.unwrap_or(Moment::START));
        follower.last = Some(Report {
            token,
            offset,
            at: now,
            leader_end: self.log_end,
            partition_epoch: self.stored.partition_epoch,
            keeps_up: caught_up_at.is_some(),
            is_kept_out: false,
        });
        self.advance();
        Ok(())
    }

    /// Begins a linearizable read, which may be answered once its round is
    /// [confirmed](Self::confirmed_round).
    pub fn begin_read(&mut self) -> ReadRound {
        self.begun_round += 1;
        self.advance();
        ReadRound { epoch: self.began, serial: self.begun_round }
    }

    /// Notes that a follower has sent `round` back. One that this leadership has not begun is ignored.
    pub fn confirm(&mut self, token: FollowerToken, round: ReadRound) -> Result<(), StaleToken> {
        let position = self.position(token)?;
        if round.epoch == self.began && round.serial <= self.begun_round {
            let follower = &mut self.followers[position];
            follower.confirmed_round = follower.confirmed_round.max(round.serial);
            self.advance();
        }
        Ok(())
    }

    /// The serial of the latest read that may be answered. It never falls.
    pub fn confirmed_round(&self) -> u64 {
        self.confirmed_round
    }

    /// Says which followers outside the ISR the controller would not admit. They are not proposed,
    /// until this is called again or they report again.
    pub fn keep_out(&mut self, is_refused: impl Fn(Member) -> bool) {
        for Follower { id, last, .. } in &mut self.followers {
            if let Some(last) = last
                && !self.stored.isr.contains(id)
            {
                last.is_kept_out = is_refused(Member { id: *id, epoch: last.token.registration });
            }
        }
    }

    /// Whether an in-sync follower, or else every follower, has not reported for `patience`.
    pub fn is_deserted(&self, now: Moment, patience: Duration) -> bool {
        let is_silent = |follower: &Follower| {
            now.since(follower.last.map_or(follower.caught_up_at, |last| last.at)) >= patience
        };
        let mut in_sync = self.followers.iter().filter(|it| self.stored.isr.contains(&it.id));
        in_sync.any(is_silent)
            || (!self.followers.is_empty() && self.followers.iter().all(is_silent))
    }

    /// Applies a stored state of this same leadership. An older one is ignored.
    pub fn update(&mut self, now: Moment, stored: StoredIsr) {
        if stored.is_later_than(&self.stored) {
            for follower in &mut self.followers {
                if !self.stored.isr.contains(&follower.id) && stored.isr.contains(&follower.id) {
                    follower.caught_up_at = now;
                }
            }
            self.stored = stored;
            self.pending = None;
            self.update_followers(now);
        }
    }

    /// Whether [`propose`](Self::propose) would now begin to add a follower.
    pub fn can_grow(&self) -> bool {
        self.pending.is_none() && self.joiners().next().is_some()
    }

    /// Notes which followers are caught up `now`, and says whether [`propose`](Self::propose) would
    /// give a proposal.
    ///
    /// Call one of them at least twice in every `max_lag`, and whenever the ISR [can grow](Self::can_grow).
    pub fn has_proposal(&mut self, now: Moment, max_lag: Duration) -> bool {
        for follower in &mut self.followers {
            // One that holds up a read lags as much as one that holds up a write.
            let holds_up_reads = follower.confirmed_round < self.begun_round;
            if !holds_up_reads && follower.last.is_some_and(|last| last.offset >= self.log_end) {
                follower.caught_up_at = now;
            }
        }
        self.pending.is_some()
            || self.stored.recovering
            || self.can_grow()
            || self.stored.isr.iter().any(|&id| self.lags(id, now, max_lag))
    }

    /// The proposal to send: the pending one, or else a new one if the ISR should change.
    pub fn propose(&mut self, now: Moment, max_lag: Duration) -> Option<&IsrProposal> {
        if self.has_proposal(now, max_lag) && self.pending.is_none() {
            let staying = self.stored.isr.iter().filter(|&&id| !self.lags(id, now, max_lag));
            let own_epoch = |id| (id == self.leader.id).then_some(self.leader.epoch);
            self.pending = Some(IsrProposal {
                leader_epoch: self.stored.leader_epoch,
                partition_epoch: self.stored.partition_epoch,
                isr: staying.map(|&id| (id, own_epoch(id))).chain(self.joiners()).collect(),
                recovering: false,
            });
        }
        self.pending.as_ref()
    }

    fn lags(&self, id: BrokerId, now: Moment, max_lag: Duration) -> bool {
        self.follower(id).is_some_and(|follower| now.since(follower.caught_up_at) > max_lag)
    }

    fn joiners(&self) -> impl Iterator<Item = (BrokerId, Option<BrokerEpoch>)> {
        let outside = self.followers.iter().filter(|it| !self.stored.isr.contains(&it.id));
        outside.filter_map(|follower| {
            let last = follower.last?;
            let has_all_committed = last.offset >= self.high_watermark.max(self.start);
            let is_current = last.partition_epoch == self.stored.partition_epoch;
            // Under an earlier token, an order to delete its copy may still be on its way to it.
            let is_told = last.token.leader_epoch == self.stored.leader_epoch;
            // A high watermark that stands still would let in a follower that does so too.
            let would_help = last.keeps_up || !self.is_under_min_isr();
            (has_all_committed && would_help && is_current && is_told && !last.is_kept_out)
                .then_some((follower.id, Some(last.token.registration)))
        })
    }

    fn follower(&self, id: BrokerId) -> Option<&Follower> {
        self.followers.iter().find(|follower| follower.id == id)
    }

    fn position(&self, token: FollowerToken) -> Result<usize, StaleToken> {
        if token.leader_epoch > self.stored.leader_epoch {
            return Err(StaleToken::Ahead);
        }
        let position = self.followers.iter().position(|follower| follower.id == token.follower);
        let position = position.ok_or(StaleToken::NotAReplica)?;
        let is_replaced = self.followers[position].last.is_some_and(|last| {
            last.token.registration > token.registration
                || last.token.leader_epoch > token.leader_epoch
        });
        if token.leader_epoch < self.began || is_replaced {
            return Err(StaleToken::Behind);
        }
        Ok(position)
    }

    fn update_followers(&mut self, now: Moment) {
        self.followers.retain(|follower| self.stored.replicas.contains(&follower.id));
        for &id in &self.stored.replicas {
            if id != self.leader.id && self.follower(id).is_none() {
                self.followers.push(Follower {
                    id,
                    caught_up_at: now,
                    last: None,
                    confirmed_round: 0,
                });
            }
        }
        self.advance();
    }

    fn advance(&mut self) {
        if self.is_under_min_isr() {
            return;
        }
        let proposed =
            |id| self.pending.iter().flat_map(|it| &it.isr).any(|&(other, _)| other == id);
        let counted =
            self.followers.iter().filter(|it| self.stored.isr.contains(&it.id) || proposed(it.id));
        let lowest = counted
            .clone()
            .map(|follower| follower.last.map_or(Offset(0), |last| last.offset))
            .fold(self.log_end, Offset::min);
        self.high_watermark = self.high_watermark.max(lowest);
        // Until then, the high watermark may be behind what an earlier leader has acknowledged.
        if self.confirmed_round < self.begun_round && self.high_watermark >= self.start {
            let lowest = counted.map(|it| it.confirmed_round).fold(self.begun_round, u64::min);
            self.confirmed_round = self.confirmed_round.max(lowest);
        }
    }
}
