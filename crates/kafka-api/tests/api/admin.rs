use std::time::Duration;

use controller_proto::{
    ConfigEdit, ConfigEntry, Layout, Request, RequestError, Response, TopicRef,
};
use kafka_api::{Admin, AdminError, ErrorCode, Host, NewTopic};
use replica_fsm::{BrokerId, ElectionType, UncleanElection};
use znodes::ClusterId;

use crate::support::{
    TOPIC_ID, announce, at, cluster, ids, name, partition, replicas, success, tell,
};

#[tokio::test]
async fn each_call_reaches_the_controller_from_any_node_and_any_task() {
    let [controller, other] = cluster().await;
    let admin = Admin::new([other.endpoint()]).with_timeout(Duration::MAX);
    let calls = tokio::spawn(async move {
        let topic = NewTopic::explicit("t", [[1, 2]]).config("min.insync.replicas", 2);
        assert_eq!(admin.create_topic(topic).await?.id, Some(TOPIC_ID));
        admin.add_partitions("t", 2).await?;
        admin.add_partitions_on("t", 3, [[2, 1]]).await?;
        admin.alter_topic_config("t", [("a", ConfigEdit::Delete)]).await?;
        admin.reassign([(at("t", 0), replicas(&[2]))]).await?;
        admin.cancel_reassignments([at("t", 0)]).await?;
        admin.elect(ElectionType::Unclean, [at("t", 1)]).await?;
        admin.elect_all(ElectionType::Preferred).await?;
        admin.metadata().await?;
        admin.delete_topic("t").await
    });
    calls.await.unwrap().unwrap();

    let (topic, validate_only) = (|| name("t"), false);
    let grow = |total, assignments| Request::AddPartitions {
        topic: topic(),
        total,
        assignments,
        validate_only,
    };
    let layout = Layout::Explicit(vec![replicas(&[1, 2])]);
    let config = vec![("min.insync.replicas".into(), "2".into())];
    let edits = vec![("a".into(), ConfigEdit::Delete)];
    let expected = [
        Request::CreateTopic { topic: topic(), layout, config, validate_only },
        grow(2, None),
        grow(3, Some(vec![replicas(&[2, 1])])),
        Request::AlterConfig { topic: topic(), edits, replace: false, validate_only },
        Request::Reassign { partition: at("t", 0), target: Some(replicas(&[2])) },
        Request::ListReassignments,
        Request::Reassign { partition: at("t", 0), target: None },
        Request::Elect { partition: at("t", 1), election_type: ElectionType::Unclean },
        Request::ListPartitions,
        Request::ListReassignments,
        Request::DeleteTopic(TopicRef::Name(topic())),
    ];
    assert_eq!(controller.take_requests(), expected);
    assert_eq!(other.take_requests(), []);
}

#[tokio::test]
async fn settings_and_moves_come_back_as_the_controller_gave_them() {
    let [node] = cluster().await;
    let admin = Admin::new([node.endpoint()]);
    let entries =
        [false, true].map(|is_default| ConfigEntry::new("a".into(), "1".into(), is_default));
    node.always(Ok(Response::Config(entries.to_vec())));
    assert_eq!(admin.topic_config("t").await.unwrap(), entries);

    let moves = [(at("t", 0), replicas(&[1, 2]).towards(&replicas(&[3, 2])))];
    node.always(Ok(Response::Moves(moves.to_vec())));
    assert_eq!(admin.list_reassignments().await.unwrap(), moves.into());
}

#[tokio::test]
async fn a_refusal_has_the_code_and_the_servers_words() {
    let [node] = cluster().await;
    let admin = Admin::new([node.endpoint()]);
    let refusal = RequestError::TopicExists(name("t"));
    node.always(Err(refusal.clone()));
    let error = admin.create_topic(NewTopic::new("t")).await.unwrap_err();
    assert_eq!(
        (error.code(), error.to_string()),
        (ErrorCode::TOPIC_ALREADY_EXISTS, refusal.to_string())
    );
    assert!(!error.outcome_unknown());
    assert!(matches!(admin.delete_topic("a b").await, Err(AdminError::InvalidName(_))));
}

#[tokio::test]
async fn metadata_arrives_whole_and_names_only_a_controller_that_answered() {
    let nodes = cluster::<3>().await;
    let mut rich = partition("t", 0, 1, 4);
    rich.assignment = replicas(&[1, 2]).towards(&replicas(&[3, 2]));
    rich.eligible = ids(&[2])[..].into();
    rich.failed = ids(&[3])[..].into();
    rich.min_isr = 2;
    rich.recovering = true;
    rich.last_unclean = Some(UncleanElection { leader_epoch: 4.into(), log_end: Some(17.into()) });
    tell(&nodes, [rich, partition("u", 0, -1, -1)]);
    let admin = Admin::new([nodes[2].endpoint()]);
    assert_eq!(admin.metadata().await.unwrap(), *nodes[0].metadata());

    // It resigns, and every node still names it.
    nodes[0].always(Err(RequestError::NotController));
    let metadata = admin.metadata().await.unwrap();
    assert_eq!((metadata.controller, &metadata.topics), (None, &nodes[0].metadata().topics));

    nodes[1].decides(|request| Some(Ok(success(request))));
    announce(&nodes[1..], 2, 2);
    assert_eq!(admin.metadata().await.unwrap().controller, Some(BrokerId(2)));

    nodes[0].kill();
    nodes[1].freeze();
    assert_eq!(admin.metadata().await.unwrap().controller, None);
}

#[tokio::test]
async fn nothing_is_asked_of_another_cluster_at_a_known_address() {
    let [node] = cluster().await;
    let admin = Admin::new([node.endpoint()]);
    admin.add_partitions("t", 2).await.unwrap();
    node.take_requests();
    node.edit(|metadata| metadata.cluster_id = Some(ClusterId::new("other")));
    let error = admin.with_timeout(Duration::from_millis(300)).delete_topic("t").await.unwrap_err();
    assert!(matches!(error, AdminError::TimedOut { outcome_unknown: false, .. }), "{error}");
    assert_eq!(node.take_requests(), []);
}
