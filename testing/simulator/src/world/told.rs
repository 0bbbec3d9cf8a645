//! The topics' settings and the throttles that nodes have been told, in words.

use std::collections::BTreeMap;

use node_core::Metadata;

use super::World;
use super::view::list;

impl World {
    /// A line for each fact, with the running nodes that know it.
    pub(super) fn show_told_settings(&mut self) {
        let mut knowers = BTreeMap::<_, Vec<_>>::new();
        for (&id, host) in &self.hosts {
            for fact in host.process.iter().flat_map(|it| facts(it.node.metadata())) {
                knowers.entry(fact).or_default().push(id);
            }
        }
        if knowers.is_empty() {
            self.say(format_args!("no node knows of a setting"));
        }
        let line = |(fact, ids)| format!("{fact} (known to {})", list(ids));
        self.say_all(knowers.into_iter().map(line).collect::<Vec<_>>());
    }
}

fn facts(metadata: &Metadata) -> impl Iterator<Item = String> {
    let of_partitions = metadata.partitions().filter_map(|info| {
        let it = info.log_settings();
        let values = [
            ("retention.ms", it.retention_ms),
            ("retention.bytes", it.retention_bytes),
            ("segment.bytes", it.segment_bytes),
            ("segment.ms", it.segment_ms),
            ("max.message.bytes", it.max_message_bytes.map(u64::from)),
            ("keyed", it.is_keyed.then_some(1)),
        ];
        Some(format!("{}: {}", info.partition, those_set(values)?))
    });
    let of_nodes = metadata.nodes.iter().filter_map(|node| {
        let rates = metadata.copy_rates(node.id);
        let values = [("leader", rates.leader), ("follower", rates.follower)];
        Some(format!("broker {}: {}", node.id, those_set(values)?))
    });
    of_partitions.chain(of_nodes)
}

fn those_set<const N: usize>(values: [(&str, Option<u64>); N]) -> Option<String> {
    let set = values.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", value?)));
    Some(set.collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
}
