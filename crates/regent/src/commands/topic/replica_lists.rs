//! The value of `--replica-assignment`.

use std::str::FromStr;

use cluster::{Assignment, BrokerId};

/// Each partition's replicas, from partition 0 on. `1:2,2:3` is two partitions of two replicas.
#[derive(Clone, Debug)]
pub(super) struct ReplicaLists(pub(super) Vec<Vec<BrokerId>>);

impl FromStr for ReplicaLists {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let id = |text: &str| {
            text.trim().parse().ok().and_then(BrokerId::from_kafka).ok_or_else(|| {
                format!("{text:?} is no node id; write 1:2,2:3 for two partitions of two replicas")
            })
        };
        let list = |(partition, text): (usize, &str)| {
            let replicas = text.split(':').map(id).collect::<Result<Vec<_>, _>>()?;
            match Assignment::new(replicas.iter().copied()) {
                Ok(_) => Ok(replicas),
                Err(error) => Err(format!("partition {partition}: {error}")),
            }
        };
        text.split(',').enumerate().map(list).collect::<Result<_, _>>().map(Self)
    }
}
