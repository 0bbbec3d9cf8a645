//! Controlled shutdown. Sessions are long here, so that no expiry can do its work for it.

use anyhow::Result;
use integration_tests::{Cluster, JOBS};

on_real_stores!(
    a_terminated_broker_hands_over_while_it_is_still_registered,
    a_terminated_controller_hands_over_its_partitions_and_its_seat,
    the_last_node_can_be_terminated,
);

fn a_terminated_broker_hands_over_while_it_is_still_registered(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.use_long_sessions();
    let link = cluster.proxy_store(2)?;
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[2, 3, 1], &[1, 2]])?;

    // It can talk to the controller, but cannot give up its registration.
    link.black_hole();
    cluster.terminate(2)?;
    cluster.await_state(JOBS, 3, &[3, 1])?;
    cluster.await_state(("jobs", 1), 1, &[1])?;
    assert_eq!(cluster.tree()?.nodes(), [1, 2, 3]);

    link.heal();
    cluster.await_exit(2)
}

fn a_terminated_controller_hands_over_its_partitions_and_its_seat(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.use_long_sessions();
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[1, 2, 3]])?;

    cluster.terminate(1)?;
    cluster.await_exit(1)?;
    let tree = cluster.tree()?;
    assert_eq!(tree.nodes(), [2, 3]);
    assert_eq!(tree.state(JOBS)?.leader, 2);
    assert_ne!(cluster.await_controller(2)?, 1);

    cluster.start(&[1])?;
    cluster.await_health().map(drop)
}

fn the_last_node_can_be_terminated(cluster: &mut Cluster) -> Result<()> {
    cluster.use_long_sessions();
    cluster.form(&[1, 2])?;
    cluster.create_topic("jobs", &[&[1, 2]])?;

    cluster.stop(2)?;
    cluster.terminate(1)?;
    cluster.await_exit(1)?;
    let tree = cluster.tree()?;
    tree.lacks("/controller")?;
    tree.lacks("/brokers/ids/1")?;
    assert_eq!(tree.state(JOBS)?.isr, [1]);
    Ok(())
}
