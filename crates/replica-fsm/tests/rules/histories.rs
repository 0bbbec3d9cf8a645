//! Runs of crashes, writes and elections, beside a model of who really holds every committed record.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use replica_fsm::{
    BrokerEpoch, BrokerId, ElectionType, IsrProposal, LeaderAndIsr, Member, PartitionEpoch, Reason,
    Unclean,
};

use crate::support::{World, assignment, fixed_cases};

const BROKERS: [i32; 4] = [1, 2, 3, 4];

#[derive(Clone, Debug)]
enum Step {
    Kill(i32),
    Restart { id: i32, empty: bool },
    Leave(i32),
    FailDisk(i32),
    Commit,
    CatchUp(i32),
    Lag(i32),
    LetGo,
    SetMinimum(u16),
    Move(Vec<i32>),
    Decide(Option<ElectionType>),
}

fn any_step() -> impl Strategy<Value = Step> {
    let id = || select(&BROKERS);
    prop_oneof![
        3 => id().prop_map(Step::Kill),
        3 => (id(), prop::bool::weighted(0.3)).prop_map(|(id, empty)| Step::Restart { id, empty }),
        1 => id().prop_map(Step::Leave),
        1 => id().prop_map(Step::FailDisk),
        4 => Just(Step::Commit),
        6 => id().prop_map(Step::CatchUp),
        2 => id().prop_map(Step::Lag),
        2 => Just(Step::LetGo),
        1 => (1..=3_u16).prop_map(Step::SetMinimum),
        1 => subsequence(&BROKERS, 1..=3).prop_shuffle().prop_map(Step::Move),
        8 => prop::option::weighted(0.2, Just(ElectionType::Preferred)).prop_map(Step::Decide),
    ]
}

struct History {
    world: World,
    stored: LeaderAndIsr,
    /// The brokers whose disks hold every committed record. No decision sees this.
    complete: BTreeSet<BrokerId>,
    last_loss: BTreeMap<i32, BrokerEpoch>,
    /// The process that was last told to lead, until it lets go.
    acting: Option<Member>,
}

impl History {
    fn new(unclean: Unclean, min_isr: u16, exclusive: bool) -> Self {
        let mut world = World::new(&BROKERS);
        world.assignment = assignment(&BROKERS[..3]);
        (world.policy.unclean, world.policy.min_isr) = (unclean, min_isr);
        world.policy.exclusive = exclusive;
        let stored = world.create().change.unwrap().state;
        let (complete, acting) = (stored.isr_ids().into_iter().collect(), Some(stored.isr[0]));
        Self { world, stored, complete, last_loss: BTreeMap::new(), acting }
    }

    fn take(&mut self, step: Step) {
        let world = &mut self.world;
        match step {
            Step::Kill(id) => world.kill(id),
            Step::Restart { id, empty } => self.restart(id, empty),
            Step::Leave(id) => {
                world.brokers.entry(BrokerId(id)).and_modify(|broker| broker.leaving = true);
            }
            Step::FailDisk(id) => world.failed.push(BrokerId(id)),
            Step::Commit => self.commit(),
            Step::CatchUp(id) => self.alter_isr(BrokerId(id), true),
            Step::Lag(id) => self.alter_isr(BrokerId(id), false),
            Step::LetGo => self.let_go(),
            Step::SetMinimum(least) => world.policy.min_isr = least,
            Step::Move(_) if world.assignment.is_moving() => {}
            Step::Move(to) => world.assignment = world.assignment.towards(&assignment(&to)),
            Step::Decide(election_type) => self.decide(election_type),
        }
    }

    fn restart(&mut self, id: i32, empty: bool) {
        let broker = self.world.restart(id);
        if empty {
            self.last_loss.insert(id, broker.epoch);
            self.complete.remove(&BrokerId(id));
        }
        broker.intact_since = self.last_loss.get(&id).copied().unwrap_or_default();
        self.world.failed.retain(|failed| failed.0 != id);
    }

    fn commit(&mut self) {
        let Self { world, stored, .. } = self;
        let all_acknowledge = stored.isr.iter().all(|&member| world.is_registered(member));
        if stored.leader.is_some() && all_acknowledge && stored.isr.len() >= stored.min_isr.into() {
            self.complete.retain(|&id| stored.member(id).is_some());
        }
    }

    fn alter_isr(&mut self, id: BrokerId, caught_up: bool) {
        let Some(leader) = self.world.sitting_leader(&self.stored) else { return };
        let others = self.stored.isr.iter().filter(|member| member.id != id);
        let mut isr: Vec<_> = others.map(|member| (member.id, None)).collect();
        if caught_up {
            let Some(broker) = self.world.brokers.get(&id) else { return };
            isr.push((id, Some(broker.epoch)));
            self.complete.insert(id);
        }
        let (leader_epoch, partition_epoch) = (self.stored.leader_epoch, PartitionEpoch(0));
        let proposal = IsrProposal { leader_epoch, partition_epoch, isr, recovering: false };
        let verdict =
            self.world.with_facts(|it| it.judge(&self.stored, partition_epoch, leader, &proposal));
        if let Ok(Some(change)) = verdict {
            self.stored = change.state;
        }
    }

    fn let_go(&mut self) {
        if self.stored.releasing().is_some() {
            (self.world.released, self.acting) = (true, None);
        }
    }

    fn decide(&mut self, election_type: Option<ElectionType>) {
        self.end_move();
        self.world.election_type = election_type;
        let Some(change) = self.world.decide(&self.stored).change else { return };
        assert!(change.state.leader_epoch > self.stored.leader_epoch);
        self.stored = change.state;
        self.world.released = false;
        let Some(leader) = self.stored.leader else { return };
        if matches!(change.reason, Reason::Unclean { .. }) {
            self.complete = [leader].into();
        }
        assert!(self.complete.contains(&leader), "{} lost records", change.reason);

        let former = std::mem::replace(&mut self.acting, self.stored.member(leader));
        let rival = former.filter(|&it| it.id != leader && self.world.is_registered(it));
        assert!(!self.world.policy.exclusive || rival.is_none(), "{rival:?} may still act");
    }

    fn end_move(&mut self) {
        let target = self.world.assignment.target();
        let in_sync = |&id| self.world.with_facts(|facts| facts.is_in_sync(&self.stored, id));
        if self.stored.leader.is_some() && target.replicas().iter().all(in_sync) {
            self.complete.retain(|&id| target.contains(id));
            self.world.assignment = target;
        }
    }

    fn assert_every_member_is_complete_or_known_not_to_be(&self) {
        for member in self.stored.isr.iter().chain(self.stored.eligible()) {
            let lost = self.last_loss.get(&member.id.0).is_some_and(|&loss| loss > member.epoch);
            assert!(lost || self.complete.contains(&member.id), "{member:?} in {:?}", self.stored);
        }
    }
}

proptest! {
    #![proptest_config(fixed_cases(1_000))]

    #[test]
    fn only_an_unclean_election_loses_records_and_a_healed_cluster_has_a_leader(
        unclean in select(&[Unclean::Allow, Unclean::Forbid]),
        min_isr in 1..=3_u16,
        exclusive: bool,
        steps in prop::collection::vec(any_step(), 0..80),
    ) {
        let mut history = History::new(unclean, min_isr, exclusive);
        for step in steps {
            history.take(step);
            history.assert_every_member_is_complete_or_known_not_to_be();
        }
        for id in BROKERS {
            history.restart(id, false);
        }
        history.decide(None);
        prop_assert!(history.world.sitting_leader(&history.stored).is_some());
    }
}
