//! What a node declares when it joins, and what comes of that.

use cluster::{
    BrokerId, Cluster, ClusterId, Error, ErrorCode, JoinRefusal, NewTopic, ReplicaId, Roles,
    TopicId,
};

use crate::support::{Lab, TOPIC, broker, is_pending, join, numbers, offer, settings, soon};

#[tokio::test]
async fn a_broker_only_node_leaves_the_seat_to_a_candidate_that_comes_later() {
    let cluster = Cluster::connect("memory://").await.unwrap();
    let early = soon(broker(&cluster, 1).join()).await.unwrap();
    let _candidate = join(broker(&cluster, 2).roles(cluster::Roles::Both)).await;
    let metadata = soon(early.handle().metadata_where(|it| it.is_complete)).await.unwrap();
    assert_eq!((metadata.controller, metadata.controller_epoch.0), (Some(BrokerId(2)), 1));
}

#[tokio::test]
async fn a_controller_only_node_is_given_no_replicas() {
    let mut lab = Lab::new().await;
    let _broker = join(lab.broker(1)).await;
    let too_wide = lab.admin.create_topic(NewTopic::spread(TOPIC, 1, 2)).await.unwrap_err();
    assert_eq!(too_wide.code(), ErrorCode::INVALID_REPLICATION_FACTOR);

    lab.create([0, 1], &[]).await;
    assert_eq!(numbers(&lab.state_where(|state| state.leader.is_some()).await.isr), [1]);
    assert!(is_pending(lab.controller.next()));
}

#[tokio::test]
async fn a_leadership_outlasts_its_controller() {
    let lab = Lab::new().await;
    let [mut node] = lab.replicas(&[]).await;
    let leadership = offer(&mut node).await.ready(0);
    let _standby = join(lab.broker(9).roles(Roles::Controller)).await;

    lab.expire(0).await;
    let successor = |it: &cluster::Metadata| {
        it.controller_epoch.0 == 2 && it.topics.contains_key("after-the-failover")
    };
    lab.admin.create_topic(NewTopic::explicit("after-the-failover", [[7]])).await.unwrap();
    soon(node.handle().metadata_where(successor)).await.unwrap();
    assert_eq!(soon(leadership.permit().unwrap().committed(1)).await, Ok(()));
}

#[tokio::test]
async fn data_from_another_cluster_is_refused() {
    let lab = Lab::new().await;
    let ours = lab.controller.handle().metadata().cluster_id.clone();
    let theirs = ClusterId::new("mB7uY2dKTx6Hq0sVe4Jp_A");
    let empty = Cluster::connect("memory://").await.unwrap();
    for (cluster, found) in [(&lab.cluster, ours.clone()), (&empty, None)] {
        let refusal = JoinRefusal::WrongCluster { expected: theirs.clone(), found };
        let outcome = soon(broker(cluster, 1).cluster_id(theirs.clone()).join()).await;
        assert_eq!(outcome.err(), Some(Error::Refused(refusal)));
    }
    assert_eq!(lab.session_of(1).await, None);
    assert!(join(lab.broker(1).cluster_id(ours.unwrap())).await.handle().is_ready());
}

#[tokio::test]
async fn strays_are_reported_and_kept() {
    let lab = Lab::new().await;
    lab.create([1], &[]).await;
    let state = lab.state_where(|_| true).await;
    let assigned = ReplicaId { topic_id: state.topic_id, partition: state.partition };
    let namesake = ReplicaId { topic_id: TopicId::from_random(7), ..assigned.clone() };

    let mut node = join(lab.broker(1).holding([assigned.clone(), namesake.clone()])).await;
    let change = soon(node.next()).await.unwrap();
    assert_eq!(change.replica(), &assigned);
    assert_eq!(node.handle().strays(), [namesake]);
    assert!(is_pending(node.next()));
}

#[tokio::test]
async fn an_id_that_stays_taken_is_refused_and_its_holder_is_undisturbed() {
    let lab = Lab::new().await;
    let [mut holder] = lab.replicas(&[]).await;
    let leadership = offer(&mut holder).await.ready(0);
    let twin = lab.broker(1).settings(settings(&[("session.timeout.ms", "500")]));
    assert_eq!(soon(twin.join()).await.err(), Some(JoinRefusal::IdTaken(BrokerId(1)).into()));
    assert!(leadership.is_current());
}

#[tokio::test]
async fn an_id_that_is_freed_in_time_is_taken_over() {
    let lab = Lab::with(settings(&[("crash.detection.enable", "false")])).await;
    let [crashed] = lab.replicas(&[]).await;
    let restarted = lab.broker(1).start().unwrap();
    let (handle, session) = (crashed.handle().clone(), lab.session_of(1).await.unwrap());
    drop(crashed);
    soon(handle.stopped()).await.unwrap();
    assert!(is_pending(restarted.handle().joined()));

    lab.store.expire(session);
    assert_eq!(soon(restarted.handle().ready()).await, Ok(()));
}

#[tokio::test]
async fn a_node_without_records_is_refused_though_all_that_have_some_are_down() {
    let (lab, folder) = (Lab::new().await, tempfile::tempdir().unwrap());
    let holder = join(lab.broker(1).stamp_file(folder.path().join("stamp"))).await;
    assert!(holder.leave(crate::support::PATIENCE).await);

    let without = |id| soon(lab.broker(id).records(cluster::Records::None).join());
    assert_eq!(without(2).await.err(), Some(JoinRefusal::RecordsElsewhere(BrokerId(1)).into()));
    assert_eq!(without(1).await.err(), Some(JoinRefusal::RecordsMissing(BrokerId(1)).into()));
}
