//! The answers that wait for one client's connection, and the memory that calls may take.

use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use cluster::wire::messages::CallAnswer;
use cluster::{ErrorCode, Offset, PermitRefused};
use tokio::sync::Notify;

use crate::calls::{self, WINDOW};
use crate::lock;

/// What all of a node's calls may hold, from their arrival until their answers are sent.
const NODE_BYTES: usize = 256 << 20;
const CONNECTION_BYTES: usize = 64 << 20;
const BYTES_PER_CALL: usize = 256;
/// A client that has this many answers waiting does not ask for them.
const MOST_ANSWERS: usize = 16 * WINDOW as usize;

#[derive(Debug)]
pub(super) struct Outbox {
    /// The node's count of held bytes.
    held: Arc<AtomicUsize>,
    answers: Mutex<Answers>,
    filled: Notify,
}

#[derive(Debug, Default)]
struct Answers {
    ready: Vec<CallAnswer>,
    bytes: usize,
}

/// A call that is owed an answer. If this is dropped, the client is told to try again.
#[derive(Debug)]
pub(super) struct Caller {
    outbox: Option<Arc<Outbox>>,
    id: i64,
    bytes: usize,
}

impl Outbox {
    pub(super) fn new(held: Arc<AtomicUsize>) -> Self {
        Self { held, answers: Mutex::default(), filled: Notify::new() }
    }

    /// Takes on a call of so many bytes, unless the node holds too much already.
    pub(super) fn admit(self: &Arc<Self>, id: i64, bytes: usize) -> Option<Caller> {
        let bytes = bytes + BYTES_PER_CALL;
        let is_full = self.held.fetch_add(bytes, Ordering::Relaxed) >= NODE_BYTES;
        let caller = Caller { outbox: Some(Arc::clone(self)), id, bytes };
        if is_full {
            caller.refuse(calls::OVERLOADED, "the node has too many calls under way");
            return None;
        }
        Some(caller)
    }

    pub(super) fn is_neglected(&self) -> bool {
        lock(&self.answers).ready.len() > MOST_ANSWERS
    }

    pub(super) async fn wait(&self) {
        while lock(&self.answers).ready.is_empty() {
            self.filled.notified().await;
        }
    }

    pub(super) fn take(&self) -> Vec<CallAnswer> {
        let Answers { ready, bytes } = std::mem::take(&mut *lock(&self.answers));
        self.held.fetch_sub(bytes, Ordering::Relaxed);
        ready
    }

    fn push(&self, mut answer: CallAnswer, freed: usize) {
        let mut answers = lock(&self.answers);
        if answers.bytes + answer.body.len() > CONNECTION_BYTES {
            answer.error_code = calls::IN_DOUBT;
            answer.body = Bytes::from_static(b"too many answers wait for this client");
        }
        answers.bytes += answer.body.len();
        self.held.fetch_add(answer.body.len().wrapping_sub(freed), Ordering::Relaxed);
        answers.ready.push(answer);
        let is_first = answers.ready.len() == 1;
        drop(answers);
        if is_first {
            self.filled.notify_one();
        }
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.take();
    }
}

impl Caller {
    pub(super) fn answer(mut self, error_code: ErrorCode, applied: Offset, body: Bytes) {
        self.send(error_code, applied, body);
    }

    pub(super) fn refuse(self, code: ErrorCode, why: impl Into<Bytes>) {
        self.answer(code, Offset(0), why.into());
    }

    fn send(&mut self, error_code: ErrorCode, applied: Offset, body: Bytes) {
        if let Some(outbox) = self.outbox.take() {
            let (id, applied) = (self.id, applied.0);
            outbox.push(
                CallAnswer { id, error_code, applied, body, ..Default::default() },
                self.bytes,
            );
        }
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        let why = Bytes::from_static(b"the replica's role ended before it could answer");
        self.send(calls::IN_DOUBT, Offset(0), why);
    }
}

pub(super) fn refuse_all(
    callers: impl IntoIterator<Item = Caller>,
    code: ErrorCode,
    why: impl Display,
) {
    let why = Bytes::from(why.to_string());
    for caller in callers {
        caller.refuse(code, why.clone());
    }
}

pub(super) fn callers_of<T>(
    calls: impl IntoIterator<Item = (T, Caller)>,
) -> impl Iterator<Item = Caller> {
    calls.into_iter().map(|(_, caller)| caller)
}

pub(super) fn code_of(refused: PermitRefused) -> ErrorCode {
    if refused == PermitRefused::UnderMinIsr { calls::UNDER_MIN_ISR } else { calls::NOT_LEADER }
}
