//! The faults. Each strikes a whole cluster, fails unless it took effect, and is then healed.
//!
//! So at most one node has lost data at any time, which three replicas promise to survive.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use integration_tests::{Assignment, Id, Tree, move_list};
use test_servers::Proxy;

use super::clients::Clients;
use super::network::{CLIENTS, NODES, Party};
use super::stage::{Stage, await_all_calls, await_progress};
use crate::history::{Call, MAX_STALENESS, Operation, Time};
use crate::service::{SHARDS, TOPIC};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Fault {
    /// A leader is killed, and comes back after its successor has committed
    Kill,
    /// Every node is killed at once
    KillAll,
    /// A leader is stopped with SIGSTOP, and goes on after its successor has committed
    Pause,
    /// A leader and one client are cut off from all other nodes and from the store
    Isolate,
    /// A follower and its leader are cut off from each other, and from nobody else
    CutLink,
    /// A leader's replies are lost, so clients send again what has been applied
    LoseReplies,
    /// A node is killed, and comes back with an empty disk
    Wipe,
    /// A replica moves to another node, and a node may be killed meanwhile
    Move,
}

/// All that the seed decides about one fault. It is drawn first, so that no race changes it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Choices {
    shard: usize,
    client: usize,
    /// Picks one of the shard's replicas.
    replica: usize,
    /// Picks between the two forms that most faults have.
    is_variant: bool,
    /// How long the fault lasts once it has taken effect.
    hold: Duration,
}

impl Choices {
    pub(super) fn draw(random: &mut fastrand::Rng) -> Self {
        Self {
            shard: random.usize(..SHARDS),
            client: random.usize(..CLIENTS),
            replica: random.usize(..3),
            is_variant: random.bool(),
            hold: 2 * MAX_STALENESS + Duration::from_millis(random.u64(..600)),
        }
    }
}

pub(super) struct Round<'a> {
    stage: &'a mut Stage,
    clients: &'a mut Clients,
    choices: Choices,
    leader: Id,
    replicas: Vec<Id>,
}

impl<'a> Round<'a> {
    pub(super) fn new(
        stage: &'a mut Stage,
        clients: &'a mut Clients,
        choices: Choices,
    ) -> Result<Self> {
        // A false alarm may have come since the last round.
        stage.await_in_sync()?;
        let replicas = stage.cluster.tree()?.assignment((TOPIC, choices.shard))?.replicas;
        Ok(Self { leader: stage.state(choices.shard)?.leader, stage, clients, choices, replicas })
    }

    /// Returns, once all is whole again, how many snapshots went to replicas that had nothing.
    pub(super) fn play(mut self, fault: Fault) -> Result<usize> {
        let installed = match fault {
            Fault::Kill => self.kill().map(|()| 0),
            Fault::KillAll => self.kill_all().map(|()| 0),
            Fault::Pause => self.pause().map(|()| 0),
            Fault::Isolate => self.isolate().map(|()| 0),
            Fault::CutLink => self.cut_link().map(|()| 0),
            Fault::LoseReplies => self.lose_replies().map(|()| 0),
            Fault::Wipe => self.wipe(),
            Fault::Move => self.move_replica(),
        }?;
        self.await_recovery()?;
        Ok(installed)
    }

    /// In the variant nothing refuses a connection, as when the whole machine is gone.
    fn kill(&mut self) -> Result<()> {
        self.stage.cluster.kill(self.leader)?;
        if !self.choices.is_variant {
            self.stage.network.close_port(self.leader);
        }
        self.go_on_without(self.leader)?;
        self.stage.restart(&[self.leader])
    }

    fn kill_all(&mut self) -> Result<()> {
        // Stopped first, so that none can act on the end of another.
        NODES.into_iter().try_for_each(|id| self.stage.cluster.pause(id))?;
        NODES.into_iter().try_for_each(|id| self.stage.cluster.kill(id))?;
        self.stage.restart(&NODES)
    }

    fn pause(&mut self) -> Result<()> {
        self.stage.cluster.pause(self.leader)?;
        self.go_on_without(self.leader)?;
        self.stage.cluster.resume(self.leader)
    }

    /// The leader is not told that it was replaced, and its client goes on asking it.
    fn isolate(&mut self) -> Result<()> {
        let Choices { shard, client, .. } = self.choices;
        let island = [Party::Node(self.leader), Party::Client(client)];
        let crosses = |from, to| island.contains(&from) != island.contains(&to);
        self.stage.network.links(crosses).for_each(Proxy::black_hole);
        self.go_on_without(self.leader)?;
        let healed = self.heal();
        self.await_call_across(healed, "a read by the client that was cut off", |it| {
            (it.client, it.shard, it.call) == (client, shard, Call::Read)
        })
    }

