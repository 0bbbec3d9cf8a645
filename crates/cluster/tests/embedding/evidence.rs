//! What a service says of its data is checked, and what it must not do is refused.

use std::fs;

use cluster::{
    BrokerId, Change, ClusterId, Error, FollowerRefused, LeaderEpoch, NewTopic, Node,
    OutcomeUnknown, Records, ReplicaId,
};

use crate::support::{
    Lab, TOPIC, follow, join, next_where, numbers, offer, partition, report_log, soon,
};

/// Stops the follower and then the leader of a partition on [1,2], and gives the replica's id.
async fn stop_both(lab: &Lab, [mut first, second]: [Node; 2]) -> ReplicaId {
    let leadership = offer(&mut first).await.ready(0);
    lab.crash(second).await;
    lab.state_where(|it| numbers(&it.eligible) == [2]).await;
    lab.crash(first).await;
    lab.state_where(|it| it.leader.is_none()).await;
    leadership.replica().clone()
}

/// Node 1 is back, and only node 2 is known to hold the records.
async fn assert_waits_for_node_2(lab: &Lab) {
    let explanation = lab.admin.explain(partition()).await.unwrap();
    let wait = &explanation.pending[0];
    assert!(wait.remedy.starts_with("Start broker 2 with its records"), "{wait:?}");
}

#[tokio::test]
async fn a_replica_that_an_intact_node_does_not_hold_counts_as_lost() {
    let lab = Lab::new().await;
    let replica = stop_both(&lab, lab.replicas(&[("min.insync.replicas", "2")]).await).await;

    let before = lab.state_where(|it| it.leader.is_none()).await;
    let mut first = join(lab.broker(1).holding([])).await;
    // The loss is stored before the other replica is back.
    lab.state_where(|it| it.leader_epoch > before.leader_epoch).await;
    assert_waits_for_node_2(&lab).await;

    let mut second = join(lab.broker(2).holding([replica])).await;
    report_log(&mut first, None, 0).await;
    report_log(&mut second, Some(0), 5).await;
    let led = lab.state_where(|it| it.leader.is_some()).await;
    assert_eq!((led.leader, led.last_unclean), (Some(BrokerId(2)), None));
}

#[tokio::test]
async fn a_log_that_was_passed_over_may_be_the_last_copy_until_it_has_followed() {
    let lab = Lab::new().await;
    stop_both(&lab, lab.replicas(&[("min.insync.replicas", "2")]).await).await;
    let [mut first, mut second] = [join(lab.broker(1)).await, join(lab.broker(2)).await];
    report_log(&mut first, Some(0), 5).await;
    report_log(&mut second, Some(0), 3).await;
    let led = lab.state_where(|it| it.leader == Some(BrokerId(1))).await;

    lab.reassign(&[1]).await;
    let removal = |change| if let Change::Remove(it) = change { Some(it) } else { None };
    let removal = next_where(&mut second, removal).await;
    assert!(removal.may_be_last_copy(Some(LeaderEpoch(0)), 3));
    assert!(!removal.may_be_last_copy(Some(led.leader_epoch), 6));
}

#[tokio::test]
async fn an_older_copy_of_the_data_counts_as_lost_though_it_is_called_intact() {
    let (lab, folder) = (Lab::new().await, tempfile::tempdir().unwrap());
    let (stamp, copy) = (folder.path().join("stamp"), folder.path().join("copy"));
    let start = || join(lab.broker(1).stamp_file(&stamp));
    assert!(start().await.leave(crate::support::PATIENCE).await);
    fs::copy(&stamp, &copy).unwrap();

    let nodes = [start().await, join(lab.broker(2)).await];
    lab.create([1, 2], &[("min.insync.replicas", "2")]).await;
    stop_both(&lab, nodes).await;
    fs::copy(&copy, &stamp).unwrap();
    let _first = start().await;
    assert_waits_for_node_2(&lab).await;
}

