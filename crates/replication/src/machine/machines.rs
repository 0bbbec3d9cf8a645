//! A node's state machines, and the calls that wait for each.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};
use std::time::Instant;

use bytes::Bytes;
use cluster::{Offset, PermitRefused, ReadBarrier, TopicName};
use foldhash::HashMap;
use tokio::sync::Semaphore;
use tracing::warn;

use super::applier::{Applier, Fault, catch};
use super::outbox::{Caller, callers_of, code_of, refuse_all};
use super::state_folder::StateFolder;
use super::watchdog::{Watch, Watchdog};
use super::workers::Workers;
use super::{Snapshot, StateMachine};
use crate::batch::Batch;
use crate::driver::{self, Application, Driver, Key, LogChange};
use crate::{ShardId, lock};

/// How much a shard applies before the next has its turn.
const BYTES_PER_TURN: usize = 1 << 20;
const SNAPSHOTS_AT_ONCE: usize = 2;

pub(super) struct Machines<M> {
    me: Weak<Self>,
    pub(super) topic: TopicName,
    snapshot_after: u64,
    by_id: RwLock<HashMap<ShardId, Arc<Machine<M>>>>,
    workers: Workers<Arc<Machine<M>>>,
    watchdog: Watchdog,
    /// Those that have records to apply which no call waits for. They run at the next tick.
    deferred: Mutex<Vec<Arc<Machine<M>>>>,
    snapshot_turns: Arc<Semaphore>,
}

pub(super) struct Machine<M> {
    pub(super) shard: Key,
    pub(super) waiting: Mutex<Waiting>,
    /// Held while the service's code runs.
    slot: Mutex<Slot<M>>,
    /// Whether it waits for a worker. One that is running is queued again when that ends.
    turn: Mutex<Turn>,
    is_deferred: AtomicBool,
    is_snapshotting: AtomicBool,
}

enum Slot<M> {
    Unopened,
    Open(Box<Applier<M>>),
    /// It has failed or been removed.
    Closed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    Idle,
    Queued,
    Running,
    RunningAndWanted,
}

/// The calls that were admitted in the replica's present role.
#[derive(Default)]
pub(super) struct Waiting {
    /// In the order of their offsets.
    pub(super) commands: VecDeque<(Offset, Caller)>,
    pub(super) reads: Vec<Reads>,
}

pub(super) struct Reads {
    pub(super) gate: Gate,
    pub(super) queries: Vec<(Bytes, Caller)>,
}

/// What queries wait for.
pub(super) enum Gate {
    Barrier(ReadBarrier),
    Applied(Offset),
}

impl Waiting {
    fn is_empty(&self) -> bool {
        self.commands.is_empty() && self.reads.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.commands.len() + self.reads.iter().map(|reads| reads.queries.len()).sum::<usize>()
    }
}

impl Gate {
    fn outcome(&self, applied: Offset) -> Option<Result<(), PermitRefused>> {
        let needed = match self {
            Self::Barrier(barrier) => barrier.outcome()?,
            Self::Applied(offset) => Ok(*offset),
        };
        needed.map(|needed| (needed <= applied).then_some(())).transpose()
    }
}

impl<M: StateMachine> Machines<M> {
    pub(super) fn new(topic: TopicName, snapshot_after: u64) -> Arc<Self> {
        Arc::new_cyclic(|me| Self {
            me: me.clone(),
            topic,
            snapshot_after,
            by_id: RwLock::default(),
            workers: Workers::default(),
            watchdog: Watchdog::default(),
            deferred: Mutex::default(),
            snapshot_turns: Arc::new(Semaphore::new(SNAPSHOTS_AT_ONCE)),
        })
    }

    pub(super) fn get(&self, id: ShardId) -> Option<Arc<Machine<M>>> {
        self.by_id.read().unwrap_or_else(PoisonError::into_inner).get(&id).cloned()
    }

    /// The replica's machine, unless it is of another topic.
    fn get_or_add(&self, shard: &Key) -> Option<Arc<Machine<M>>> {
        if shard.id().partition.topic != self.topic {
            return None;
        }
        let new = || Machine {
            shard: shard.clone(),
            waiting: Mutex::default(),
            slot: Mutex::new(Slot::Unopened),
            turn: Mutex::new(Turn::Idle),
            is_deferred: false.into(),
            is_snapshotting: false.into(),
        };
        let mut by_id = self.by_id.write().unwrap_or_else(PoisonError::into_inner);
        Some(Arc::clone(by_id.entry(shard.id().into()).or_insert_with(|| Arc::new(new()))))
    }

    /// Has each of `machines` run once more.
    pub(super) fn schedule(
        &self,
        driver: &Arc<Driver>,
        machines: impl Iterator<Item = Arc<Machine<M>>>,
    ) {
        let needs_place = |machine: &Arc<Machine<M>>| {
            let mut turn = lock(&machine.turn);
            let was_idle = *turn == Turn::Idle;
            *turn = match *turn {
                Turn::Idle | Turn::Queued => Turn::Queued,
                Turn::Running | Turn::RunningAndWanted => Turn::RunningAndWanted,
            };
            was_idle
        };
        if self.workers.push(machines.filter(needs_place)) {
            self.start_worker(driver);
        }
    }

