//! ISR changes that an old Kafka leader writes itself, and then posts a notice of.

use anyhow::Result;
use integration_tests::{Cluster, JOBS, Tree, partition_list};
use serde_json::json;

on_real_stores!(
    a_notice_under_either_spelling_spreads_the_stored_isr,
    an_unreadable_notice_is_swept_away,
);

const NOTICES: [&str; 2] = [
    "/isr_change_notification/isr_change_0000000000",
    "/admin/isr_change_notification/isr_change_0000000000",
];

fn a_notice_under_either_spelling_spreads_the_stored_isr(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1, 2, 3])?;
    cluster.create_topic("jobs", &[&[1, 2, 3], &[1, 2, 3]])?;

    for (notice, partition) in NOTICES.into_iter().zip([JOBS, ("jobs", 1)]) {
        // The ISR is only reordered, as the leader would take a missing follower back at once.
        let state = json!({
            "version": 1, "leader": 1, "leader_epoch": 0, "controller_epoch": 1, "isr": [3, 1, 2],
        });
        cluster.store.put(&Tree::state_path(partition), state)?;
        cluster.store.put(notice, partition_list(&[partition]))?;
        cluster.await_removal(notice)?;

        let state = cluster.await_agreement()?.state(partition)?;
        assert_eq!((state.isr, state.leader_epoch), (vec![3, 1, 2], 0));
    }
    Ok(())
}

fn an_unreadable_notice_is_swept_away(cluster: &mut Cluster) -> Result<()> {
    cluster.form(&[1])?;
    for notice in NOTICES {
        cluster.store.put(notice, "no json")?;
        cluster.await_removal(notice)?;
        cluster.await_log(1, &["WARN", notice, "unreadable"])?;
    }
    assert_eq!(cluster.tree_when_settled(1)?.controller_epoch()?, 1);
    Ok(())
}
