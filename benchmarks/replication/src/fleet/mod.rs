//! Nodes that come and go, as processes on a real etcd. Each is a candidate for controller too.

mod member;
mod tenure;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use cluster::{Admin, Cluster, Metadata, NewTopic, PartitionInfo};
use replication::Client;
use test_servers::{Etcd, PATIENCE, Process, Scratch, free_port};

pub(crate) use self::member::{Brief, Duty, Loads, serve};
use self::member::{OPENED, READY};
pub(crate) use self::tenure::Tenure;
use crate::Child;
use crate::regent::{TOPIC, until};
use crate::table::Table;

/// In place of ten minutes before a repair, and of five between two checks of the balance.
pub(crate) const SHORT_DELAY: Duration = Duration::from_secs(2);
pub(crate) const FACTOR: i16 = 3;

const LONGEST_UNREST: Duration = Duration::from_mins(3);
const LOOK_EVERY: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delays {
    Default,
    Short,
}

pub(crate) struct Fleet {
    pub(crate) cluster: Cluster,
    /// By number, which is the node's id unless it is given one.
    members: BTreeMap<i32, Member>,
    /// What the processes that have ended had printed.
    past_logs: Vec<(i32, String)>,
    duty: Duty,
    delays: Delays,
    store: String,
    _etcd: Etcd,
    folder: Scratch,
}

struct Member {
    process: Process,
    ports: [u16; 2],
}

impl Fleet {
    /// Returns once the members from 1 to `count` are ready.
    pub(crate) async fn start(count: i32, duty: Duty, delays: Delays) -> Result<Self> {
        let (etcd, folder) = (Etcd::start()?, Scratch::new()?);
        let store = format!("etcd://{}/bench", etcd.address());
        let (cluster, (members, past_logs)) = (Cluster::connect(&store).await?, Default::default());
        let mut fleet =
            Self { cluster, members, past_logs, duty, delays, store, _etcd: etcd, folder };
        fleet.add(1..=count).await?;
        Ok(fleet)
    }

    pub(crate) fn numbers(&self) -> Vec<i32> {
        self.members.keys().copied().collect()
    }

    /// Starts these at once, and returns when all are ready.
    pub(crate) async fn add(&mut self, numbers: impl IntoIterator<Item = i32>) -> Result<()> {
        for number in numbers {
            self.spawn(number, [free_port()?, free_port()?])?;
        }
        self.await_ready().await
    }

    /// Shuts these down in order, all at once. This blocks until they have ended.
    pub(crate) fn stop(&mut self, numbers: &[i32]) -> Result<()> {
        for number in numbers {
            let [_, stop_port] = self.members[number].ports;
            TcpStream::connect((Ipv4Addr::LOCALHOST, stop_port))?;
        }
        for &number in numbers {
            let mut process = self.take(number)?;
            let status = process.wait(2 * PATIENCE)?;
            ensure!(status.success(), "node {number} did not stop well:\n{}", process.log_tail());
            self.past_logs.push((number, process.log()));
        }
        Ok(())
    }

    /// Stops a member in order, and starts it again on the same folder and port.
    pub(crate) async fn restart(&mut self, number: i32) -> Result<()> {
        let ports = self.members[&number].ports;
        self.stop(&[number])?;
        self.spawn(number, ports)?;
        self.await_ready().await
    }

    pub(crate) fn kill(&mut self, number: i32) -> Result<()> {
        let mut process = self.take(number)?;
        process.kill()?;
        self.past_logs.push((number, process.log()));
        Ok(())
    }

    /// Creates a topic that Regent places, and returns once it is whole.
    pub(crate) async fn create(&self, admin: &Admin, shards: u16) -> Result<Client<Table>> {
        let all_are_known = async || Ok(admin.metadata().await?.nodes.len() == self.members.len());
        until("the controller to know every node", all_are_known).await?;
        admin.create_topic(NewTopic::spread(TOPIC, shards.into(), FACTOR).keyed()).await?;
        let client = Client::connect(&self.cluster, TOPIC).await?;
        let is_whole = async || Ok(admin.metadata().await?.partitions().all(is_whole));
        until("every shard to be in sync", is_whole).await?;
        Ok(client)
    }

    /// How many replicas the members have opened so far, by their own account.
    pub(crate) fn replicas_opened(&self) -> usize {
        self.logs().map(|(_, log)| log.matches(OPENED).count()).sum()
    }

    /// Every lease so far, by its holder's own account.
    pub(crate) fn tenures(&self) -> Result<Vec<Tenure>> {
        let of_each = self.logs().map(|(number, log)| Tenure::all_in(number, &log));
        Ok(of_each.collect::<Result<Vec<_>>>()?.concat())
    }

    fn logs(&self) -> impl Iterator<Item = (i32, String)> {
        let running = self.members.iter().map(|(&number, it)| (number, it.process.log()));
        self.past_logs.iter().cloned().chain(running)
    }

    fn spawn(&mut self, number: i32, ports: [u16; 2]) -> Result<()> {
        let [port, stop_port] = ports;
        let brief = Brief {
            store: self.store.clone(),
            number,
            port,
            stop_port,
            folder: self.folder.path().join(number.to_string()),
            has_short_delays: self.delays == Delays::Short,
            duty: self.duty.clone(),
        };
        self.members.insert(number, Member { process: Child::Member(brief).spawn()?, ports });
        Ok(())
    }

    async fn await_ready(&self) -> Result<()> {
        for Member { process, .. } in self.members.values() {
            let ready = until("a node to be ready", async || Ok(process.log().contains(READY)));
            ready.await.with_context(|| process.log_tail())?;
        }
        Ok(())
    }

    fn take(&mut self, number: i32) -> Result<Process> {
        Ok(self.members.remove(&number).context("that node does not run")?.process)
    }
}

/// Whether it is not moving, has every replica in sync, and is led by its preferred one.
pub(crate) fn is_whole(shard: &PartitionInfo) -> bool {
    !shard.assignment.is_moving()
        && shard.isr.len() == shard.assignment.replicas().len()
        && shard.leader == Some(shard.assignment.preferred())
}

/// How many shards have had any change of replicas, ISR or leader, even one that was undone.
pub(crate) fn changed_between(before: &Metadata, after: &Metadata) -> usize {
    before.partitions().zip(after.partitions()).filter(|(was, is)| was != is).count()
}

/// Waits until every shard is whole, and none has changed for `quiet`. Also says when the last did.
pub(crate) async fn rest(admin: &Admin, quiet: Duration) -> Result<(Metadata, Instant)> {
    let (began, mut last) = (Instant::now(), admin.metadata().await?);
    let mut changed_at = began;
    while changed_at.elapsed() < quiet {
        if began.elapsed() > LONGEST_UNREST {
            let (odd, status) =
                (last.partitions().find(|it| !is_whole(it)), admin.autopilot().await?);
            bail!("the cluster does not come to rest; not whole: {odd:?}; {status:?}");
        }
        tokio::time::sleep(LOOK_EVERY).await;
        let present = admin.metadata().await?;
        if changed_between(&last, &present) > 0 || !present.partitions().all(is_whole) {
            changed_at = Instant::now();
        }
        last = present;
    }
    Ok((last, changed_at))
}
