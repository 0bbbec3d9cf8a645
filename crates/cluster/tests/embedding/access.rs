//! Nodes with TLS, and who may ask them what.

use std::net::TcpListener;
use std::sync::Arc;

use cluster::wire::messages::*;
use cluster::wire::{Api, CodecError, Incoming, Reply, Request, Service};
use cluster::{
    Access, BrokerId, Cluster, ConfigEdit, ElectionType, Error, ErrorCode, NewTopic, Node,
    Plaintext, Roles, Tls, Transport,
};
use coord_api::Store;
use coord_memory::MemoryStore;
use test_servers::{Authority, Certificate};
use znodes::{Key, Registration};

use crate::support::{PATIENCE, TOPIC, broker, join, partition, settings, soon, state_where};

const ON_CLUSTER: ErrorCode = ErrorCode::CLUSTER_AUTHORIZATION_FAILED;
const ON_TOPIC: ErrorCode = ErrorCode::TOPIC_AUTHORIZATION_FAILED;

/// Answers each Fetch with nothing.
struct Data;

impl Service for Data {
    fn apis(&self) -> Vec<Api> {
        vec![Api::of::<FetchRequest>(), Api::of::<AllocateProducerIdsRequest>()]
    }

    async fn handle(&self, incoming: Incoming) -> Result<Reply, CodecError> {
        Ok(incoming.reply(&FetchResponse::default()))
    }
}

/// A controller and two brokers, which have the topic. `alice` is an admin.
struct Secured {
    authority: Authority,
    store: MemoryStore,
    controller: Node,
    brokers: [Node; 2],
}

fn transport(authority: &Authority, own: &Certificate) -> Transport {
    let tls = Tls::new().trusting(authority.certificate()).presenting(&own.certificate, &own.key);
    tls.admitting_anonymous().load().unwrap()
}

fn view(store: &MemoryStore, authority: &Authority, name: &str) -> Cluster {
    let transport = transport(authority, &authority.issue(name).unwrap());
    Cluster::over(Arc::new(store.clone())).with_transport(transport)
}

impl Secured {
    async fn start() -> Self {
        let (authority, store) = (Authority::new().unwrap(), MemoryStore::new());
        let (first, rest) = (view(&store, &authority, "first"), view(&store, &authority, "rest"));
        let listing = |other| Access::new().node(other).admin("alice");
        let controller = first.node(0).roles(Roles::Controller).settings(settings(&[]));
        let controller = join(controller.access(listing("rest"))).await;
        let broker = |id| join(broker(&rest, id).access(listing("first")).serve(Data));
        let brokers = [broker(1).await, broker(2).await];
        let secured = Self { authority, store, controller, brokers };
        let admin = secured.seen_by("alice").admin().await.unwrap().with_timeout(PATIENCE);
        admin.create_topic(NewTopic::explicit(TOPIC, [[1, 2]])).await.unwrap();
        state_where(&secured.brokers[0], |it| it.leader == Some(BrokerId(1))).await;
        secured
    }

    fn seen_by(&self, name: &str) -> Cluster {
        view(&self.store, &self.authority, name)
    }

    /// The response of broker 1, which is not the controller.
    async fn ask<R: Request>(&self, name: &str, request: R, version: i16) -> R::Response {
        let address = self.brokers[0].handle().endpoint().to_string();
        let transport = self.seen_by(name).transport().clone();
        let mut connection = transport.connect(&address, "regent-node", PATIENCE).await.unwrap();
        connection.call(&request, version).await.unwrap()
    }
}

fn fetch(replica_id: i32) -> FetchRequest {
    let partitions = vec![FetchPartition::default()];
    let topics = vec![FetchTopic { topic: TOPIC.into(), partitions, ..Default::default() }];
    FetchRequest { replica_id, topics, ..Default::default() }
}

