//! Kafka's JVMs, set up for ZooKeeper or for KRaft.

use std::path::Path;

use anyhow::{Result, ensure};
use test_servers::{Broker, Kafka, Tuning, free_port, stdout_of};

use super::log::{self, Sign};
use crate::figures::Size;
use crate::stopwatch::{Stamp, poll};
use crate::tail::Tail;

const KRAFT_RELEASE: &str = "4.4.0";
const LOGGING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/java/log4j.properties");
const CLUSTER_ID: &str = "cmVnZW50LWJlbmNobWFyaw";
const QUORUM: i32 = 3;
const FIRST_CONTROLLER_ID: i32 = 100;

/// But for the first, these put Kafka's defaults back where the tests' brokers are more frugal.
const COMMON: [(&str, &str); 6] = [
    ("auto.leader.rebalance.enable", "false"),
    ("zookeeper.session.timeout.ms", "18000"),
    ("num.network.threads", "3"),
    ("num.io.threads", "8"),
    ("background.threads", "10"),
    ("log.index.size.max.bytes", "10485760"),
];
/// For runs in which only the reaction is compared.
const SHORT_SESSIONS: [(&str, &str); 3] = [
    ("zookeeper.session.timeout.ms", "3000"),
    ("broker.session.timeout.ms", "3000"),
    ("broker.heartbeat.interval.ms", "250"),
];

#[derive(Debug)]
pub(super) struct Node {
    pub(super) id: i32,
    pub(super) is_broker: bool,
    /// Whether it runs, unpaused.
    pub(super) is_live: bool,
    pub(super) jvm: Broker,
    tail: Tail,
}

impl Node {
    fn new(kafka: &Kafka, size: Size, id: i32) -> Result<Self> {
        let short = if size.is_all_in_one() { &[][..] } else { &SHORT_SESSIONS };
        let jvm = kafka.broker(id, &[&COMMON, short].concat())?;
        let is_broker = id < FIRST_CONTROLLER_ID;
        Ok(Self { id, is_broker, is_live: false, jvm, tail: Tail::default() })
    }

    /// Wakes it, or starts it without waiting.
    pub(super) fn revive(&mut self) -> Result<()> {
        self.is_live = true;
        if self.jvm.is_running()? {
            return self.jvm.process()?.resume();
        }
        self.tail = Tail::default();
        self.jvm.spawn()
    }

    /// A dozen JVMs that start together need longer than a test would wait.
    pub(super) fn await_service(&mut self) -> Result<()> {
        let (process, mut tail) = (self.jvm.process()?, Tail::default());
        let signs = [&format!("[KafkaServer id={}] started", self.id), "Kafka Server started"];
        poll("Kafka to start", || {
            ensure!(process.exit_status()?.is_none(), "Kafka ended: {}", process.log_tail());
            let news = tail.news(process)?;
            Ok(signs.iter().any(|sign| news.contains(sign)).then_some(()))
        })
    }

    /// What it has logged since the last call.
    pub(super) fn signs(&mut self) -> Result<Vec<(Stamp, Sign)>> {
        let news = self.tail.news(self.jvm.process()?)?;
        let now = Stamp::now();
        Ok(news.lines().filter_map(|line| log::read(line, self.id, now)).collect())
    }
}

fn release(version: &str) -> Result<Kafka> {
    Ok(Kafka::release(version)?.tuned(Tuning::Stock).logging_by(Path::new(LOGGING)))
}

pub(super) fn on_zookeeper(size: Size, connect: &str) -> Result<Vec<Node>> {
    let kafka = release(Kafka::ZOOKEEPER_RELEASE)?;
    let node = |id: replica_fsm::BrokerId| {
        let mut node = Node::new(&kafka, size, id.0)?;
        node.jvm.set("zookeeper.connect", connect)?;
        Ok(node)
    };
    size.broker_ids().map(node).collect()
}

/// The brokers, followed by three controllers unless the brokers are those too.
pub(super) fn on_kraft(size: Size) -> Result<Vec<Node>> {
    let kafka = release(KRAFT_RELEASE)?;
    let first_voter = if size.is_all_in_one() { 0 } else { FIRST_CONTROLLER_ID };
    let voters = (first_voter..first_voter + QUORUM)
        .map(|id| Ok((id, format!("127.0.0.1:{}", free_port()?))))
        .collect::<Result<Vec<_>>>()?;
    let quorum: Vec<_> = voters.iter().map(|(id, address)| format!("{id}@{address}")).collect();

    let node = |id| {
        let mut node = Node::new(&kafka, size, id)?;
        let as_broker =
            node.is_broker.then(|| ("broker", format!("PLAINTEXT://{}", node.jvm.address())));
        let voter = voters.iter().find(|(voter, _)| *voter == id);
        let as_voter = voter.map(|(_, address)| ("controller", format!("CONTROLLER://{address}")));
        let (roles, listeners): (Vec<_>, Vec<_>) = as_broker.into_iter().chain(as_voter).unzip();
        let settings = [
            ("node.id", id.to_string()),
            ("process.roles", roles.join(",")),
            ("listeners", listeners.join(",")),
            ("controller.listener.names", "CONTROLLER".to_owned()),
            ("controller.quorum.voters", quorum.join(",")),
        ];
        settings.iter().try_for_each(|(name, value)| node.jvm.set(name, value))?;
        let mut format = kafka.tool("kafka.tools.StorageTool")?;
        format.current_dir(node.jvm.home()).args([
            "format",
            "--cluster-id",
            CLUSTER_ID,
            "--config",
        ]);
        stdout_of(format.arg(node.jvm.properties()))?;
        Ok(node)
    };
    let controllers = voters.iter().map(|&(id, _)| id).filter(|&id| id >= FIRST_CONTROLLER_ID);
    size.broker_ids().map(|id| id.0).chain(controllers).map(node).collect()
}
