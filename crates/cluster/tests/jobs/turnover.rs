//! Shards follow the nodes as those are replaced.

use std::time::Duration;

use cluster::{BrokerId, Jobs, NewTopic};
use coord_api::{Select, ZPath};
use tokio::time::sleep;

use crate::fleet::{Fleet, PATIENCE, SHARDS, TOPIC, settings, soon};

const LONGEST_PLANNED_GAP: Duration = Duration::from_millis(100);

fn assert_no_unclean_election(fleet: &Fleet) {
    let metadata = fleet.any_handle().metadata();
    let unclean: Vec<_> = metadata.partitions().filter_map(|it| it.last_unclean).collect();
    assert_eq!(unclean, []);
}

/// Checks the handovers since the last check, all of which were planned.
#[track_caller]
fn assert_planned(fleet: &Fleet, most: usize) {
    let (handovers, gap) = fleet.take_handovers();
    println!("{} nodes: {handovers} handovers, unowned for at most {gap:?}", fleet.nodes.len());
    assert!(handovers <= most, "{handovers} handovers, where {most} would do");
    assert!(gap < LONGEST_PLANNED_GAP, "a shard was unowned for {gap:?}");
}

#[tokio::test(start_paused = true)]
async fn replicated_leaderships_outlive_all_their_first_nodes() {
    let mut fleet = Fleet::default();
    for id in 1..=3 {
        fleet.start_plain(id).await;
    }
    let topic = NewTopic::spread(TOPIC, SHARDS, 3).config("exclusive.leadership.enable", true);
    fleet.net.client().admin().await.unwrap().create_topic(topic).await.unwrap();
    fleet.until_even().await;
    for id in 4..=6 {
        fleet.start_plain(id).await;
    }
    for id in 1..=3 {
        assert!(fleet.leave(BrokerId(id)).await, "node {id}");
    }
    fleet.until_even().await;
    for id in 4..=5 {
        fleet.leave(BrokerId(id)).await;
        fleet.until_even().await;
    }
    assert_no_unclean_election(&fleet);
}

#[tokio::test(start_paused = true)]
async fn three_nodes_become_twenty_then_one_then_three_in_order() {
    let mut fleet = Fleet::default();
    fleet.grow(3).await;
    fleet.until_even().await;
    fleet.take_handovers();

    fleet.grow(17).await;
    fleet.until_even().await;
    // The first three keep two each.
    assert_planned(&fleet, 26);

    // The oldest goes first, and with it the controller.
    for id in fleet.ids().into_iter().take(19) {
        let owned = fleet.record.borrow().count(id);
        assert!(fleet.leave(id).await, "node {id}");
        fleet.until_even().await;
        assert_planned(&fleet, owned);
    }

    fleet.grow(2).await;
    fleet.until_even().await;
    assert_planned(&fleet, 21);
    assert_no_unclean_election(&fleet);
}

#[tokio::test(start_paused = true)]
async fn three_nodes_become_twenty_then_one_then_three_by_crashes() {
    let mut fleet = Fleet::default();
    fleet.grow(3).await;
    fleet.until_even().await;
    fleet.grow(17).await;
    fleet.until_even().await;
    fleet.take_handovers();

    let controller = fleet.any_handle().active_controller().unwrap();
    let owned = fleet.record.borrow().count(controller);
    fleet.crash(controller);
    fleet.until_even().await;
    assert_eq!(fleet.take_handovers().0, owned);

    let ids = fleet.ids();
    let kept = fleet.record.borrow().count(ids[18]);
    for &id in &ids[..18] {
        fleet.crash(id);
    }
    fleet.until_even().await;
    assert_eq!(fleet.take_handovers().0, 32 - kept);

    fleet.grow(2).await;
    fleet.until_even().await;
    assert_planned(&fleet, 21);
    assert_no_unclean_election(&fleet);
}

