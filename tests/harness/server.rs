//! One server of any store, and what may befall it.

use anyhow::{Result, bail};
use test_servers::{Etcd, Member, Postgres, ZooKeeper};

use crate::Kind;

pub enum Server {
    Etcd(Etcd),
    ZooKeeper(ZooKeeper),
    Postgres(Postgres),
}

impl Server {
    /// Otherwise it would depend on the other tests whether one finds them.
    pub(crate) fn start_postgres_with_tables() -> Result<Self> {
        let server = Postgres::start()?;
        crate::postgres::make_tables(&server)?;
        Ok(Self::Postgres(server))
    }

    pub(crate) fn start(kind: Kind) -> Result<Self> {
        match kind {
            Kind::Etcd => Etcd::start().map(Self::Etcd),
            Kind::ZooKeeper => ZooKeeper::start().map(Self::ZooKeeper),
            Kind::Postgres => Postgres::start().map(Self::Postgres),
        }
    }

    pub(crate) fn kind(&self) -> Kind {
        match self {
            Self::Etcd(_) => Kind::Etcd,
            Self::ZooKeeper(_) => Kind::ZooKeeper,
            Self::Postgres(_) => Kind::Postgres,
        }
    }

    pub(crate) fn address(&self) -> &str {
        match self {
            Self::Etcd(etcd) => etcd.address(),
            Self::ZooKeeper(zookeeper) => zookeeper.address(),
            Self::Postgres(postgres) => postgres.address(),
        }
    }

    /// Sends SIGKILL.
    pub fn kill(&mut self) -> Result<()> {
        match self {
            Self::Postgres(postgres) => postgres.kill(),
            _ => self.as_member()?.process().kill(),
        }
    }

    /// Sends SIGSTOP.
    pub fn pause(&mut self) -> Result<()> {
        match self {
            Self::Postgres(postgres) => postgres.pause(),
            _ => self.as_member()?.process().pause(),
        }
    }

    /// Sends SIGCONT.
    pub fn resume(&mut self) -> Result<()> {
        match self {
            Self::Postgres(postgres) => postgres.resume(),
            _ => self.as_member()?.process().resume(),
        }
    }

    /// Kills it if it runs, and starts it on the same address and data.
    pub fn respawn(&mut self) -> Result<()> {
        match self {
            Self::Postgres(postgres) => postgres.restart(),
            _ => self.as_member()?.respawn(),
        }
    }

    /// Waits until it serves, for which a member of a quorum needs the others.
    pub fn await_service(&mut self) -> Result<()> {
        match self {
            Self::Postgres(postgres) => postgres.psql("SELECT").map(drop),
            _ => self.as_member()?.await_service(),
        }
    }

    /// Whether it takes itself for the leader, or for the primary.
    pub fn is_leader(&mut self) -> Result<bool> {
        match self {
            Self::Postgres(postgres) => Ok(postgres.psql("SELECT pg_is_in_recovery()")? == "f\n"),
            _ => self.as_member()?.is_leader(),
        }
    }

    pub fn log(&mut self) -> Result<String> {
        match self {
            Self::Postgres(postgres) => Ok(postgres.log()),
            _ => Ok(self.as_member()?.process().log()),
        }
    }

    /// What the servers of etcd and of ZooKeeper have in common.
    pub fn as_member(&mut self) -> Result<&mut dyn Member> {
        match self {
            Self::Etcd(etcd) => Ok(etcd),
            Self::ZooKeeper(zookeeper) => Ok(zookeeper),
            Self::Postgres(_) => bail!("PostgreSQL has no quorum"),
        }
    }

    pub(crate) fn etcd(&self) -> Result<&Etcd> {
        let Self::Etcd(etcd) = self else { bail!("the store is no etcd") };
        Ok(etcd)
    }

    pub(crate) fn postgres(&self) -> Result<&Postgres> {
        let Self::Postgres(postgres) = self else { bail!("the store is no PostgreSQL") };
        Ok(postgres)
    }

    pub(crate) fn postgres_mut(&mut self) -> Result<&mut Postgres> {
        let Self::Postgres(postgres) = self else { bail!("the store is no PostgreSQL") };
        Ok(postgres)
    }
}