    fn start_worker(&self, driver: &Arc<Driver>) {
        let (Some(machines), owner) = (self.me.upgrade(), Arc::clone(driver)) else { return };
        driver.disk.spawn(move |folder| {
            while let Some((machine, needs_help)) = machines.workers.pop() {
                folder.check_open()?;
                if needs_help {
                    machines.start_worker(&owner);
                }
                *lock(&machine.turn) = Turn::Running;
                let has_more = machines.run(&owner, &machine);
                let was = std::mem::replace(&mut *lock(&machine.turn), Turn::Idle);
                if has_more || was == Turn::RunningAndWanted {
                    machines.schedule(&owner, [machine].into_iter());
                }
            }
            Ok(())
        });
    }

    /// Gives a machine one turn, and says whether it needs another.
    fn run(&self, driver: &Arc<Driver>, machine: &Arc<Machine<M>>) -> bool {
        let mut slot = lock(&machine.slot);
        let mut turn = || {
            let Some(applier) = machine.open(driver, &mut slot)? else { return Ok(false) };
            // Only now: a restore takes as long as the state is large, which is no sign of a stall.
            let watch = self.watchdog.watch(&machine.shard);
            let (from, began) = (applier.next(), Instant::now());
            machine.apply(applier, &watch)?;
            applier.pace.note(from..applier.next(), began.elapsed());
            machine.shard.set_within_reach(Some(applier.pace.reach_from(applier.next())));
            machine.answer_queries(applier, &watch);
            self.snapshot_if_due(driver, machine, applier)?;
            Ok(applier.next() < machine.shard.committed())
        };
        turn().unwrap_or_else(|fault| {
            machine.fail(driver, &mut slot, &fault);
            false
        })
    }

    /// A snapshot is due once the log has grown by its size, so each byte is written about twice.
    fn snapshot_if_due(
        &self,
        driver: &Arc<Driver>,
        machine: &Arc<Machine<M>>,
        applier: &mut Applier<M>,
    ) -> Result<(), Fault> {
        let (shard, bytes) = (&machine.shard, applier.unsnapshotted_bytes);
        if bytes < self.snapshot_after
            || bytes < shard.log.snapshot_bytes()
            || machine.is_snapshotting.load(Ordering::Acquire)
        {
            return Ok(());
        }
        let Ok(turn) = Arc::clone(&self.snapshot_turns).try_acquire_owned() else { return Ok(()) };
        let Some(Snapshot(write)) = applier.snapshot()? else { return Ok(()) };
        applier.unsnapshotted_bytes = 0;
        let draft = driver::begin_snapshot(driver, shard, applier.next());
        machine.is_snapshotting.store(true, Ordering::Release);
        let (owner, machine) = (Arc::clone(driver), Arc::clone(machine));
        driver.disk.spawn(move |folder| {
            let (_turn, shard) = (turn, &machine.shard);
            let fill = |output: &mut dyn io::Write| write(output).map_err(io::Error::other);
            let finish = |draft| driver::finish_snapshot(&owner, shard, draft, fill);
            match draft.and_then(|draft| draft.map_or(Ok(()), finish)) {
                // So that the next snapshot can delete all that has been written so far.
                Ok(()) => driver::roll(&owner, shard),
                Err(cause) if folder.check_open().is_ok() => warn!(
                    "{} cannot write a snapshot, so its log grows until the next try: {cause}",
                    shard.id().partition
                ),
                Err(_) => {}
            }
            machine.is_snapshotting.store(false, Ordering::Release);
            Ok(())
        });
        Ok(())
    }
}

