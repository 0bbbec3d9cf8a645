//! The leader's rules for the high watermark, reads and the ISR, one at a time.

use std::time::Duration;

use proptest::prelude::*;
use replica_fsm::{
    BrokerEpoch, BrokerId, FollowerToken, IsrTracker, LeaderEpoch, Moment, Offset, PartitionEpoch,
    ReadRound, StaleToken, StoredIsr,
};

use crate::support::{FIRST_LIFE, member};

const MAX_LAG: Duration = Duration::from_secs(30);
const EPOCH: LeaderEpoch = LeaderEpoch(4);

fn at(seconds: u64) -> Moment {
    Moment::START + Duration::from_secs(seconds)
}

fn stored(partition_epoch: i32, isr: &[i32], min_isr: u16) -> StoredIsr {
    StoredIsr {
        leader_epoch: EPOCH,
        partition_epoch: PartitionEpoch(partition_epoch),
        replicas: [1, 2, 3].map(BrokerId).into_iter().collect(),
        isr: isr.iter().copied().map(BrokerId).collect(),
        min_isr,
        recovering: false,
    }
}

/// Broker 1 has just been elected, with a log of 10 records.
fn leading(isr: &[i32], min_isr: u16) -> IsrTracker {
    IsrTracker::new(at(0), member(1), stored(0, isr, min_isr), Offset(10), Offset(0))
}

fn token(id: i32) -> FollowerToken {
    FollowerToken { follower: BrokerId(id), registration: FIRST_LIFE, leader_epoch: EPOCH }
}

fn fetch(tracker: &mut IsrTracker, second: u64, id: i32, offset: i64) {
    tracker.follower_at(at(second), token(id), Offset(offset)).unwrap();
}

fn proposed(tracker: &mut IsrTracker, second: u64) -> Option<Vec<i32>> {
    Some(tracker.propose(at(second), MAX_LAG)?.isr.iter().map(|(id, _)| id.0).collect())
}

#[test]
fn the_high_watermark_is_the_lowest_log_end_in_the_isr() {
    let mut tracker = leading(&[1, 2, 3], 1);
    fetch(&mut tracker, 0, 2, 9);
    assert_eq!(tracker.high_watermark(), Offset(0));
    fetch(&mut tracker, 0, 3, 7);
    assert_eq!(tracker.high_watermark(), Offset(7));
}

#[test]
fn a_removal_counts_only_once_it_is_stored() {
    let mut tracker = leading(&[1, 2], 1);
    assert_eq!(proposed(&mut tracker, 30), None);
    assert_eq!(proposed(&mut tracker, 31), Some(vec![1]));
    tracker.appended(Offset(11));
    assert_eq!(tracker.high_watermark(), Offset(0));
    tracker.update(at(31), stored(1, &[1], 1));
    assert_eq!(tracker.high_watermark(), Offset(11));
}

#[test]
fn an_addition_counts_from_when_it_is_proposed_and_stays_pending() {
    let mut tracker = leading(&[1], 1);
    fetch(&mut tracker, 0, 2, 10);
    let proposal = tracker.propose(at(0), MAX_LAG).cloned().unwrap();
    assert_eq!(proposal.isr[1], (BrokerId(2), Some(FIRST_LIFE)));
    tracker.appended(Offset(20));
    assert_eq!(tracker.propose(at(999), MAX_LAG), Some(&proposal));
    assert_eq!(tracker.high_watermark(), Offset(10));
}

#[test]
fn a_follower_joins_only_once_it_has_reached_the_start_of_the_epoch() {
    let mut tracker = leading(&[1, 3], 1);
    fetch(&mut tracker, 0, 2, 9);
    assert_eq!((tracker.high_watermark(), proposed(&mut tracker, 0)), (Offset(0), None));
    fetch(&mut tracker, 0, 2, 10);
    assert_eq!(proposed(&mut tracker, 0), Some(vec![1, 3, 2]));
}

#[test]
fn nothing_commits_below_the_minimum() {
    let mut tracker = leading(&[1], 2);
    fetch(&mut tracker, 0, 2, 10);
    assert_eq!(proposed(&mut tracker, 0), Some(vec![1, 2]));
    assert_eq!(tracker.high_watermark(), Offset(0));
    tracker.update(at(0), stored(1, &[1, 2], 2));
    assert_eq!(tracker.high_watermark(), Offset(10));
}

