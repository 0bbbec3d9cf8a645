//! A node outlasts a broken service, and does only what is safe when its store is out of reach.

use cluster::{Ballot, BrokerId, Cluster, NewTopic, PermitRefused, Roles, Selection};
use coord_memory::MemoryStore;

use crate::line::Line;
use crate::support::{Lab, TOPIC, broker, follow, join, offer, pause, settings, soon, state_where};

#[tokio::test]
async fn a_node_that_is_cut_off_gives_up_an_exclusive_role_by_its_own_clock_and_joins_again() {
    let lab = Lab::new().await;
    let line = Line::to(&lab.store);
    let mut node = join(broker(&line.cluster(), 1)).await;
    let _other = join(lab.broker(2)).await;
    lab.create([1, 2], &[("exclusive.leadership.enable", "true")]).await;
    let leadership = offer(&mut node).await.ready(0);
    let registration = lab.session_of(1).await;

    line.is_cut.send_replace(true);
    pause(&mut node).await;
    assert_eq!(leadership.permit().err(), Some(PermitRefused::NotLeader));
    assert!(node.handle().metadata().is_store_away);
    assert_eq!(lab.session_of(1).await, registration, "the store has noticed nothing yet");

    lab.expire(1).await;
    lab.state_where(|state| state.leader == Some(BrokerId(2))).await;
    line.is_cut.send_replace(false);
    assert!(follow(&mut node, 2).await.token().leader_epoch > leadership.epoch());
    assert!(!leadership.is_current(), "a new lease must not revive an old leadership");
}

#[tokio::test]
async fn a_node_ends_its_old_session_only_once_its_exclusive_work_is_let_go() {
    let lab = Lab::new().await;
    let line = Line::to(&lab.store);
    let mut node = join(broker(&line.cluster(), 1)).await;
    let mut other = join(lab.broker(2)).await;
    lab.create([1, 2], &[("exclusive.leadership.enable", "true")]).await;
    let leadership = offer(&mut node).await.ready(0);
    let old_session = lab.session_of(1).await;

    line.is_cut.send_replace(true);
    soon(leadership.ended()).await;
    line.is_cut.send_replace(false);
    soon(line.reader.subscribe().wait_for(|&reader| reader != old_session)).await.unwrap();
    // An unrelated change gives the node its chance to act on what it has read.
    lab.admin.create_topic(NewTopic::explicit("other", [[2]])).await.unwrap();
    let _unrelated = offer(&mut other).await;
    assert_eq!(lab.session_of(1).await, old_session);

    let old_epoch = leadership.epoch();
    drop(leadership);
    lab.state_where(|state| state.leader.is_some() && state.leader_epoch > old_epoch).await;
}

#[tokio::test]
async fn a_node_without_records_that_is_cut_off_gives_up_every_role() {
    let store = MemoryStore::new();
    let line = Line::to(&store);
    let mut node = join(line.cluster().node(1).settings(settings(&[]))).await;
    line.cluster().admin().await.unwrap().create_topic(NewTopic::new(TOPIC)).await.unwrap();
    let leadership = offer(&mut node).await.ready(0);

    line.is_cut.send_replace(true);
    pause(&mut node).await;
    assert_eq!(leadership.permit().err(), Some(PermitRefused::NotLeader));
    assert!(!node.handle().is_ready());

    // The store keeps the old session for an hour, with the registration and `/controller`.
    line.is_cut.send_replace(false);
    assert!(offer(&mut node).await.epoch() > leadership.epoch());
}

#[tokio::test]
async fn a_leader_commits_through_an_outage_of_the_store_and_stays_in_its_epoch() {
    let line = Line::to(&MemoryStore::new());
    let cluster = line.cluster();
    let mut leader = join(broker(&cluster, 1).roles(Roles::Both)).await;
    let mut follower = join(broker(&cluster, 2)).await;
    let admin = cluster.admin().await.unwrap();
    admin.create_topic(NewTopic::explicit(TOPIC, [[1, 2]])).await.unwrap();
    let leadership = offer(&mut leader).await.ready(0);
    let token = follow(&mut follower, 1).await.token();
    let before = state_where(&leader, |state| state.isr.len() == 2).await;
    let commit = async |end: i64| {
        let committed = leadership.permit().unwrap().committed(end);
        leadership.follower_at(token, end).unwrap();
        soon(committed).await.unwrap();
    };

    line.is_cut.send_replace(true);
    for node in [&leader, &follower] {
        soon(node.handle().metadata_where(|it| it.is_store_away)).await.unwrap();
        assert!(node.handle().is_ready());
    }
    commit(1).await;

    let epoch = leader.handle().metadata().controller_epoch;
    line.is_cut.send_replace(false);
    soon(leader.handle().metadata_where(|it| it.controller_epoch > epoch)).await.unwrap();
    admin.create_topic(NewTopic::explicit("later", [[2, 1]])).await.unwrap();
    commit(2).await;
    assert_eq!(state_where(&follower, |_| true).await, before);
}

