//! A leader, its followers' logs and a controller, with every message between them late, repeated
//! or lost.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use replica_fsm::{
    Broker, BrokerId, FollowerToken, IsrProposal, IsrTracker, LeaderAndIsr, Moment, Offset,
    PartitionEpoch, StoredIsr,
};

use crate::support::{FIRST_LIFE, World, fixed_cases, member};

const LEADER: i32 = 1;
const FOLLOWERS: [i32; 2] = [2, 3];
const MAX_LAG: Duration = Duration::from_secs(2);

/// A number is how far back in a list of messages to reach. A message stays listed once delivered.
#[derive(Clone, Debug)]
enum Step {
    Append,
    Fetch(i32),
    ReportArrives(usize),
    Propose { seconds_later: u64 },
    ProposalArrives(usize),
    NewsArrives(usize),
    Restart { id: i32, empty: bool },
    ControllerSees { id: i32, alive: bool },
    SetMinimum(u16),
}

fn any_step() -> impl Strategy<Value = Step> {
    let id = || select(&FOLLOWERS);
    let age = || prop_oneof![3 => Just(0), 1 => 0..6_usize];
    prop_oneof![
        4 => Just(Step::Append),
        6 => id().prop_map(Step::Fetch),
        6 => age().prop_map(Step::ReportArrives),
        5 => (0..3_u64).prop_map(|seconds_later| Step::Propose { seconds_later }),
        4 => age().prop_map(Step::ProposalArrives),
        4 => age().prop_map(Step::NewsArrives),
        1 => (id(), any::<bool>()).prop_map(|(id, empty)| Step::Restart { id, empty }),
        2 => (id(), prop::bool::weighted(0.8))
            .prop_map(|(id, alive)| Step::ControllerSees { id, alive }),
        1 => (1..=3_u16).prop_map(Step::SetMinimum),
    ]
}

struct Follower {
    process: Broker,
    log_end: Offset,
    /// A restarted follower has no token until the controller has seen it.
    is_told: bool,
}

struct Model {
    now: Moment,
    tracker: IsrTracker,
    log_end: Offset,
    followers: BTreeMap<i32, Follower>,
    /// What the controller believes, which lags behind `followers`.
    world: World,
    stored: LeaderAndIsr,
    partition_epoch: PartitionEpoch,
    reports: Vec<(FollowerToken, Offset)>,
    proposals: Vec<IsrProposal>,
    news: Vec<StoredIsr>,
}

fn news_of(world: &World, state: &LeaderAndIsr, partition_epoch: PartitionEpoch) -> StoredIsr {
    StoredIsr {
        leader_epoch: state.leader_epoch,
        partition_epoch,
        replicas: world.assignment.replicas().into(),
        isr: state.isr_ids(),
        min_isr: state.min_isr,
        recovering: state.recovering,
    }
}

fn aged<T: Clone>(messages: &[T], age: usize) -> Option<T> {
    messages.iter().nth_back(age).cloned()
}

impl Model {
    fn new(min_isr: u16) -> Self {
        let mut world = World::new(&[LEADER, FOLLOWERS[0], FOLLOWERS[1]]);
        world.policy.min_isr = min_isr;
        let stored = world.create().change.unwrap().state;
        let (now, log_end, partition_epoch) = (Moment::START, Offset(0), PartitionEpoch(0));
        let first = news_of(&world, &stored, partition_epoch);
        let follower =
            |id| (id, Follower { process: Broker::new(FIRST_LIFE), log_end, is_told: true });
        Self {
            now,
            tracker: IsrTracker::new(now, member(LEADER), first, log_end, log_end),
            log_end,
            followers: FOLLOWERS.map(follower).into(),
            world,
            stored,
            partition_epoch,
            reports: Vec::new(),
            proposals: Vec::new(),
            news: Vec::new(),
        }
    }

