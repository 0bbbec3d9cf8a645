//! A session's watches, fed from the table of changes.

use coord_api::{Notifier, Select, StoreError, ZPath};
use tokio::sync::mpsc;
use tokio_postgres::types::Type;

use crate::connection::{column, only};
use crate::lease::Lease;
use crate::link::{Link, pause_after};
use crate::span::{self, Span};

#[derive(Debug)]
pub(crate) struct Watcher {
    select: Select,
    spans: Vec<Span>,
    notifier: Notifier,
    /// It has been told of every change up to this one.
    told: i64,
}

/// What `regent.changes_after` answers.
#[derive(Debug)]
struct Changes {
    /// Changes up to this one may be left out.
    missed: i64,
    /// In the order of their changes' numbers.
    paths: Vec<(i64, ZPath)>,
    last: i64,
}

impl Watcher {
    /// One that is to hear of all that follows this call.
    pub(crate) async fn new(
        link: &Link,
        lease: &Lease,
        select: Select,
        notifier: Notifier,
    ) -> Result<Self, StoreError> {
        let sql = "SELECT * FROM regent.status($1, $2)";
        let rows = link.ask(sql, &[(&lease.id.0, Type::INT8)]).await?;
        let told = lease.handle_status(link, &rows)?;
        Ok(Self { spans: Span::of(&select).collect(), select, notifier, told })
    }

    fn tell(&mut self, changes: &Changes) {
        if self.told < changes.missed {
            self.notifier.missed();
        } else {
            for (number, path) in &changes.paths {
                if *number > self.told && self.select.covers(path) {
                    self.notifier.changed(path.clone());
                }
            }
        }
        self.told = changes.last;
    }
}

/// Feeds the watchers that arrive, and returns once the server no longer has the session.
pub(crate) async fn feed(link: &Link, lease: &Lease, mut arrivals: mpsc::Receiver<Watcher>) {
    let mut watchers = Vec::<Watcher>::new();
    loop {
        watchers.retain(|watcher| !watcher.notifier.is_closed());
        match poll(link, lease, &watchers).await {
            Ok(changes) => watchers.iter_mut().for_each(|watcher| watcher.tell(&changes)),
            Err(StoreError::SessionEnded) => return,
            Err(error) => {
                pause_after(&error).await;
                link.wake.notify_one();
            }
        }
        tokio::select! {
            () = link.wake.notified() => {}
            Some(watcher) = arrivals.recv() => watchers.push(watcher),
        }
        watchers.extend(std::iter::from_fn(|| arrivals.try_recv().ok()));
    }
}

async fn poll(link: &Link, lease: &Lease, watchers: &[Watcher]) -> Result<Changes, StoreError> {
    let after = watchers.iter().map(|watcher| watcher.told).min();
    let (starts, ends) = span::bounds(watchers.iter().flat_map(|watcher| &watcher.spans));
    let rows = link
        .ask(
            "SELECT * FROM regent.status($1, $2),
                regent.changes_after($1, coalesce($3, _last_change), _last_change, $4, $5)",
            &[
                (&lease.id.0, Type::INT8),
                (&after, Type::INT8),
                (&starts, Type::TEXT_ARRAY),
                (&ends, Type::TEXT_ARRAY),
            ],
        )
        .await?;
    let last = lease.handle_status(link, &rows)?;
    let row = only(&rows)?;
    let (numbers, paths): (Vec<i64>, Vec<String>) = (column(row, 4)?, column(row, 5)?);
    let numbered = |(number, path)| Some((number, ZPath::new(path).ok()?));
    let paths = numbers.into_iter().zip(paths).filter_map(numbered).collect();
    Ok(Changes { missed: column(row, 3)?, paths, last })
}
