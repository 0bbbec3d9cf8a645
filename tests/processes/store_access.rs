//! Reaching a store that wants TLS and a login, or whose name comes to mean another address.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use integration_tests::{Id, JOBS, Kind, Metadata, Store, regent, same};
use test_servers::{
    Authority, Certificate, Etcd, PATIENCE, Process, Proxy, Scratch, ZooKeeper, eventually,
    free_port, resolve_names_by, stdout_of,
};

const PASSWORD: &str = "correct-horse";

/// What the user `regent` needs for a store.
struct Access {
    url: String,
    flags: &'static [&'static str],
    client: Certificate,
    authority: Authority,
}

impl Access {
    /// It logs all that it can, so that a secret has every chance to show.
    fn command(&self, arguments: &str) -> Command {
        let mut command = regent();
        command.args(arguments.split(' ')).args(["--store", &self.url]).args(self.flags);
        command.arg("--store-ca").arg(self.authority.certificate());
        command.arg("--store-cert").arg(&self.client.certificate);
        command.env("REGENT_STORE_KEY", &self.client.key).args(["--store-user", "regent"]);
        command.env("REGENT_STORE_PASSWORD", PASSWORD).env("REGENT_LOG", "trace");
        command
    }

    fn node(&self, id: Id) -> Result<(Command, String)> {
        let address = format!("127.0.0.1:{}", free_port()?);
        Ok((self.command(&format!("node --id {id} --listen {address}")), address))
    }

    fn check_discretion(&self, log: &str) -> Result<()> {
        let key = fs::read_to_string(&self.client.key)?;
        let mut secrets = key.lines().filter(|line| !line.starts_with('-')).chain([PASSWORD]);
        ensure!(!secrets.any(|secret| log.contains(secret)), "a secret is in the log");
        Ok(())
    }

    fn serves_a_cluster(&self) -> Result<()> {
        let (mut command, first_address) = self.node(1)?;
        let mut first = Process::spawn(&mut command)?;
        await_view(&first_address, |view| same(&view.controller, &1))?;

        let folder = Scratch::new()?;
        let file = folder.path().join("password");
        fs::write(&file, format!("\u{feff}{PASSWORD}\r\n"))?;
        let (mut command, address) = self.node(2)?;
        command
            .env("REGENT_STORE_PASSWORD", "the file wins")
            .arg("--store-password-file")
            .arg(file);
        let second = Process::spawn(&mut command)?;
        await_view(&address, |view| same(&view.nodes, &[1, 2]))?;

        let admin = |arguments: &str| {
            stdout_of(regent().args(arguments.split(' ')).args(["--bootstrap-server", &address]))
        };
        admin("topic create --topic jobs --replica-assignment 1:2")?;
        first.terminate()?;
        ensure!(first.wait(PATIENCE)?.success());
        await_view(&address, |view| same(&(view.controller, view.roles(JOBS)?.leader), &(2, 2)))?;
        same(&stdout_of(&mut self.command("store ls /brokers/topics"))?, &"jobs\n")?;
        stdout_of(self.command("store backup").arg(folder.path().join("backup")))?;
        self.check_discretion(&[first.log(), second.log()].concat())
    }

    /// The command must give up by itself, and say why.
    fn is_denied(&self, command: &mut Command, words: &str) -> Result<()> {
        let mut process = Process::spawn(command)?;
        let (status, log) = (process.wait(PATIENCE)?, process.log());
        let error = log.lines().find(|line| line.starts_with("error: ")).unwrap_or_default();
        let is_explained = error.contains("denied") && error.contains(words);
        ensure!(status.code() == Some(1) && is_explained, "{status}: {}", process.log_tail());
        self.check_discretion(&log)
    }

    fn denies_strangers(&self) -> Result<()> {
        let wrong = format!("not-{PASSWORD}");
        for mut command in [self.node(3)?.0, self.command("doctor"), self.command("up --port 0")] {
            self.is_denied(command.env("REGENT_STORE_PASSWORD", &wrong), "password")?;
        }
        Ok(())
    }
}

fn await_view(address: &str, condition: impl Fn(&Metadata) -> Result<()>) -> Result<()> {
    eventually("the node's view", || condition(&Metadata::of_node(address)?))
}

