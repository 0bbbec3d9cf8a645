//! Repair, balancing and maintenance: the commands, the planner's thread, and what must hold of them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use controller_core::{AutopilotRequest, Chore, Load, Maintenance, Request, StoreCall};
use coord_api::Op;
use replica_fsm::{Assignment, BrokerId, TopicPartition};
use znodes::{AutopilotZnode, Key};

use super::World;
use super::host::Mail;
use super::requests::parse_partition;
use super::view::StoredPartition;
use crate::coverage::Path;

/// For moves that nothing holds up, and for the checks that follow them.
const TIME_TO_MOVE: Duration = Duration::from_secs(8);

/// Commands, and the driver's part.
impl World {
    /// Runs `command` if it is about the autopilot, and says whether it was.
    pub(super) fn steer(&mut self, command: &str, words: &[&str]) -> Result<bool> {
        let requests = match *words {
            ["autopilot"] => return self.show_autopilot().map(|()| true),
            ["preview"] => return self.show_preview().map(|()| true),
            ["check-repair"] => return self.check_repair().map(|()| true),
            ["check-grants"] => return self.check_grants().map(|()| true),
            ["autopilot", position @ ("on" | "off" | "reset")] => {
                let is_on = (position != "reset").then_some(position == "on");
                [Chore::Repair, Chore::Balance].map(|it| AutopilotRequest::Switch(it, is_on)).into()
            }
            [verb @ ("maintain" | "maintain-once"), id, span] => {
                let mut asked = Maintenance::of(self.node_named(id)?);
                asked.duration = Duration::from_millis(span.parse()?);
                asked.until_restart = verb == "maintain-once";
                vec![AutopilotRequest::BeginMaintenance(asked)]
            }
            ["end-maintenance", id] => vec![AutopilotRequest::EndMaintenance(self.node_named(id)?)],
            ["decommission", id] => {
                let id = self.node_named(id)?;
                self.history.decommissioned.insert(id);
                vec![AutopilotRequest::Decommission(id)]
            }
            ["load", partition, load] => {
                let name = parse_partition(partition)?;
                let topic_id = self.stored_topic(&name.topic).and_then(|topic| topic.id);
                let (partition, load) = (name.partition, Some(load.parse()?));
                let report = |topic_id| Load { topic_id, partition, load, bytes: None };
                self.history.has_loads = true;
                vec![AutopilotRequest::ReportLoads(topic_id.map(report).into_iter().collect())]
            }
            _ => return Ok(false),
        };
        self.ask(command, requests.into_iter().map(Request::Autopilot).collect());
        Ok(true)
    }

    /// Plans for the node's controller if it asks for that. The answer takes its time.
    pub(super) fn run_planner(&mut self, id: BrokerId) {
        let Some(process) = self.process(id) else { return };
        let Some(planning) = process.controller.planning(process.planned) else { return };
        process.planned = Some(planning.ticket());
        let address = process.address;
        let delay = Duration::from_millis(1) + self.up_to(self.network.jitter * 10);
        self.after(delay, address.mail(Mail::Planned(Box::new(planning.run()))));
    }

    pub(super) fn has_autopilot(&self) -> bool {
        let settings = self.setup.settings.autopilot;
        settings.repair || settings.balance
    }

    pub(super) fn stored_ledger(&self) -> AutopilotZnode {
        let znode = self.store.tree.get(&Key::Autopilot.path());
        znode.and_then(|znode| AutopilotZnode::parse(&znode.data).ok()).unwrap_or_default()
    }

    fn show_autopilot(&mut self) -> Result<()> {
        let process = self.controller()?;
        let status = process.controller.autopilot(process.clock(self.now))?;
        let left = |at: u64| (at.saturating_sub(status.now_ms) + 500) / 1000;
        let absent = status.absent.iter().map(|it| match it.lost_at_ms {
            Some(at) => format!("{} is absent, and lost in {} s", it.broker, left(at)),
            None => format!("{} is absent", it.broker),
        });
        let granted = status.maintenance.iter().map(|it| {
            format!("{} may stop for {} s, and leads {}", it.broker, left(it.until_ms), it.leaders)
        });
        let chores = [status.repair.text.clone(), status.balance.text.clone()];
        self.say_all(chores.into_iter().chain(absent).chain(granted).collect());
        Ok(())
    }

