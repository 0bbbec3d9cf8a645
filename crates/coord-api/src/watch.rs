use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::mpsc;

use crate::ZPath;

/// Past this many unread paths a watch keeps only the fact that it has fallen behind.
const MAX_UNREAD_PATHS: usize = 100_000;

/// A hint to read again. It never carries data, so nobody acts on an old value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Notice {
    /// These znodes were created, written or deleted, once or more.
    Changed(BTreeSet<ZPath>),
    /// Anything may have changed. The watch is whole again, so one full read catches up.
    Missed,
}

/// The receiving end of a watch. Unread notices merge, so a slow reader costs bounded memory.
#[derive(Debug)]
pub struct Watch {
    unread: Unread,
    wake: mpsc::Receiver<()>,
}

/// A store's end of a [`Watch`]. Dropping it ends the watch.
#[derive(Debug)]
pub struct Notifier {
    unread: Unread,
    wake: mpsc::Sender<()>,
}

#[derive(Clone, Debug, Default)]
struct Unread(Arc<Mutex<Option<Notice>>>);

impl Unread {
    fn lock(&self) -> MutexGuard<'_, Option<Notice>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Watch {
    /// Both ends of a new watch, for a store to hand out.
    pub fn channel() -> (Notifier, Self) {
        let unread = Unread::default();
        let (sender, receiver) = mpsc::channel(1);
        (Notifier { unread: unread.clone(), wake: sender }, Self { unread, wake: receiver })
    }

    /// Waits for all that has happened since the last call; `None` once the session has ended.
    ///
    /// Cancelling the wait loses nothing.
    pub async fn next(&mut self) -> Option<Notice> {
        loop {
            self.wake.recv().await?;
            if let Some(notice) = self.unread.lock().take() {
                return Some(notice);
            }
        }
    }
}

impl Notifier {
    /// Reports a change to one znode.
    pub fn changed(&self, path: ZPath) {
        let mut unread = self.unread.lock();
        match unread.get_or_insert_with(|| Notice::Changed(BTreeSet::new())) {
            Notice::Changed(paths) if paths.len() < MAX_UNREAD_PATHS => drop(paths.insert(path)),
            notice => *notice = Notice::Missed,
        }
        self.wake();
    }

    /// Reports that changes may have gone unseen. Call it once the watch works again.
    pub fn missed(&self) {
        *self.unread.lock() = Some(Notice::Missed);
        self.wake();
    }

    /// Whether the [`Watch`] has been dropped.
    pub fn is_closed(&self) -> bool {
        self.wake.is_closed()
    }

    /// Waits until the [`Watch`] is dropped.
    pub async fn closed(&self) {
        self.wake.closed().await;
    }

    fn wake(&self) {
        // A full channel means that the reader is about to wake anyway.
        let _ = self.wake.try_send(());
    }
}