#[tokio::test]
async fn a_controller_that_only_just_outlasts_an_outage_misses_no_node_that_does_not() {
    let store = MemoryStore::new();
    let (outlasting, lapsing) = (Line::to(&store), Line::to(&store));
    let _controller = join(broker(&outlasting.cluster(), 1).roles(Roles::Both)).await;
    let mut leader = join(broker(&lapsing.cluster(), 2)).await;
    let admin = outlasting.cluster().admin().await.unwrap();
    admin.create_topic(NewTopic::explicit(TOPIC, [[2, 1]])).await.unwrap();
    let _leadership = offer(&mut leader).await.ready(0);
    let before = state_where(&leader, |_| true).await;

    outlasting.is_weak.send_replace(true);
    // The first may have begun before the switch.
    for _ in 0..2 {
        soon(outlasting.renewed.subscribe().changed()).await.unwrap();
    }
    for is_away in [true, false] {
        lapsing.is_cut.send_replace(is_away);
        soon(leader.handle().metadata_where(|it| it.is_store_away == is_away)).await.unwrap();
    }
    outlasting.is_weak.send_replace(false);

    admin.create_topic(NewTopic::explicit("later", [[2, 1]])).await.unwrap();
    assert_eq!(offer(&mut leader).await.replica().partition.topic.as_str(), "later");
    assert_eq!(state_where(&leader, |_| true).await, before);
}

#[tokio::test]
async fn a_leader_that_alone_is_cut_off_stops_once_a_peer_knows_that_it_is_gone() {
    let lab = Lab::new().await;
    let line = Line::to(&lab.store);
    let probing = settings(&[("hang.detection.timeout.ms", "500")]);
    let mut node = join(broker(&line.cluster(), 1).settings(probing)).await;
    let _other = join(lab.broker(2)).await;
    lab.create([1, 2], &[]).await;
    let leadership = offer(&mut node).await.ready(0);

    line.is_cut.send_replace(true);
    soon(node.handle().metadata_where(|it| it.is_store_away)).await.unwrap();
    assert!(leadership.is_current());
    lab.expire(1).await;
    soon(leadership.ended()).await;
    assert!(!node.handle().is_ready());
}

#[tokio::test]
async fn a_sole_replica_whose_session_ends_leads_again_under_a_later_epoch() {
    let lab = Lab::new().await;
    let [mut node] = lab.replicas(&[]).await;
    let before = offer(&mut node).await.ready(0);
    lab.expire(1).await;
    crate::support::report_log(&mut node, None, 0).await;
    assert!(offer(&mut node).await.epoch() > before.epoch());
    assert!(!before.is_current());
}

#[tokio::test]
async fn a_node_waits_for_a_store_that_is_down_at_its_start() {
    let lab = Lab::new().await;
    let line = Line::to(&lab.store);
    line.is_cut.send_replace(true);
    let node = broker(&line.cluster(), 1).start().unwrap();
    lab.create([1], &[]).await;
    assert!(!node.handle().is_ready());

    line.is_cut.send_replace(false);
    state_where(&node, |state| state.leader == Some(BrokerId(1))).await;
}

#[test]
fn a_service_that_blocks_its_whole_runtime_stalls_neither_controller_nor_session() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let line = Line::to(&MemoryStore::new());
    // Nothing drives this runtime once the node has joined, and nobody takes its changes.
    let blocked = runtime();
    let node =
        blocked.block_on(async { join(line.cluster().node(1).settings(settings(&[]))).await });

    runtime().block_on(async {
        let admin = cluster::Admin::new([node.handle().endpoint().clone()]);
        admin.create_topic(NewTopic::new(TOPIC)).await.unwrap();
        state_where(&node, |state| state.leader == Some(BrokerId(1))).await;
        soon(line.renewed.subscribe().changed()).await.unwrap();
    });
}

#[tokio::test]
async fn a_handler_that_panics_costs_only_its_replica() {
    let cluster = Cluster::connect("memory://").await.unwrap();
    let mut controller = join(broker(&cluster, 1).roles(Roles::Both)).await;
    let mut other = join(broker(&cluster, 2)).await;
    let admin = cluster.admin().await.unwrap();
    admin.create_topic(NewTopic::explicit(TOPIC, [[1, 2]])).await.unwrap();

    let leadership = offer(&mut controller).await.ready(0);
    let handler = tokio::spawn(async move {
        let _permit = leadership.permit().unwrap();
        panic!("a bug in the service");
    });
    assert!(handler.await.is_err_and(|error| error.is_panic()));
    assert!(offer(&mut other).await.ready(0).is_current());
    assert!(controller.handle().is_ready());
}

#[tokio::test]
async fn a_selection_that_panics_is_overruled() {
    #[derive(Debug)]
    struct Broken;

    impl Selection for Broken {
        fn select(&self, _: &Ballot<'_>) -> BrokerId {
            panic!("a bug in the selection")
        }
    }

    let mut settings = settings(&[]);
    settings.set_selection(Broken);
    let lab = Lab::with(settings).await;
    let [first, _second, _third] = lab.replicas(&[]).await;
    lab.crash(first).await;
    let state = lab.state_where(|state| state.leader != Some(BrokerId(1))).await;
    assert_eq!((state.leader, state.controller_epoch.0), (Some(BrokerId(2)), 1));
}