#[test]
fn a_follower_that_is_always_one_round_behind_stays_in_sync() {
    let mut tracker = leading(&[1, 2], 1);
    for round in 0..100_u32 {
        tracker.appended(Offset(11 + i64::from(round)));
        fetch(&mut tracker, round.into(), 2, 10 + i64::from(round));
        assert_eq!(proposed(&mut tracker, round.into()), None);
    }
}

#[test]
fn tokens_of_other_epochs_lives_and_brokers_count_for_nothing() {
    let mut tracker = leading(&[1, 2], 1);
    fetch(&mut tracker, 0, 2, 3);
    for (token, why) in [
        (FollowerToken { leader_epoch: LeaderEpoch(3), ..token(2) }, StaleToken::Behind),
        (FollowerToken { leader_epoch: LeaderEpoch(5), ..token(2) }, StaleToken::Ahead),
        (FollowerToken { registration: BrokerEpoch(0), ..token(2) }, StaleToken::Behind),
        (token(9), StaleToken::NotAReplica),
    ] {
        assert_eq!(tracker.follower_at(at(0), token, Offset(10)), Err(why));
    }
    assert_eq!(tracker.high_watermark(), Offset(3));
}

#[test]
fn a_follower_that_stands_still_does_not_rejoin_at_a_high_watermark_that_does_too() {
    let mut tracker = leading(&[1, 2], 2);
    fetch(&mut tracker, 0, 2, 10);
    tracker.appended(Offset(11));
    fetch(&mut tracker, 1, 2, 10);
    assert_eq!(proposed(&mut tracker, 31), Some(vec![1]));
    tracker.update(at(31), stored(1, &[1], 2));
    fetch(&mut tracker, 32, 2, 10);
    assert_eq!((tracker.high_watermark(), proposed(&mut tracker, 32)), (Offset(10), None));
    fetch(&mut tracker, 33, 2, 11);
    assert_eq!(proposed(&mut tracker, 33), Some(vec![1, 2]));
}

/// Broker 2 has been moved away and assigned again, which took two epochs. Returns its new token.
fn assign_again(tracker: &mut IsrTracker) -> FollowerToken {
    let replicas = [1, 3].map(BrokerId).into_iter().collect();
    let leader_epoch = LeaderEpoch(6);
    tracker
        .update(at(0), StoredIsr { leader_epoch: LeaderEpoch(5), replicas, ..stored(1, &[1], 1) });
    tracker.update(at(0), StoredIsr { leader_epoch, ..stored(2, &[1], 1) });
    FollowerToken { leader_epoch, ..token(2) }
}

#[test]
fn a_follower_that_may_yet_be_told_to_delete_its_copy_does_not_join() {
    let mut tracker = leading(&[1, 2], 1);
    let renewed = assign_again(&mut tracker);
    fetch(&mut tracker, 0, 2, 10);
    assert_eq!(proposed(&mut tracker, 0), None);
    tracker.follower_at(at(0), renewed, Offset(10)).unwrap();
    assert_eq!(proposed(&mut tracker, 0), Some(vec![1, 2]));
}

#[test]
fn a_late_report_of_a_deleted_copy_commits_nothing() {
    let mut tracker = leading(&[1, 2], 1);
    let renewed = assign_again(&mut tracker);
    tracker.follower_at(at(0), renewed, Offset(10)).unwrap();
    assert_eq!(proposed(&mut tracker, 0), Some(vec![1, 2]));
    tracker.appended(Offset(11));
    assert_eq!(tracker.follower_at(at(0), token(2), Offset(11)), Err(StaleToken::Behind));
    assert_eq!(tracker.high_watermark(), Offset(10));
}

/// As [`leading`], once both followers have reached the end of the log.
fn settled(isr: &[i32], min_isr: u16) -> IsrTracker {
    let mut tracker = leading(isr, min_isr);
    fetch(&mut tracker, 0, 2, 10);
    fetch(&mut tracker, 0, 3, 10);
    tracker
}

fn confirm(tracker: &mut IsrTracker, id: i32, round: ReadRound) -> u64 {
    tracker.confirm(token(id), round).unwrap();
    tracker.confirmed_round()
}

#[test]
fn a_read_waits_for_the_whole_isr_and_a_later_round_covers_it() {
    let mut tracker = settled(&[1, 2, 3], 1);
    let [_, second, third] = [(); 3].map(|()| tracker.begin_read());
    assert_eq!(confirm(&mut tracker, 2, third), 0);
    assert_eq!(confirm(&mut tracker, 3, second), second.serial);
}