    fn show_preview(&mut self) -> Result<()> {
        let preview = self.controller()?.controller.preview()?.preview();
        let moves = preview.moves.iter().map(|it| {
            format!("  {} to {}: {}", it.partition, super::view::list(it.to.clone()), it.text)
        });
        let (total, copies, stranded) = (preview.total, preview.copies, preview.stranded);
        let head = format!("{total} would move, with {copies} copied and {stranded} stranded");
        self.say_all([head].into_iter().chain(moves).collect());
        Ok(())
    }
}

/// What holds at every step.
impl World {
    /// For a move that is neither a person's nor a plan's, as it begins or gets another target.
    pub(super) fn check_automatic_start(
        &mut self,
        name: &TopicPartition,
        was: &Assignment,
        is: &Assignment,
    ) -> Result<(), &'static str> {
        if is.target().replicas().len() != was.target().replicas().len() {
            return Err("which changes its number of replicas");
        }
        let topic = self.stored_topic(&name.topic).and_then(|topic| topic.placed_by_hand);
        let absent = self.stored_ledger().absent;
        let mut dropped = was.target().replicas().to_vec();
        dropped.retain(|&id| !is.target().contains(id) && !was.adding().contains(&id));
        if topic.is_none_or(|by_hand| by_hand.contains(&name.partition))
            && !self.history.has_topic_settings
            && !dropped.iter().all(|id| absent.contains_key(id))
        {
            return Err("which takes away a replica that a person has placed");
        }
        self.plans.automatic.insert(name.clone(), is.target());
        Ok(())
    }

    /// An automatic move gives a replica up only for one that is in sync.
    pub(super) fn check_automatic_end(
        &mut self,
        name: &TopicPartition,
        was: &Assignment,
        is: &Assignment,
    ) -> Result<(), &'static str> {
        if self.plans.automatic.remove(name).as_ref() != Some(is) || !self.setup.holds_records {
            return Ok(());
        }
        let Some((state, _)) = self.stored_partition(name).and_then(|it| it.state) else {
            return Ok(());
        };
        // An exclusive partition that waits for a release still lists its ISR.
        if !was.adding().iter().all(|&id| state.member(id).is_some()) {
            return Err("which gives a replica up before its successor is in sync");
        }
        Ok(())
    }

    /// For a write of the present controller, before any of its round has landed: the nodes that may stop
    /// after it must leave every partition of the new one its minimum.
    pub(super) fn check_grant(&mut self, controller: BrokerId, call: &StoreCall) {
        let StoreCall::Commit(ops) = call else { return };
        let written = ops.iter().find_map(|op| match op {
            Op::Create { path, data, .. } | Op::Set { path, data, .. } => {
                (*path == Key::Autopilot.path()).then(|| AutopilotZnode::parse(data).ok())?
            }
            _ => None,
        });
        let Some(written) = written.filter(|_| self.setup.holds_records) else { return };
        let before = self.stored_ledger().maintenance;
        let Some(process) = self.hosts[&controller].process.as_deref() else { return };
        let Ok(status) = process.controller.autopilot(process.clock(self.now)) else { return };
        // A grant that has ended with a restart is still listed for a moment.
        let mut granted: BTreeSet<_> = status.maintenance.iter().map(|it| it.broker).collect();
        let Some(&new) = written.maintenance.keys().find(|id| !before.contains_key(id)) else {
            return;
        };
        let is_up = status.absent.iter().all(|it| it.broker != new);
        granted.insert(new);
        for StoredPartition { replica, assignment, state } in self.stored_partitions() {
            let Some((state, _)) = state.filter(|_| assignment.contains(new)) else { continue };
            let topic = &replica.partition.topic;
            // One that is down may stay so, whatever else has failed.
            let stops_alone = granted.iter().all(|&id| id == new || !assignment.contains(id));
            let is_exempt = (!is_up && stops_alone)
                || self.history.tampered.contains(&Key::Topic(topic.clone()))
                || self.stored_topic(topic).is_none_or(|it| it.deleting);
            let left = state.isr.iter().filter(|member| !granted.contains(&member.id)).count();
            if left < state.min_isr.into() && !is_exempt {
                self.violated(format!(
                    "{granted:?} may stop, which leaves {replica} {left} in sync"
                ));
            }
        }
    }
}

