//! A partition and its surroundings, owned, so that a test can change one fact at a time.

use proptest::test_runner::{Config, RngSeed};
use replica_fsm::{
    Assignment, AssignmentOrder, Ballot, Broker, BrokerEpoch, BrokerId, Brokers, Decision,
    ElectionType, Facts, LeaderAndIsr, LeaderEpoch, LogEnd, LogReport, Member, Offset, Policy,
    Reason, Selection, StateChange, TopicPartition, Unclean,
};

/// The registration that every broker starts with.
pub(crate) const FIRST_LIFE: BrokerEpoch = BrokerEpoch(1);

#[derive(Clone, Debug)]
pub(crate) struct World {
    pub(crate) assignment: Assignment,
    pub(crate) brokers: Brokers,
    pub(crate) failed: Vec<BrokerId>,
    pub(crate) policy: Policy,
    pub(crate) forced: Option<Reason>,
    pub(crate) election_type: Option<ElectionType>,
    pub(crate) answers: Vec<(BrokerId, LogReport)>,
    pub(crate) overdue: bool,
    pub(crate) later_epoch: Option<LeaderEpoch>,
    pub(crate) restored_epoch: Option<LeaderEpoch>,
    pub(crate) released: bool,
    /// What the selection answers on every ballot; `None` for Kafka's.
    pub(crate) favourite: Option<BrokerId>,
    partition: TopicPartition,
    last_registration: BrokerEpoch,
}

#[derive(Debug)]
struct Always(BrokerId);

impl Selection for Always {
    fn select(&self, _: &Ballot<'_>) -> BrokerId {
        self.0
    }
}

impl World {
    /// Every replica is alive, and unclean election is off.
    pub(crate) fn new(replicas: &[i32]) -> Self {
        let mut policy = Policy::default();
        policy.unclean = Unclean::Forbid;
        Self {
            assignment: assignment(replicas),
            brokers: replicas.iter().map(|&id| (BrokerId(id), Broker::new(FIRST_LIFE))).collect(),
            failed: Vec::new(),
            policy,
            forced: None,
            election_type: None,
            answers: Vec::new(),
            overdue: false,
            later_epoch: None,
            restored_epoch: None,
            released: false,
            favourite: None,
            partition: TopicPartition::new("orders".parse().unwrap(), 0),
            last_registration: FIRST_LIFE,
        }
    }

    pub(crate) fn broker(&mut self, id: i32) -> &mut Broker {
        self.brokers.get_mut(&BrokerId(id)).unwrap()
    }

    pub(crate) fn kill(&mut self, id: i32) {
        self.brokers.remove(&BrokerId(id));
    }

    pub(crate) fn restart(&mut self, id: i32) -> &mut Broker {
        self.last_registration.0 += 1;
        self.brokers.insert(BrokerId(id), Broker::new(self.last_registration));
        self.broker(id)
    }

    pub(crate) fn restart_empty(&mut self, id: i32) {
        let broker = self.restart(id);
        broker.intact_since = broker.epoch;
    }

    pub(crate) fn report(&mut self, id: i32, last_epoch: i32, offset: i64) {
        let end = LogEnd { last_epoch: Some(LeaderEpoch(last_epoch)), offset: Offset(offset) };
        self.answers.push((BrokerId(id), end.into()));
    }

    pub(crate) fn is_registered(&self, member: Member) -> bool {
        self.brokers.get(&member.id).is_some_and(|broker| broker.epoch == member.epoch)
    }

    /// The stored leader, if the process that was elected still runs.
    pub(crate) fn sitting_leader(&self, state: &LeaderAndIsr) -> Option<Member> {
        state.member(state.leader?).filter(|&leader| self.is_registered(leader))
    }

    pub(crate) fn with_facts<T>(&self, look: impl FnOnce(Facts<'_>) -> T) -> T {
        let favourite = self.favourite.map(Always);
        let mut facts = Facts::new(&self.partition, &self.assignment, &self.brokers);
        facts.failed = &self.failed;
        facts.policy = self.policy;
        facts.forced = self.forced;
        facts.election_type = self.election_type;
        facts.logs.answers = &self.answers;
        facts.logs.overdue = self.overdue;
        facts.logs.later_epoch = self.later_epoch;
        facts.restored_epoch = self.restored_epoch;
        facts.released = self.released;
        facts.selection = favourite.as_ref().map_or(&AssignmentOrder, |it| it as &dyn Selection);
        look(facts)
    }

    pub(crate) fn decide(&self, stored: &LeaderAndIsr) -> Decision {
        self.with_facts(|facts| facts.decide(Some(stored)))
    }

    #[track_caller]
    pub(crate) fn change(&self, stored: &LeaderAndIsr) -> StateChange {
        self.decide(stored).change.unwrap()
    }

    pub(crate) fn create(&self) -> Decision {
        self.with_facts(|facts| facts.decide(None))
    }
}

pub(crate) fn assignment(replicas: &[i32]) -> Assignment {
    Assignment::new(replicas.iter().copied().map(BrokerId)).unwrap()
}

pub(crate) fn member(id: i32) -> Member {
    Member { id: BrokerId(id), epoch: FIRST_LIFE }
}

/// A state in leader epoch 0.
pub(crate) fn led_by(leader: i32, isr: &[i32]) -> LeaderAndIsr {
    let isr = isr.iter().copied().map(member).collect();
    LeaderAndIsr::new(BrokerId::from_kafka(leader), LeaderEpoch(0), isr)
}

pub(crate) fn ids(members: &[Member]) -> Vec<i32> {
    members.iter().map(|member| member.id.0).collect()
}

/// The leader, the ISR and the leader epoch, as Kafka prints them.
pub(crate) fn row(state: &LeaderAndIsr) -> (i32, Vec<i32>, i32) {
    (BrokerId::to_kafka(state.leader), ids(&state.isr), state.leader_epoch.0)
}

/// The same cases on every run, unless `PROPTEST_CASES` asks for more.
pub(crate) fn fixed_cases(cases: u32) -> Config {
    let rng_seed = RngSeed::Fixed(0x5eed);
    Config { cases, rng_seed, failure_persistence: None, ..Config::default() }
}
