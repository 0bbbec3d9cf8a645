//! Watches, one stream each.
//!
//! A broken watch starts again from the present and reports that it missed something. It never
//! resumes from a revision: that history may be compacted, and some versions of etcd then skip a
//! deletion without a word.

use std::sync::Arc;

use coord_api::{Notifier, Select, StoreError, Watch};
use tokio::time::sleep;

use crate::client::Client;
use crate::connection::Connection;
use crate::failure::CallError;
use crate::link::{Link, RETRY_PAUSE};
use crate::proto::{self, Event, Span, WatchReply};
use crate::stream::Replies;

struct Relay {
    client: Arc<Client>,
    select: Select,
    /// The most slashes in a selected key, which rules out deeper ones before they are parsed.
    max_slashes: usize,
    notifier: Notifier,
}

pub(crate) struct Feed {
    connection: Connection,
    replies: Replies<WatchReply>,
}

impl Client {
    pub(crate) async fn watch(self: &Arc<Self>, select: Select) -> Result<Watch, StoreError> {
        let max_slashes = match &select {
            Select::Node(_) | Select::Tree(_) => usize::MAX,
            Select::Matching { root, patterns } => {
                let segments = patterns.iter().map(|pattern| pattern.segments().count()).max();
                slashes(&self.keys.below(root).key) - 1 + segments.unwrap_or(0)
            }
        };
        let (notifier, watch) = Watch::channel();
        let relay = Relay { client: Arc::clone(self), select, max_slashes, notifier };
        let feed = relay.open().await?;
        tokio::spawn(async move {
            tokio::select! {
                _ = relay.client.lease.life.during(relay.run(feed)) => {}
                () = relay.notifier.closed() => {}
            }
        });
        Ok(watch)
    }
}

impl Relay {
    async fn run(&self, mut feed: Feed) {
        loop {
            self.forward(feed).await;
            feed = self.reopen().await;
            self.notifier.missed();
        }
    }

    async fn forward(&self, mut feed: Feed) {
        while let Some(events) = feed.next().await {
            for event in &events {
                if slashes(&event.subject.key) <= self.max_slashes
                    && let Some(path) = self.client.keys.path(event.subject.key.to_vec().into())
                    && self.select.covers(&path)
                {
                    self.notifier.changed(path);
                }
            }
        }
    }

    /// Tries for as long as the session lasts.
    async fn reopen(&self) -> Feed {
        loop {
            sleep(RETRY_PAUSE).await;
            match self.open().await {
                Ok(feed) => return feed,
                Err(error) => tracing::debug!(root = %self.select.root(), %error, "watch is down"),
            }
        }
    }

    async fn open(&self) -> Result<Feed, StoreError> {
        let keys = &self.client.keys;
        let span = match &self.select {
            Select::Node(path) => keys.node(path),
            Select::Matching { root, .. } => keys.below(root),
            Select::Tree(top) => Span { key: keys.key(top), ..keys.below(top) },
        };
        Feed::open(&self.client.link, span).await
    }
}

impl Feed {
    /// Returns once etcd has confirmed the watch.
    pub(crate) async fn open(link: &Link, span: Span) -> Result<Self, StoreError> {
        // etcd could split a large deletion's events, but takes quadratic time to do so. A reply
        // that is too large breaks the watch instead, which then starts again.
        let request = &proto::Watch { create: span };
        let subscribe = |connection: Connection| async move {
            Ok(Self { replies: connection.watch(request).await?, connection })
        };
        Ok(link.retry(subscribe, CallError::is_transient).await?)
    }

    /// `None` once the stream breaks, or etcd cancels a watch that has fallen behind.
    pub(crate) async fn next(&mut self) -> Option<Vec<Event>> {
        let reply = self.connection.next(&mut self.replies).await.ok()?;
        (!reply.canceled).then_some(reply.events)
    }
}

#[expect(clippy::naive_bytecount, reason = "keys are short")]
fn slashes(key: &[u8]) -> usize {
    key.iter().filter(|&&byte| byte == b'/').count()
}
