//! Doing a fault to a cluster, and undoing it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use std::{mem, thread};

use anyhow::{Context, Result, bail, ensure};
use integration_tests::{Cluster, Id, Kind, Store, Tree};
use test_servers::{ENSEMBLE_SIZE, Proxy, eventually};

use crate::disk::Disk;
use crate::history::History;
use crate::plan::{
    Break, Fault, Halt, Handover, Harm, NODES, PAIR_PARTITION, SURVIVOR, TOPIC, Victim,
};
use crate::quota;
use crate::saved::Saved;

/// How long a node outlives its disk in a power cut. It syncs what it writes at once, so a plain
/// kill would seldom find anything unsynced.
const DYING_TIME: Duration = Duration::from_millis(300);

/// What is broken at present, and the means to break more.
pub(crate) struct Damage {
    links: BTreeMap<Id, Links>,
    disks: BTreeMap<Id, Disk>,
    /// A node that has ended in any way counts as killed.
    halted_nodes: BTreeMap<Id, Halt>,
    /// Those that were sent SIGTERM, and whose exit has yet to be checked.
    stopping_nodes: BTreeSet<Id>,
    halted_members: BTreeMap<usize, Halt>,
    /// Whether PostgreSQL has a new primary, which the other servers do not follow yet.
    is_promoted: bool,
    quota_is_full: bool,
    saved_store: Option<Saved>,
}

struct Links {
    to_store: Vec<Proxy>,
    to_port: Proxy,
}

/// What a fault did, or `None` if earlier damage left it nothing to do.
type Effect = Option<String>;

impl Damage {
    /// Puts proxies around each node and watches its syncs, before any has started.
    pub(crate) fn prepare(cluster: &mut Cluster) -> Result<Self> {
        let (mut links, mut disks) = (BTreeMap::new(), BTreeMap::new());
        for id in NODES {
            let (to_store, to_port) = (cluster.proxy_members(id)?, cluster.proxy_port(id)?);
            links.insert(id, Links { to_store, to_port });
            let disk = Disk::create(&cluster.disk(id).context("the nodes have no disks")?)?;
            cluster.set_variables(id, disk.variables())?;
            disks.insert(id, disk);
        }
        Ok(Self {
            links,
            disks,
            halted_nodes: BTreeMap::new(),
            stopping_nodes: BTreeSet::new(),
            halted_members: BTreeMap::new(),
            is_promoted: false,
            quota_is_full: false,
            saved_store: None,
        })
    }

    pub(crate) fn store_serves(&self, store: &Store) -> bool {
        match store.kind() {
            Kind::Etcd | Kind::ZooKeeper => self.running_members().count() > ENSEMBLE_SIZE / 2,
            Kind::Postgres => !self.halted_members.contains_key(&store.contact()),
        }
    }

    pub(crate) fn inflict(
        &mut self,
        fault: Fault,
        cluster: &mut Cluster,
        history: &mut History,
    ) -> Result<Effect> {
        match fault {
            Fault::Node(halt, victim) => match identify(victim, history.latest()) {
                Some(id) => self.halt_node(cluster, id, halt),
                None => Ok(None),
            },
            Fault::Wake(id) => {
                let halt = self.halted_nodes.remove(&id);
                ensure!(halt == Some(Halt::Pause), "node {id} is not paused");
                cluster.resume(id)?;
                Ok(Some(format!("Resume node {id}")))
            }
            Fault::StoreLinks(how, victim) => Ok(identify(victim, history.latest()).map(|id| {
                self.links[&id].to_store.iter().for_each(|link| sever(link, how));
                format!("{how:?} from node {id} to the store")
            })),
            Fault::Port(how, victim) => Ok(identify(victim, history.latest()).map(|id| {
                sever(&self.links[&id].to_port, how);
                format!("{how:?} at the port of node {id}")
            })),
            Fault::PowerCut(victim) => match identify(victim, history.latest()) {
                Some(id) => self.cut_power(cluster, id),
                None => Ok(None),
            },
            Fault::Terminate(id) => {
                cluster.terminate(id)?;
                self.halted_nodes.insert(id, Halt::Kill);
                self.stopping_nodes.insert(id);
                Ok(Some(format!("SIGTERM to node {id}")))
            }
            Fault::KillAll => {
                let ids = self.running_nodes();
                self.kill_together(cluster, &ids)?;
                Ok(Some(format!("Kill nodes {ids:?}")))
            }
            Fault::Start(id) => self.start_node(cluster, id),
            Fault::CopyFolder(id) => {
                cluster.pause(id)?;
                self.disks[&id].take_copy()?;
                cluster.resume(id)?;
                Ok(Some(format!("copied the log folder of node {id}")))
            }
            Fault::Crash(harm, id) => self.crash(cluster, harm, id),
            Fault::SaveStore(how) => {
                self.saved_store = Some(Saved::take(how, &mut cluster.store, history)?);
                Ok(Some("saved the store".to_owned()))
            }
            Fault::LoseStore => self.lose_store(cluster, history),
            _ if !self.store_serves(&cluster.store) => Ok(None),
            Fault::StoreLeader(halt) => {
                let leader = self.await_store_leader(cluster)?;
                self.halt_members(cluster, &[leader], halt)
            }
            Fault::StoreFollower(halt) => {
                let followers = self.store_followers(cluster)?;
                match followers.first() {
                    Some(&follower) => self.halt_members(cluster, &[follower], halt),
                    None => Ok(None),
                }
            }
            Fault::Promotion(how) => self.promote(cluster, how),
            Fault::Quorum(halt) => {
                let all_but_one: Vec<_> = self.running_members().skip(1).collect();
                self.halt_members(cluster, &all_but_one, halt)
            }
            Fault::Compaction | Fault::FullQuota if self.quota_is_full => Ok(None),
            Fault::Compaction => {
                let revision = quota::compact(&cluster.store, history)?;
                Ok(Some(format!("compacted up to revision {revision}")))
            }
            Fault::FullQuota => {
                self.quota_is_full = true;
                quota::fill(&cluster.store)?;
                Ok(Some("etcd is out of space".to_owned()))
            }
        }
    }

