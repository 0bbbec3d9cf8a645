//! `regent store backup` and `regent store restore`

use std::fmt;
use std::io::BufReader;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use cluster::ControllerEpoch;
use recovery::{Backup, Contents, Restore};
use serde::Serialize;

use crate::input;
use crate::output::{Safe, counted};
use crate::store_access::StoreAccess;

#[derive(Debug, clap::Args)]
pub(crate) struct BackupFile {
    /// The backup
    file: PathBuf,
    #[command(flatten)]
    access: StoreAccess,
}

impl BackupFile {
    pub(super) async fn back_up(&self) -> Result<()> {
        let Self { file, access } = self;
        let backup = access.reading(async |session| {
            Backup::take(session).await.with_context(|| format!("cannot back up {}", access.store))
        });
        let (backup, name) = (backup.await?, file.display().to_string());
        backup.save(file).with_context(|| format!("cannot write {name}"))?;
        access.format.print(&Saved { file: name, contents: backup.contents() })
    }

    pub(super) async fn restore(&self) -> Result<()> {
        let Self { file, access } = self;
        let name = file.display().to_string();
        let input = BufReader::new(input::open(file)?);
        let backup = Backup::read(input).with_context(|| format!("cannot read {name}"))?;
        let epoch_leap = backup.leap_at(SystemTime::now());
        let restore = Restore::new(&backup, epoch_leap);
        let outcome = access.writing(async |session| {
            let outcome = restore.run(session).await;
            outcome.with_context(|| format!("cannot restore to {}", access.store))
        });
        outcome.await?;
        let (contents, controller_epoch) = (backup.contents(), restore.controller_epoch());
        access.format.print(&Restored { file: name, contents, controller_epoch, epoch_leap })
    }
}

fn size(Contents { topics, partitions, znodes, .. }: &Contents) -> String {
    let (topics, partitions) = (counted(*topics, "topic"), counted(*partitions, "partition"));
    format!("{topics} with {partitions}, in {}", counted(*znodes, "znode"))
}

#[derive(Debug, Serialize)]
struct Saved {
    file: String,
    #[serde(flatten)]
    contents: Contents,
}

impl fmt::Display for Saved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Saved {}, to {}.", size(&self.contents), Safe(&self.file))?;
        match self.contents.discarded {
            0 => Ok(()),
            count => writeln!(
                f,
                "Topics and states left out, as being deleted or faulty: {count}. `regent doctor` \
                 names the faulty ones."
            ),
        }
    }
}

#[derive(Debug, Serialize)]
struct Restored {
    file: String,
    #[serde(flatten)]
    contents: Contents,
    controller_epoch: ControllerEpoch,
    epoch_leap: u32,
}

impl fmt::Display for Restored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Restored {}, from {}.", size(&self.contents), Safe(&self.file))?;
        writeln!(f, "Controller and leader epochs were raised by {}.", self.epoch_leap)?;
        writeln!(f, "Start the nodes. A partition gets a leader once all its replicas report.")?;
        writeln!(f, "Kafka's own brokers cannot report, and would trust the backup's ISRs.")
    }
}
