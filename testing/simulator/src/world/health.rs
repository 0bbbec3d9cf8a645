//! What `regent status` and `regent what-if` say of a quiet cluster, held against what it does.
//!
//! Each check runs on a fork, so the run that it is part of goes on as if nobody had asked.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use controller_core::inspect::{Concerns, Failure, StoreWrites, Strays};
use node_core::{ClusterHealth, ReplicaId};
use replica_fsm::BrokerId;
use znodes::Folder;

use super::World;
use super::host::Process;
use crate::coverage::Path;

/// For a write that nothing hinders: many polls, on the slowest network.
const COMMIT_TIME: Duration = Duration::from_secs(1);

impl World {
    /// The verdict of `regent status`, or `None` if no node answers.
    pub fn health(&self) -> Option<ClusterHealth> {
        let controller = self.answering().find_map(|it| Some((it, self.concerns_of(it)?)));
        match controller {
            Some((process, concerns)) => {
                let id = Some(process.address.id);
                Some(ClusterHealth::of(process.node.metadata(), id, Some(&concerns)))
            }
            None => Some(ClusterHealth::of(self.answering().next()?.node.metadata(), None, None)),
        }
    }

    fn answering(&self) -> impl Iterator<Item = &Process> {
        let is_reached = |it: &&Process| !self.network.unreachable.contains(&it.address.id);
        self.processes().filter(|it| it.frozen.is_none()).filter(is_reached)
    }

    /// With what the controller's driver asks the store.
    fn concerns_of(&self, process: &Process) -> Option<Concerns> {
        let mut concerns =
            process.controller.concerns().ok().filter(|_| process.stuck.is_none())?;
        if self.store.is_full || self.store.held.contains_key(&process.address.id) {
            concerns.store = StoreWrites::Failing("its trial write has failed".to_owned());
        } else if concerns.store == StoreWrites::Unknown {
            concerns.store = StoreWrites::Taken;
        }
        let reports = self.store.tree.read(&[Folder::Strays.children()]);
        concerns.strays = Some(reports.iter().filter_map(Strays::read).collect());
        Some(concerns)
    }

    pub(super) fn show_health(&mut self) {
        self.say_all(match self.health() {
            None => vec!["no node answers".to_owned()],
            Some(health) if health.healthy => vec!["healthy".to_owned()],
            Some(health) => health.problems.iter().map(|it| format!("unhealthy: {it}")).collect(),
        });
    }

    /// Leaves the faults as they are, and lets things settle. If the cluster is then called healthy,
    /// every partition must commit a write.
    pub(super) fn check_health(&mut self) -> Result<()> {
        // A service that does nothing, and tells the library of no work, cannot be told from an idle one.
        let hides = |it: &Process| it.service.is_stalled && it.service.hung_write.is_none();
        // Nor can a hung disk, where nobody looks for hangs.
        let is_blind = !self.setup.settings.detect_hangs;
        let mut fork = self.fork();
        for id in self.hosts.keys().copied() {
            if fork
                .process(id)
                .is_some_and(|it| hides(it) || is_blind && it.service.hung_write.is_some())
            {
                fork.unstall(id);
            }
        }
        // A follower falls behind only once there is something to miss.
        fork.wait(fork.settling_time())?;
        fork.partitions_that_commit()?;
        let registered = fork.history.registered.clone();
        fork.wait(fork.settling_time())?;
        let is_quiet = fork.history.registered == registered;

        let is_healthy = |world: &Self| world.health().is_some_and(|it| it.healthy);
        let committing = is_healthy(&fork).then(|| fork.partitions_that_commit()).transpose()?;
        // A node that keeps registering anew seems well each time, until a call to it has failed.
        let Some(committing) = committing.filter(|_| is_quiet || is_healthy(&fork)) else {
            self.coverage.reach(Path::FoundUnhealthy);
            return Ok(());
        };
        let replicas = fork.stored_partitions().into_iter().map(|it| it.replica);
        let mut stopped =
            replicas.filter(|it| fork.setup.holds_records && !committing.contains(it));
        if let Some(replica) = stopped.next() {
            // So that the trace shows what led to it.
            *self = fork;
            bail!("all is called healthy, but {replica} commits nothing");
        }
        self.coverage.reach(Path::FoundHealthy);
        Ok(())
    }

