//! A session on a machine that is suspended for longer than its timeout.
//!
//! To a process, a suspend is a jump of the boot clock that the monotonic clock does not make.
//! Entering a time namespace does the same. Only a process with one thread may enter one, so this
//! test has no harness, and it runs in a user namespace, which gives it the right to.

use std::env;
use std::fs::File;
use std::os::fd::AsFd;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use coord_api::{SessionState, Store, StoreError, ZPath};
use coord_etcd::EtcdStore;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use test_servers::{Etcd, Process, eventually, stdout_of};

const ADDRESS: &str = "REGENT_TEST_SUSPENDED_CLIENT_OF";
const TIMEOUT: Duration = Duration::from_hours(1);

fn main() -> Result<()> {
    if let Ok(address) = env::var(ADDRESS) {
        return wake_without_a_session(address);
    }
    stdout_of(Command::new("unshare").args(["--user", "--map-root-user", "--time", "true"]))
        .context("this test needs util-linux 2.36, and the right to make user namespaces")?;
    let etcd = Etcd::start()?;
    let mut client = Command::new("unshare");
    client.args(["--user", "--map-root-user"]).arg(env::current_exe()?);
    stdout_of(client.env(ADDRESS, etcd.address()))?;
    println!("test a_suspend_counts_against_a_session ... ok");
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn wake_without_a_session(address: String) -> Result<()> {
    let session = EtcdStore::new(vec![address], ZPath::root())?.connect(TIMEOUT).await?;
    let SessionState::Live { until } = *session.state().borrow() else {
        anyhow::bail!("the session ended at once");
    };
    let before = Instant::now();

    suspend_for(2 * TIMEOUT)?;

    ensure!(before.elapsed() < TIMEOUT, "the monotonic clock has jumped too");
    ensure!(until.time_left().is_zero(), "the lease still has {:?}", until.time_left());
    let read = session.children(&ZPath::root()).await;
    ensure!(read == Err(StoreError::SessionEnded), "the session still reads: {read:?}");
    Ok(())
}

fn suspend_for(span: Duration) -> Result<()> {
    let mut unshare = Command::new("unshare");
    unshare.args(["--time", "--fork", &format!("--boottime={}", span.as_secs())]);
    let later = Process::spawn(unshare.args(["sh", "-c", "echo entered; exec sleep infinity"]))?;
    eventually("a time namespace", || {
        ensure!(later.log().contains("entered"), "unshare says {:?}", later.log());
        Ok(())
    })?;
    let namespace = File::open(format!("/proc/{}/ns/time_for_children", later.id()))?;
    Ok(move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Time))?)
}
