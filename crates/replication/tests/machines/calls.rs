use std::time::Duration;

use cluster::wire::Uuid;
use cluster::wire::messages::{Call, SubmitRequest};
use cluster::{ConfigEdit, ErrorCode, NewTopic};
use replication::testing::{TOPIC, TestCluster};
use replication::{CallError, Client, Error};
use tokio::task::JoinSet;

use crate::support::{Command, Counters, GATE, OBSTACLE, add, other_than, until};

fn refusal<T: std::fmt::Debug>(outcome: Result<T, CallError>) -> String {
    match outcome {
        Err(CallError::Refused(why)) => why,
        other => panic!("{other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_call_is_refused_with_its_reason_and_harms_nothing() {
    let cluster = TestCluster::<Counters>::start(3, 1).await.unwrap();
    let (client, admin) = (cluster.client(), cluster.cluster().admin().await.unwrap());
    let padded = |bytes| Command::Padded("a".into(), "x".repeat(bytes));
    assert!(refusal(client.propose("a", &padded(2 << 20)).await).contains("max.message.bytes"));
    assert!(refusal(client.propose("a", &padded(17 << 20)).await).contains("16 MiB"));
    assert!(refusal(client.read("a", &"panic".into()).await).contains("panicked"));

    let larger = ("max.message.bytes".to_owned(), ConfigEdit::Set("3000000".into()));
    admin.alter_topic_config(TOPIC, [larger]).await.unwrap();
    let leader = cluster.leader_of("a").await;
    let info = until(&cluster, leader, |it| it.log_settings().max_message_bytes.is_some()).await;
    assert_eq!(client.propose("a", &padded(2 << 20)).await, Ok(1));

    let address = cluster.node(leader).unwrap().endpoint().to_string();
    let transport = cluster.cluster().transport().clone();
    let mut connection = transport.connect(&address, "test", Duration::from_mins(1)).await.unwrap();
    let calls = vec![Call { body: vec![99; 9].into(), ..Default::default() }];
    let topic_id = Uuid(info.topic_id.0);
    let request = SubmitRequest { topic_id, wants_answers: true, calls, ..Default::default() };
    let answers = connection.call(&request, 0).await.unwrap().answers;
    assert_eq!(answers[0].error_code, ErrorCode::INVALID_REQUEST);
    assert_eq!(client.propose("a", &add("a")).await, Ok(2));
}

#[tokio::test(start_paused = true)]
async fn a_topic_must_be_the_nodes_own_and_keyed_and_then_cannot_grow() {
    let cluster = TestCluster::<Counters>::start(1, 2).await.unwrap();
    let (outside, admin) = (cluster.cluster(), cluster.cluster().admin().await.unwrap());
    let grown = admin.add_partitions(TOPIC, 4).await.unwrap_err().to_string();
    assert!(grown.contains("key"), "{grown}");
    assert!(matches!(Client::<Counters>::connect(&outside, "other").await, Err(Error::Topic(_))));

    admin.create_topic(NewTopic::new("other").keyed()).await.unwrap();
    let stranger = Client::<Counters>::connect(&outside, "other").await.unwrap();
    assert!(refusal(stranger.propose("a", &add("a")).await).contains("serves the topic shards"));

    admin
        .alter_topic_config(TOPIC, [("keyed.enable".to_owned(), ConfigEdit::Delete)])
        .await
        .unwrap();
    until(&cluster, 1.into(), |it| !it.log_settings().is_keyed).await;
    assert!(refusal(cluster.client().propose("a", &add("a")).await).contains("keyed.enable=true"));
}

#[tokio::test(start_paused = true)]
async fn more_calls_than_a_client_has_room_for_wait_and_each_is_applied_once() {
    let cluster = TestCluster::<Counters>::start(3, 1).await.unwrap();
    let propose =
        |client: Client<Counters>| async move { client.propose("a", &add("a")).await.unwrap() };
    let calls: JoinSet<_> = (0..10_000).map(|_| propose(cluster.client())).collect();
    let mut replies = calls.join_all().await;
    replies.sort_unstable();
    assert!(replies.into_iter().eq(1..=10_000));
}

#[tokio::test(start_paused = true)]
async fn a_stalled_shard_pushes_back_and_says_which_calls_it_has_not_taken() {
    let cluster = TestCluster::<Counters>::start(3, 1).await.unwrap();
    let mut clients = Vec::new();
    for _ in 0..5 {
        let client = Client::<Counters>::connect(&cluster.cluster(), TOPIC).await.unwrap();
        client.propose("a", &add("warm")).await.unwrap();
        clients.push(client);
    }
    let [follower, _] = other_than(cluster.leader_of("a").await);
    cluster.pause(follower);
    let mut calls = JoinSet::new();
    for client in clients.iter().cycle().take(20_000) {
        let client = client.clone().with_timeout(Duration::from_millis(100));
        calls.spawn(async move { client.propose("a", &add("a")).await.unwrap_err() });
    }
    let errors = calls.join_all().await;
    let taken = errors.iter().filter(|error| error.may_have_applied()).count() as u64;
    let overloaded = errors.iter().filter(|error| error.to_string().contains("too many calls"));
    assert!(overloaded.count() >= 20_000 - 16_384);
    cluster.resume(follower);
    let applied = cluster.client().propose("a", &Command::Add("a".into(), 0)).await.unwrap();
    assert!((1..=taken.min(16_384)).contains(&applied), "{applied} of {taken}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_machine_that_blocks_holds_up_no_other_shard() {
    let cluster = TestCluster::<Counters>::start(1, 2).await.unwrap();
    let client = cluster.client();
    let other =
        ('b'..='z').map(String::from).find(|key| client.shard_for(key) != client.shard_for("a"));
    let others = async {
        for total in 1..=20 {
            assert_eq!(client.propose(other.as_ref().unwrap(), &add("b")).await, Ok(total));
        }
        *GATE.0.lock().unwrap() = true;
        GATE.1.notify_all();
    };
    assert_eq!(tokio::join!(client.propose("a", &Command::AwaitGate), others).0, Ok(1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stuck_machine_gives_up_its_own_leadership_and_its_node_keeps_the_others() {
    let cluster = TestCluster::<Counters>::start(3, 6).await.unwrap();
    let (client, obstacle) = (cluster.client(), OBSTACLE.lock().await);
    let (shard, leader) = (client.shard_for("a"), cluster.leader_of("a").await);
    until(&cluster, leader, |it| it.isr.len() == 3).await;
    assert_eq!(client.propose("a", &Command::BlockOnce).await, Ok(1));

    let metadata = cluster.cluster().admin().await.unwrap().metadata().await.unwrap();
    drop(obstacle);
    assert!(!metadata.hangs(leader));
    let mut others = metadata.partitions().filter(|it| it.partition.partition != shard);
    assert!(others.all(|it| it.leader_epoch.0 == 0), "{metadata:?}");
}
