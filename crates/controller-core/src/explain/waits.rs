//! What a partition waits for, since when, and what would free it.

use controller_proto::MoveBlocker;
use controller_proto::health::Liveness;
use controller_proto::inspect::{Pending, PendingKind};
use controller_proto::words::{all_of, any_of, commas};
use replica_fsm::{BrokerId, ElectionType, Facts, LeaderAndIsr, Moment, Unclean, Verdict, Wait};

use crate::brokers::holds::HoldCause;
use crate::catalog::keys::PartitionKey;
use crate::catalog::topic::{Partition, Topic};
use crate::context::Context;
use crate::duties::Duties;
use crate::duties::reassignments::pace::{Behind, QueuedMove};
use crate::health_view::HealthView;
use crate::journal::clock::WallClock;
use crate::journal::history::{Past, Since};
use crate::partitions::replicas::keeps_moved_copies;
use crate::partitions::unclean::unclean_hold;

const UNLESS_STUCK: &str = "That takes a moment. If it lasts, look for a service that is stuck.";

/// All that is known of one partition.
pub(super) struct Waits<'a> {
    pub(super) cx: &'a Context,
    pub(super) view: &'a HealthView<'a>,
    pub(super) duties: &'a Duties,
    pub(super) now: Moment,
    pub(super) clock: WallClock,
    pub(super) past: &'a Past<'a>,
    pub(super) key: PartitionKey,
    pub(super) topic: &'a Topic,
    pub(super) partition: &'a Partition,
    pub(super) facts: Facts<'a>,
}

/// A [`Pending`], less its kind and its start.
pub(super) struct Words {
    pub(super) brokers: Vec<BrokerId>,
    pub(super) text: String,
    pub(super) remedy: String,
    pub(super) until: Option<Moment>,
}

impl Words {
    pub(super) fn new(brokers: Vec<BrokerId>, text: String, remedy: String) -> Self {
        Self { brokers, text, remedy, until: None }
    }
}

