//! An operator's plans and drains, and what must hold of the moves that a controller starts.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use balancer::{BalancePlan, ClusterLayout};
use controller_core::{BalanceRequest, NewPlan, Request, UnderWay};
use coord_api::ZPath;
use replica_fsm::{Assignment, BrokerId, PlanId, PlanStage, TopicPartition};
use znodes::{Folder, Key, PartitionList, PlanPart, PlanZnode, Registration};

use super::World;
use super::deltas::is_delta;
use crate::coverage::Path;

type Assignments = BTreeMap<TopicPartition, Assignment>;

#[derive(Clone, Debug, Default)]
pub(super) struct Plans {
    /// What the store held before its latest write. It is kept from the first plan on.
    last_seen: Option<Assignments>,
    /// Where partitions have been sent by anything but a plan.
    by_hand: BTreeSet<(TopicPartition, Vec<BrokerId>)>,
    /// The targets of the automatic moves that are under way.
    pub(super) automatic: Assignments,
}

impl Plans {
    pub(super) fn note_requests(&mut self, requests: &[Request]) {
        for request in requests {
            if let Request::Reassign { partition, target: Some(target) } = request {
                self.by_hand.insert((partition.clone(), target.replicas().to_vec()));
            }
        }
    }
}

impl World {
    /// Runs `command` if it is about plans, and says whether it was.
    pub(super) fn balance(&mut self, command: &str, words: &[&str]) -> Result<bool> {
        let request = match *words {
            ["rebalance", cap] => self.new_plan(command, cap, &[])?,
            ["drain", cap, ref brokers @ ..] => self.new_plan(command, cap, brokers)?,
            ["throttled-drain", rate, cap, ref brokers @ ..] => {
                match self.new_plan(command, cap, brokers)? {
                    Some(BalanceRequest::Start(plan)) => {
                        Some(BalanceRequest::StartThrottled(plan, rate.parse()?))
                    }
                    other => other,
                }
            }
            ["factor", topic, factor] => {
                let plan =
                    self.survey().set_replication_factor(&topic.parse()?, factor.parse()?)?;
                Some(self.start_request(plan, "5")?)
            }
            ["undrain", id] => Some(BalanceRequest::Undrain(BrokerId(id.parse()?))),
            ["cancel-plan" | "stop-plan"] => {
                let id = self.stored_plan().map(|head| head.id).unwrap_or_default();
                let stops = words[0] == "stop-plan";
                let under_way = if stops { UnderWay::LetFinish } else { UnderWay::TakeBack };
                Some(BalanceRequest::Cancel(id, under_way))
            }
            ["plan"] => Some(BalanceRequest::Describe),
            _ => return Ok(false),
        };
        self.watch_moves();
        if let Some(request) = request {
            self.ask(command, vec![Request::Balance(request)]);
        }
        Ok(true)
    }

    pub(super) fn watch_moves(&mut self) {
        self.plans.last_seen = Some(self.assignments());
    }

    fn new_plan(
        &mut self,
        command: &str,
        cap: &str,
        drains: &[&str],
    ) -> Result<Option<BalanceRequest>> {
        let drains =
            drains.iter().map(|id| Ok(BrokerId(id.parse()?))).collect::<Result<Vec<_>>>()?;
        let mut survey = self.survey();
        // As a client does for a broker that only a stuck deletion names.
        let stuck = self.health().and_then(|it| it.stuck_deletions).unwrap_or_default();
        for id in stuck.into_iter().flat_map(|it| it.brokers).filter(|id| drains.contains(id)) {
            survey.mark_drained(id);
        }
        Ok(match if drains.is_empty() { survey.rebalance() } else { survey.drain(drains) } {
            Ok(plan) => Some(self.start_request(plan, cap)?),
            Err(error) => {
                self.say(format_args!("{command}: {error}"));
                None
            }
        })
    }

    fn start_request(&mut self, plan: BalancePlan, cap: &str) -> Result<BalanceRequest> {
        Ok(BalanceRequest::Start(NewPlan {
            id: PlanId(self.next_serial().cast_signed()),
            max_moves_per_broker: cap.parse()?,
            drains: plan.drains,
            moves: plan.moves,
        }))
    }

    fn survey(&self) -> ClusterLayout {
        let mut survey = ClusterLayout::default();
        for znode in self.store.tree.read(&[Folder::Brokers.children(), Folder::Drained.children()])
        {
            match (Key::parse(&znode.path), Registration::parse(&znode.data)) {
                (Some(Key::Drained(id)), _) => survey.mark_drained(id),
                (Some(Key::Broker(id)), Ok(node)) if node.holds_replicas => {
                    survey.add_broker(id, node.rack.as_deref());
                }
                _ => {}
            }
        }
        // A client's metadata has no topic that is being deleted.
        let staying = self.assignments();
        let stored = self.stored_partitions().into_iter();
        for it in stored.filter(|it| staying.contains_key(&it.replica.partition)) {
            let is_led = it.state.is_some_and(|(state, _)| state.leader.is_some());
            survey.add_partition(it.replica.partition, it.replica.topic_id, &it.assignment, is_led);
        }
        survey
    }

    fn assignments(&self) -> Assignments {
        let staying = self.stored_topics().into_iter().filter(|(_, topic)| !topic.deleting);
        let partitions = staying.flat_map(|(name, topic)| {
            (0..).map(move |index| TopicPartition::new(name.clone(), index)).zip(topic.partitions)
        });
        partitions.collect()
    }

    fn stored_plan(&self) -> Option<PlanZnode> {
        PlanZnode::parse(&self.store.tree.get(&Key::Plan.path())?.data).ok()
    }