    /// `None` if the step has nothing to act on.
    fn take(&mut self, step: &Step) -> Option<()> {
        match *step {
            Step::Append => {
                self.log_end.0 += 1;
                self.tracker.appended(self.log_end);
            }
            Step::Fetch(id) => {
                let follower = self.followers.get_mut(&id).filter(|it| it.is_told)?;
                follower.log_end = self.log_end;
                let token = FollowerToken {
                    follower: BrokerId(id),
                    registration: follower.process.epoch,
                    leader_epoch: self.stored.leader_epoch,
                };
                self.reports.push((token, self.log_end));
            }
            Step::ReportArrives(age) => {
                let (token, offset) = aged(&self.reports, age)?;
                self.tracker.follower_at(self.now, token, offset).ok()?;
            }
            Step::Propose { seconds_later } => {
                self.now = self.now + Duration::from_secs(seconds_later);
                self.proposals.push(self.tracker.propose(self.now, MAX_LAG)?.clone());
            }
            Step::ProposalArrives(age) => self.judge(&aged(&self.proposals, age)?)?,
            Step::NewsArrives(age) => self.tracker.update(self.now, aged(&self.news, age)?),
            Step::Restart { id, empty } => {
                let follower = self.followers.get_mut(&id)?;
                follower.process.epoch.0 += 1;
                follower.is_told = false;
                if empty {
                    follower.process.intact_since = follower.process.epoch;
                    follower.log_end = Offset(0);
                }
            }
            Step::ControllerSees { id, alive } => {
                self.world.kill(id);
                if alive {
                    let follower = self.followers.get_mut(&id)?;
                    follower.is_told = true;
                    self.world.brokers.insert(BrokerId(id), follower.process);
                }
                self.store(self.world.decide(&self.stored).change?.state);
            }
            Step::SetMinimum(least) => {
                self.world.policy.min_isr = least;
                self.store(self.world.decide(&self.stored).change?.state);
            }
        }
        Some(())
    }

    fn judge(&mut self, proposal: &IsrProposal) -> Option<()> {
        let Self { world, stored, partition_epoch, .. } = self;
        let verdict =
            world.with_facts(|it| it.judge(stored, *partition_epoch, member(LEADER), proposal));
        let change = verdict.unwrap_or_else(|refusal| proposal.void(stored, refusal))?;
        self.store(change.state);
        Some(())
    }

    fn store(&mut self, state: LeaderAndIsr) {
        self.partition_epoch.0 += 1;
        self.news.push(news_of(&self.world, &state, self.partition_epoch));
        self.stored = state;
    }

    fn assert_whoever_could_be_elected_holds_all_that_is_committed(&self) {
        let committed = self.tracker.high_watermark();
        assert!(committed <= self.log_end);
        for member in self.stored.isr.iter().chain(self.stored.eligible()) {
            let Some(follower) = self.followers.get(&member.id.0) else { continue };
            let declared_loss = follower.process.intact_since > member.epoch;
            assert!(declared_loss || follower.log_end >= committed, "{member:?} lacks records");
        }
    }

    fn run_without_faults(&mut self) {
        for id in FOLLOWERS {
            self.take(&Step::ControllerSees { id, alive: true });
        }
        let fetches = FOLLOWERS.map(|id| [Step::Fetch(id), Step::ReportArrives(0)]).concat();
        let proposal =
            [Step::Propose { seconds_later: 0 }, Step::ProposalArrives(0), Step::NewsArrives(0)];
        // One round to hear the news, one to settle a pending proposal, and one to grow.
        for _ in 0..3 {
            for step in fetches.iter().chain(&proposal) {
                self.take(step);
            }
        }
    }
}

proptest! {
    #![proptest_config(fixed_cases(1_000))]

    #[test]
    fn in_sync_and_eligible_replicas_hold_everything_below_the_high_watermark(
        min_isr in 1..=3_u16,
        steps in prop::collection::vec(any_step(), 0..150),
    ) {
        let mut model = Model::new(min_isr);
        for step in &steps {
            let before = model.tracker.high_watermark();
            model.take(step);
            prop_assert!(model.tracker.high_watermark() >= before);
            model.assert_whoever_could_be_elected_holds_all_that_is_committed();
        }
        model.run_without_faults();
        prop_assert_eq!(model.stored.isr.len(), 1 + FOLLOWERS.len());
        prop_assert_eq!(model.tracker.high_watermark(), model.log_end);
    }
}
