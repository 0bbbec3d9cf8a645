//! Who has owned each job, and when. Times are of the monotonic clock, which all processes share.

use std::time::Duration;

use anyhow::{Context, Result};
use cluster::Lease;
use rustix::time::{ClockId, clock_gettime};

const TOOK: &str = "took";
const DROPPED: &str = "dropped";

/// One lease, from its arrival until just before it is dropped.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tenure {
    pub(crate) job: i32,
    pub(crate) epoch: i32,
    pub(crate) owner: i32,
    pub(crate) from: Duration,
    pub(crate) to: Option<Duration>,
}

/// Holds a lease until it ends, and prints both moments.
pub(super) fn hold(lease: Lease) -> impl Future<Output = ()> {
    let print = |word, lease: &Lease| {
        let now = Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default();
        println!("{word} {} {} {}", lease.shard(), lease.epoch(), now.as_nanos());
    };
    print(TOOK, &lease);
    async move {
        lease.ended().await;
        print(DROPPED, &lease);
    }
}

impl Tenure {
    /// Reads what [`hold`] has printed in one process.
    pub(super) fn all_in(owner: i32, log: &str) -> Result<Vec<Self>> {
        let mut all = Vec::<Self>::new();
        // The last line may be half written.
        for line in log.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
            let words: Vec<_> = line.split_whitespace().collect();
            let [word @ (TOOK | DROPPED), job, epoch, nanos] = words[..] else { continue };
            let (job, epoch, at) =
                (job.parse()?, epoch.parse()?, Duration::from_nanos(nanos.parse()?));
            if word == TOOK {
                all.push(Self { job, epoch, owner, from: at, to: None });
            } else {
                let held = all.iter_mut().rfind(|it| (it.job, it.epoch) == (job, epoch));
                held.context("a lease was dropped that was never taken")?.to = Some(at);
            }
        }
        Ok(all)
    }
}