#[tokio::test]
async fn nodes_register_as_ssl_and_hand_over_and_notice_a_crash() {
    let Secured { store, controller, brokers: [first, second], authority: _kept } =
        Secured::start().await;
    let session = store.connect(PATIENCE).await.unwrap();
    let registered = session.read(&[Key::Broker(BrokerId(1)).select()]).await.unwrap();
    assert!(Registration::parse(&registered[0].data).unwrap().has_tls);

    assert!(first.leave(PATIENCE).await);
    state_where(&controller, |it| it.leader == Some(BrokerId(2))).await;
    // Its session would last for an hour.
    drop(second);
    soon(controller.handle().metadata_where(|it| it.node(BrokerId(2)).is_none())).await.unwrap();
}

#[tokio::test]
async fn only_a_node_may_give_orders_or_replicate() {
    let secured = Secured::start().await;
    for name in ["alice", "guest"] {
        let codes = [
            secured.ask(name, LeaderAndIsrRequest::default(), 7).await.error_code,
            secured.ask(name, UpdateMetadataRequest::default(), 8).await.error_code,
            secured.ask(name, StopReplicaRequest::default(), 4).await.error_code,
            secured.ask(name, ControlledShutdownRequest::default(), 0).await.error_code,
            secured.ask(name, AlterPartitionRequest::default(), 3).await.error_code,
            secured.ask(name, AllocateProducerIdsRequest::default(), 0).await.error_code,
        ];
        assert_eq!(codes, [ON_CLUSTER; 6], "{name}");
        for version in [4, 12] {
            let as_follower = secured.ask(name, fetch(0), version).await;
            assert_eq!(as_follower.responses[0].partitions[0].error_code, ON_TOPIC);
            assert_eq!(secured.ask(name, fetch(-1), version).await, FetchResponse::default());
        }
    }
    for name in ["first", "rest"] {
        assert_eq!(secured.ask(name, fetch(2), 12).await, FetchResponse::default());
        let order = secured.ask(name, StopReplicaRequest::default(), 4).await;
        assert_ne!(order.error_code, ON_CLUSTER);
    }
}

#[tokio::test]
async fn a_client_may_look_but_not_change() {
    let secured = Secured::start().await;
    let anonymous = Tls::new().trusting(secured.authority.certificate()).load().unwrap();
    let anonymous = secured.seen_by("unused").with_transport(anonymous);
    for cluster in [secured.seen_by("guest"), anonymous] {
        let admin = cluster.admin().await.unwrap().with_timeout(PATIENCE);
        let target = cluster::Assignment::new([BrokerId(2)]).unwrap();
        let edit = [("min.insync.replicas", ConfigEdit::Set("2".into()))];
        for (refusal, code) in [
            (admin.create_topic(NewTopic::new("new")).await.unwrap_err(), ON_TOPIC),
            (admin.delete_topic(TOPIC).await.unwrap_err(), ON_TOPIC),
            (admin.add_partitions(TOPIC, 2).await.unwrap_err(), ON_TOPIC),
            (admin.alter_topic_config(TOPIC, edit).await.unwrap_err(), ON_TOPIC),
            (admin.reassign([(partition(), target)]).await.unwrap_err(), ON_CLUSTER),
            (admin.elect_all(ElectionType::Unclean).await.unwrap_err(), ON_CLUSTER),
            (admin.undrain(BrokerId(1)).await.unwrap_err(), ON_CLUSTER),
            (admin.explain(partition()).await.unwrap_err(), ON_CLUSTER),
        ] {
            assert_eq!((refusal.code(), refusal.outcome_unknown()), (code, false), "{refusal}");
            assert!(refusal.to_string().ends_with("which only an admin may"), "{refusal}");
        }

        let metadata = admin.metadata().await.unwrap();
        assert_eq!((metadata.controller, metadata.partitions().count()), (Some(BrokerId(0)), 1));
        assert_eq!(admin.balancing().await.unwrap().plan, None);
        assert!(admin.list_reassignments().await.unwrap().is_empty());
        let routes = cluster.router().await.unwrap().topic(TOPIC).await.unwrap();
        assert_eq!(routes.partitions(), 1);
    }
}

