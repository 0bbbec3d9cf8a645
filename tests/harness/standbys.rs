//! A PostgreSQL primary with standbys, and the promotion of one. The primary is the store's
//! [contact](Store::contact).

use anyhow::Result;
use test_servers::Postgres;

use crate::{Server, Store};

impl Store {
    /// A primary, which is member 0, and its asynchronous standbys.
    pub fn postgres_with_standbys(count: usize) -> Result<Self> {
        let primary = Postgres::start()?;
        let standbys = (0..count).map(|_| primary.start_standby()).collect::<Result<Vec<_>>>()?;
        Ok(Self::ensemble([primary].into_iter().chain(standbys).map(Server::Postgres).collect()))
    }

    /// Leaves a standby with all that is committed now, and nothing that comes later.
    pub fn hold_back(&mut self, standby: usize) -> Result<()> {
        let (primary, standby) = self.primary_and(standby)?;
        standby.await_replay_of(primary)?;
        standby.stop_following()
    }

    /// Shuts the primary down in order, and promotes a standby, which then lacks nothing.
    pub fn switch_over(&mut self, heir: usize) -> Result<()> {
        let (primary, standby) = self.primary_and(heir)?;
        standby.await_replay_of(primary)?;
        primary.shut_down()?;
        standby.promote()?;
        self.talk_to(heir);
        Ok(())
    }

    /// Kills the primary, and promotes a standby with whatever it has received.
    pub fn fail_over(&mut self, heir: usize) -> Result<()> {
        self.begin_timeline();
        let (primary, standby) = self.primary_and(heir)?;
        primary.kill()?;
        standby.promote()?;
        self.talk_to(heir);
        Ok(())
    }

    /// Makes every other server a new standby of the primary, whatever state it is in.
    pub fn rebuild_standbys(&mut self) -> Result<()> {
        let primary = self.contact();
        for index in (0..self.own_servers()?.len()).filter(|&index| index != primary) {
            let (primary, standby) = self.primary_and(index)?;
            standby.rejoin(primary)?;
        }
        Ok(())
    }

    /// Kills every server, has `restart` start the primary on other data, and rebuilds the rest.
    pub(crate) fn replace_primary_data(
        &mut self,
        restart: impl FnOnce(&mut Postgres) -> Result<()>,
    ) -> Result<()> {
        self.begin_timeline();
        let primary = self.contact();
        let servers = self.own_servers()?;
        servers.iter_mut().try_for_each(Server::kill)?;
        restart(servers[primary].postgres_mut()?)?;
        self.rebuild_standbys()
    }

    fn primary_and(&mut self, standby: usize) -> Result<(&mut Postgres, &mut Postgres)> {
        let primary = self.contact();
        let [primary, standby] = self.own_servers()?.get_disjoint_mut([primary, standby])?;
        Ok((primary.postgres_mut()?, standby.postgres_mut()?))
    }
}
