//! Once faults stop, everything must come right, and then come to rest.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use controller_core::Request;
use node_core::ReplicaId;
use replica_fsm::ElectionType;
use znodes::{Key, Registration};

use super::World;
use super::disks::Record;
use super::host::{Host, Process};
use super::service::Job;
use super::view::StoredPartition;
use crate::coverage::Path;

const LOOK_EVERY: Duration = Duration::from_millis(250);
const LOOKS: u32 = 200;
/// Longer than any message is ever delayed.
const AT_REST_FOR: Duration = Duration::from_secs(4);

impl World {
    pub(super) fn mend(&mut self) {
        self.network.cuts.clear();
        self.network.unreachable.clear();
        self.network.confined.clear();
        self.store.deaf.clear();
        self.end_outage();
    }

    /// Mends every link, wakes every node, and restarts those with a failed disk.
    pub(super) fn heal(&mut self) {
        self.mend();
        self.network.trouble = 0;
        self.store.is_full = false;
        self.store.kill_after_write = None;
        self.client.writes_every = None;
        for id in self.hosts.keys().copied().collect::<Vec<_>>() {
            self.release_writes(id);
            self.resume(id);
            if self.process(id).is_some_and(|process| process.service.has_failed) {
                self.crash(id);
            }
            self.unstall(id);
        }
    }