impl<M: StateMachine> Machine<M> {
    fn open<'a>(
        &self,
        driver: &Arc<Driver>,
        slot: &'a mut Slot<M>,
    ) -> Result<Option<&'a mut Applier<M>>, Fault> {
        if matches!(slot, Slot::Unopened) {
            let applier = Applier::open(&self.shard)?;
            // What it has applied was committed, though the log may not have stored that.
            driver.with(|state| state.engine.commit(&self.shard, applier.applied()));
            *slot = Slot::Open(Box::new(applier));
        }
        Ok(if let Slot::Open(applier) = slot { Some(applier) } else { None })
    }

    fn apply(&self, applier: &mut Applier<M>, watch: &Watch<'_>) -> Result<(), Fault> {
        let (log, committed) = (&self.shard.log, applier.next()..self.shard.committed());
        if committed.is_empty() {
            return Ok(());
        }
        let batches = match log.read_recent(committed.clone(), BYTES_PER_TURN, true) {
            Some(batches) => batches,
            None => Batch::few(log.read(committed, BYTES_PER_TURN, true)?.records.into())
                .map_err(io::Error::other)?,
        };
        let Some(end) = batches.last().map(|last| last.header().extent.end) else {
            return Err(io::Error::other("its log lacks committed records").into());
        };
        let mut waiting = lock(&self.waiting);
        let count = waiting.commands.partition_point(|(at, _)| *at < end);
        let mut waiters: VecDeque<_> = waiting.commands.drain(..count).collect();
        drop(waiting);
        let mut outcomes = Vec::with_capacity(count);
        for batch in &batches {
            applier.apply(batch, |at, outcome| {
                if let Some((_, caller)) = waiters.pop_front_if(|(awaited, _)| *awaited == at) {
                    outcomes.push((caller, outcome));
                }
                watch.step();
            })?;
        }
        for (caller, (code, body)) in outcomes {
            caller.answer(code, end, body);
        }
        Ok(())
    }

    fn answer_queries(&self, applier: &Applier<M>, watch: &Watch<'_>) {
        let as_of = applier.applied();
        let mut settled = Vec::new();
        lock(&self.waiting).reads.retain_mut(|reads| {
            let outcome = reads.gate.outcome(as_of);
            settled.extend(outcome.map(|it| (it, std::mem::take(&mut reads.queries))));
            outcome.is_none()
        });
        for (outcome, queries) in settled {
            if let Err(refused) = outcome {
                refuse_all(callers_of(queries), code_of(refused), refused);
                continue;
            }
            for (query, caller) in queries {
                let (code, body) = applier.query(&query);
                caller.answer(code, as_of, body);
                watch.step();
            }
        }
    }

    fn fail(&self, driver: &Arc<Driver>, slot: &mut Slot<M>, fault: &Fault) {
        match fault {
            Fault::Disk(cause) => {
                driver.disk.folder.note_if_loss(self.shard.id(), cause);
                driver.fail(&self.shard, cause);
            }
            Fault::Machine { .. } => {
                driver.node.fail(self.shard.id(), fault);
                driver.stop_failed(&self.shard);
            }
        }
        slot.replace(Slot::Closed);
    }
}

impl<M> Slot<M> {
    /// Dropping a machine runs the service's code too.
    fn replace(&mut self, next: Self) {
        let last = std::mem::replace(self, next);
        drop(catch(|| {
            drop(last);
            Ok(())
        }));
    }
}

impl<M: StateMachine> Application for Machines<M> {
    fn advanced(&self, driver: &Arc<Driver>, shards: &[Key]) {
        let by_id = self.by_id.read().unwrap_or_else(PoisonError::into_inner);
        let mut awaited = Vec::new();
        for machine in shards.iter().filter_map(|it| by_id.get(&it.id().into())) {
            if !lock(&machine.waiting).is_empty() {
                awaited.push(Arc::clone(machine));
            } else if !machine.is_deferred.swap(true, Ordering::AcqRel) {
                // So a follower wakes no thread for each write, and applies many at a time.
                lock(&self.deferred).push(Arc::clone(machine));
            }
        }
        if !awaited.is_empty() {
            self.schedule(driver, awaited.into_iter());
        }
    }

    fn role_began(&self, driver: &Arc<Driver>, shard: &Key) {
        self.schedule(driver, self.get_or_add(shard).into_iter());
    }

    fn role_ended(&self, shard: &Key) {
        if let Some(machine) = self.get(shard.id().into()) {
            let sent_away = std::mem::take(&mut *lock(&machine.waiting));
            drop(sent_away);
        }
    }

    fn change_log(
        &self,
        driver: &Arc<Driver>,
        shard: &Key,
        change: LogChange,
        job: &mut dyn FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        let Some(machine) = self.get_or_add(shard) else { return job() };
        let mut slot = lock(&machine.slot);
        let is_sound = match change {
            LogChange::Remove => {
                slot.replace(Slot::Closed);
                self.by_id
                    .write()
                    .unwrap_or_else(PoisonError::into_inner)
                    .remove(&shard.id().into());
                return job();
            }
            LogChange::Replace => false,
            LogChange::CutTo(end) => match machine.open(driver, &mut slot) {
                Ok(applier) => applier.is_some_and(|applier| applier.applied() <= end),
                Err(fault) => {
                    machine.fail(driver, &mut slot, &fault);
                    false
                }
            },
        };
        if matches!(*slot, Slot::Closed) {
            return Err(io::Error::other("its state machine has failed"));
        }
        if !is_sound {
            slot.replace(Slot::Unopened);
            shard.set_within_reach(None);
            StateFolder::of(shard.log.path()).wipe()?;
        }
        job().inspect_err(|_| slot.replace(Slot::Closed))?;
        drop(slot);
        self.schedule(driver, [machine].into_iter());
        Ok(())
    }

    fn tick(&self, driver: &Arc<Driver>) {
        self.watchdog.tick(&driver.node);
        let deferred = std::mem::take(&mut *lock(&self.deferred));
        for machine in &deferred {
            machine.is_deferred.store(false, Ordering::Release);
        }
        self.schedule(driver, deferred.into_iter());
    }

    fn close(&self) {
        self.workers.clear();
        lock(&self.deferred).clear();
        let by_id =
            std::mem::take(&mut *self.by_id.write().unwrap_or_else(PoisonError::into_inner));
        for machine in by_id.into_values() {
            lock(&machine.slot).replace(Slot::Closed);
        }
    }
}
