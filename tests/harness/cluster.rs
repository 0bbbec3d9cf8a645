//! Nodes as separate processes: starting them, and doing them harm.

use std::cell::RefCell;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use test_servers::{PATIENCE, Process, Proxy, Scratch, free_port};

use crate::program::regent_under;
use crate::store::Store;
use crate::{Clients, Id, Kind, SESSION_TIMEOUT_MS, SLOW_HANG_DETECTION, Tree, invariants};

pub struct Cluster {
    pub store: Store,
    nodes: BTreeMap<Id, Node>,
    settings: BTreeMap<&'static str, &'static str>,
    /// Options of the shell's `ulimit`.
    caps: &'static [&'static str],
    /// Another program than the one under test.
    program: Option<PathBuf>,
    /// Declared after the nodes, so that they are gone before their files are.
    disks: Option<Scratch>,
    last_read: RefCell<Tree>,
}

struct Node {
    address: String,
    advertised: Option<String>,
    store_url: String,
    flags: &'static [&'static str],
    variables: Vec<(OsString, OsString)>,
    /// Each process that it has been. The earlier ones are kept for their logs.
    lives: Vec<Process>,
    /// The indexes of the lives that had to fail, and so may log errors.
    failed_lives: BTreeSet<usize>,
    /// Whether it should be answering: started, and neither ended nor paused by the test.
    is_up: bool,
}

impl Cluster {
    /// A cluster that has no nodes yet.
    pub fn new(store: Store) -> Self {
        Self {
            store,
            nodes: BTreeMap::new(),
            settings: BTreeMap::from([
                ("session.timeout.ms", SESSION_TIMEOUT_MS),
                // Its first check comes after five seconds, which would race with the test.
                ("auto.leader.rebalance.enable", "false"),
            ]),
            caps: &[],
            program: None,
            disks: None,
            last_read: RefCell::default(),
        }
    }

    /// The same, with [`SLOW_HANG_DETECTION`].
    pub fn patient(store: Store) -> Self {
        let mut cluster = Self::new(store);
        cluster.settings.extend(SLOW_HANG_DETECTION);
        cluster
    }

    /// Runs `test` on a new, [patient](Self::patient) cluster. A failure prints the tree and the logs.
    pub fn run(kind: Kind, test: impl FnOnce(&mut Self) -> Result<()>) {
        let mut cluster = Self::patient(Store::shared(kind));
        if let Err(error) = test(&mut cluster).and_then(|()| cluster.check_nodes()) {
            panic!("{error:?}");
        }
    }

    /// Sets a setting for the nodes that start from now on.
    pub fn set(&mut self, name: &'static str, value: &'static str) {
        self.settings.insert(name, value);
    }

    /// Gives the nodes that start from now on sessions that no test outlasts.
    pub fn use_long_sessions(&mut self) {
        self.set("session.timeout.ms", "60000");
    }