    /// Undoes everything. Killed nodes start last, as a new process waits only so long for the
    /// store to drop the old one's registration. Each election in the store renews that.
    pub(crate) fn heal(&mut self, cluster: &mut Cluster, history: &mut History) -> Result<()> {
        for Links { to_store, to_port } in self.links.values() {
            to_store.iter().chain([to_port]).for_each(Proxy::heal);
        }
        let halted_nodes = mem::take(&mut self.halted_nodes);
        let nodes = |how| halted_nodes.iter().filter(move |it| *it.1 == how).map(|it| *it.0);
        nodes(Halt::Pause).try_for_each(|id| cluster.resume(id))?;

        let store_may_elect = !self.halted_members.is_empty() || self.quota_is_full;
        self.revive_members(&mut cluster.store)?;
        if mem::take(&mut self.quota_is_full) {
            quota::recover(&cluster.store, history)?;
        }
        for index in 0..ENSEMBLE_SIZE {
            cluster.store.member(index)?.await_service()?;
        }
        self.await_stopping_nodes(cluster)?;
        if store_may_elect {
            nodes(Halt::Kill).try_for_each(|id| cluster.await_departure(id))?;
        }
        nodes(Halt::Kill).try_for_each(|id| cluster.spawn(id))
    }

    fn revive_members(&mut self, store: &mut Store) -> Result<()> {
        let is_promoted = mem::take(&mut self.is_promoted);
        for (index, halt) in mem::take(&mut self.halted_members) {
            match halt {
                // On its own data, the old primary would be a second one.
                _ if is_promoted && index != store.contact() => {}
                Halt::Kill => store.member(index)?.respawn()?,
                Halt::Pause => store.member(index)?.resume()?,
            }
        }
        if is_promoted { store.rebuild_standbys() } else { Ok(()) }
    }

    /// The standby that is passed over goes on serving reads of the old primary's data.
    fn promote(&mut self, cluster: &mut Cluster, how: Handover) -> Result<Effect> {
        // A shutdown would wait for a paused standby.
        if !self.halted_members.is_empty() {
            return Ok(None);
        }
        let primary = cluster.store.contact();
        let heir = (primary + 1) % ENSEMBLE_SIZE;
        match how {
            Handover::Orderly => cluster.store.switch_over(heir)?,
            Handover::Crash => cluster.store.fail_over(heir)?,
        }
        self.note_deposed(primary);
        Ok(Some(format!("member {heir} is the primary in place of {primary}")))
    }

    fn note_deposed(&mut self, primary: usize) {
        self.halted_members.insert(primary, Halt::Kill);
        self.is_promoted = true;
    }

    fn halt_node(&mut self, cluster: &mut Cluster, id: Id, halt: Halt) -> Result<Effect> {
        if self.halted_nodes.contains_key(&id) {
            return Ok(None);
        }
        // This must come first, or a node that had died by itself would pass for a victim.
        cluster.check_running()?;
        let halt = if id == SURVIVOR { Halt::Pause } else { halt };
        match halt {
            Halt::Kill => cluster.kill(id)?,
            Halt::Pause => cluster.pause(id)?,
        }
        self.halted_nodes.insert(id, halt);
        Ok(Some(format!("{halt:?} node {id}")))
    }

    fn cut_power(&mut self, cluster: &mut Cluster, id: Id) -> Result<Effect> {
        if id == SURVIVOR || self.halted_nodes.contains_key(&id) {
            return Ok(None);
        }
        self.disks[&id].switch_off()?;
        thread::sleep(DYING_TIME);
        self.kill_together(cluster, &[id])?;
        let bytes = self.disks[&id].drop_unsynced()?;
        Ok(Some(format!("node {id} lost {bytes} unsynced bytes")))
    }

