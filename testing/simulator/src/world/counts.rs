//! The numbers behind the metrics. The cores keep them change by change, so a slip would last.

use anyhow::{Result, ensure};
use controller_core::ClusterStats;
use replica_fsm::BrokerId;

use super::World;
use super::host::Process;
use super::view::StoredPartition;

impl World {
    /// For a cluster that has converged, in which every partition is led and wholly in sync.
    pub(super) fn check_counts(
        &self,
        id: BrokerId,
        process: &Process,
        partitions: &[StoredPartition],
    ) -> Result<()> {
        let count = |test: &dyn Fn(&StoredPartition) -> bool| {
            partitions.iter().filter(|it| test(it)).count()
        };
        let leader = |it: &StoredPartition| it.state.as_ref().and_then(|(state, _)| state.leader);

        let census = process.controller.stats();
        let mut expected = ClusterStats::default();
        if self.seated() == Some(id) {
            expected.is_controller = true;
            // The store does not say these.
            (expected.is_braked, expected.flapping_brokers) =
                (census.is_braked, census.flapping_brokers);
            expected.brokers = self.hosts.values().filter(|it| !it.profile.never_broker).count();
            expected.topics = count(&|it| it.replica.partition.partition.0 == 0);
            expected.partitions = partitions.len();
            expected.not_preferred = count(&|it| leader(it) != Some(it.assignment.preferred()));
        }
        ensure!(census == expected, "it counts {census:?}, and the store holds {expected:?}");

        let (share, mut expected) = (process.node.share(), node_core::Share::default());
        let is_at_minimum = |it: &StoredPartition| {
            it.state
                .as_ref()
                .is_some_and(|(state, _)| state.isr.len() == usize::from(state.min_isr))
        };
        expected.replicas = count(&|it| it.assignment.contains(id));
        expected.led = count(&|it| leader(it) == Some(id));
        expected.at_min_isr = count(&|it| leader(it) == Some(id) && is_at_minimum(it));
        ensure!(share == expected, "it counts {share:?}, and the store holds {expected:?}");
        Ok(())
    }

    /// Leaves out what is zero.
    pub(super) fn show_counts(&mut self) {
        let mut lines = Vec::new();
        for (id, host) in &self.hosts {
            let Some(process) = &host.process else { continue };
            let (census, share) = (process.controller.stats(), process.node.share());
            let counts = [
                ("controller", census.is_controller.into()),
                ("braked", census.is_braked.into()),
                ("brokers", census.brokers),
                ("flapping", census.flapping_brokers),
                ("topics", census.topics),
                ("deleting", census.topics_to_delete),
                ("partitions", census.partitions),
                ("never-led", census.never_led),
                ("offline", census.offline),
                ("not-preferred", census.not_preferred),
                ("replicas", share.replicas),
                ("failed", share.failed),
                ("led", share.led),
                ("under-replicated", share.under_replicated),
                ("under-min-isr", share.under_min_isr),
                ("at-min-isr", share.at_min_isr),
                ("moving", share.moving),
            ];
            let shown = counts.iter().filter(|(_, count)| *count > 0);
            let shown: Vec<_> = shown.map(|(name, count)| format!("{name}={count}")).collect();
            if !shown.is_empty() {
                lines.push(format!("{id} counts {}", shown.join(" ")));
            }
        }
        self.say_all(lines);
    }
}
