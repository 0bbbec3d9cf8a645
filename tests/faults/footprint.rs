//! What the nodes hold on to, sampled whenever the cluster is whole. None of it may creep up.

use std::collections::BTreeMap;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use integration_tests::{Cluster, Id, Tree};
use test_servers::{ENSEMBLE_SIZE, eventually};

use crate::plan::NODES;

#[derive(Default)]
pub(crate) struct Footprint(BTreeMap<(Holder, Resource), Vec<u64>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Node {
        id: Id,
        pid: u32,
    },
    /// Tasks move with the roles of controller and standby, so only their sum stays level.
    AllNodes,
    Store,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Resource {
    MemoryKib,
    Threads,
    Tasks,
    Sockets,
    /// A controller has a dozen more, so it is compared only with itself in that role.
    SocketsAsController,
    Watches,
    /// To PostgreSQL, which knows of no watches.
    Connections,
}

type Sample = BTreeMap<(Holder, Resource), u64>;

impl Footprint {
    pub(crate) fn sample(&mut self, cluster: &mut Cluster) -> Result<()> {
        for (subject, amount) in eventually("a sample of the footprint", || measure(cluster))? {
            self.0.entry(subject).or_default().push(amount);
        }
        Ok(())
    }

    /// Waits until all is back where it was early in the run. What a busy moment takes, such as
    /// threads for a slow disk or a dead connection's watches, is given back. A leak is not.
    pub(crate) fn await_level(&self, cluster: &mut Cluster) -> Result<()> {
        eventually("the footprint to be level", || self.check_level(&measure(cluster)?))
    }

    fn check_level(&self, present: &Sample) -> Result<()> {
        for (subject @ (holder, resource), &amount) in present {
            let series = self.0.get(subject).with_context(|| format!("{holder} has no samples"))?;
            let early = Trend::of(series).early;
            ensure!(
                amount <= early + resource.leeway(),
                "{resource:?} of {holder} grew from {early} to {amount}: {series:?}"
            );
        }
        Ok(())
    }
}

fn measure(cluster: &mut Cluster) -> Result<Sample> {
    let mut sample = Sample::new();
    let controller = cluster.await_tree("a controller", Tree::controller)?;
    for id in NODES {
        let sockets =
            if id == controller { Resource::SocketsAsController } else { Resource::Sockets };
        let pid = cluster.pid(id)?;
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        let amounts = [
            // Unlike the whole resident set, this leaves out code that is paged in on first use.
            (Resource::MemoryKib, last_figure(&status, "RssAnon:")?),
            (Resource::Threads, last_figure(&status, "Threads:")?),
            (sockets, socket_count(pid)?),
        ];
        sample.extend(amounts.map(|(of, amount)| ((Holder::Node { id, pid }, of), amount)));
        *sample.entry((Holder::AllNodes, Resource::Tasks)).or_default() +=
            last_figure(&cluster.log(id), "tasks alive:")?;
    }
    if let Ok(postgres) = cluster.store.postgres() {
        sample.insert((Holder::Store, Resource::Connections), postgres.connection_count()?);
    } else {
        let watches =
            (0..ENSEMBLE_SIZE).map(|index| cluster.store.member(index)?.as_member()?.watch_count());
        sample.insert((Holder::Store, Resource::Watches), watches.sum::<Result<_>>()?);
    }
    Ok(sample)
}

/// The medians of the first and the last third of a series, which no brief peak can move.
struct Trend {
    early: u64,
    late: u64,
}

impl Resource {
    /// What a node may gain without a leak: by becoming controller, or by leading more partitions.
    fn leeway(self) -> u64 {
        match self {
            // The allocator keeps what each thread's busiest moment took, so resident memory creeps
            // up to the sum of those peaks although the heap in use stays level.
            Self::MemoryKib => 2048,
            Self::Threads => 8,
            Self::Tasks => 32,
            Self::Sockets | Self::SocketsAsController => 12,
            // Each node also watches its suspicions, once it has had one.
            Self::Watches => 4 + NODES.len() as u64,
            Self::Connections => 2,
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

fn last_figure(text: &str, label: &str) -> Result<u64> {
    text.rsplit_once(label)
        .and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok())
        .with_context(|| format!("the node reports no {label:?}"))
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
            Self::AllNodes => f.write_str("all nodes"),
            Self::Store => f.write_str("the store"),
        }
    }
}

/// One line for each series that spans over a third of the run.
impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let longest = self.0.values().map(Vec::len).max().unwrap_or(0);
        for ((holder, resource), series) in self.0.iter().filter(|it| it.1.len() > longest / 3) {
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

    fn check_watches(series: impl IntoIterator<Item = u64>, present: u64) -> Result<()> {
        let subject = (Holder::Store, Resource::Watches);
        Footprint([(subject, series.into_iter().collect())].into())
            .check_level(&[(subject, present)].into())
    }

    #[test]
    fn a_leak_of_one_a_round_is_caught() {
        assert!(check_watches(20..50, 49).is_err());
    }

    #[test]
    fn a_peak_that_has_passed_is_no_leak() {
        check_watches([20, 20, 90], 21).unwrap();
    }

    #[test]
    fn an_early_peak_hides_no_leak() {
        assert!(check_watches([90, 20, 21, 24, 26, 28, 30, 32, 34], 34).is_err());
    }
}
