//! A state machine whose bulk is a file, and whose snapshot is streamed.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use bincode::config::standard;
use replication::{Failure, Offset, Snapshot, Source, StateMachine};
use serde::{Deserialize, Serialize};

use crate::table::{Put, Table};

/// A node prints this, and then a number of MiB, once it has restored and checked such a file.
pub(crate) const RESTORED: &str = "restored MiB:";

/// The file is synced after each step, so that no long sync of the machine's own holds up the disk.
pub(crate) const STEP_MIB: u32 = 8;
const MIB: usize = 1 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    Put(Put),
    /// Adds [`STEP_MIB`] to the file. Each replica draws the same random bytes, to save time.
    Grow,
}

#[derive(Debug)]
pub(crate) struct Heavy {
    head: Head,
    /// It only grows, so a snapshot can read it while commands are applied.
    file: PathBuf,
}

/// What comes before the file in a snapshot.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Head {
    table: Table,
    mebibytes: u32,
    checksum: u32,
}

impl Heavy {
    fn grow(&mut self, mut source: impl FnMut(&mut [u8]) -> io::Result<()>) -> io::Result<()> {
        let mut file = File::options().create(true).append(true).open(&self.file)?;
        let mut block = vec![0; MIB];
        for _ in 0..STEP_MIB {
            source(&mut block)?;
            file.write_all(&block)?;
            self.head.checksum = crc32c::crc32c_append(self.head.checksum, &block);
        }
        self.head.mebibytes += STEP_MIB;
        file.sync_data()
    }
}

impl StateMachine for Heavy {
    type Command = Command;
    type Reply = Option<String>;
    type Query = String;
    type Answer = Option<String>;

    fn apply(&mut self, command: Command, _: Offset) -> Result<Self::Reply, Failure> {
        match command {
            Command::Put(put) => Ok(self.head.table.put(put)),
            Command::Grow => {
                let mut random = fastrand::Rng::with_seed(self.head.mebibytes.into());
                self.grow(|block| {
                    random.fill(block);
                    Ok(())
                })?;
                Ok(None)
            }
        }
    }

    fn query(&self, key: String) -> Result<Self::Answer, Failure> {
        Ok(self.head.table.get(&key))
    }

    fn snapshot(&self) -> Result<Snapshot, Failure> {
        let head = self.head.clone();
        let file = (head.mebibytes > 0).then(|| File::open(&self.file)).transpose()?;
        Ok(Snapshot::writing(move |mut out: &mut dyn Write| {
            bincode::serde::encode_into_std_write(&head, &mut out, standard())?;
            if let Some(file) = file {
                io::copy(&mut file.take(u64::from(head.mebibytes) << 20), out)?;
            }
            Ok(())
        }))
    }

    fn restore(from: Source<'_>) -> Result<Self, Failure> {
        let mut machine = Self { head: Head::default(), file: from.folder()?.join("bulk") };
        let Some(mut snapshot) = from.reader() else { return Ok(machine) };
        let head: Head = bincode::serde::decode_from_std_read(&mut snapshot, standard())?;
        while machine.head.mebibytes < head.mebibytes {
            machine.grow(|block| snapshot.read_exact(block))?;
        }
        if machine.head.checksum != head.checksum {
            return Err("the file that arrived is not the one that was sent".into());
        }
        println!("{RESTORED} {}", head.mebibytes);
        Ok(Self { head, ..machine })
    }
}
