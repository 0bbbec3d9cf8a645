//! What the nodes hold on to, sampled whenever the cluster is whole. None of it may creep up.

use std::collections::BTreeMap;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use integration_tests::{Cluster, Id};
use test_servers::ENSEMBLE_SIZE;

use crate::plan::NODES;

#[derive(Default)]
pub(crate) struct Footprint(BTreeMap<(Holder, Resource), Vec<u64>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Node { id: Id, pid: u32 },
    Store,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Resource {
    MemoryKib,
    Threads,
    Sockets,
    Watches,
}

/// The medians of the first and the last third of a series, which no brief peak can move.
struct Trend {
    early: u64,
    late: u64,
}

impl Footprint {
    pub(crate) fn sample(&mut self, cluster: &mut Cluster) -> Result<()> {
        for id in NODES {
            let pid = cluster.pid(id)?;
            let node = Holder::Node { id, pid };
            let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
            // Unlike the whole resident set, this leaves out code that is paged in on first use.
            self.add(node, Resource::MemoryKib, status_field(&status, "RssAnon:")?);
            self.add(node, Resource::Threads, status_field(&status, "Threads:")?);
            self.add(node, Resource::Sockets, socket_count(pid)?);
        }
        let watches = (0..ENSEMBLE_SIZE).map(|index| cluster.store.member(index)?.watch_count());
        self.add(Holder::Store, Resource::Watches, watches.sum::<Result<_>>()?);
        Ok(())
    }

    pub(crate) fn check_level(&self) -> Result<()> {
        for ((holder, resource), series) in &self.0 {
            let Trend { early, late } = Trend::of(series);
            ensure!(
                late <= early + resource.leeway(),
                "{resource:?} of {holder} grew from {early} to {late}: {series:?}"
            );
        }
        Ok(())
    }

    fn add(&mut self, holder: Holder, resource: Resource, amount: u64) {
        self.0.entry((holder, resource)).or_default().push(amount);
    }
}

impl Resource {
    /// What a node may gain without a leak: by becoming controller, or by leading more partitions.
    fn leeway(self) -> u64 {
        match self {
            Self::MemoryKib => 2048,
            Self::Threads => 8,
            Self::Sockets => 12,
            Self::Watches => 4,
        }
    }
}

impl Trend {
    fn of(series: &[u64]) -> Self {
        let third = series.len().div_ceil(3);
        Self { early: median(&series[..third]), late: median(&series[series.len() - third..]) }
    }
}

fn median(samples: &[u64]) -> u64 {
    let mut samples = samples.to_vec();
    samples.sort_unstable();
    samples[samples.len() / 2]
}

fn status_field(status: &str, name: &str) -> Result<u64> {
    status
        .lines()
        .find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
        .with_context(|| format!("the process's status has no {name}"))
}

fn socket_count(pid: u32) -> Result<u64> {
    // A descriptor may close between the listing and the look at it.
    let open = fs::read_dir(format!("/proc/{pid}/fd"))?
        .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    Ok(open.filter(|target| target.to_string_lossy().starts_with("socket:")).count().try_into()?)
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node { id, pid } => write!(f, "node {id} (pid {pid})"),
            Self::Store => f.write_str("the store"),
        }
    }
}

/// One line for each series that spans the whole run.
impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let longest = self.0.values().map(Vec::len).max();
        for ((holder, resource), series) in self.0.iter().filter(|it| Some(it.1.len()) == longest) {
            let Trend { early, late } = Trend::of(series);
            let peak = series.iter().max().unwrap_or(&0);
            writeln!(f, "{resource:?} of {holder}: {early} early, {late} late, {peak} at most")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn watches(series: impl IntoIterator<Item = u64>) -> Footprint {
        Footprint([((Holder::Store, Resource::Watches), series.into_iter().collect())].into())
    }

    #[test]
    fn a_leak_of_one_a_round_is_caught() {
        assert!(watches(20..50).check_level().is_err());
    }

    #[test]
    fn a_brief_peak_is_no_leak() {
        watches([20, 20, 20, 20, 20, 20, 20, 20, 90]).check_level().unwrap();
    }
}