#[tokio::test]
async fn a_stamp_file_of_another_node_or_a_damaged_one_is_named() {
    let (lab, folder) = (Lab::new().await, tempfile::tempdir().unwrap());
    let stamp = folder.path().join("stamp");
    lab.crash(join(lab.broker(1).stamp_file(&stamp)).await).await;
    let error = lab.broker(2).stamp_file(&stamp).start().unwrap_err();
    assert!(error.to_string().contains("it is node 1's, and this is node 2"), "{error}");

    fs::write(&stamp, "junk").unwrap();
    let error = lab.broker(1).stamp_file(&stamp).start().unwrap_err();
    assert!(matches!(&error, Error::StampFile { path, .. } if *path == stamp), "{error}");
}

async fn without_records(lab: &Lab) -> [Node; 2] {
    let start = |id| join(lab.broker(id).records(Records::None));
    let nodes = [start(1).await, start(2).await];
    lab.create([1, 2], &[]).await;
    nodes
}

#[tokio::test]
async fn a_node_without_records_acknowledges_no_replicated_write_and_says_why() {
    let lab = Lab::new().await;
    let [mut first, _second] = without_records(&lab).await;
    let leadership = offer(&mut first).await.ready(0);
    assert_eq!(soon(leadership.permit().unwrap().committed(1)).await, Err(OutcomeUnknown));
    assert_eq!(soon(first.handle().stopped()).await, Err(Error::RecordsUndeclared));
}

#[tokio::test]
async fn a_node_without_records_serves_no_follower() {
    let lab = Lab::new().await;
    let [mut first, mut second] = without_records(&lab).await;
    let leadership = offer(&mut first).await.ready(0);
    let token = follow(&mut second, 1).await.token();
    assert_eq!(leadership.follower_at(token, 0), Err(FollowerRefused::RecordsUndeclared));
    assert_eq!(soon(first.handle().stopped()).await, Err(Error::RecordsUndeclared));
}

#[tokio::test]
async fn ids_as_text_tell_namesakes_apart_and_read_back() {
    let lab = Lab::new().await;
    let mut node = join(lab.broker(1)).await;
    let mut names = Vec::new();
    for _ in 0..2 {
        lab.create([1], &[]).await;
        let leadership = offer(&mut node).await.ready(0);
        let (replica, name) = (leadership.replica(), leadership.replica().to_string());
        assert_eq!(name.parse().as_ref(), Ok(replica));
        assert_eq!(serde_json::to_value(replica).unwrap(), name);
        names.push(name);
        let remove = next_where(&mut node, |change| match change {
            Change::Remove(removal) => Some(removal),
            _ => None,
        });
        let (deleted, ()) =
            tokio::join!(lab.admin.delete_topic(TOPIC), async { remove.await.done() });
        deleted.unwrap();
    }
    assert_ne!(names[0], names[1]);
    assert!("orders-0".parse::<ReplicaId>().is_err());

    let cluster = node.handle().metadata().cluster_id.clone().unwrap();
    assert_eq!(format!("{cluster}\n").parse::<ClusterId>().as_ref(), Ok(&cluster));
    assert_eq!(serde_json::from_value::<ClusterId>(cluster.as_str().into()).unwrap(), cluster);
}

#[tokio::test]
async fn left_unset_a_topic_gets_up_to_three_replicas_of_which_half_must_commit() {
    let lab = Lab::new().await;
    let mut nodes = Vec::new();
    for (id, replicas, least) in [(1, 1, 1), (2, 2, 1), (3, 3, 2), (4, 3, 2)] {
        nodes.push(join(lab.broker(id)).await);
        let name = format!("t{id}");
        lab.admin.create_topic(NewTopic::new(&name)).await.unwrap();
        let metadata = lab.controller.handle().metadata();
        let info = &metadata.topics[name.as_str()].partitions[0];
        assert_eq!((info.assignment.replicas().len(), info.min_isr), (replicas, least));
    }
}