    pub(super) fn converge(&mut self) -> Result<()> {
        self.heal();
        // A renewal that was lost before the healing can still end a session this much later.
        let faults_end = self.now + self.setup.session_timeout;
        let mut flaw = None;
        for _ in 0..LOOKS {
            // As a supervisor would, also for a node that was still on its way out.
            self.hosts
                .keys()
                .copied()
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|id| self.start(id));
            self.wait(LOOK_EVERY)?;
            if self.now > faults_end + self.setup.session_timeout * 3 {
                self.answer_dilemmas()?;
            }
            flaw = self.check_converged().err();
            if flaw.is_none() && self.now > faults_end {
                let before = self.store.tree.revision();
                self.wait(AT_REST_FOR)?;
                if self.store.tree.revision() == before {
                    self.check_converged()
                        .context("the cluster converged, and fell apart again")?;
                    return self.check_final_records();
                }
            }
        }
        bail!(
            "the cluster does not converge: {}",
            flaw.map_or("it never stops writing".to_owned(), |it| format!("{it:#}"))
        )
    }

    /// Asks for the unclean elections that only an operator may. Only the choice between two
    /// histories excuses a loss.
    fn answer_dilemmas(&mut self) -> Result<()> {
        for StoredPartition { replica, state, .. } in self.stored_partitions() {
            let Ok(explanation) = self.explain(&replica.partition) else { continue };
            let says = |words| explanation.pending.iter().any(|it| it.text.contains(words));
            let logs = || self.hosts.values().filter_map(|host| host.disk.logs.get(&replica));
            let records = &mut self.history.partitions.entry(replica.clone()).or_default().records;
            if says("have diverged") {
                let longest = logs().max_by_key(|log| log.len());
                let differ = longest.is_some_and(|it| logs().any(|log| !it.starts_with(log)));
                // The logs' ends cannot show whether an election that the store has lost joined them.
                let has_lost_epochs = self.restores.unnoticed.is_some()
                    || (self.restores.has_begun && state.is_some_and(|(it, _)| it.restored));
                // Nor whether an old disk that ends in a later epoch than another is a deposed leader's.
                let last_epoch = |log: &[Record]| log.last().map(|record| record.epoch);
                let old_disks = self.hosts.values().filter(|it| it.disk.revived.contains(&replica));
                let may_be_deposed =
                    old_disks.filter_map(|host| host.disk.logs.get(&replica)).any(|old| {
                        logs().any(|log| last_epoch(log) < last_epoch(old) && !log.is_empty())
                    });
                ensure!(
                    differ || has_lost_epochs || may_be_deposed,
                    "{replica} is said to have diverged, though its logs agree"
                );
                ensure!(
                    records.is_deceived || self.restores.has_begun,
                    "{replica} has diverged, though nothing has gone back"
                );
                records.dispute();
                self.coverage.reach(Path::Diverged);
            } else if !says("waits for a broker that holds it") {
                continue;
            }
            self.history.suspicion_may_be_overruled = true;
            let (partition, election_type) = (replica.partition, ElectionType::Unclean);
            self.ask(
                &format!("elect unclean {partition}"),
                vec![Request::Elect { partition, election_type }],
            );
        }
        Ok(())
    }

    /// Whether a node may be left with a replica that the store does not give it.
    fn may_stray(&self, host: &Host, replica: &ReplicaId, stored: &[StoredPartition]) -> bool {
        let has_namesake = stored.iter().any(|it| {
            it.replica.partition.topic == replica.partition.topic
                && it.replica.topic_id != replica.topic_id
        });
        let is_stored = stored.iter().any(|it| it.replica == *replica);
        let history = self.history.partitions.get(replica);
        let is_given_up =
            self.restores.has_begun && history.is_some_and(|it| !it.unclean.is_empty());
        let was_removed = self.history.removed.contains(&replica.topic_id);
        host.disk.revived.contains(replica)
            || is_given_up
            || (was_removed && self.restores.has_begun)
            || self.restores.unnoticed.is_some()
            || (!is_stored && (has_namesake || was_removed || !self.setup.holds_records))
            || ((self.restores.has_begun || self.has_autopilot()) && !self.setup.holds_records)
    }

    fn check_converged(&self) -> Result<()> {
        let controller = self.seated().context("there is no controller")?;
        if let Some(leftover) = self.leftovers().first() {
            bail!("{leftover}");
        }
        if let Some(id) =
            self.restores.unnoticed.iter().flatten().find(|id| !self.hosts[id].was_damaged)
        {
            bail!("node {id} has not found that the store has gone back");
        }
        if let Some(asked) = self.client.open.values().next() {
            bail!("`{}` has had no reply", asked.command);
        }
        let partitions = self.stored_partitions();
        for (id, host) in &self.hosts {
            let process = host.process.as_deref().with_context(|| format!("node {id} is down"))?;
            ensure!(process.node.is_ready(), "node {id} is not ready");
            let term = process.controller.epoch();
            ensure!(
                term == self.stored_epoch().filter(|_| *id == controller),
                "node {id} has term {term:?}"
            );
            ensure!(
                process.controller.active_controller() == Some(controller),
                "node {id} misses the controller"
            );
            self.check_metadata(process, &partitions).with_context(|| format!("on node {id}"))?;
            self.check_counts(*id, process, &partitions)
                .with_context(|| format!("on node {id}"))?;
            for replica in host.disk.logs.keys() {
                let stored = partitions.iter().find(|it| it.replica == *replica);
                let is_stray = process.node.strays().any(|stray| stray == replica);
                ensure!(
                    stored.is_some_and(|it| it.assignment.contains(*id))
                        || is_stray
                            && (self.history.decommissioned.contains(id)
                                || self.may_stray(host, replica, &partitions)),
                    "node {id} still holds {replica}"
                );
            }
        }
        partitions
            .iter()
            .try_for_each(|it| self.check_led(it).with_context(|| it.replica.to_string()))
    }

    fn check_metadata(&self, process: &Process, partitions: &[StoredPartition]) -> Result<()> {
        let metadata = process.node.metadata();
        ensure!(metadata.controller == self.seated(), "the metadata names another controller");
        let registration = |&id| {
            let znode = self.store.tree.get(&Key::Broker(id).path())?;
            Some((id, Registration::parse(&znode.data).ok()?.epoch(znode.stat)))
        };
        let known = metadata.nodes.iter().map(|node| (node.id, node.epoch));
        ensure!(metadata.nodes.iter().all(|it| it.hang.is_none()), "a node still seems to hang");
        ensure!(
            known.eq(self.hosts.keys().filter_map(registration)),
            "the metadata lists other nodes"
        );
        let readable = metadata.partitions().filter(|it| {
            self.stored_topic(&it.partition.topic).is_some()
                || self.store.tree.get(&Key::Topic(it.partition.topic.clone()).path()).is_none()
        });
        ensure!(
            readable.count() == partitions.len(),
            "the metadata has other partitions than the store"
        );
        for StoredPartition { replica, assignment, state } in partitions {
            let info = metadata
                .partition(&replica.partition)
                .with_context(|| format!("{replica} is unknown"))?;
            let (state, partition_epoch) =
                state.as_ref().with_context(|| format!("{replica} has no state"))?;
            let told = (
                info.topic_id,
                &info.assignment,
                info.leader,
                info.leader_epoch,
                info.partition_epoch,
                &info.isr,
            );
            let stored = (
                replica.topic_id,
                assignment,
                state.leader,
                state.leader_epoch,
                *partition_epoch,
                &state.isr_ids(),
            );
            ensure!(
                told == stored,
                "{replica} is {told:?} in the metadata, and {stored:?} in the store"
            );
        }
        Ok(())
    }

    fn check_led(
        &self,
        StoredPartition { replica, assignment, state }: &StoredPartition,
    ) -> Result<()> {
        let (state, _) = state.as_ref().context("it has no state")?;
        let leader = state.leader.context("it has no leader")?;
        ensure!(!assignment.is_moving(), "its move has not ended");
        ensure!(
            state.isr.len() == assignment.replicas().len() && !state.recovering,
            "its ISR is not whole"
        );
        let log_of = |id| self.hosts.get(id).and_then(|host| host.disk.logs.get(replica));
        for id in assignment.replicas() {
            let process = self.hosts.get(id).and_then(|host| host.process.as_deref());
            let plays_its_part = match process.and_then(|process| process.service.jobs.get(replica))
            {
                Some(Job::Lead(lead)) => {
                    *id == leader && lead.status.is_some_and(|it| !it.under_min_isr)
                }
                Some(Job::Follow(_)) => *id != leader,
                None => false,
            };
            ensure!(plays_its_part, "node {id} does not play its part");
            ensure!(
                !self.setup.holds_records || log_of(id) == log_of(&leader),
                "node {id}'s log differs"
            );
        }
        Ok(())
    }

    fn check_final_records(&mut self) -> Result<()> {
        for StoredPartition { replica, state, .. } in self.stored_partitions() {
            if let Some(leader) = state.and_then(|(state, _)| state.leader) {
                self.check_records(leader, &replica, None);
            }
        }
        self.check()
    }
}
