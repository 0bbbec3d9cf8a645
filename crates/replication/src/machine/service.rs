//! Takes clients' calls on the node's port. This runs on the library's threads, so it only queues.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use bytes::Bytes;
use cluster::wire::messages::{Call, SubmitRequest, SubmitResponse};
use cluster::wire::{Api, ApiKey, CodecError, Incoming, Reply, Service};
use cluster::{ErrorCode, Leadership, Offset, PartitionIndex, PermitRefused, TopicId};
use tokio::time;

use super::StateMachine;
use super::applier::catch;
use super::machines::{Gate, Machine, Machines, Reads};
use super::outbox::{Caller, Outbox, callers_of, code_of, refuse_all};
use super::sessions::CommandId;
use crate::batch::{Batch, BatchBuilder, timestamp_now};
use crate::driver::State;
use crate::log::{AppendError, Replicas};
use crate::{ShardId, calls, encoding, lock};

/// A client that waits hears from the node at least this often.
const LONG_POLL: Duration = Duration::from_secs(1);
/// So that a shard which is stalled does not use up the node's room.
const CALLS_PER_SHARD: usize = 16_384;

pub(super) struct MachineService<M> {
    pub(super) replicas: Replicas,
    pub(super) machines: Arc<Machines<M>>,
    pub(super) held_bytes: Arc<AtomicUsize>,
}

/// One request's calls to one shard.
struct Group<M> {
    machine: Arc<Machine<M>>,
    commands: Vec<(Batch, Vec<Caller>)>,
    queries: Vec<(Bytes, Caller)>,
    /// With the offset that each must reflect.
    follower_queries: Vec<(Offset, Bytes, Caller)>,
}

impl<M: StateMachine> Service for MachineService<M> {
    fn apis(&self) -> Vec<Api> {
        self.replicas.apis().into_iter().chain([Api::of::<SubmitRequest>()]).collect()
    }

    async fn handle(&self, incoming: Incoming) -> Result<Reply, CodecError> {
        if incoming.header().api_key != ApiKey::Submit {
            return self.replicas.handle(incoming).await;
        }
        let request: SubmitRequest = incoming.decode()?;
        let outbox = incoming.connection_state(|| Outbox::new(Arc::clone(&self.held_bytes)));
        if outbox.is_neglected() {
            return Ok(Reply::close("the client does not take its answers"));
        }
        let (wants_answers, responder) = (request.wants_answers, incoming.responder());
        if !request.calls.is_empty() {
            self.submit(request, &outbox);
        }
        if !wants_answers {
            return Ok(Reply::nothing());
        }
        Ok(Reply::deferred(async move {
            let _ = time::timeout(LONG_POLL, outbox.wait()).await;
            responder.reply(&SubmitResponse { answers: outbox.take(), ..Default::default() })
        }))
    }
}

impl<M: StateMachine> MachineService<M> {
    fn submit(&self, mut request: SubmitRequest, outbox: &Arc<Outbox>) {
        let (topic_id, client) =
            (TopicId(request.topic_id.0), u128::from_be_bytes(request.client.0));
        let (most_bytes, mut groups) = (self.check_topic(topic_id), Vec::new());
        let now = timestamp_now();
        request.calls.sort_by_key(|call| call.partition);
        for calls in request.calls.chunk_by(|a, b| a.partition == b.partition) {
            let id = ShardId { topic_id, partition: PartitionIndex(calls[0].partition) };
            let found = most_bytes.clone().and_then(|most| Ok((self.find(id, calls.len())?, most)));
            let admitted =
                calls.iter().filter_map(|it| Some((it, outbox.admit(it.id, it.body.len())?)));
            match found {
                Ok((machine, most)) => {
                    groups.push(Group::new(machine, admitted, client, most, now));
                }
                Err((code, why)) => {
                    refuse_all(callers_of(admitted), code, why);
                }
            }
        }
        let driver = self.replicas.driver();
        let mut answerable = Vec::new();
        driver.with(|state| {
            answerable.extend(groups.into_iter().filter_map(|group| group.start(state)));
        });
        if !answerable.is_empty() {
            self.machines.schedule(driver, answerable.into_iter());
        }
    }

    /// Gives the size of the topic's largest batch.
    fn check_topic(&self, id: TopicId) -> Result<usize, (ErrorCode, String)> {
        let (metadata, name) = (self.replicas.node().metadata(), &self.machines.topic);
        let topic = metadata.topics.get(name).filter(|topic| topic.id == id);
        let Some(settings) = topic.and_then(|it| Some(it.partitions.first()?.log_settings()))
        else {
            return Err(match metadata.topics.iter().find(|(_, topic)| topic.id == id) {
                Some((other, _)) if other != name => {
                    let why = format!("its node serves the topic {name}, and not {other}");
                    (calls::REFUSED, why)
                }
                _ => (calls::NOT_LEADER, "its node does not know the topic".into()),
            });
        };
        if !settings.is_keyed {
            let why = format!(
                "the topic is not keyed, so growing it would strand its keys; run `regent topic alter \
                 --topic {name} --config keyed.enable=true`, or create it with `NewTopic::keyed`"
            );
            return Err((calls::REFUSED, why));
        }
        Ok(Batch::most_bytes_under(settings))
    }

