//! Clusters that are large enough for deltas, at the default thresholds.

use anyhow::{Result, ensure};
use integration_tests::{Assignment, Cluster, Id, Tree};
use serde_json::json;

on_real_stores!(
    the_znodes_catch_up_with_a_failure_that_takes_two_controllers,
    a_controller_goes_on_from_the_deltas_that_it_finds,
);

const LARGE: usize = 1050;

fn without_deltas(tree: &Tree) -> Result<Tree> {
    ensure!(!tree.znodes.keys().any(|path| path.contains("/deltas/")), "a delta is left");
    Ok(tree.clone())
}

fn the_znodes_catch_up_with_a_failure_that_takes_two_controllers(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.use_long_sessions();
    cluster.set("hang.detection.enable", "false");
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("small", &[&[1, 2, 3]])?;
    cluster.tree()?.lacks("/regent/format")?;
    let lists: [&[Id]; 3] = [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]];
    cluster.create_topic("large", &lists.repeat(LARGE / 3))?;
    let format = |tree: &Tree| Ok(tree.znode("/regent/format")?.data.clone());
    assert_eq!(cluster.await_tree("the format to be raised", format)?, "2");

    cluster.kill(1)?;
    let successor = cluster.await_controller(2)?;
    let survivor = 5 - successor;
    cluster.await_log(successor, &["large-0", "leader"])?;
    cluster.kill(successor)?;
    cluster.await_state(("large", LARGE - 1), survivor, &[survivor])?;
    let tree = cluster.await_tree("the deltas to go", without_deltas)?;
    for partition in tree.partitions() {
        assert_eq!(tree.state(partition)?.isr, [survivor], "{partition:?}");
    }
    cluster.await_agreement()?;
    cluster.check_nodes()
}

fn a_controller_goes_on_from_the_deltas_that_it_finds(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1])?;
    cluster.create_topic("jobs", &[&[1]])?;
    cluster.stop(1)?;
    let id = cluster.tree()?.topic_id("jobs")?;
    let states = json!([[0, 40, -1, 70, 1, [[1, 0]]]]);
    let moves = json!([[0, [[1, 2], [], []], []]]);
    cluster.store.put("/regent/format", 2)?;
    let delta = json!({"version": 1, "topic_id": id, "controller_epoch": 1, "states": states});
    cluster.store.put("/brokers/topics/jobs/deltas/1", delta)?;
    let delta = json!({"version": 1, "topic_id": id, "moves": moves});
    cluster.store.put("/brokers/topics/jobs/deltas/2", delta)?;

    cluster.start(&[1])?;
    let tree = cluster.await_tree("the deltas to go", without_deltas)?;
    assert_eq!(tree.assignment(("jobs", 0))?, Assignment::at_rest(&[1, 2]));
    assert!(cluster.await_state(("jobs", 0), 1, &[1])?.leader_epoch > 70);
    cluster.check_nodes()
}
