//! A machine that keeps its state in a file.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use replication::testing::TestCluster;
use replication::{Failure, Offset, Options, Snapshot, Source, StateMachine};
use tokio::time;

use crate::support::{first_replica, hand_to, other_than, restart};

/// A total, which is stored with the offset that it is as of.
struct Tally {
    file: PathBuf,
    total: u64,
    /// How many commands it has applied since it was opened.
    applied: u64,
    was_reopened: bool,
}

impl Tally {
    fn store(&self, next: Offset) -> Result<(), Failure> {
        Ok(fs::write(&self.file, format!("{} {next}", self.total))?)
    }
}

impl StateMachine for Tally {
    type Command = u64;
    type Reply = u64;
    type Query = ();
    type Answer = (u64, u64, bool);

    fn apply(&mut self, amount: u64, next: Offset) -> Result<u64, Failure> {
        (self.total, self.applied) = (self.total + amount, self.applied + 1);
        self.store(next).map(|()| self.total)
    }

    fn query(&self, (): ()) -> Result<Self::Answer, Failure> {
        Ok((self.total, self.applied, self.was_reopened))
    }

    fn snapshot(&self) -> Result<Snapshot, Failure> {
        let total = self.total;
        Ok(Snapshot::writing(move |output| Ok(output.write_all(&total.to_be_bytes())?)))
    }

    fn restore(from: Source<'_>) -> Result<Self, Failure> {
        let (folder, offset, mut total) = (from.folder()?, from.offset(), [0; 8]);
        assert_eq!(fs::read_dir(folder)?.count(), 0);
        if let Some(mut snapshot) = from.reader() {
            snapshot.read_exact(&mut total)?;
        }
        let (file, total) = (folder.join("tally"), u64::from_be_bytes(total));
        let tally = Self { file, total, applied: 0, was_reopened: false };
        tally.store(offset).map(|()| tally)
    }

    fn reopen(folder: &Path) -> Result<Option<(Self, Offset)>, Failure> {
        let file = folder.join("tally");
        let text = fs::read_to_string(&file)?;
        let (total, next) = text.split_once(' ').ok_or("the tally is damaged")?;
        let tally = Self { file, total: total.parse()?, applied: 0, was_reopened: true };
        Ok(Some((tally, Offset(next.parse()?))))
    }
}

#[tokio::test(start_paused = true)]
async fn state_on_disk_is_reopened_if_the_log_continues_it_and_restored_if_not() {
    let options = Options::default().snapshot_after(1000);
    let mut cluster = TestCluster::<Tally>::start_with(3, 1, options).await.unwrap();
    let (client, mut total) = (cluster.client(), 0);
    let mut add = async |count| {
        for _ in 0..count {
            total += 2;
            assert_eq!(client.propose("", &2).await, Ok(total));
            time::sleep(Duration::from_millis(1)).await;
        }
    };
    add(25).await;
    let node = cluster.leader_of("").await;
    cluster.kill(node).await;
    add(1).await;
    restart(&mut cluster, node).await;
    hand_to(&cluster, node).await;
    assert_eq!(client.read("", &()).await, Ok((52, 1, true)));

    // The others trim what it lacks.
    cluster.kill(node).await;
    add(50).await;
    restart(&mut cluster, node).await;
    hand_to(&cluster, node).await;
    assert!(matches!(client.read("", &()).await, Ok((152, ..50, false))));

    // A state that is ahead of its log cannot be trusted.
    let [other, _] = other_than(node);
    cluster.kill(other).await;
    let replica = first_replica(&cluster, other);
    fs::write(replica.join("state/tally"), "7 999").unwrap();
    restart(&mut cluster, other).await;
    hand_to(&cluster, other).await;
    assert!(matches!(client.read("", &()).await, Ok((152, _, false))));
    assert_eq!(fs::read_to_string(replica.join("state.1.damaged/tally")).unwrap(), "7 999");
}