    /// Clients still reach the follower, whose state grows stale.
    fn cut_link(&mut self) -> Result<()> {
        let (leader, shard) = (self.leader, self.choices.shard);
        // The leader must reach the controller to change its ISR.
        let controller = self.stage.cluster.await_tree("a controller", Tree::controller)?;
        let mut replicas = self.replicas.iter().cycle().skip(self.choices.replica).take(3);
        let follower = *replicas.find(|&&id| id != leader && id != controller).context("none")?;
        let ends = [Party::Node(leader), Party::Node(follower)];
        let joins = |from, to| from != to && ends.contains(&from) && ends.contains(&to);
        self.stage.network.links(joins).for_each(Proxy::black_hole);
        self.stage.cluster.await_tree(&format!("{leader} to drop {follower}"), |tree| {
            let state = tree.state((TOPIC, shard))?;
            ensure!(state.leader != leader || !state.isr.contains(&follower), "it has {state:?}");
            Ok(())
        })?;
        await_progress(self.clients, shard)?;
        sleep(self.choices.hold);
        self.heal();
        Ok(())
    }

    /// In the variant the leader is then killed, so that its successor gets the second sending.
    fn lose_replies(&mut self) -> Result<()> {
        let Choices { shard, hold, is_variant, .. } = self.choices;
        let leader = Party::Node(self.leader);
        let is_from_client = |from, to| matches!(from, Party::Client(_)) && to == leader;
        self.stage.network.links(is_from_client).for_each(Proxy::hold_replies);
        sleep(hold);
        if is_variant {
            self.stage.cluster.kill(self.leader)?;
        }
        let lost = Time::now();
        self.stage.network.links(is_from_client).for_each(Proxy::cut);
        self.stage.network.heal();
        self.await_call_across(lost, "an append whose reply was lost", |it| {
            it.shard == shard && it.is_append()
        })?;
        if is_variant {
            self.go_on_without(self.leader)?;
            self.stage.restart(&[self.leader])?;
        }
        Ok(())
    }

    /// In the variant it is back at once, while the store may still count it as in sync.
    fn wipe(&mut self) -> Result<usize> {
        let victim = self.replicas[self.choices.replica];
        self.stage.cluster.kill(victim)?;
        self.stage.wipe(victim)?;
        if !self.choices.is_variant {
            self.go_on_without(victim)?;
        }
        self.stage.restart(&[victim])?;
        self.await_recovery()?;
        Ok(self.stage.installed(victim))
    }

    fn move_replica(&mut self) -> Result<usize> {
        let Choices { shard, replica, is_variant, .. } = self.choices;
        let newcomer = NODES.into_iter().find(|id| !self.replicas.contains(id));
        let newcomer = newcomer.context("every node has a replica")?;
        let earlier = self.stage.installed(newcomer);
        let mut target = self.replicas.clone();
        target[replica] = newcomer;
        let request = move_list(&[((TOPIC, shard), &target)]);
        self.stage.cluster.store.put("/admin/reassign_partitions", request)?;
        if is_variant {
            self.kill()?;
        }
        self.stage.cluster.await_removal("/admin/reassign_partitions")?;
        self.stage.cluster.await_assignment((TOPIC, shard), &Assignment::at_rest(&target))?;
        self.await_recovery()?;
        Ok(self.stage.installed(newcomer) - earlier)
    }

    /// Waits until every shard commits without a node, and lets that go on for a while.
    fn go_on_without(&mut self, id: Id) -> Result<()> {
        self.stage.await_exclusion(id)?;
        (0..SHARDS).try_for_each(|shard| await_progress(self.clients, shard))?;
        sleep(self.choices.hold);
        Ok(())
    }

    /// Returns the last moment of the cut. Half the time, what was held up arrives late.
    fn heal(&self) -> Time {
        let healed = Time::now();
        if self.choices.is_variant {
            self.stage.network.links(|_, _| true).for_each(Proxy::cut);
        }
        self.stage.network.heal();
        healed
    }

    /// Shows that a fault met a call: one that was in flight during the hold that ended at `time`.
    /// Whether its answer was right is for the checker to say.
    fn await_call_across(
        &mut self,
        time: Time,
        what: &str,
        is_wanted: impl Fn(&Operation) -> bool,
    ) -> Result<()> {
        let was_hit = |it: &Operation| it.began < time && time.since(it.ended) < self.choices.hold;
        test_servers::eventually(what, || {
            ensure!(self.clients.history()?.iter().any(|it| is_wanted(it) && was_hit(it)), "none");
            Ok(())
        })
    }

    fn await_recovery(&mut self) -> Result<()> {
        self.stage.await_in_sync()?;
        await_all_calls(self.clients)
    }
}