    fn find(&self, id: ShardId, new_calls: usize) -> Result<Arc<Machine<M>>, (ErrorCode, String)> {
        let machine = self.machines.get(id);
        let machine = machine.ok_or((calls::NOT_LEADER, "the node has no such shard".into()))?;
        if lock(&machine.waiting).len() + new_calls > CALLS_PER_SHARD {
            return Err((calls::OVERLOADED, "the shard has too many calls under way".into()));
        }
        Ok(machine)
    }
}

impl<M: StateMachine> Group<M> {
    fn new<'a>(
        machine: Arc<Machine<M>>,
        admitted: impl Iterator<Item = (&'a Call, Caller)>,
        client: u128,
        most_bytes: usize,
        now: i64,
    ) -> Self {
        let (commands, queries, follower_queries) = Default::default();
        let mut group = Self { machine, commands, queries, follower_queries };
        let mut open: Option<(BatchBuilder, Vec<Caller>)> = None;
        for (call, caller) in admitted {
            // A query may wait long, and must not keep its whole request alive.
            let query = || Bytes::copy_from_slice(&call.body);
            match call.kind {
                calls::QUERY => group.queries.push((query(), caller)),
                calls::FOLLOWER_QUERY => {
                    group.follower_queries.push((Offset(call.seen), query(), caller));
                }
                _ => match check_command::<M>(call, client, most_bytes) {
                    Err(why) => caller.refuse(calls::REFUSED, why),
                    Ok(id) => {
                        let bytes = CommandId::BYTES + call.body.len();
                        group.add(
                            open.take_if(|(batch, _)| batch.size_with(bytes) > most_bytes),
                            now,
                        );
                        let (batch, callers) = open.get_or_insert_default();
                        batch.push(&[&id.encode(), &call.body]);
                        callers.push(caller);
                    }
                },
            }
        }
        group.add(open, now);
        group
    }

    fn add(&mut self, batch: Option<(BatchBuilder, Vec<Caller>)>, now: i64) {
        let Some((batch, callers)) = batch else { return };
        match batch.finish(now) {
            Ok(batch) => self.commands.push((batch, callers)),
            Err(defect) => {
                refuse_all(callers, calls::REFUSED, defect);
            }
        }
    }

    /// Hands the calls to the replica. Gives its machine, if that may be able to answer some at once.
    fn start(self, state: &mut State) -> Option<Arc<Machine<M>>> {
        let Self { machine, commands, queries, follower_queries } = self;
        let (shard, mut is_answerable) = (&machine.shard, false);
        let mut waiting = lock(&machine.waiting);
        for (batch, callers) in commands {
            match state.append(shard, batch) {
                Ok(offsets) => {
                    waiting.commands.extend((offsets.start.0..).map(Offset).zip(callers));
                }
                Err(AppendError::Permit(refused)) => {
                    refuse_all(callers, code_of(refused), refused);
                }
                Err(other) => refuse_all(callers, calls::REFUSED, other),
            }
        }
        if !queries.is_empty() {
            match shard
                .with_leadership(Leadership::read_barrier)
                .unwrap_or(Err(PermitRefused::NotLeader))
            {
                Ok(barrier) => {
                    state.engine.begin_round(shard, barrier.round());
                    is_answerable = barrier.outcome().is_some();
                    waiting.reads.push(Reads { gate: Gate::Barrier(barrier), queries });
                }
                Err(refused) => refuse_all(callers_of(queries), code_of(refused), refused),
            }
        }
        for (seen, query, caller) in follower_queries {
            if state.engine.may_serve_read(shard, seen) {
                is_answerable = true;
                waiting
                    .reads
                    .push(Reads { gate: Gate::Applied(seen), queries: vec![(query, caller)] });
            } else {
                caller.refuse(calls::NOT_LEADER, "the replica is behind");
            }
        }
        drop(waiting);
        is_answerable.then_some(machine)
    }
}

/// A command that no replica could decode would take them all offline, so it must not reach the log.
fn check_command<M: StateMachine>(
    call: &Call,
    client: u128,
    most_bytes: usize,
) -> Result<CommandId, String> {
    let still_open =
        call.sequence.checked_sub(call.oldest_sequence).and_then(|it| it.try_into().ok());
    let still_open = still_open.filter(|&it| it < calls::WINDOW && call.kind == calls::COMMAND);
    let still_open =
        still_open.ok_or("the call's kind or sequence makes no sense; use `Client`")?;
    let bytes = call.body.len();
    let overhead = BatchBuilder::size_of_one(CommandId::BYTES);
    if overhead + bytes > most_bytes {
        let room = most_bytes.saturating_sub(overhead);
        return Err(format!(
            "the command has {bytes} bytes, and the topic's batches have room for {room}; send less \
             at a time, or raise the topic's max.message.bytes"
        ));
    }
    catch(|| Ok(encoding::decode_shallow::<M::Command>(&call.body)?)).map_err(|cause| {
        format!("the node cannot decode the command: {cause}; give client and nodes the same types")
    })?;
    Ok(CommandId {
        client,
        sequence: call.sequence.cast_unsigned(),
        still_open,
        seen: Offset(call.seen),
    })
}