    /// Whatever in the store says that a plan is unfinished.
    pub(super) fn unfinished_plan(&self) -> Option<String> {
        self.store.tree.get(&Key::Plan.path())?;
        let Some(head) = self.stored_plan() else { return Some("an unreadable plan".to_owned()) };
        let has_parts = !self.store.tree.read(&[Folder::PlanParts.children()]).is_empty();
        (head.stage.is_active() || head.stage == PlanStage::Storing || has_parts)
            .then(|| format!("a plan at stage {:?}", head.stage))
    }

    pub(super) fn note_edited_plans(&mut self) {
        let request = self.store.tree.get(&Key::Reassign.path());
        let list = request.and_then(|znode| PartitionList::parse(&znode.data).ok());
        for entry in list.unwrap_or_default().entries {
            let wanted = entry.partition().ok().zip(entry.replicas().ok());
            self.plans.by_hand.extend(wanted.map(|(name, it)| (name, it.replicas().to_vec())));
        }
        if self.plans.last_seen.is_some() {
            self.plans.last_seen = Some(self.assignments());
        }
    }

    pub(super) fn check_moves(&mut self, changed: &[ZPath]) {
        if !changed.iter().any(|path| Folder::of(path) == Some(Folder::Topics) || is_delta(path)) {
            return;
        }
        let Some(before) = self.plans.last_seen.take() else { return };
        let after = self.assignments();
        for (name, is) in &after {
            let was = before.get(name);
            let is_tampered = self.history.tampered.contains(&Key::Topic(name.topic.clone()));
            if was != Some(is)
                && !is_tampered
                && let Err(flaw) = self.check_move(name, was, is, &after)
            {
                self.violated(format!("{name} went from {was:?} to {is:?}, {flaw}"));
            }
        }
        self.plans.last_seen = Some(after);
    }

    fn check_move(
        &mut self,
        name: &TopicPartition,
        was: Option<&Assignment>,
        is: &Assignment,
        all: &Assignments,
    ) -> Result<(), &'static str> {
        let holds_it = |id| {
            self.hosts.get(id).is_some_and(|host| {
                // A stalled service has yet to make what its node was given.
                let strays = host.process.iter().flat_map(|process| process.node.strays());
                host.disk.logs.keys().chain(strays).any(|it| it.partition.topic == name.topic)
            })
        };
        let added = if was.is_some() { is.adding() } else { is.replicas() };
        let state = self.stored_partition(name).and_then(|it| it.state);
        let is_restored = state.is_some_and(|(state, _)| state.restored);
        if self.restores.has_begun && (is_restored || added.iter().any(holds_it)) {
            // It may be taking back what the store has lost.
            return Ok(());
        }
        let mut newcomers =
            is.replicas().iter().filter(|&&id| was.is_none_or(|it| !it.contains(id)));
        if newcomers.any(|&id| self.store.tree.get(&Key::Drained(id).path()).is_some()) {
            return Err("which puts a replica on a drained broker");
        }
        let is_by_hand =
            self.plans.by_hand.contains(&(name.clone(), is.target().replicas().to_vec()));
        let is_tampered = |key: &Key| matches!(key, Key::Plan | Key::PlanPart(_));
        if let Some(was) = was.filter(|_| !is.is_moving()) {
            return self.check_automatic_end(name, was, is);
        }
        self.plans.automatic.remove(name);
        if !is.is_moving() || is_by_hand || self.history.tampered.iter().any(is_tampered) {
            return Ok(());
        }
        let Some(head) = self.plan_with_open_move(name, was, is) else {
            return match was.filter(|_| self.has_autopilot()) {
                Some(was) => self.check_automatic_start(name, was, is),
                None => Err("which is no open move of a whole plan that is running"),
            };
        };
        let busies = |it: &Assignment, id| it.adding().contains(id) || it.removing().contains(id);
        let traffic = |id| all.values().filter(|it| busies(it, id)).count();
        let busiest = is.adding().iter().chain(is.removing()).map(traffic).max().unwrap_or(0);
        match busiest.cmp(&head.max_moves_per_broker.get().into()) {
            // Repair does not wait for a plan's moves, and may have made the very same.
            std::cmp::Ordering::Greater if self.may_be_repairing(is) => {}
            std::cmp::Ordering::Greater => return Err("which is over the plan's cap"),
            std::cmp::Ordering::Equal => self.coverage.reach(Path::CapReached),
            std::cmp::Ordering::Less => {}
        }
        Ok(())
    }

    fn may_be_repairing(&self, moving: &Assignment) -> bool {
        let ledger = self.stored_ledger();
        // Without records, repair does not wait for a broker to have gone.
        let is_going = |id: &BrokerId| {
            ledger.maintenance.contains_key(id)
                || self.store.tree.get(&Key::Leaving(*id).path()).is_some()
        };
        let follows_nodes = self.has_autopilot() && !self.setup.holds_records;
        !ledger.absent.is_empty()
            || !self.plans.automatic.is_empty()
            || (follows_nodes && moving.removing().iter().any(is_going))
    }

    fn plan_with_open_move(
        &self,
        name: &TopicPartition,
        was: Option<&Assignment>,
        is: &Assignment,
    ) -> Option<PlanZnode> {
        let head = self.stored_plan().filter(|head| head.stage == PlanStage::Running)?;
        let parts = self.store.tree.read(&[Folder::PlanParts.children()]);
        let parts = parts.iter().filter_map(|znode| PlanPart::parse(&znode.data).ok());
        let moves: Vec<_> = parts.flat_map(|part| part.moves).collect();
        let is_open = moves.iter().any(|(planned, ending)| {
            (&planned.partition, Some(&planned.from), &planned.to, ending)
                == (name, was, &is.target(), &None)
        });
        (is_open && moves.len() == head.moves).then_some(head)
    }
}
