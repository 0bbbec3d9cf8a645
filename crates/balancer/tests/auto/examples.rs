use std::iter::repeat_n;

use balancer::auto::{Shard, Tolerance};
use replica_fsm::{Aim, BrokerId, Motive};

use crate::support::{BAND, Cluster, EXACT, ids, loaded, shard};

#[test]
fn repair_goes_by_racks_before_room() {
    let mut cluster = Cluster::new(4, 2, [shard(&[0, 1]), shard(&[3]), shard(&[3])]);
    cluster.lose(1);
    let moves = cluster.plan(None).moves;
    let motive = Motive {
        aim: Aim::Repair,
        from: BrokerId(1),
        to: BrokerId(3),
        from_percent: 0,
        to_percent: 200,
    };
    assert_eq!((moves.len(), &moves[0].to, moves[0].motive), (1, &ids(&[0, 3]), motive));
}

#[test]
fn repair_places_what_it_can_and_names_the_rest() {
    let mut cluster = Cluster::new(4, 0, [Shard { is_movable: false, ..shard(&[0, 1, 2]) }]);
    cluster.lose(0);
    cluster.lose(2);
    let proposal = cluster.plan(Some(BAND));
    assert_eq!((&proposal.moves[0].to, proposal.stranded), (&ids(&[3, 1, 2]), vec![0]));
}

#[test]
fn shares_follow_capacity() {
    let mut cluster = Cluster::new(2, 0, repeat_n(shard(&[0]), 40));
    cluster.hosts[1].capacity = 3.try_into().unwrap();
    cluster.run(Some(BAND));
    assert_eq!(cluster.replicas(), [10, 30]);
}

#[test]
fn counts_inside_the_band_stay_unless_they_are_to_be_exact() {
    let mut cluster =
        Cluster::new(2, 0, repeat_n(shard(&[0]), 54).chain(repeat_n(shard(&[1]), 46)));
    assert_eq!((cluster.run(Some(BAND)), cluster.run(Some(EXACT))), (0, 4));
}

#[test]
fn a_new_host_takes_its_share_of_every_topic() {
    let shards =
        (0..48).map(|nth: u8| Shard { topic: (nth % 4).into(), ..shard(&[(nth % 3).into()]) });
    let mut cluster = Cluster::new(4, 0, shards);
    assert_eq!(cluster.run(Some(EXACT)), 12);
    for topic in 0..4 {
        assert_eq!(
            cluster.sum(|it, id| (it.topic == topic && it.replicas[0] == id).into()),
            [3; 4]
        );
    }
}

#[test]
fn load_is_evened_out_without_a_copy_where_reordering_will_do() {
    let mut cluster = Cluster::new(2, 0, [30, 20, 10].map(|load| loaded(&[0, 1], load)));
    assert_eq!((cluster.run(Some(BAND)), cluster.loads()), (0, vec![30, 30]));
}

#[test]
fn two_hot_shards_are_parted_though_no_single_move_helps() {
    let small = repeat_n(loaded(&[1], 5), 16);
    let mut cluster = Cluster::new(2, 0, repeat_n(loaded(&[0], 60), 2).chain(small));
    cluster.run(Some(BAND));
    assert_eq!(cluster.loads(), [100, 100]);
}

#[test]
fn a_hot_shard_that_is_the_whole_excess_moves_nothing() {
    let shards = [loaded(&[0], 1000), loaded(&[0], 5), loaded(&[1], 100), loaded(&[2], 100)];
    assert_eq!(Cluster::new(3, 0, shards).plan(Some(BAND)).moves, []);
}

#[test]
fn the_budget_bounds_copies_but_for_those_that_fill_a_host() {
    let mut cluster = Cluster::new(2, 0, repeat_n(loaded(&[0], 7), 100));
    let tolerance = Some(Tolerance { budget: 3, ..BAND });
    assert_eq!((cluster.run(tolerance), cluster.run(tolerance)), (25 + 3, 3));
}

#[test]
fn bytes_are_evened_out_once_they_are_reported() {
    let sized = |host, bytes| Shard { bytes: Some(bytes), ..shard(&[host]) };
    let cluster =
        Cluster::new(2, 0, [sized(0, 1 << 30), sized(0, 1 << 30), sized(1, 0), sized(1, 0)]);
    assert!(cluster.plan(Some(BAND)).moves.iter().any(|it| it.motive.aim == Aim::Bytes));
}