    fn crash(&mut self, cluster: &mut Cluster, harm: Harm, id: Id) -> Result<Effect> {
        // Otherwise the harmed node might hold the only copy of a record.
        let tree = cluster.await_health()?;
        let ids: Vec<_> = NODES.into_iter().filter(|&id| id != SURVIVOR).collect();
        self.kill_together(cluster, &ids)?;
        let (disk, replica) =
            (&self.disks[&id], format!("{}-{PAIR_PARTITION}", tree.topic_id(TOPIC)?));
        let effect = match harm {
            Harm::PutCopyBack => {
                disk.put_copy_back()?;
                "has its older folder back".to_owned()
            }
            Harm::Shorten { percent } => {
                format!("lost {} bytes of {replica}", disk.shorten(&replica, percent)?)
            }
            Harm::DeleteReplica => {
                disk.delete(&replica)?;
                format!("lost {replica}")
            }
        };
        // With no old session to wait for, the order of the starts is that of the returns.
        ids.iter().try_for_each(|&id| cluster.await_departure(id))?;
        Ok(Some(format!("Kill nodes {ids:?}; node {id} {effect}")))
    }

    fn lose_store(&mut self, cluster: &mut Cluster, history: &mut History) -> Result<Effect> {
        let saved = self.saved_store.take().context("the store was not saved")?;
        self.await_stopping_nodes(cluster)?;
        cluster.check_running()?;
        if let Saved::Standby(_) = saved {
            self.note_deposed(cluster.store.contact());
        }
        let exited = saved.go_back(cluster, history, self.running_nodes())?;
        self.halted_nodes.extend(exited.iter().map(|&id| (id, Halt::Kill)));
        Ok(Some(format!("the store is as it was saved; nodes {exited:?} exited")))
    }

    /// All are paused first, so that none goes on without another.
    fn kill_together(&mut self, cluster: &mut Cluster, ids: &[Id]) -> Result<()> {
        cluster.check_running()?;
        ids.iter().try_for_each(|&id| cluster.pause(id))?;
        ids.iter().try_for_each(|&id| cluster.kill(id))?;
        self.halted_nodes.extend(ids.iter().map(|&id| (id, Halt::Kill)));
        Ok(())
    }

    fn start_node(&mut self, cluster: &mut Cluster, id: Id) -> Result<Effect> {
        ensure!(self.halted_nodes.remove(&id) == Some(Halt::Kill), "node {id} has not ended");
        self.await_stopping_nodes(cluster)?;
        cluster.await_departure(id)?;
        cluster.start(&[id])?;
        Ok(Some(format!("node {id} has registered")))
    }

    fn await_stopping_nodes(&mut self, cluster: &mut Cluster) -> Result<()> {
        mem::take(&mut self.stopping_nodes).into_iter().try_for_each(|id| cluster.await_exit(id))
    }

    fn running_nodes(&self) -> Vec<Id> {
        NODES.into_iter().filter(|id| !self.halted_nodes.contains_key(id)).collect()
    }

    fn halt_members(
        &mut self,
        cluster: &mut Cluster,
        indexes: &[usize],
        halt: Halt,
    ) -> Result<Effect> {
        for &index in indexes {
            let member = cluster.store.member(index)?;
            match halt {
                Halt::Kill => member.kill()?,
                Halt::Pause => member.pause()?,
            }
            self.halted_members.insert(index, halt);
        }
        if cluster.store.kind() != Kind::Postgres {
            cluster.store.talk_to(self.running_members().next().context("no member runs")?);
        }
        Ok(Some(format!("{halt:?} members {indexes:?}")))
    }

    fn running_members(&self) -> impl Iterator<Item = usize> {
        (0..ENSEMBLE_SIZE).filter(|index| !self.halted_members.contains_key(index))
    }

    fn await_store_leader(&self, cluster: &mut Cluster) -> Result<usize> {
        eventually("the store to have a leader", || {
            for index in self.running_members() {
                if cluster.store.member(index)?.is_leader()? {
                    return Ok(index);
                }
            }
            bail!("no running member leads")
        })
    }

    fn store_followers(&self, cluster: &mut Cluster) -> Result<Vec<usize>> {
        let leader = self.await_store_leader(cluster)?;
        Ok(self.running_members().filter(|&index| index != leader).collect())
    }
}

/// The node that holds a role, if any does.
fn identify(victim: Victim, tree: &Tree) -> Option<Id> {
    let id = match victim {
        Victim::Controller => tree.controller().ok()?,
        Victim::LeaderOf(partition) => tree.state((TOPIC, partition)).ok()?.leader,
        Victim::Node(id) => id,
    };
    NODES.contains(&id).then_some(id)
}

fn sever(link: &Proxy, how: Break) {
    match how {
        Break::Cut => link.cut(),
        Break::BlackHole => link.black_hole(),
        Break::HoldReplies => link.hold_replies(),
    }
}
