//! What a service does about its own stalls, and what the library notices by itself.

use std::sync::{Arc, Barrier};

use cluster::wire::messages::{FetchRequest, FetchResponse, FetchTopic, MetadataRequest};
use cluster::wire::{Api, CodecError, Incoming, Reply, Service};
use cluster::{
    Ballot, BrokerId, ElectionType, Hang, NewTopic, Node, Roles, Selection, Settings, Symptom, Work,
};
use tokio::runtime::Builder;
use tokio::sync::Notify;

use crate::support::{
    Lab, PATIENCE, TOPIC, follow, join, numbers, offer, partition, settings, soon, state_where,
};

/// A node with these soon finds its own stalls. The others' settings never let them second a suspicion.
fn watchful() -> Settings {
    settings(&[("hang.detection.timeout.ms", "100"), ("hang.detection.stall.timeout.ms", "200")])
}

async fn hang_of(witness: &Node, id: i32, symptom: Symptom) -> Hang {
    let hang = |it: &cluster::Metadata| it.node(BrokerId(id))?.hang.clone();
    let known =
        witness.handle().metadata_where(|it| hang(it).is_some_and(|it| it.symptom == symptom));
    hang(&soon(known).await.unwrap()).unwrap()
}

#[tokio::test]
async fn work_that_stalls_costs_the_leadership_until_it_ends() {
    let lab = Lab::new().await;
    let mut slow = join(lab.broker(1).settings(watchful())).await;
    let mut other = join(lab.broker(2)).await;
    let write = slow.handle().track(Work::Disk);
    lab.create([1, 2], &[]).await;

    let hang = hang_of(&other, 1, Symptom::Disk).await;
    assert_eq!((numbers(&hang.observers), hang.demoted), (vec![1], true));
    let leadership = offer(&mut other).await.ready(0);
    assert_eq!(numbers(&state_where(&other, |it| it.leader == Some(BrokerId(2))).await.isr), [2]);

    // Until it has heard of that, the next change would be its own offer.
    state_where(&slow, |it| it.leader == Some(BrokerId(2))).await;
    let token = follow(&mut slow, 2).await.token();
    drop(write);
    let take_changes = async { while slow.next().await.is_some() {} };
    let recovered = other.handle().metadata_where(|it| it.nodes.iter().all(|it| it.hang.is_none()));
    tokio::select! {
        () = take_changes => unreachable!("the node runs on"),
        recovered = soon(recovered) => drop(recovered.unwrap()),
    }
    leadership.follower_at(token, 0).unwrap();
    lab.state_where(|state| state.isr.len() == 2).await;
}

#[tokio::test]
async fn a_service_that_takes_no_changes_is_demoted() {
    let lab = Lab::new().await;
    let _stuck = join(lab.broker(1).settings(watchful())).await;
    let mut other = join(lab.broker(2)).await;
    lab.create([1, 2], &[]).await;
    assert!(hang_of(&other, 1, Symptom::Service).await.demoted);
    assert!(offer(&mut other).await.ready(0).is_current());
}

#[tokio::test]
async fn a_leader_that_resigns_follows_and_can_lead_again() {
    let lab = Lab::new().await;
    let [mut first, mut second] = lab.replicas(&[]).await;
    let resigned = offer(&mut first).await.ready(0);
    resigned.resign();
    assert!(!resigned.is_current());
    drop(resigned);

    let successor = offer(&mut second).await.ready(0);
    successor.follower_at(follow(&mut first, 2).await.token(), 0).unwrap();
    lab.state_where(|state| state.leader == Some(BrokerId(2)) && state.isr.len() == 2).await;
    let results = lab.admin.elect(ElectionType::Preferred, [partition()]).await.unwrap();
    assert_eq!(results[&partition()], Ok(()));
    assert!(offer(&mut first).await.epoch() > successor.epoch());
}

#[tokio::test]
async fn a_controller_whose_thread_is_stuck_loses_its_seat() {
    #[derive(Debug)]
    struct Blocking(Arc<Barrier>);

    impl Selection for Blocking {
        fn select(&self, ballot: &Ballot<'_>) -> BrokerId {
            self.0.wait();
            ballot.candidates[0]
        }
    }

    let (mut blocking, release) = (watchful(), Arc::new(Barrier::new(2)));
    blocking.set_selection(Blocking(Arc::clone(&release)));
    let lab = Lab::with(blocking).await;
    let mut other = join(lab.broker(1).roles(Roles::Both)).await;
    let admin = lab.admin.clone();
    let _asking = tokio::spawn(async move { admin.create_topic(NewTopic::new(TOPIC)).await });

    assert!(offer(&mut other).await.ready(0).is_current());
    assert_eq!(other.handle().active_controller(), Some(BrokerId(1)));
    assert_eq!(numbers(&hang_of(&other, 0, Symptom::EventThread).await.observers), [0]);
    release.wait();
}

#[tokio::test]
async fn a_node_answers_while_its_only_worker_has_a_large_request() {
    struct Slow {
        has_begun: Arc<Notify>,
        release: Arc<Barrier>,
    }

    impl Service for Slow {
        fn apis(&self) -> Vec<Api> {
            vec![Api::of::<FetchRequest>()]
        }

        async fn handle(&self, incoming: Incoming) -> Result<Reply, CodecError> {
            self.has_begun.notify_one();
            self.release.wait();
            Ok(incoming.reply(&FetchResponse::default()))
        }
    }

    let lab = Lab::new().await;
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let (has_begun, release) = (Arc::new(Notify::new()), Arc::new(Barrier::new(2)));
    let slow = Slow { has_begun: Arc::clone(&has_begun), release: Arc::clone(&release) };
    let node = join(lab.broker(1).runtime(runtime.handle().clone()).serve(slow)).await;
    let address = node.handle().endpoint().to_string();
    let connect = || lab.cluster.transport().connect(&address, "client", PATIENCE);
    let (mut first, mut second) = (connect().await.unwrap(), connect().await.unwrap());

    let topics = vec![FetchTopic { topic: TOPIC.into(), ..Default::default() }; 10_000];
    let large = FetchRequest { topics, ..Default::default() };
    let (fetched, answered) = tokio::join!(first.call(&large, 4), async {
        soon(has_begun.notified()).await;
        let answered = second.call(&MetadataRequest::default(), 1).await;
        release.wait();
        answered
    });
    runtime.shutdown_background();
    assert!(!answered.unwrap().brokers.is_empty());
    fetched.unwrap();
}