#[test]
fn a_cluster_runs_on_etcd_under_a_role_for_its_prefix_alone() -> Result<()> {
    let authority = Authority::new()?;
    let (mut etcd, address) = Etcd::start_with_tls(&authority.issue("etcd")?, Some(&authority))?;
    etcd.add_user("regent", PASSWORD, "/orders")?;
    etcd.etcdctl(&["put", "/neighbour", "old"])?;
    etcd.etcdctl(&["put", "/neighbour", "new"])?;
    etcd.enable_auth()?;
    let (url, client) = (format!("etcd://{address}/orders"), authority.issue("client")?);
    let mut access = Access { url, flags: &[], client, authority };
    access.serves_a_cluster()?;
    access.denies_strangers()?;
    same(&etcd.etcdctl(&["get", "/neighbour", "--rev=2"])?, &"/neighbour\nold\n")?;

    // A role that covers the session's own key, and so lets the node in, but not its registration.
    etcd.grant("regent", "read", "/partial")?;
    etcd.grant("regent", "readwrite", "/partial//sessions")?;
    for prefix in ["/other", "/partial"] {
        access.url = format!("etcd://{address}{prefix}");
        access.is_denied(&mut access.node(1)?.0, "readwrite on the whole prefix")?;
    }
    Ok(())
}

#[test]
fn a_cluster_runs_on_zookeeper_behind_acls() -> Result<()> {
    let (authority, users) = (Authority::new()?, [("regent", PASSWORD)]);
    let (server, address) = ZooKeeper::start_secured(&users, &authority.issue("zk")?, &authority)?;
    let (url, client) = (format!("{address}, {address}/kafka"), authority.issue("client")?);
    let access = Access { url, flags: &["--store-set-acl"], client, authority };
    access.serves_a_cluster()?;
    access.denies_strangers()?;

    let anonymous = |arguments: &str| {
        let mut command = regent();
        command
            .args(arguments.split(' '))
            .args(["--store", &format!("{}/kafka", server.address())]);
        command
    };
    same(&stdout_of(&mut anonymous("store ls /brokers/topics"))?, &"jobs\n")?;
    access.is_denied(&mut anonymous("store rm /controller_epoch"), "/controller_epoch")?;
    access.is_denied(&mut anonymous("node --id 3 --listen 127.0.0.1:0"), "/brokers/ids/3")?;

    // A digest is never refused as such, but it is not the identity that SASL gives.
    let mut by_digest = anonymous("store rm /controller_epoch --store-digest --store-user regent");
    access.is_denied(by_digest.env("REGENT_STORE_PASSWORD", PASSWORD), "/controller_epoch")
}

#[test]
fn a_session_follows_the_name_of_its_etcd() -> Result<()> {
    follows_a_name(&Store::shared(Kind::Etcd))
}

#[test]
fn a_session_follows_the_name_of_its_zookeeper() -> Result<()> {
    follows_a_name(&Store::shared(Kind::ZooKeeper))
}

#[test]
fn a_session_follows_the_name_of_its_postgres() -> Result<()> {
    follows_a_name(&Store::shared(Kind::Postgres))
}

fn follows_a_name(store: &Store) -> Result<()> {
    let folder = Scratch::new()?;
    let hosts = folder.path().join("hosts");
    let at_host = |host| store.address().replace("127.0.0.1", host);
    let old_home = Proxy::start_at(&at_host("127.0.0.2"), store.address())?;
    point_name_at(&hosts, "127.0.0.2")?;

    let mut command = regent();
    command.args(["node", "--id", "1", "--listen", "127.0.0.1:0"]);
    command.args(["--set", "session.timeout.ms=60000"]);
    command.args(["--store", &store.url_through(&at_host("store.localhost"))]);
    resolve_names_by(&hosts, &mut command)?;
    old_home.record();
    let _node = Process::spawn(&mut command)?;
    let registration = eventually("it to join", || store.read_unchecked()?.registration(1))?;
    ensure!(old_home.has_recorded("/brokers/ids/1"), "it has not used the name's first address");

    point_name_at(&hosts, "127.0.0.1")?;
    old_home.cut();
    store.put_topic("jobs", &[&[1]])?;
    eventually("a leader", || same(&store.read_unchecked()?.state(JOBS)?.leader, &1))?;
    same(&store.read_unchecked()?.registration(1)?, &registration)
}

fn point_name_at(hosts: &Path, address: &str) -> Result<()> {
    let draft = hosts.with_extension("new");
    fs::write(&draft, format!("{address} store.localhost\n"))?;
    Ok(fs::rename(draft, hosts)?)
}
