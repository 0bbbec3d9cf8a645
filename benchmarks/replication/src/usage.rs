//! The memory and the processor time of a child, from `/proc`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use test_servers::Process;

const SAMPLE_EVERY: Duration = Duration::from_millis(250);

pub(crate) fn resident_bytes(process: &Process) -> Result<f64> {
    status_bytes(process, "VmRSS:")
}

/// The most that was resident since [`forget_peak`].
pub(crate) fn peak_bytes(process: &Process) -> Result<f64> {
    status_bytes(process, "VmHWM:")
}

pub(crate) fn forget_peak(process: &Process) -> Result<()> {
    fs::write(format!("/proc/{}/clear_refs", process.id()), "5").context("cannot reset VmHWM")
}

fn status_bytes(process: &Process, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id()))?;
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    let kibibytes = line.and_then(|line| line.split_whitespace().next());
    Ok(1024.0 * kibibytes.with_context(|| format!("/proc gives no {field}"))?.parse::<f64>()?)
}

/// The percentage of one core that each process takes during the next `window`.
///
/// A process's own total counts in ticks of 10 ms, too coarse for a fraction of a percent. Its
/// threads count in nanoseconds, but vanish when they end, so they are sampled.
pub(crate) async fn core_percentages(processes: &[Process], window: Duration) -> Result<Vec<f64>> {
    let first = processes.iter().map(thread_times).collect::<Result<Vec<_>>>()?;
    let (mut last, began) = (first.clone(), Instant::now());
    while began.elapsed() < window {
        tokio::time::sleep(SAMPLE_EVERY).await;
        for (process, times) in processes.iter().zip(&mut last) {
            times.extend(thread_times(process)?);
        }
    }
    let total = |times: &HashMap<_, Duration>| times.values().sum::<Duration>();
    let spent = first.iter().zip(&last).map(|(first, last)| total(last).abs_diff(total(first)));
    Ok(spent.map(|spent| 100.0 * spent.div_duration_f64(began.elapsed())).collect())
}

fn thread_times(process: &Process) -> Result<HashMap<OsString, Duration>> {
    let mut times = HashMap::new();
    for thread in fs::read_dir(format!("/proc/{}/task", process.id()))? {
        let thread = thread?;
        // It may have ended since it was listed.
        let Ok(line) = fs::read_to_string(thread.path().join("schedstat")) else { continue };
        let nanoseconds = line.split(' ').next().context("schedstat is empty")?.parse()?;
        times.insert(thread.file_name(), Duration::from_nanos(nanoseconds));
    }
    ensure!(!times.is_empty(), "this kernel has no schedstat in /proc");
    Ok(times)
}