    /// Has the nodes that start from now on run under `ulimit` with each of these options.
    pub fn cap(&mut self, options: &'static [&'static str]) {
        self.caps = options;
    }

    /// Has the nodes that start from now on run another program, or again the one under test.
    pub fn use_program(&mut self, program: Option<&Path>) {
        self.program = program.map(Path::to_owned);
    }

    /// Gives each node a `--log-dir`.
    pub fn use_disks(&mut self) -> Result<()> {
        self.disks = Some(Scratch::new()?);
        Ok(())
    }

    pub fn disk(&self, id: Id) -> Option<PathBuf> {
        self.disks.as_ref().map(|disks| disks.path().join(id.to_string()))
    }

    /// Has the nodes, which are down, start on another store from now on.
    pub fn move_to(&mut self, store: Store) {
        self.nodes.values_mut().for_each(|node| node.store_url = store.url());
        self.store = store;
    }

    /// Adds flags to each start of a node.
    pub fn set_flags(&mut self, id: Id, flags: &'static [&'static str]) -> Result<()> {
        self.node(id)?.flags = flags;
        Ok(())
    }

    /// Adds environment variables to each start of a node.
    pub fn set_variables(
        &mut self,
        id: Id,
        variables: Vec<(impl Into<OsString>, OsString)>,
    ) -> Result<()> {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value));
        self.node(id)?.variables = variables.collect();
        Ok(())
    }

    /// Puts a proxy between a node that has yet to start and the store.
    pub fn proxy_store(&mut self, id: Id) -> Result<Proxy> {
        let proxy = Proxy::start(self.store.address())?;
        self.node(id)?.store_url = self.store.url_through(proxy.address());
        Ok(proxy)
    }

    /// Puts a proxy between a node that has yet to start and each member of the store.
    pub fn proxy_members(&mut self, id: Id) -> Result<Vec<Proxy>> {
        let proxies =
            self.store.member_addresses().map(Proxy::start).collect::<Result<Vec<_>>>()?;
        let addresses: Vec<_> = proxies.iter().map(Proxy::address).collect();
        self.node(id)?.store_url = self.store.url_through(&addresses.join(","));
        Ok(proxies)
    }

    /// Has a node that has yet to start advertise a proxy in place of its own port.
    pub fn proxy_port(&mut self, id: Id) -> Result<Proxy> {
        let node = self.node(id)?;
        let proxy = Proxy::start(&node.address)?;
        node.advertised = Some(proxy.address().to_owned());
        Ok(proxy)
    }

    /// Has a node that has yet to start advertise `address` in place of its own.
    pub fn advertise(&mut self, id: Id, address: String) -> Result<()> {
        self.node(id)?.advertised = Some(address);
        Ok(())
    }

    /// Starts nodes one by one, each once the last has registered anew.
    pub fn start(&mut self, ids: &[Id]) -> Result<()> {
        for &id in ids {
            let former = self.tree()?.registration(id).ok();
            self.spawn(id)?;
            self.await_registration(id, former)?;
        }
        Ok(())
    }

    /// Starts a new cluster whose controller is the first of `ids`.
    pub fn form(&mut self, ids: &[Id]) -> Result<()> {
        let (first, others) = ids.split_at(1);
        self.start(first)?;
        self.await_controller(1)?;
        others.iter().try_for_each(|&id| self.spawn(id))?;
        others.iter().try_for_each(|&id| self.await_registration(id, None))?;
        self.await_agreement().map(drop)
    }

    /// Starts a node, and does not wait for it.
    pub fn spawn(&mut self, id: Id) -> Result<()> {
        let address = self.node(id)?.address.clone();
        let process = Process::spawn(&mut self.command(id, &address)?)?;
        let node = self.node(id)?;
        node.lives.push(process);
        node.is_up = true;
        Ok(())
    }

    /// The command that starts a node at `address`.
    pub fn command(&mut self, id: Id, address: &str) -> Result<Command> {
        let mut command = regent_under(self.program.as_deref(), self.caps);
        let node = self.node(id)?;
        command.args(["node", "--id", &id.to_string(), "--listen", address]);
        command.args(["--store", &node.store_url]).args(node.flags);
        command.envs(node.variables.clone());
        if let Some(advertised) = &node.advertised {
            command.args(["--advertise", advertised]);
        }
        // Partitions without records would follow the nodes that a test starts and stops.
        if self.disks.is_none() && self.program.is_none() {
            command.args(["--set", "auto.replica.repair.enable=false"]);
            command.args(["--set", "auto.replica.balance.enable=false"]);
        }
        for (name, value) in &self.settings {
            command.args(["--set", &format!("{name}={value}")]);
        }
        if let Some(disk) = self.disk(id) {
            command.arg("--log-dir").arg(disk);
        }
        Ok(command)
    }

    /// Sends SIGKILL. The node's registration stays until its session runs out.
    pub fn kill(&mut self, id: Id) -> Result<()> {
        self.take_down(id)?.kill()
    }

    /// Sends SIGSTOP.
    pub fn pause(&mut self, id: Id) -> Result<()> {
        self.take_down(id)?.pause()
    }

    /// Sends SIGCONT.
    pub fn resume(&mut self, id: Id) -> Result<()> {
        self.node(id)?.is_up = true;
        self.process(id)?.resume()
    }

    /// Sends SIGTERM.
    pub fn terminate(&mut self, id: Id) -> Result<()> {
        self.take_down(id)?.terminate()
    }

    /// Waits for a node to exit, which it must do with status 0.
    pub fn await_exit(&mut self, id: Id) -> Result<()> {
        let status = self.process(id)?.wait(PATIENCE)?;
        ensure!(status.success(), "node {id} ended with {status}");
        Ok(())
    }

    /// Waits for a node to give up by itself, which it must do with status 1.
    pub fn await_failure(&mut self, id: Id) -> Result<()> {
        let status = self.take_down(id)?.wait(PATIENCE)?;
        ensure!(status.code() == Some(1), "node {id} ended with {status}");
        let node = self.node(id)?;
        node.failed_lives.insert(node.lives.len() - 1);
        Ok(())
    }

    /// Takes a node out the quick way, for when it does not matter how it goes.
    pub fn stop(&mut self, id: Id) -> Result<()> {
        self.terminate(id)?;
        self.await_exit(id)?;
        self.await_departure(id)
    }

    /// All that a node has logged since it last started.
    pub fn log(&self, id: Id) -> String {
        self.nodes.get(&id).and_then(|node| node.lives.last()).map(Process::log).unwrap_or_default()
    }

    /// Writes what each node has logged in all its lives to a folder that outlasts the cluster.
    pub fn save_logs(&self) -> Result<PathBuf> {
        let folder = tempfile::Builder::new().prefix("regent-logs-").tempdir()?.keep();
        for (id, node) in &self.nodes {
            let log: String = node.lives.iter().map(Process::log).collect();
            fs::write(folder.join(format!("{id}.log")), log)?;
        }
        Ok(folder)
    }

    pub fn address(&mut self, id: Id) -> Result<String> {
        Ok(self.node(id)?.address.clone())
    }

    pub fn pid(&mut self, id: Id) -> Result<u32> {
        Ok(self.process(id)?.id())
    }

    /// Clients of the nodes that are up.
    pub fn clients(&self) -> Clients {
        let up = self.nodes.values().filter(|node| node.is_up);
        Clients { addresses: up.map(|node| node.address.clone()).collect() }
    }

    /// Reads the store. A broken invariant panics, so that no wait can try again and miss it.
    pub fn tree(&self) -> Result<Tree> {
        let tree = self.store.read_unchecked()?;
        let earlier = self.last_read.replace(tree.clone());
        if let Err(error) = invariants::check(&earlier, &tree) {
            panic!("an invariant is broken: {error:#}\n--- the store held before:\n{earlier}");
        }
        Ok(tree)
    }

    fn node(&mut self, id: Id) -> Result<&mut Node> {
        Ok(match self.nodes.entry(id) {
            Entry::Occupied(node) => node.into_mut(),
            Entry::Vacant(place) => place.insert(Node {
                address: format!("127.0.0.1:{}", free_port()?),
                advertised: None,
                store_url: self.store.url(),
                flags: &[],
                variables: Vec::new(),
                lives: Vec::new(),
                failed_lives: BTreeSet::new(),
                is_up: false,
            }),
        })
    }

    fn process(&mut self, id: Id) -> Result<&mut Process> {
        self.node(id)?.lives.last_mut().with_context(|| format!("node {id} never started"))
    }

    fn take_down(&mut self, id: Id) -> Result<&mut Process> {
        self.node(id)?.is_up = false;
        self.process(id)
    }

    /// No test may leave a node dead of its own accord, or with an error in its log.
    pub fn check_nodes(&mut self) -> Result<()> {
        for (id, node) in &self.nodes {
            for (life, log) in node.lives.iter().map(Process::log).enumerate() {
                let has_failed = node.failed_lives.contains(&life);
                let bad = log
                    .lines()
                    .find(|it| it.contains("panicked") || (it.contains(" ERROR ") && !has_failed));
                ensure!(bad.is_none(), "node {id} logged {bad:?}");
            }
        }
        self.check_running()
    }

    /// Fails if a node has ended of its own accord.
    pub fn check_running(&mut self) -> Result<()> {
        for (id, node) in &mut self.nodes {
            if let Some(process) = node.lives.last_mut().filter(|_| node.is_up) {
                let status = process.exit_status()?;
                ensure!(status.is_none(), "node {id} ended with {status:?}");
            }
        }
        Ok(())
    }
}

impl Drop for Cluster {
    /// Each process prints its own log as it is dropped.
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- the store held when last read:\n{}", self.last_read.get_mut());
            for (id, node) in &self.nodes {
                let pids: Vec<_> = node.lives.iter().map(Process::id).collect();
                eprintln!("--- node {id} at {} had the pids {pids:?}", node.address);
            }
        }
    }
}