#[test]
fn a_lone_leader_confirms_a_read_at_once_unless_it_is_under_the_minimum() {
    for (min_isr, confirmed) in [(1, 1), (2, 0)] {
        let mut tracker = leading(&[1], min_isr);
        tracker.begin_read();
        assert_eq!(tracker.confirmed_round(), confirmed);
    }
}

#[test]
fn a_read_waits_until_all_that_an_earlier_leader_may_have_committed_is() {
    let mut tracker = leading(&[1, 2], 1);
    let round = tracker.begin_read();
    fetch(&mut tracker, 0, 2, 9);
    assert_eq!(confirm(&mut tracker, 2, round), 0);
    fetch(&mut tracker, 0, 2, 10);
    assert_eq!(tracker.confirmed_round(), round.serial);
}

#[test]
fn a_read_waits_for_a_proposed_addition_and_until_a_removal_is_stored() {
    let mut tracker = settled(&[1, 2], 1);
    assert_eq!(proposed(&mut tracker, 0), Some(vec![1, 2, 3]));
    let round = tracker.begin_read();
    assert_eq!(confirm(&mut tracker, 2, round), 0);
    tracker.update(at(0), stored(1, &[1, 2, 3], 1));
    tracker.appended(Offset(11));
    fetch(&mut tracker, 31, 2, 11);
    assert_eq!((proposed(&mut tracker, 31), tracker.confirmed_round()), (Some(vec![1, 2]), 0));
    tracker.update(at(31), stored(2, &[1, 2], 1));
    assert_eq!(tracker.confirmed_round(), round.serial);
}

#[test]
fn a_follower_that_has_every_record_but_confirms_no_read_is_dropped() {
    let mut tracker = settled(&[1, 2, 3], 1);
    assert_eq!(proposed(&mut tracker, 100), None);
    let round = tracker.begin_read();
    confirm(&mut tracker, 2, round);
    assert_eq!(proposed(&mut tracker, 115), None);
    assert_eq!(proposed(&mut tracker, 131), Some(vec![1, 2]));
}

#[test]
fn a_round_of_another_leadership_or_one_not_yet_begun_counts_for_nothing() {
    let mut tracker = settled(&[1, 2], 1);
    let round = tracker.begin_read();
    assert_eq!(confirm(&mut tracker, 2, ReadRound { epoch: LeaderEpoch(3), ..round }), 0);
    assert_eq!(confirm(&mut tracker, 2, ReadRound { serial: 2, ..round }), 0);
    let old = FollowerToken { leader_epoch: LeaderEpoch(3), ..token(2) };
    assert_eq!(tracker.confirm(old, round), Err(StaleToken::Behind));
    tracker.begin_read();
    assert_eq!(tracker.confirmed_round(), 0);
}

proptest! {
    #[test]
    fn a_read_is_confirmed_exactly_when_every_possible_successor_has_sent_it_back(
        steps in prop::collection::vec((0..5_u8, 2..4_i32, 0..8_u8), 0..60),
    ) {
        let mut tracker = leading(&[1, 2, 3], 2);
        let (mut begun, mut echoed, mut expected) = (0, [0; 4], 0);
        let (mut isr, mut pending, mut version) = (vec![1, 2, 3], Vec::new(), 0);
        for (step, id, n) in steps {
            match step {
                0 => begun = tracker.begin_read().serial,
                1 => {
                    let serial = u64::from(n);
                    confirm(&mut tracker, id, ReadRound { epoch: EPOCH, serial });
                    let echo = &mut echoed[usize::try_from(id).unwrap()];
                    if serial <= begun {
                        *echo = serial.max(*echo);
                    }
                }
                2 => fetch(&mut tracker, 0, id, 10.min(7 + i64::from(n))),
                3 => pending = proposed(&mut tracker, 0).unwrap_or_default(),
                _ => {
                    isr = (1..=3).filter(|&id| id == 1 || n & (1 << (id - 2)) != 0).collect();
                    (pending, version) = (Vec::new(), version + 1);
                    tracker.update(at(0), stored(version, &isr, 2));
                }
            }
            if isr.len() >= 2 && tracker.high_watermark() == Offset(10) {
                let successors = isr.iter().chain(&pending).filter(|&&id| id != 1);
                let echoes = successors.map(|&id| echoed[usize::try_from(id).unwrap()]);
                expected = echoes.fold(begun, u64::min).max(expected);
            }
            prop_assert_eq!(tracker.confirmed_round(), expected);
        }
    }
}
