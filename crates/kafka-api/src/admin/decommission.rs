//! The steps that remove a broker for good, beyond running its drain.

use std::collections::BTreeSet;

use balancer::BalancePlan;
use controller_proto::{AutopilotRequest, PartitionInfo};
use node_core::Metadata;
use replica_fsm::{Assignment, BrokerId, ElectionType, TopicPartition};
use wire::ErrorCode;

use super::balance::plan;
use super::call::AdminCall;
use super::{Admin, AdminError};

/// What it takes to empty some brokers, dead or alive.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DecommissionPlan {
    /// The moves. The controller takes them only once nothing is [stranded](Self::stranded).
    pub drain: BalancePlan,
    /// The partitions that have no leader, and wait for no broker but those of these that are dead.
    pub stranded: Vec<StrandedPartition>,
}

/// A partition that can leave a dead broker only by an unclean election.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StrandedPartition {
    /// The partition.
    pub partition: TopicPartition,
    /// False if it has never been led, or if the brokers keep no records and its topic does not
    /// forbid unclean elections.
    pub loses_records: bool,
    /// Where it must go first, if it has no live replica to elect.
    target: Option<Assignment>,
}

impl Admin {
    /// Plans to empty `brokers` for good. It changes nothing, and fails if the drain could not be made
    /// even with the stranded partitions given up.
    ///
    /// The whole procedure is: this; [`give_up`](Self::give_up) and this again, if anything is
    /// stranded; [`start_plan`](Self::start_plan), which refuses an unknown broker; and once the plan
    /// has finished, [`decommission`](Self::decommission).
    pub async fn plan_decommission(
        &self,
        brokers: impl IntoIterator<Item = BrokerId>,
    ) -> Result<DecommissionPlan, AdminError> {
        let brokers: Vec<_> = brokers.into_iter().collect();
        let holds_no_records = self.autopilot().await?.holds_no_records;
        let (mut layout, metadata) = self.layout_and_metadata().await?;
        // Only the controller knows of a broker that repair has emptied already.
        for &id in &brokers {
            layout.mark_drained(id);
        }
        let stranded: Vec<_> =
            metadata.partitions().filter(|info| is_stranded(&metadata, info, &brokers)).collect();
        for info in &stranded {
            layout.add_partition(info.partition.clone(), info.topic_id, &info.assignment, true);
        }
        let mut drain = plan(move || layout.drain(brokers)).await?;
        drain.moves.sort_by(|a, b| a.partition.cmp(&b.partition));
        let describe = |info: &PartitionInfo| {
            let is_live = |&id: &BrokerId| metadata.node(id).is_some();
            let has_live_replica = info.assignment.replicas().iter().any(is_live);
            let planned = drain.moves.binary_search_by(|it| it.partition.cmp(&info.partition));
            let keeps_nothing = holds_no_records && info.allows_unclean != Some(false);
            StrandedPartition {
                partition: info.partition.clone(),
                loses_records: !keeps_nothing && info.leader_epoch.0 >= 0,
                target: planned
                    .ok()
                    .filter(|_| !has_live_replica)
                    .map(|at| drain.moves[at].to.clone()),
            }
        };
        let stranded = stranded.into_iter().map(describe).collect();
        Ok(DecommissionPlan { drain, stranded })
    }

    /// Has live replicas lead these partitions, **which loses what only the dead broker holds**.
    ///
    /// One that has no live replica is given an empty one first. After a failure, plan again.
    pub async fn give_up(&self, stranded: &[StrandedPartition]) -> Result<(), AdminError> {
        let targets: Vec<_> = stranded
            .iter()
            .filter_map(|it| Some((it.partition.clone(), it.target.clone()?)))
            .collect();
        if !targets.is_empty() {
            self.reassign(targets).await?.into_values().collect::<Result<(), _>>()?;
        }
        let partitions: BTreeSet<_> = stranded.iter().map(|it| it.partition.clone()).collect();
        let elections = self.elect(ElectionType::Unclean, partitions).await?;
        let mut failures = elections.into_values().filter_map(Result::err);
        failures.find(|it| it.code() != ErrorCode::ELECTION_NOT_NEEDED).map_or(Ok(()), Err)
    }

    /// Has a broker that is drained and empty forgotten: at once if it is dead, and otherwise when it
    /// has been gone for the repair delay. Its drain mark goes then. Asking again is harmless.
    pub async fn decommission(&self, broker: BrokerId) -> Result<(), AdminError> {
        AdminCall::new(self).manage(&AutopilotRequest::Decommission(broker)).await
    }
}

/// After a restore a partition waits for every replica, though a live one is listed as in sync.
fn is_stranded(metadata: &Metadata, info: &PartitionInfo, brokers: &[BrokerId]) -> bool {
    let is_dead = |id: &BrokerId| metadata.node(*id).is_none();
    let mut holders = info.isr.iter().chain(info.eligible.iter());
    info.leader.is_none()
        && brokers.iter().any(|id| is_dead(id) && info.assignment.contains(*id))
        && holders.all(|id| brokers.contains(id) || !is_dead(id))
}
