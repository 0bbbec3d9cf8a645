//! One replica's state machine: making it, applying records to it, and capturing it.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use cluster::{ErrorCode, Offset};
use tracing::warn;

use super::pace::Pace;
use super::sessions::{Admission, CommandId, Sessions};
use super::state_folder::StateFolder;
use super::{Failure, Snapshot, Source, StateMachine};
use crate::batch::Batch;
use crate::driver::Shard;
use crate::record::walk_records;
use crate::{calls, encoding};

/// Why a replica's machine cannot go on.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Disk(#[from] io::Error),
    #[error("its state machine has failed {doing}: {cause}; mend that, then restart the node")]
    Machine { doing: String, cause: Failure },
}

/// What to tell a caller.
pub(super) type Outcome = (ErrorCode, Bytes);

pub(super) struct Applier<M> {
    machine: M,
    sessions: Sessions,
    /// The next record to read. A batch begins there.
    next: Offset,
    /// A machine that was reopened has applied the records up to here already.
    reopened_at: Offset,
    /// How many bytes of log it has read since the last snapshot.
    pub(super) unsnapshotted_bytes: u64,
    pub(super) pace: Pace,
}

impl<M: StateMachine> Applier<M> {
    /// Reopens or restores the replica's state.
    pub(super) fn open(shard: &Shard) -> Result<Self, Fault> {
        let (folder, mut snapshot) =
            (StateFolder::of(shard.log.path()), shard.log.open_snapshot()?);
        let (next, sessions) = match &mut snapshot {
            Some((end, body)) => (*end, encoding::read(body)?),
            None => Default::default(),
        };
        let applier = |machine, reopened_at| Self {
            machine,
            sessions,
            next,
            reopened_at,
            unsnapshotted_bytes: 0,
            pace: Pace::default(),
        };
        if let Some(path) = folder.restored()? {
            match guard(|| "to reopen".to_owned(), || M::reopen(path))? {
                Some((machine, at)) if at > shard.recovered_end => {
                    drop(machine);
                    let aside = folder.set_aside()?;
                    warn!(
                        "{} has applied up to offset {at}, which its log lacks, so its state is made \
                         anew; the old one is kept in {}",
                        shard.id().partition,
                        aside.display()
                    );
                }
                Some((machine, at)) if at >= next => return Ok(applier(machine, at)),
                _ => {}
            }
        }
        folder.wipe()?;
        let mut body = snapshot.map(|(_, body)| body);
        let source = Source { snapshot: body.as_mut(), offset: next, folder: &folder };
        let restored = guard(|| "to restore".to_owned(), || M::restore(source));
        if body.is_some_and(|body| body.is_damaged()) {
            let text = format!("the snapshot in {} is damaged", shard.log.path().display());
            return Err(io::Error::new(io::ErrorKind::InvalidData, text).into());
        }
        let machine = restored?;
        folder.mark_restored()?;
        Ok(applier(machine, next))
    }

    pub(super) fn next(&self) -> Offset {
        self.next
    }

    /// How far its state reaches.
    pub(super) fn applied(&self) -> Offset {
        self.next.max(self.reopened_at)
    }

    /// Applies the next batch, and passes on the outcome of the command at each offset.
    pub(super) fn apply(
        &mut self,
        batch: &Batch,
        mut outcome: impl FnMut(Offset, Outcome),
    ) -> Result<(), Fault> {
        let header = batch.header();
        let mut values = Vec::with_capacity(batch.records().len() / CommandId::BYTES);
        let walked = walk_records(batch.records(), header.count, |_, value| values.push(value));
        if walked.is_none() || header.extent.base != self.next {
            return Err(no_command(self.next));
        }
        for (value, at) in values.into_iter().zip((self.next.0..).map(Offset)) {
            let (id, command) = value.and_then(CommandId::split).ok_or_else(|| no_command(at))?;
            let reply = match self.sessions.admit(id, at) {
                Admission::New => {
                    let reply = if at < self.reopened_at { None } else { self.run(command, at)? };
                    self.sessions.record(id, reply.clone());
                    reply
                }
                Admission::Applied(reply) => reply,
                Admission::Withdrawn | Admission::Forgotten => {
                    outcome(at, (calls::FORGOTTEN, "the shard no longer knows this client".into()));
                    continue;
                }
            };
            let lost = || (calls::REPLY_LOST, "it was too large, or was not kept".into());
            outcome(at, reply.map_or_else(lost, |reply| (ErrorCode::NONE, reply)));
        }
        self.next = header.extent.end;
        self.unsnapshotted_bytes += header.bytes as u64;
        Ok(())
    }

    /// Gives the reply, if it can be sent.
    fn run(&mut self, command: &[u8], at: Offset) -> Result<Option<Bytes>, Fault> {
        let apply = || {
            let reply = self.machine.apply(encoding::decode(command)?, Offset(at.0 + 1))?;
            Ok(encoding::encode(&reply).ok().filter(|bytes| bytes.len() <= calls::MOST_BYTES))
        };
        Ok(guard(|| format!("on the command at offset {at}"), apply)?.map(Bytes::from))
    }

    pub(super) fn query(&self, query: &[u8]) -> Outcome {
        let answer =
            catch(|| Ok(encoding::encode(&self.machine.query(encoding::decode_shallow(query)?)?)?));
        match answer {
            Ok(answer) if answer.len() <= calls::MOST_BYTES => (ErrorCode::NONE, answer.into()),
            Ok(_) => (calls::REFUSED, "its answer is over 16 MiB; ask for less".into()),
            Err(cause) => (calls::REFUSED, format!("the query has failed: {cause}").into()),
        }
    }

    /// The state as of [`next`](Self::next), unless the machine is ahead of that.
    pub(super) fn snapshot(&self) -> Result<Option<Snapshot>, Fault> {
        if self.next < self.reopened_at {
            return Ok(None);
        }
        let Snapshot(write) =
            guard(|| "to take a snapshot".to_owned(), || self.machine.snapshot())?;
        let sessions = self.sessions.clone();
        Ok(Some(Snapshot::writing(move |output| {
            encoding::write(&sessions, output)?;
            catch(|| write(output))
        })))
    }
}

fn no_command(at: Offset) -> Fault {
    let doing = format!("on the record at offset {at}");
    Fault::Machine {
        doing,
        cause: "it is no command; only a state machine may write to this topic".into(),
    }
}

fn guard<T>(
    doing: impl FnOnce() -> String,
    step: impl FnOnce() -> Result<T, Failure>,
) -> Result<T, Fault> {
    catch(step).map_err(|cause| Fault::Machine { doing: doing(), cause })
}

/// Keeps a service's panic within its shard.
pub(super) fn catch<T>(step: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(format!("it panicked ({text})").into())
    })
}
