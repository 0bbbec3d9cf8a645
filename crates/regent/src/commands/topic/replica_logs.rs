//! Each replica's size and lag, for `regent topic describe`.

use std::collections::BTreeMap;
use std::fmt;

use cluster::{Admin, BrokerId, LogDir, LogDirsError, Metadata, PartitionInfo};
use itertools::Itertools;
use serde::Serialize;

use crate::output::{self, Joined, Safe};

/// What the brokers that answered have on their disks.
#[derive(Debug)]
pub(super) struct ReplicaLogs(BTreeMap<BrokerId, Vec<LogDir>>);

/// One replica. `None` stands for what its broker has not told.
#[derive(Debug, Serialize)]
pub(super) struct ReplicaLog {
    broker: BrokerId,
    size_bytes: Option<u64>,
    lag: Option<u64>,
    log_dir: Option<String>,
}

impl ReplicaLogs {
    /// The description is of use without these, so this only ever warns.
    pub(super) async fn fetch(
        admin: &Admin,
        metadata: &Metadata,
        partitions: impl IntoIterator<Item = &PartitionInfo>,
    ) -> Self {
        let (mut told, mut silent) = (BTreeMap::new(), Vec::new());
        for (id, result) in admin.log_dirs(metadata, partitions).await {
            match result {
                Ok(dirs) => drop(told.insert(id, dirs)),
                // The first shows in the description already, and the second is no fault.
                Err(LogDirsError::Down | LogDirsError::NotServed) => {}
                Err(cause) => silent.push((id, cause)),
            }
        }
        if let Some((first, cause)) = silent.first() {
            let ids: Vec<_> = silent.iter().map(|(id, _)| id).collect();
            let (ids, cause) = (Joined(&ids), Safe(cause));
            output::warn(format_args!("no sizes from broker {ids}; for {first}: {cause}"));
        }
        Self(told)
    }

    /// One for each replica, in their order.
    pub(super) fn of(&self, info: &PartitionInfo) -> Vec<ReplicaLog> {
        let describe = |&broker: &BrokerId| {
            let mut dirs = self.0.get(&broker).into_iter().flatten();
            let found = dirs.find_map(|dir| Some((&dir.path, dir.replicas.get(&info.partition)?)));
            ReplicaLog {
                broker,
                size_bytes: found.and_then(|(_, log)| log.size_bytes),
                lag: found.and_then(|(_, log)| log.lag),
                log_dir: found.map(|(path, _)| path.clone()),
            }
        };
        info.assignment.replicas().iter().map(describe).collect()
    }
}

impl ReplicaLog {
    pub(super) fn is_known(&self) -> bool {
        self.log_dir.is_some()
    }
}

/// A partition's cells in the columns SIZE and LAG.
pub(super) fn cells(logs: &[ReplicaLog]) -> [String; 2] {
    fn list(values: impl Iterator<Item = Option<impl fmt::Display>>) -> String {
        values.map(|value| value.map_or_else(|| "?".to_owned(), |it| it.to_string())).join(",")
    }
    [list(logs.iter().map(|it| it.size_bytes.map(Size))), list(logs.iter().map(|it| it.lag))]
}

/// Bytes, rounded down to a tenth of the largest unit that they fill.
struct Size(u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
        let Some((shift, unit)) = units.into_iter().find(|(shift, _)| self.0 >> shift > 0) else {
            return write!(f, "{}B", self.0);
        };
        let tenths = (u128::from(self.0) * 10) >> shift;
        write!(f, "{}.{}{unit}", tenths / 10, tenths % 10)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_short_and_what_is_unknown_keeps_its_place() {
        let log = |size_bytes: Option<u64>| ReplicaLog {
            broker: BrokerId(1),
            size_bytes,
            lag: size_bytes.map(|_| 7),
            log_dir: None,
        };
        let logs = [Some(1023), None, Some(1024), Some(3 << 19), Some(u64::MAX)].map(log);
        assert_eq!(cells(&logs), ["1023B,?,1.0KiB,1.5MiB,16777215.9TiB", "7,?,7,7,7"]);
    }
}