    /// For a cluster that has converged. Some nodes die, and all must then be as was foretold.
    pub(super) fn check_forecast(&mut self) -> Result<()> {
        let mut fork = self.fork();
        if fork.has_autopilot() {
            // A forecast says what is so until the repair delay has passed.
            fork.run_all(["autopilot off", "wait 2000"])?;
        }
        let mut victims: Vec<_> = self.hosts.keys().copied().collect();
        fork.random.shuffle(&mut victims);
        victims.truncate(fork.random.usize(1..victims.len().max(2)));
        let path = fork.fail_as_foretold(&victims);
        self.coverage.reach(path.with_context(|| format!("once {victims:?} have died"))?);
        Ok(())
    }

    fn fail_as_foretold(&mut self, victims: &[BrokerId]) -> Result<Path> {
        let health = self.health().context("no node answers")?;
        let failure = victims.iter().copied().fold(Failure::default(), Failure::broker);
        let outlook = self.what_if(&failure)?.outlook.context("the forecast has no outlook")?;
        let (before, after) = (outlook.before, outlook.after);
        ensure!(health.counts == before.into(), "it began at {before:?}, and not at {health:?}");
        let stored = self.stored_partitions().len();
        ensure!(after.partitions == stored, "{after:?} is not of the {stored} stored partitions");

        for &id in victims {
            self.kill(id);
        }
        self.wait(self.settling_time())?;
        let health = self.health().context("no node answers")?;
        let path = if let Some(controller) = health.controller {
            ensure!(outlook.candidates.contains(&controller), "{controller} was no candidate");
            ensure!(health.counts == after.into(), "{after:?} was foretold, and not {health:?}");
            Path::Foretold
        } else {
            ensure!(outlook.candidates.is_empty(), "none of {:?} took over", outlook.candidates);
            ensure!(!health.healthy && health.counts.offline.is_none(), "it claims {health:?}");
            Path::ForetoldNoController
        };
        if self.setup.holds_records {
            // After a restore, a new controller may have reclaimed another partition.
            let stopped = self.stored_partitions().len() - self.partitions_that_commit()?.len();
            ensure!(
                stopped == after.under_min_isr + after.stalled,
                "{stopped} stop, not {after:?}"
            );
            let is_safe = stopped == 0 && health.controller.is_some();
            ensure!(outlook.safe == is_safe, "it is wrong about whether that is safe");
        }
        Ok(path)
    }

    /// With no chance faults, and no writes but the check's own.
    pub(super) fn fork(&self) -> Self {
        let mut fork = self.clone();
        (fork.network.trouble, fork.store.kill_after_write) = (0, None);
        fork.client.writes_every = None;
        fork
    }

    /// For sessions to end, and laggards to leave their ISRs, on the slowest clock.
    pub(super) fn settling_time(&self) -> Duration {
        (self.setup.session_timeout + self.setup.max_lag) * 2
    }

    pub(super) fn partitions_that_commit(&mut self) -> Result<BTreeSet<ReplicaId>> {
        let replicas: Vec<_> = self.stored_partitions().into_iter().map(|it| it.replica).collect();
        let first_value = self.serial;
        for replica in &replicas {
            self.write(&replica.partition);
        }
        self.wait(COMMIT_TIME)?;
        let has_committed = |replica: &ReplicaId| {
            let history = self.history.partitions.get(replica);
            history.is_some_and(|it| it.records.has_acknowledged_since(first_value))
        };
        Ok(replicas.into_iter().filter(has_committed).collect())
    }
}