/// What holds of a cluster that has converged.
impl World {
    /// Every node asks to stop at once, and those that may are killed. No write must fail for it.
    fn check_grants(&mut self) -> Result<()> {
        let mut fork = self.fork();
        let mut ids: Vec<_> = self.hosts.keys().copied().collect();
        fork.random.shuffle(&mut ids);
        for id in ids {
            fork.run(&format!("maintain {id} 600000"))?;
        }
        fork.wait(TIME_TO_MOVE)?;
        let granted: Vec<_> = fork.stored_ledger().maintenance.into_keys().collect();
        let before = fork.stored_partitions();
        for StoredPartition { replica, state, .. } in &before {
            let leader = state.as_ref().and_then(|(state, _)| state.leader);
            ensure!(
                leader.is_some_and(|it| !granted.contains(&it)),
                "{replica} is led by {leader:?}"
            );
        }
        for &id in &granted {
            fork.kill(id);
        }
        fork.wait(fork.settling_time())?;
        ensure!(fork.seated().is_some(), "{granted:?} were let stop, and no controller is left");
        if fork.setup.holds_records {
            let is_same =
                |(was, is): (&StoredPartition, StoredPartition)| was.assignment == is.assignment;
            let is_held_off = before.iter().zip(fork.stored_partitions()).all(is_same);
            ensure!(is_held_off, "a replica was moved during the maintenance of {granted:?}");
            let stopped = fork.stored_partitions().len() - fork.partitions_that_commit()?.len();
            ensure!(stopped == 0, "{granted:?} were let stop, and {stopped} commit nothing");
        }
        self.coverage.reach(if granted.is_empty() {
            Path::StopRefused
        } else {
            Path::StoppedSafely
        });
        Ok(())
    }

    /// A broker is lost for good, and a new one comes. Without anyone's help, every partition that has a
    /// leader must be whole again, and then nothing must move any more.
    fn check_repair(&mut self) -> Result<()> {
        let mut fork = self.fork();
        let outcome = fork.replace_a_broker();
        if outcome.is_err() {
            // So that the trace shows what led to it.
            *self = fork;
        }
        self.coverage.reach(outcome?);
        Ok(())
    }

    fn replace_a_broker(&mut self) -> Result<Path> {
        let brokers = self.hosts.iter().filter(|(_, host)| !host.profile.never_broker);
        let mut brokers: Vec<_> = brokers.map(|(&id, _)| id).collect();
        let lost = brokers.swap_remove(self.random.usize(..brokers.len()));
        let new = BrokerId(self.hosts.keys().last().context("there is no node")?.0 + 1);
        self.run("autopilot on")?;
        for id in &brokers {
            self.run(&format!("undrain {id}"))?;
        }
        self.wait(TIME_TO_MOVE)?;
        self.hosts.entry(new).or_default().profile = self.hosts[&lost].profile.clone();
        self.kill(lost);
        self.start(new);
        brokers.push(new);
        let settings = self.setup.settings.autopilot;
        self.wait(self.settling_time() + settings.repair_delay + settings.balance_delay * 2)?;
        self.wait(TIME_TO_MOVE)?;
        let revision = self.store.tree.revision();
        self.wait(TIME_TO_MOVE)?;
        ensure!(
            self.store.tree.revision() == revision,
            "once {lost} is lost, it never comes to rest"
        );

        let mut counts: BTreeMap<_, usize> = brokers.iter().map(|&id| (id, 0)).collect();
        let mut is_all_balanced =
            !self.history.has_loads && self.hosts[&new].profile.rack.is_none();
        for StoredPartition { replica, assignment, state } in self.stored_partitions() {
            let by_hand =
                self.stored_topic(&replica.partition.topic).and_then(|it| it.placed_by_hand);
            let is_alone = assignment.replicas() == [lost];
            is_all_balanced &= !is_alone && by_hand.is_some_and(|it| it.is_empty());
            let may_stay =
                self.setup.holds_records || self.setup.settings.unclean_election == Some(false);
            if is_alone && (may_stay || self.history.has_topic_settings) {
                continue;
            }
            let (state, _) = state.with_context(|| format!("{replica} has no state"))?;
            ensure!(
                !assignment.contains(lost) && state.isr.len() == assignment.replicas().len(),
                "once {lost} is lost, {replica} stays at {assignment:?} with {state:?}"
            );
            for id in assignment.replicas() {
                *counts.entry(*id).or_default() += 1;
            }
        }
        if !is_all_balanced {
            return Ok(Path::MadeWhole);
        }
        let (least, most) = (counts.values().min(), counts.values().max());
        ensure!(most <= least.map(|it| it + 2).as_ref(), "it comes to rest at {counts:?}");
        Ok(Path::MadeEven)
    }
}
