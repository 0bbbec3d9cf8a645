use controller_proto::{Request, RequestError, Response};
use kafka_api::ErrorCode;
use wire::messages::*;

use crate::support::{at, cluster, name, replicas};

#[tokio::test]
async fn moves_have_a_result_each_and_a_wrong_node_refuses_the_whole() {
    let [controller, other] = cluster().await;
    controller.decides(|request| match request {
        Request::Reassign { target: None, .. } => Some(Err(RequestError::BeingDeleted(name("t")))),
        _ => Some(Ok(Response::Done)),
    });
    let entries = [(0, Some(vec![1])), (1, Some(vec![])), (2, None), (0, Some(vec![2]))];
    let partitions = entries.map(|(partition_index, replicas)| ReassignablePartition {
        partition_index,
        replicas,
        ..Default::default()
    });
    let topic =
        ReassignableTopic { name: "t".into(), partitions: partitions.into(), ..Default::default() };
    let request = AlterPartitionReassignmentsRequest { topics: vec![topic], ..Default::default() };

    let response = controller.ask(&request, 0).await;
    let codes: Vec<_> = response.responses[0].partitions.iter().map(|it| it.error_code.0).collect();
    assert_eq!((response.error_code, codes), (ErrorCode::NONE, vec![0, 39, 3]));
    let last_wish = Request::Reassign { partition: at("t", 0), target: Some(replicas(&[2])) };
    assert_eq!(controller.take_requests()[0], last_wish);
    assert_eq!(other.ask(&request, 0).await.error_code, ErrorCode::NOT_CONTROLLER);
}

#[tokio::test]
async fn only_the_moves_asked_about_are_listed() {
    let [node] = cluster().await;
    let moving = replicas(&[1]).towards(&replicas(&[2]));
    let moves = [at("a", 0), at("a", 1), at("b", 1)].map(|at| (at, moving.clone()));
    node.always(Ok(Response::Moves(moves.into())));
    let topics = Some(vec![ListPartitionReassignmentsTopics {
        name: "a".into(),
        partition_indexes: vec![1, 5],
        ..Default::default()
    }]);
    let response =
        node.ask(&ListPartitionReassignmentsRequest { topics, ..Default::default() }, 0).await;
    let expected = OngoingPartitionReassignment {
        partition_index: 1,
        replicas: vec![2, 1],
        adding_replicas: vec![2],
        removing_replicas: vec![1],
        ..Default::default()
    };
    let listed: Vec<_> = response.topics.into_iter().map(|it| (it.name, it.partitions)).collect();
    assert_eq!(listed, [("a".to_owned(), vec![expected])]);
}

#[tokio::test]
async fn needless_elections_are_reported_only_where_they_were_named() {
    let nodes = cluster::<1>().await;
    nodes[0].decides(|request| match request {
        Request::ListPartitions => {
            let all = [at("a", 0), at("a", 1), at("b", 0)].map(|at| (at, replicas(&[1])));
            Some(Ok(Response::Partitions(all.into())))
        }
        Request::Elect { partition, .. } if partition.partition.0 == 0 => {
            Some(Err(RequestError::ElectionNotNeeded(partition.clone())))
        }
        _ => Some(Ok(Response::Done)),
    });
    let elect = async |election_type, topic_partitions, version| {
        let request = ElectLeadersRequest { election_type, topic_partitions, ..Default::default() };
        let topics = nodes[0].ask(&request, version).await.replica_election_results;
        let results = topics.into_iter().flat_map(|topic| topic.partition_result);
        results.map(|it| (it.partition_id, it.error_code.0)).collect::<Vec<_>>()
    };
    let named =
        TopicPartitions { topic: "a".into(), partitions: vec![0, 1, 1], ..Default::default() };
    assert_eq!(elect(0, None, 0).await, [(1, 0)]);
    assert_eq!(elect(1, Some(vec![named.clone()]), 2).await, [(0, 84), (1, 0)]);
    assert_eq!(elect(9, Some(vec![named]), 2).await, [(0, 42), (1, 42)]);
}
