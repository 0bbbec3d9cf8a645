//! Standard error, written by a thread of its own, so that a reader who stalls holds up no other.
//!
//! `tracing-appender` does much the same, but its flush gives a slow reader only a second, and it
//! cannot say where lines are missing.

mod backlog;

use std::io::{self, Write};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use self::backlog::{Backlog, Entry};
use super::remarks;

/// A reader that takes no line for this long is not waited for.
const PATIENCE: Duration = Duration::from_secs(5);

static STATE: Mutex<State> =
    Mutex::new(State { backlog: Backlog::new(), written: 0, writing_since: None });
static CHANGED: Condvar = Condvar::new();
static HAS_WRITER: LazyLock<bool> =
    LazyLock::new(|| thread::Builder::new().name("stderr".into()).spawn(write_backlog).is_ok());

struct State {
    backlog: Backlog,
    written: usize,
    writing_since: Option<Instant>,
}

/// Takes each write for a whole line, and never waits for the reader.
pub(crate) struct Stderr;

impl Stderr {
    pub(crate) fn write_line(line: &[u8]) {
        if *HAS_WRITER {
            lock().backlog.push(line);
            CHANGED.notify_all();
        } else {
            write_now(line);
        }
    }

    /// Waits until the lines so far are written, or the reader has stalled.
    pub(crate) fn drain() {
        let mut state = lock();
        let goal = state.written + usize::from(state.writing_since.is_some()) + state.backlog.len();
        while state.written < goal {
            let waited = state.writing_since.map_or(Duration::ZERO, |since| since.elapsed());
            let Some(left) = PATIENCE.checked_sub(waited) else { return };
            state = CHANGED.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        Self::write_line(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_backlog() {
    let mut state = lock();
    loop {
        let Some(entry) = state.backlog.pop() else {
            state = CHANGED.wait(state).unwrap_or_else(PoisonError::into_inner);
            continue;
        };
        state.writing_since = Some(Instant::now());
        drop(state);
        match entry {
            Entry::Line(line) => write_now(&line),
            Entry::Dropped(count) => write_now(remarks::dropped_lines(count).as_bytes()),
        }
        state = lock();
        (state.written, state.writing_since) = (state.written + 1, None);
        CHANGED.notify_all();
    }
}

fn write_now(line: &[u8]) {
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all(line);
}

fn lock() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}
