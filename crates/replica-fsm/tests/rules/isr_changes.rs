//! AlterPartition's checks. Most proposals here have a later fault too, which pins the order.

use replica_fsm::{
    BrokerId, IsrProposal, IsrRefusal, LeaderAndIsr, LeaderEpoch, Member, PartitionEpoch, Reason,
    StateChange, Violation,
};

use crate::support::{FIRST_LIFE, World, ids, led_by, member, row};

const DEAD: i32 = 4;

struct Case {
    world: World,
    stored: LeaderAndIsr,
    sender: Member,
}

impl Case {
    /// Broker 1 leads an ISR of 1 and 2, in leader epoch 5 and partition epoch 9.
    fn new() -> Self {
        let (mut world, mut stored) = (World::new(&[1, 2, 3, DEAD]), led_by(1, &[1, 2]));
        world.kill(DEAD);
        stored.leader_epoch = LeaderEpoch(5);
        Self { world, stored, sender: member(1) }
    }

    fn judge(&self, proposal: &IsrProposal) -> Result<Option<StateChange>, IsrRefusal> {
        let Self { world, stored, sender } = self;
        world.with_facts(|facts| facts.judge(stored, PartitionEpoch(9), *sender, proposal))
    }
}

fn proposal(leader_epoch: i32, partition_epoch: i32, isr: &[i32]) -> IsrProposal {
    IsrProposal {
        leader_epoch: LeaderEpoch(leader_epoch),
        partition_epoch: PartitionEpoch(partition_epoch),
        isr: isr.iter().map(|&id| (BrokerId(id), Some(FIRST_LIFE))).collect(),
        recovering: false,
    }
}

fn recovering(proposal: IsrProposal) -> IsrProposal {
    IsrProposal { recovering: true, ..proposal }
}

#[test]
fn the_first_check_that_matches_decides() {
    let case = Case::new();
    for (proposal, verdict) in [
        (proposal(6, 8, &[1, 2]), Err(IsrRefusal::Ahead)),
        (proposal(4, 10, &[1, 2]), Err(IsrRefusal::Ahead)),
        (proposal(4, 8, &[1, 2]), Err(IsrRefusal::Fenced)),
        (proposal(5, 8, &[1, 2]), Ok(None)),
        (proposal(5, 8, &[2, 1]), Err(IsrRefusal::Outdated)),
        (recovering(proposal(5, 8, &[1, 2])), Err(IsrRefusal::Outdated)),
        (recovering(proposal(5, 9, &[1, DEAD])), Err(IsrRefusal::BadRecovery)),
        (recovering(proposal(5, 9, &[1])), Err(IsrRefusal::BadRecovery)),
        (proposal(5, 9, &[1, DEAD]), Err(IsrRefusal::Ineligible(BrokerId(DEAD)))),
    ] {
        assert_eq!(case.judge(&proposal), verdict, "{proposal:?}");
    }
}

#[test]
fn an_isr_is_stored_in_the_order_given_under_the_same_leader_epoch() {
    let change = Case::new().judge(&proposal(5, 9, &[3, 1, 2])).unwrap().unwrap();
    assert_eq!((row(&change.state), change.reason), ((1, vec![3, 1, 2], 5), Reason::LeaderAsked));
}

#[test]
fn a_leader_recovers_alone_and_may_then_grow() {
    let mut case = Case::new();
    case.stored.isr.truncate(1);
    case.stored.recovering = true;
    assert_eq!(case.judge(&recovering(proposal(5, 9, &[1, 2]))), Err(IsrRefusal::BadRecovery));
    assert!(!case.judge(&proposal(5, 9, &[1, 2])).unwrap().unwrap().state.recovering);
}

#[test]
fn only_the_process_that_was_elected_may_propose() {
    let mut case = Case::new();
    let reborn = Member { id: BrokerId(1), epoch: case.world.restart(1).epoch };
    for sender in [member(2), reborn] {
        case.sender = sender;
        assert_eq!(case.judge(&proposal(5, 9, &[sender.id.0])), Err(IsrRefusal::Fenced));
    }
}

#[test]
fn an_isr_that_breaks_an_invariant_is_refused() {
    let mut case = Case::new();
    case.world.restart(7).epoch = FIRST_LIFE;
    for (isr, violation) in [
        (&[][..], Violation::EmptyIsr),
        (&[2], Violation::LeaderOutsideIsr),
        (&[1, 7], Violation::StrayMember(BrokerId(7))),
        (&[1, 2, 2], Violation::StrayMember(BrokerId(2))),
    ] {
        assert_eq!(case.judge(&proposal(5, 9, isr)), Err(violation.into()));
    }
}

#[test]
fn a_member_old_or_new_must_be_the_live_process_that_caught_up() {
    let mishaps: [fn(&mut World, i32); 4] = [
        World::kill,
        World::restart_empty,
        |world, id| world.broker(id).leaving = true,
        |world, id| world.failed.push(BrokerId(id)),
    ];
    for (mishap, id) in mishaps.into_iter().flat_map(|mishap| [(mishap, 2), (mishap, 3)]) {
        let mut case = Case::new();
        mishap(&mut case.world, id);
        let verdict = case.judge(&proposal(5, 9, &[1, 2, 3]));
        assert_eq!(verdict, Err(IsrRefusal::Ineligible(BrokerId(id))));
    }
}

#[test]
fn a_refusal_that_could_be_reversed_uses_up_the_partition_epoch_unless_kafka_asked() {
    let (stored, mut asked) = (Case::new().stored, proposal(5, 9, &[1, DEAD]));
    let ineligible = IsrRefusal::Ineligible(BrokerId(DEAD));
    assert_eq!(asked.void(&stored, ineligible).unwrap().state, stored);
    assert_eq!(asked.void(&stored, IsrRefusal::Outdated), None);
    asked.isr.iter_mut().for_each(|(_, registration)| *registration = None);
    assert_eq!(asked.void(&stored, ineligible), None);
}

#[test]
fn shrinking_below_the_minimum_makes_replicas_eligible_until_it_is_regained() {
    let mut case = Case::new();
    case.stored.min_isr = 2;
    case.stored = case.judge(&proposal(5, 9, &[1])).unwrap().unwrap().state;
    assert_eq!(ids(case.stored.eligible()), [2]);
    assert_eq!(case.judge(&proposal(5, 9, &[1, 3])).unwrap().unwrap().state.eligible(), []);
}
