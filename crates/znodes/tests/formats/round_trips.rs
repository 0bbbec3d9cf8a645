//! Any value reads back as it was written.

use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use replica_fsm::{
    Assignment, BrokerEpoch, BrokerId, ControllerEpoch, LeaderAndIsr, LeaderEpoch, Member, Offset,
    PartitionEpoch, PartitionIndex, TopicId, UncleanElection,
};
use znodes::{ConfigZnode, Delta, Endpoint, Leaving, Move, Registration, StateZnode, TopicZnode};

use crate::support::{fixed_cases, parse_state};

fn any_ids() -> impl Strategy<Value = Vec<BrokerId>> {
    subsequence([0, 1, 2, 10, i32::MAX].map(BrokerId).to_vec(), 1..=5).prop_shuffle()
}

fn any_members() -> impl Strategy<Value = Vec<Member>> {
    (any_ids(), any::<[i64; 5]>()).prop_map(|(ids, epochs)| {
        ids.into_iter()
            .zip(epochs.map(BrokerEpoch))
            .map(|(id, epoch)| Member { id, epoch })
            .collect()
    })
}

fn any_assignment() -> impl Strategy<Value = Assignment> {
    (any_ids(), option::of(any_ids())).prop_map(|(origin, target)| {
        let target = Assignment::new(target.unwrap_or_else(|| origin.clone())).unwrap();
        Assignment::new(origin).unwrap().towards(&target)
    })
}

fn any_text() -> impl Strategy<Value = String> {
    vec(any::<char>(), 0..8).prop_map(String::from_iter)
}

proptest! {
    #![proptest_config(fixed_cases(300))]

    #[test]
    fn a_state_reads_back_from_its_znode_and_from_a_delta(
        epoch_offset: i32,
        (isr, eligible, releasing) in (any_members(), any_members(), option::of(any_members())),
        (is_led, recovering, restored) in any::<(bool, bool, bool)>(),
        (leader_epoch, controller_epoch, min_isr) in (0..=i32::MAX, 0..=i32::MAX, 1..=3_u16),
        unclean in any::<Option<(i32, Option<i64>)>>(),
    ) {
        let leader = is_led.then_some(isr[0].id);
        let mut state = LeaderAndIsr::new(leader, LeaderEpoch(leader_epoch), isr.into());
        state.set_eligible(eligible[1..].to_vec());
        (state.min_isr, state.recovering, state.restored) = (min_isr, recovering, restored);
        state.set_releasing(releasing.map(|members| members[0]));
        state.set_last_unclean(unclean.map(|(epoch, end)| UncleanElection {
            leader_epoch: LeaderEpoch(epoch),
            log_end: end.map(Offset),
        }));
        let mut znode = StateZnode::new(state, ControllerEpoch(controller_epoch));
        let mut shifted = znode.clone();
        shifted.epoch_offset = epoch_offset;
        prop_assert_eq!(parse_state(shifted.encode()), Ok(shifted));

        let (topic, epoch) = (TopicId::from_random(7), znode.controller_epoch);
        let state = LeaderAndIsr::new(leader, znode.state.leader_epoch, znode.state.isr.clone());
        let mut plain = StateZnode::new(state, epoch);
        (plain.topic_id, znode.topic_id) = (Some(topic), Some(topic));
        let states = vec![
            (PartitionIndex(3), PartitionEpoch(epoch_offset), plain),
            (PartitionIndex(9), PartitionEpoch(0), znode),
        ];
        let delta = Delta::encode_states(topic, epoch, states.iter().map(|it| (it.0, it.1, &it.2)));
        prop_assert_eq!(Delta::parse(&delta).map(|it| it.states), Ok(states));
    }

    #[test]
    fn a_delta_of_moves_reads_back(assignments in btree_map(0..=i32::MAX, any_assignment(), 0..4)) {
        let moved = |(index, assignment)| {
            (PartitionIndex(index), Move { assignment, retiring: [BrokerId(7)].into_iter().collect(), is_by_hand: index % 2 == 0 })
        };
        let moves = assignments.into_iter().map(moved).collect();
        let delta = Delta::encode_moves(TopicId::from_random(7), &moves);
        prop_assert_eq!(Delta::parse(&delta).map(|it| it.moves), Ok(moves));
    }

    #[test]
    fn a_topic_reads_back(
        bits: u128,
        partitions in vec(any_assignment(), 1..14),
        (is_retiring, deleting) in any::<(bool, bool)>(),
        restored_epoch in option::of(0..=i32::MAX),
    ) {
        let mut topic = TopicZnode::new(TopicId::from_random(bits), partitions);
        topic.deleting = deleting;
        topic.restored_epoch = restored_epoch.map(LeaderEpoch);
        if is_retiring {
            topic.retiring.insert(PartitionIndex(0), [7, 8].map(BrokerId).into_iter().collect());
        }
        prop_assert_eq!(TopicZnode::parse(&topic.encode()), Ok(topic));
    }

    #[test]
    fn a_registration_reads_back(
        (host, port) in (select(&["b1", "b-1.example", "127.0.0.1", "::1"]), any::<u16>()),
        (rack, addresses) in (option::of(any_text()), btree_map(any_text(), any_text(), 0..3)),
        (holds_replicas, reports_logs, has_tls, reads_deltas) in any::<(bool, bool, bool, bool)>(),
        intact_since in option::of(0..3_i64),
    ) {
        let mut node = Registration::new(Endpoint { host: host.to_owned(), port });
        (node.rack, node.addresses) = (rack, addresses);
        (node.holds_replicas, node.reports_logs) = (holds_replicas, reports_logs);
        (node.has_tls, node.reads_deltas) = (has_tls, reads_deltas);
        node.intact_since = intact_since.map(BrokerEpoch);
        prop_assert_eq!(Registration::parse(&node.encode(0)), Ok(node));
    }

    #[test]
    fn a_config_reads_back(values in btree_map(any_text(), any_text(), 0..4)) {
        let mut config = ConfigZnode::default();
        config.values = values;
        prop_assert_eq!(ConfigZnode::parse(&config.encode()), Ok(config));
    }

    #[test]
    fn a_leaving_mark_reads_back(epoch: i64) {
        let mark = Leaving::new(BrokerEpoch(epoch));
        prop_assert_eq!(Leaving::parse(&mark.encode()), Ok(mark));
    }
}
