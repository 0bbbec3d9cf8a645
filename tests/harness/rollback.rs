//! Taking a store back in time, or wiping it, behind the backs of the nodes.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use test_servers::{Etcd, Postgres, Scratch};

use crate::{Kind, Server, Store};

/// A store as it was at one moment, with its sessions and its ephemeral znodes.
pub struct Snapshot(Scratch);

impl Snapshot {
    fn etcd_file(&self) -> String {
        self.0.path().join("snapshot.db").display().to_string()
    }

    fn zookeeper_folder(&self, member: usize) -> PathBuf {
        self.0.path().join(member.to_string())
    }
}

/// These need servers that no other test uses, all of them running.
impl Store {
    /// Runs `etcdctl snapshot save` or `pg_basebackup`, or copies each ZooKeeper server's data.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        let snapshot = Snapshot(Scratch::new()?);
        if let Ok(postgres) = self.postgres() {
            return postgres.server.back_up(snapshot.0.path()).map(|()| snapshot);
        }
        if let Ok(etcd) = self.etcd() {
            // A read through a member proves that it has applied every write so far.
            self.read_unchecked()?;
            etcd.server.etcdctl(&["snapshot", "save", &snapshot.etcd_file()])?;
            return Ok(snapshot);
        }
        let servers = self.own_servers()?;
        let folders = data_folders(servers)?;
        servers.iter_mut().try_for_each(Server::pause)?;
        let copied = folders
            .iter()
            .enumerate()
            .try_for_each(|(index, folder)| copy_folder(folder, &snapshot.zookeeper_folder(index)));
        servers.iter_mut().try_for_each(Server::resume)?;
        copied.map(|()| snapshot)
    }

    /// Kills every server, and starts it at the same address on the data of `snapshot`.
    pub fn roll_back(&mut self, snapshot: &Snapshot) -> Result<()> {
        if self.kind() == Kind::Postgres {
            return self.replace_primary_data(|primary| primary.restore(snapshot.0.path()));
        }
        let peers = self.etcd().ok().map(|etcd| peers_of(etcd.server)).transpose()?;
        self.replace_data(|index, server, folder| match (server, &peers) {
            (Server::Etcd(etcd), Some(peers)) => restore_etcd(etcd, peers, snapshot, folder),
            _ => copy_folder(&snapshot.zookeeper_folder(index), folder),
        })
    }

    /// Kills every server, and starts it at the same address with no data.
    pub fn wipe(&mut self) -> Result<()> {
        if self.kind() == Kind::Postgres {
            return self.replace_primary_data(Postgres::wipe);
        }
        self.replace_data(|index, server, folder| {
            if let Server::ZooKeeper(_) = server {
                fs::create_dir(folder)?;
                fs::write(folder.join("myid"), (index + 1).to_string())?;
            }
            Ok(())
        })
    }

    /// `fill` makes a server's data folder anew.
    fn replace_data(&mut self, fill: impl Fn(usize, &Server, &Path) -> Result<()>) -> Result<()> {
        self.begin_timeline();
        let servers = self.own_servers()?;
        let folders = data_folders(servers)?;
        servers.iter_mut().try_for_each(Server::kill)?;
        for (index, (server, folder)) in servers.iter().zip(&folders).enumerate() {
            fs::remove_dir_all(folder)?;
            fill(index, server, folder)?;
        }
        servers.iter_mut().try_for_each(Server::respawn)?;
        servers.iter_mut().try_for_each(Server::await_service)
    }
}

/// Each server keeps its data in `data`, below its working directory.
fn data_folders(servers: &mut [Server]) -> Result<Vec<PathBuf>> {
    let folder = |server: &mut Server| {
        let home = fs::read_link(format!("/proc/{}/cwd", server.as_member()?.process().id()));
        Ok(home.context("a server of the store is not running")?.join("data"))
    };
    servers.iter_mut().map(folder).collect()
}

/// A line of `etcdctl member list`.
struct Listed {
    name: String,
    peer_url: String,
    client_url: String,
}

fn peers_of(etcd: &Etcd) -> Result<Vec<Listed>> {
    let parse = |line: &str| match line.split(", ").collect::<Vec<_>>()[..] {
        [_, _, name, peer_url, client_url, ..] => Ok(Listed {
            name: name.into(),
            peer_url: peer_url.into(),
            client_url: client_url.into(),
        }),
        _ => bail!("{line:?} describes no member"),
    };
    etcd.etcdctl(&["member", "list"])?.lines().map(parse).collect()
}

fn restore_etcd(etcd: &Etcd, peers: &[Listed], snapshot: &Snapshot, folder: &Path) -> Result<()> {
    let own = peers.iter().find(|peer| peer.client_url.ends_with(etcd.address()));
    let own = own.context("etcd does not list one of its members")?;
    let all: Vec<_> = peers.iter().map(|it| format!("{}={}", it.name, it.peer_url)).collect();
    etcd.etcdctl(&[
        "snapshot",
        "restore",
        &snapshot.etcd_file(),
        &format!("--data-dir={}", folder.display()),
        &format!("--name={}", own.name),
        &format!("--initial-advertise-peer-urls={}", own.peer_url),
        &format!("--initial-cluster={}", all.join(",")),
    ])
    .map(drop)
}

/// Copies a folder and all that is in it to `to`, which must not exist.
pub fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir(to).with_context(|| format!("cannot create {}", to.display()))?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_folder(&entry.path(), &target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