impl Waits<'_> {
    /// The gravest first.
    pub(super) fn pending(&self) -> Vec<Pending> {
        if self.topic.deleting {
            return vec![self.topic_deletion()];
        }
        let decision = self.facts.decide(self.partition.state());
        let all = [
            decision.wait.map(|wait| self.leader_wait(wait)),
            decision.change.map(|change| self.store_wait(&change.reason.to_string())),
            self.hang_wait(),
            self.suspicion_wait(),
            self.recovery_wait(),
            self.replication_wait(),
            self.repair_wait(),
            self.move_wait(),
            self.queue_wait(),
            self.autopilot_wait(),
            self.retirement_wait(),
            self.preferred_wait(),
        ];
        all.into_iter().flatten().collect()
    }

    fn leader_wait(&self, wait: Wait) -> Pending {
        let is_restored = self.partition.state().is_some_and(|state| state.restored);
        let (kind, words) = match wait {
            Wait::NoLiveReplica => (PendingKind::Leader, self.no_live_replica()),
            Wait::NoLiveReplicaInSync => (PendingKind::Leader, self.none_in_sync()),
            Wait::UncleanHeldBack => (PendingKind::Hold, self.hold()),
            Wait::LogReports if is_restored => (PendingKind::LogReports, self.after_restore()),
            Wait::LogReports => (PendingKind::LogReports, self.log_reports()),
            Wait::Restored(_) => (PendingKind::LogReports, self.after_restore()),
            Wait::NoHolder => (PendingKind::Leader, self.no_holder()),
            Wait::LaterHolders => (PendingKind::Hold, self.later_holders()),
            Wait::Diverged(claimant) => (PendingKind::Leader, self.diverged(claimant)),
            Wait::Release(holder) => (PendingKind::Release, self.release(holder)),
            other => {
                let remedy = "Copy its records to a new topic, and delete this one.".to_owned();
                (
                    PendingKind::Leader,
                    Words::new(Vec::new(), format!("It has no leader: {other}."), remedy),
                )
            }
        };
        let is_inherited = (self.partition.stored.as_ref())
            .is_none_or(|stored| Some(stored.controller_epoch) != self.cx.env.epoch);
        let since = match self.cx.elections.waits().get(&self.key) {
            Some(&(known, since)) if known == wait => (since.into(), is_inherited),
            _ => (self.now.into(), true),
        };
        self.pend(kind, since, words)
    }

    fn no_live_replica(&self) -> Words {
        let replicas = self.replicas(|_| true);
        let text = "It waits for a replica, as none is alive.".to_owned();
        let remedy = if self.partition.state().is_none() {
            format!("Start {}.", any_of(&replicas))
        } else {
            self.clean_way_out().1
        };
        Words::new(replicas, text, remedy)
    }

    fn none_in_sync(&self) -> Words {
        let (brokers, clean) = self.clean_way_out();
        let text = "It waits for a replica that holds every committed record, as unclean election \
                    is off.";
        let remedy =
            format!("{clean} Or accept that records may be lost: {}", self.elect("unclean"));
        Words::new(brokers, text.to_owned(), remedy)
    }

    fn hold(&self) -> Words {
        let (brokers, clean) = self.clean_way_out();
        let hold = unclean_hold(&self.cx.brokers, self.partition);
        let why = hold.map(|hold| format!(": {}", hold.cause)).unwrap_or_default();
        let text = format!(
            "It waits for a replica that holds every committed record, while its unclean election \
             is held back{why}."
        );
        let otherwise = match hold.map(|hold| hold.cause) {
            Some(HoldCause::Left(_) | HoldCause::Failed(_) | HoldCause::Newcomers) => {
                "Or accept that records may be lost:"
            }
            _ => "Otherwise the election follows when the hold ends, or now with",
        };
        let remedy = format!("{clean} {otherwise} {}", self.elect("unclean"));
        Words { brokers, text, remedy, until: hold.and_then(|hold| hold.until) }
    }

    fn log_reports(&self) -> Words {
        let live = self.cx.brokers.live_replicas(self.partition);
        let holders = self.partition.state().into_iter().flat_map(LeaderAndIsr::holders);
        let holders: Vec<_> = holders.map(|member| member.id).collect();
        let is_clean = live
            .iter()
            .any(|&id| holders.contains(&id) && self.verdict(id) != Verdict::LostRecords);
        let mut brokers = self.replicas(|_| true);
        brokers.retain(|&id| !self.has_reported(id) && (is_clean || live.contains(&id)));
        let text = format!(
            "It waits for log reports from {}, so that the longest log is elected.",
            all_of(&brokers)
        );
        let is_bounded = is_clean
            || self.facts.policy.unclean == Unclean::Allow
            || self.facts.election_type == Some(ElectionType::Unclean);
        let remedy = if is_bounded && self.facts.logs.overdue {
            "Find out why no answer comes. A replica leads only once it has shown its log."
                .to_owned()
        } else if is_bounded {
            "Nothing is needed: a replica that does not answer in time is passed over.".to_owned()
        } else {
            format!("Find out why no answer comes. Or go on without it: {}", self.elect("unclean"))
        };
        let until = self.cx.elections.logs_due(self.key).filter(|_| is_bounded);
        Words { brokers, text, remedy, until }
    }

    fn after_restore(&self) -> Words {
        let live = self.cx.brokers.live_replicas(self.partition);
        let mut brokers = self.replicas(|_| true);
        brokers.retain(|&id| !self.has_reported(id));
        let text = format!(
            "It waits for log reports from {}, as after a restore every replica must give one.",
            all_of(&brokers)
        );
        let absent: Vec<_> = brokers.iter().copied().filter(|id| !live.contains(id)).collect();
        let remedy = if absent.is_empty() {
            UNLESS_STUCK.to_owned()
        } else {
            let (absent, command) = (all_of(&absent), self.elect("unclean"));
            format!("Bring back {absent}. Or accept that records may be lost: {command}")
        };
        Words::new(brokers, text, remedy)
    }

    fn no_holder(&self) -> Words {
        let text = "It waits for a broker that holds it, as it was moved or deleted after the backup \
                    that the store was restored from.";
        let remedy = format!(
            "Start every node with its records. Or delete the topic, or accept that records may be \
             lost: {}",
            self.elect("unclean")
        );
        Words::new(Vec::new(), text.to_owned(), remedy)
    }

    fn later_holders(&self) -> Words {
        let text = "It waits for brokers that are still starting, as it may have been moved to them \
                    after the backup that the store was restored from.";
        let remedy = "Start every node now. The election follows when the hold ends.";
        let until = self.cx.brokers.holds().get(HoldCause::Reclaims).and_then(|hold| hold.until);
        Words { until, ..Words::new(Vec::new(), text.to_owned(), remedy.to_owned()) }
    }

    fn diverged(&self, claimant: BrokerId) -> Words {
        let text = format!(
            "Its logs have diverged, as far as their ends show: broker {claimant} holds committed \
             records that the others lack, and they have taken other records since."
        );
        let remedy = format!(
            "Choose which to give up; those are kept aside. To keep the others', run {} To keep \
             broker {claimant}'s, stop the other replicas first.",
            self.elect("unclean")
        );
        Words::new(vec![claimant], text, remedy)
    }

    fn has_reported(&self, broker: BrokerId) -> bool {
        self.facts.logs.answers.iter().any(|&(id, _)| id == broker)
    }

    fn release(&self, holder: BrokerId) -> Words {
        let text = format!("It waits for broker {holder} to let go, as its topic is exclusive.");
        let remedy = if self.facts.lingering.iter().any(|member| member.id == holder) {
            format!(
                "Nothing is needed: the wait ends with the session that broker {holder} led in."
            )
        } else {
            format!(
                "The service on broker {holder} must drop its leadership. If it is stuck, stop that node."
            )
        };
        Words::new(vec![holder], text, remedy)
    }

    fn store_wait(&self, reason: &str) -> Pending {
        let text = format!("It waits for the store to take a decision: {reason}.");
        let remedy = "That takes a moment. If it lasts, check that the store is up and has room.";
        let words = Words::new(Vec::new(), text, remedy.to_owned());
        self.pend(PendingKind::Store, (self.now.into(), true), words)
    }

    fn hang_wait(&self) -> Option<Pending> {
        let brokers = self.in_sync(Liveness::Hangs);
        self.partition.leader().filter(|_| !brokers.is_empty())?;
        let is_demoted = |&id: &BrokerId| self.verdict(id) == Verdict::Demoted;
        let why = if brokers.iter().all(is_demoted) {
            "too few other replicas are in sync to go on without"
        } else {
            "another broker is demoted already, so this one is not"
        };
        let text = format!("It waits for {}, as {why}.", all_of(&brokers));
        let words = Words::new(brokers.clone(), text, self.mending(&brokers));
        Some(self.pend(PendingKind::Hang, (self.now.into(), true), words))
    }

    fn suspicion_wait(&self) -> Option<Pending> {
        let brokers = self.in_sync(Liveness::Suspected);
        self.partition.leader().filter(|_| !brokers.is_empty())?;
        let suspects = self.cx.brokers.suspects();
        let suspect = suspects.iter().find(|it| brokers.contains(&it.node))?;
        let text = format!("It may wait for {}: {suspect}.", all_of(&brokers));
        let remedy = "Check the network between the two. Nobody is demoted on one node's word.";
        let words = Words::new(brokers, text, remedy.to_owned());
        Some(self.pend(PendingKind::Hang, (self.now.into(), true), words))
    }

    /// The members of the ISR that stand so.
    fn in_sync(&self, liveness: Liveness) -> Vec<BrokerId> {
        let isr = self.partition.state().map(LeaderAndIsr::isr_ids).unwrap_or_default();
        isr.into_iter().filter(|&id| self.view.liveness(id) == liveness).collect()
    }

    /// What has been observed of each of these brokers that hangs.
    fn mending(&self, brokers: &[BrokerId]) -> String {
        let sentence = |&id: &BrokerId| {
            let hang = self.cx.brokers.hang(id)?;
            Some(format!("Broker {id} {hang}: mend or stop it."))
        };
        brokers.iter().filter_map(sentence).collect::<Vec<_>>().join(" ")
    }

    fn recovery_wait(&self) -> Option<Pending> {
        let leader = self.partition.state().filter(|state| state.recovering)?.leader?;
        let text = format!("It waits for broker {leader} to recover from its unclean election.");
        let remedy = format!("That takes a moment. If it lasts, see the log of broker {leader}.");
        let words = Words::new(vec![leader], text, remedy);
        Some(self.pend(PendingKind::Recovery, self.past.last_unclean_election(), words))
    }

    fn replication_wait(&self) -> Option<Pending> {
        let state = self.partition.state().filter(|state| state.leader.is_some())?;
        let mut brokers = self.replicas(|_| true);
        brokers.retain(|id| {
            state.member(*id).is_none() && !self.partition.assignment.adding().contains(id)
        });
        (self.partition.is_under_replicated() && !brokers.is_empty()).then(|| {
            let text = format!("It waits for {} to be in sync again.", all_of(&brokers));
            let remedy = self.catching_up(&brokers);
            let words = Words::new(brokers, text, remedy);
            self.pend(PendingKind::Replication, self.past.under_replicated_since(), words)
        })
    }

    fn move_wait(&self) -> Option<Pending> {
        let target = Some(&self.partition.assignment).filter(|it| it.is_moving())?.target();
        let state = self.partition.state();
        let mut brokers = target.replicas().to_vec();
        brokers.retain(|&id| !state.is_some_and(|state| self.facts.is_in_sync(state, id)));
        let (awaited, remedy) = if self.topic.frozen {
            let remedy = "Mend that znode, or delete the topic.";
            ("its topic's znode, which is unreadable or too large".to_owned(), remedy.to_owned())
        } else if brokers.is_empty() {
            ("its end to be stored".to_owned(), "That takes a moment.".to_owned())
        } else {
            let first = match self.partition.leader() {
                Some(_) => self.catching_up(&brokers),
                None => "It needs a leader to copy from.".to_owned(),
            };
            let remedy = format!("{first} Or give the move up with `regent reassign cancel`.");
            (format!("{} to be in sync", all_of(&brokers)), remedy)
        };
        let text = format!("Its move to {} waits for {awaited}.", commas(target.replicas()));
        Some(self.pend(PendingKind::Move, self.past.last_move(), Words::new(brokers, text, remedy)))
    }

    fn queue_wait(&self) -> Option<Pending> {
        let QueuedMove { to, behind, since } = self
            .duties
            .reassignments
            .stored_plan
            .queued_move(self.cx, &self.topic.name_of(self.key))?;
        let mut until = None;
        let (brokers, why, remedy) = match behind {
            Behind::Blocker(why @ MoveBlocker::BrokerDown(id)) => {
                let remedy = format!("Bring back broker {id}. Or cancel the plan, and drain it.");
                (vec![id], why.to_string(), remedy)
            }
            Behind::Blocker(why) => {
                (Vec::new(), why.to_string(), "It starts once that is over.".to_owned())
            }
            Behind::Brake(hold) => {
                until = hold.until;
                let remedy = "It starts once the brake is off.".to_owned();
                (Vec::new(), hold.cause.to_string(), remedy)
            }
            Behind::Cap(id, cap) => {
                let why = format!("broker {id} is at the plan's cap of {cap} under way");
                let remedy = "It starts as those moves end. `regent reassign list` shows them.";
                (vec![id], why, remedy.to_owned())
            }
            Behind::Space(shortage) => {
                let remedy = format!("It starts once there is room: {}.", shortage.remedy());
                (Vec::new(), shortage.to_string(), remedy)
            }
            Behind::NextRound => {
                (Vec::new(), "it is next".to_owned(), "That takes a moment.".to_owned())
            }
        };
        let text = format!("Its planned move to {} is queued: {why}.", commas(to.replicas()));
        let words = Words { brokers, text, remedy, until };
        Some(self.pend(PendingKind::Move, (since.into(), true), words))
    }

    fn retirement_wait(&self) -> Option<Pending> {
        let brokers = self.partition.retiring_under(&self.partition.assignment).into_vec();
        (!brokers.is_empty()).then(|| {
            let text = format!(
                "What a move has left on {} waits to be deleted. That holds nothing else up.",
                all_of(&brokers)
            );
            let remedy = if keeps_moved_copies(&self.cx.brokers, self.partition) {
                "It is kept until the partition has a leader.".to_owned()
            } else {
                self.deleting(&brokers, "nothing is needed")
            };
            self.pend(
                PendingKind::Deletion,
                self.past.last_move(),
                Words::new(brokers, text, remedy),
            )
        })
    }

    fn topic_deletion(&self) -> Pending {
        let mut brokers: Vec<_> =
            self.cx.awaited_replicas(self.topic).map(|replica| replica.id).collect();
        brokers.sort_unstable();
        brokers.dedup();
        let text = match &brokers[..] {
            [] => "Its topic's znodes wait to be removed.".to_owned(),
            some => format!("Its topic waits for its replicas on {} to be deleted.", all_of(some)),
        };
        let since =
            self.topic.deleting_since.map_or(self.past.unchanged_since(), |at| (at.into(), false));
        let remedy = self.deleting(&brokers, "`regent drain --execute` lets the deletion end");
        self.pend(PendingKind::Deletion, since, Words::new(brokers, text, remedy))
    }

    fn preferred_wait(&self) -> Option<Pending> {
        let preferred = self.partition.assignment.preferred();
        self.partition.leader().filter(|_| self.verdict(preferred) == Verdict::InSync)?;
        let hold = self.duties.leader_rebalance.hold(self.cx, self.key);
        let why = hold
            .map_or("auto.leader.rebalance.enable is off".to_owned(), |it| it.cause.to_string());
        let words = Words {
            brokers: vec![preferred],
            text: format!("Broker {preferred} is preferred and in sync, but does not lead: {why}."),
            remedy: format!("Nothing is at risk. To have it lead now: {}", self.elect("preferred")),
            until: hold.and_then(|hold| hold.until),
        };
        Some(self.pend(PendingKind::PreferredLeader, self.past.unchanged_since(), words))
    }

    /// The brokers whose return would give a leader with the least loss, and a sentence on that.
    fn clean_way_out(&self) -> (Vec<BrokerId>, String) {
        let is_away = |verdict| matches!(verdict, Verdict::Gone | Verdict::Failed);
        let state = self.partition.state();
        let members =
            || state.into_iter().flat_map(LeaderAndIsr::holders).filter(|it| !it.is_lost());
        let mut holders = self.replicas(is_away);
        holders.retain(|&id| members().any(|member| member.id == id));
        if holders.is_empty() {
            let away = self.replicas(|verdict| is_away(verdict) || verdict == Verdict::Leaving);
            let mut sentence = "No replica is known to hold every committed record.".to_owned();
            if !away.is_empty() {
                let brokers = all_of(&away);
                sentence = format!("{sentence} Bring back {brokers}, so that every log is there.");
            }
            return (away, sentence);
        }
        let is_down = holders.iter().all(|&id| self.verdict(id) == Verdict::Gone);
        let verb = if is_down { "Start" } else { "Mend and restart" };
        let sentence =
            format!("{verb} {} with its records, and nothing is lost.", any_of(&holders));
        (holders, sentence)
    }

    fn catching_up(&self, brokers: &[BrokerId]) -> String {
        let mut groups = [const { Vec::new() }; 4];
        for &id in brokers {
            let group = match self.verdict(id) {
                Verdict::Gone => 0,
                Verdict::Leaving => 1,
                Verdict::Failed => 2,
                _ if self.cx.brokers.hang(id).is_some() => continue,
                _ => 3,
            };
            groups[group].push(id);
        }
        let around = [
            ("Start ", "."),
            ("Start ", " again after the shutdown."),
            ("Mend the disk of ", ", and restart it."),
            ("Let ", " catch up, and if that lasts, check the link to the leader."),
        ];
        let steps = groups.iter().zip(around).filter(|(ids, _)| !ids.is_empty());
        let steps = steps.map(|(ids, (before, after))| format!("{before}{}{after}", all_of(ids)));
        let mending = Some(self.mending(brokers)).filter(|it| !it.is_empty());
        steps.chain(mending).collect::<Vec<_>>().join(" ")
    }

    fn deleting(&self, brokers: &[BrokerId], if_retired: &str) -> String {
        let mut gone = brokers.to_vec();
        gone.retain(|id| self.cx.brokers.node(*id).is_none());
        if gone.is_empty() {
            UNLESS_STUCK.to_owned()
        } else {
            format!("Start {}. For one that is gone for good, {if_retired}.", all_of(&gone))
        }
    }

    fn elect(&self, kind: &str) -> String {
        let (topic, index) = (&self.topic.name, self.key.index);
        // A topic's name may start with a dash.
        let gap = if topic.as_str().starts_with('-') { '=' } else { ' ' };
        format!("`regent elect --election-type {kind} --topic{gap}{topic} --partition {index}`.")
    }

    fn verdict(&self, broker: BrokerId) -> Verdict {
        self.facts.verdict(self.partition.state(), broker)
    }

    fn replicas(&self, wanted: impl Fn(Verdict) -> bool) -> Vec<BrokerId> {
        let all = self.partition.assignment.replicas().iter().copied();
        all.filter(|&id| wanted(self.verdict(id))).collect()
    }

    pub(super) fn pend(
        &self,
        kind: PendingKind,
        (since, or_earlier): Since,
        words: Words,
    ) -> Pending {
        let Words { brokers, text, remedy, until } = words;
        let since_ms = self.clock.unix_millis(since);
        let until_ms = until.map(|until| self.clock.unix_millis(until));
        Pending { kind, brokers, text, remedy, since_ms, or_earlier, until_ms }
    }
}