#[tokio::test(start_paused = true)]
async fn new_nodes_take_over_after_every_node_has_gone() {
    let mut fleet = Fleet::default();
    fleet.grow(2).await;
    fleet.until_even().await;
    let ids = fleet.ids();
    fleet.crash(ids[0]);
    fleet.leave(ids[1]).await;
    fleet.grow(2).await;
    fleet.until_even().await;
    assert_no_unclean_election(&fleet);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_freezes_or_is_cut_off_stops_before_its_successor_starts() {
    let mut fleet = Fleet::default();
    fleet.grow(4).await;
    fleet.until_even().await;
    let ids = fleet.ids();
    fleet.net.pause(ids[0]);
    fleet.net.cut_off(ids[1]);
    fleet.until(|record| record.count(ids[0]) + record.count(ids[1]) == 0).await;
    fleet.net.resume(ids[0]);
    fleet.net.heal(ids[1]);
    fleet.until_even().await;
}

#[tokio::test(start_paused = true)]
async fn defaults_that_are_meant_for_records_hold_no_job_back() {
    let mut fleet = Fleet::default();
    let careful = [("unclean.leader.election.enable", "false"), ("min.insync.replicas", "2")];
    for _ in 0..2 {
        let node = fleet.any_node().await.settings(settings(&careful));
        fleet.work(soon(Jobs::join(node, TOPIC, SHARDS)).await.unwrap(), |_| {});
    }
    fleet.until_even().await;
    fleet.crash(fleet.ids()[0]);
    fleet.until_even().await;
}

#[tokio::test(start_paused = true)]
async fn a_shard_moves_promptly_however_long_its_owner_took_to_stop() {
    for millis in [3, 30, 170, 700, 3000] {
        let mut fleet = Fleet { wind_down: Duration::from_millis(millis), ..Fleet::default() };
        fleet.grow(3).await;
        fleet.until_even().await;
        fleet.take_handovers();
        fleet.grow(1).await;
        fleet.until_even().await;
        assert_planned(&fleet, 8);
        assert!(fleet.leave(fleet.ids()[3]).await);
        fleet.until_even().await;
        assert_planned(&fleet, 8);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_piles_up_in_the_store_as_ids_turn_over() {
    let mut fleet = Fleet::default();
    fleet.grow(3).await;
    let mut trees = Vec::new();
    for _ in 0..2 {
        for is_crash in [false, true].repeat(4) {
            fleet.grow(1).await;
            fleet.until_even().await;
            let oldest = fleet.ids()[0];
            if is_crash {
                fleet.crash(oldest);
            } else {
                assert!(fleet.leave(oldest).await);
            }
            fleet.until_even().await;
        }
        // Time for whatever the controller tidies up when it is idle.
        sleep(PATIENCE).await;
        trees.push(tree(&fleet).await);
    }
    let bytes = |tree: &[(String, String)]| tree.iter().map(|it| it.1.len()).sum::<usize>();
    let (early, late) = (&trees[0], &trees[1]);
    println!(
        "{} znodes of {} bytes, then {} of {}",
        early.len(),
        bytes(early),
        late.len(),
        bytes(late)
    );
    assert!(late.len() <= early.len(), "{late:#?}");
    // Epochs gain digits.
    assert!(bytes(late) <= bytes(early) + 4 * late.len(), "{late:#?}");
    for gone in 1001..fleet.ids()[0].0 {
        let names_it = |text: &str| {
            text.split(|it: char| !it.is_ascii_alphanumeric()).any(|word| word == gone.to_string())
        };
        assert_eq!(late.iter().find(|(path, data)| names_it(path) || names_it(data)), None);
    }
}

async fn tree(fleet: &Fleet) -> Vec<(String, String)> {
    let session = fleet.net.client().store().connect(PATIENCE).await.unwrap();
    let znodes = session.read(&[Select::Tree(ZPath::root())]).await.unwrap();
    session.close().await;
    let text = |data: &[u8]| String::from_utf8_lossy(data).into_owned();
    znodes.iter().map(|znode| (znode.path.to_string(), text(&znode.data))).collect()
}