#[tokio::test]
async fn a_node_passes_on_only_what_the_sender_may_ask() {
    let secured = Secured::start().await;
    let (name, value) = ("min.insync.replicas", Some("2".to_owned()));
    let resource = AlterConfigsResource {
        resource_type: 2,
        resource_name: TOPIC.into(),
        configs: vec![AlterableConfig { name: name.into(), value, ..Default::default() }],
        ..Default::default()
    };
    let change = AlterConfigsRequest { resources: vec![resource], ..Default::default() };
    let asked = DescribeConfigsResource {
        resource_type: 2,
        resource_name: TOPIC.into(),
        configuration_keys: Some(vec![name.into()]),
        ..Default::default()
    };
    let look = DescribeConfigsRequest { resources: vec![asked], ..Default::default() };
    for (sender, code, value) in [("guest", ON_TOPIC, "1"), ("alice", ErrorCode::NONE, "2")] {
        assert_eq!(secured.ask(sender, change.clone(), 0).await.responses[0].error_code, code);
        let seen = secured.ask("guest", look.clone(), 4).await;
        assert_eq!(seen.results[0].configs[0].value.as_deref(), Some(value));
    }
}

#[tokio::test]
async fn metadata_creates_no_topic_and_tells_each_its_own_operations() {
    let secured = Secured::start().await;
    let named = |name: &str| MetadataRequestTopic { name: Some(name.into()), ..Default::default() };
    let request = MetadataRequest {
        topics: Some(vec![named(TOPIC), named("new")]),
        allow_auto_topic_creation: true,
        include_cluster_authorized_operations: true,
        include_topic_authorized_operations: true,
        ..Default::default()
    };
    let bits = |codes: &[i32]| codes.iter().map(|code| 1 << code).sum::<i32>();
    for (name, on_cluster, on_topic) in [
        ("guest", bits(&[8, 10, 12]), bits(&[3, 4, 8, 10])),
        ("alice", bits(&[5, 7, 8, 10, 11, 12]), bits(&[3, 4, 5, 6, 7, 8, 10, 11])),
    ] {
        let response = secured.ask(name, request.clone(), 8).await;
        let topic = |name| response.topics.iter().find(|it| it.name.as_deref() == Some(name));
        assert_eq!(response.cluster_authorized_operations, on_cluster);
        assert_eq!(topic(TOPIC).unwrap().topic_authorized_operations, on_topic);
        assert_eq!(topic("new").unwrap().error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    }
}

#[tokio::test]
async fn a_node_that_others_would_refuse_does_not_start() {
    let (authority, other) = (Authority::new().unwrap(), Authority::new().unwrap());
    let cluster = Cluster::connect("memory://").await.unwrap();
    let holding = |own: anyhow::Result<Certificate>| {
        cluster.clone().with_transport(transport(&authority, &own.unwrap())).node(1)
    };
    let without_own = Tls::new().trusting(authority.certificate()).load().unwrap();
    for (builder, words) in [
        (holding(other.issue("node")), "not signed by a trusted authority"),
        (holding(authority.issue_expired("node")), "has expired"),
        (holding(authority.issue_for("node", &["localhost"])), "not for the host 127.0.0.1"),
        (cluster.clone().with_transport(without_own).node(1), "a certificate and a key"),
        (cluster.node(1).access(Access::new().admin("alice")), "turn TLS on"),
    ] {
        let error = builder.start().unwrap_err();
        assert!(matches!(&error, Error::Invalid(cause) if cause.contains(words)), "{error}");
    }
}

/// The port is taken, so nothing ever listens beyond loopback.
#[tokio::test]
async fn plaintext_beyond_loopback_must_be_allowed() {
    let cluster = Cluster::connect("memory://").await.unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let node = || {
        let node = cluster.node(1).listen(format!("0.0.0.0:{port}"));
        node.advertise_listener(format!("127.0.0.1:{port}"))
    };
    assert!(matches!(node().start(), Err(Error::Exposed(_))));
    assert!(matches!(node().plaintext(Plaintext::Anywhere).start(), Err(Error::Listen { .. })));
}
