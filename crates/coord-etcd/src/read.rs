//! Reads, as few and as narrow ranges as will do.

use std::collections::BTreeSet;
use std::time::Duration;

use coord_api::{Scope, Select, StoreError, ZPath, Znode};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::keys::Keys;
use crate::link::Link;
use crate::proto::{KeyValue, Range, RangeReply, Span};

/// etcd's default limit. One transaction is one snapshot.
const RANGES_PER_TXN: usize = 128;
const TXNS_IN_FLIGHT: usize = 8;
/// Large, because each page costs etcd a walk over all the keys that remain in the range.
const KEYS_PER_PAGE: i64 = 200_000;
/// A full page takes minutes over a slow link. A member that has gone silent is left long before.
const READ_TIMEOUT: Duration = Duration::from_mins(10);

/// All that a read needs, which is no lease.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub(crate) link: &'a Link,
    pub(crate) keys: &'a Keys,
}

impl Reader<'_> {
    pub(crate) async fn read(&self, selects: &[Select]) -> Result<Vec<Znode>, StoreError> {
        let mut wanted = Vec::with_capacity(selects.len());
        for select in selects {
            wanted.extend(spans(self.keys, select).into_iter().map(|span| (select, page(span))));
        }
        let batches: Vec<_> = wanted.chunks(RANGES_PER_TXN).map(|it| self.read_batch(it)).collect();
        stream::iter(batches).buffer_unordered(TXNS_IN_FLIGHT).try_concat().await
    }

    /// Parents are implied, so the names come from the keys of the whole subtree.
    pub(crate) async fn children(&self, parent: &ZPath) -> Result<Vec<String>, StoreError> {
        let range = Range { keys_only: true, ..page(self.keys.below(parent)) };
        let first = self.link.ask(range.clone(), READ_TIMEOUT).await?;
        let mut names = BTreeSet::new();
        self.each_key(&range, first, |found| {
            if let Some(path) = self.keys.path(found.key)
                && let Some(name) = path.below(parent).and_then(|rest| rest.split('/').next())
                && !names.contains(name)
            {
                names.insert(name.to_owned());
            }
        })
        .await?;
        Ok(names.into_iter().collect())
    }

    async fn read_batch(&self, batch: &[(&Select, Range)]) -> Result<Vec<Znode>, StoreError> {
        let ranges: Vec<_> = batch.iter().map(|(_, range)| range.clone()).collect();
        let replies = self.link.snapshot(&ranges, READ_TIMEOUT).await?;
        let mut znodes = Vec::new();
        for ((select, range), first) in batch.iter().zip(replies) {
            self.each_key(range, first, |found| {
                znodes.extend(self.keys.znode(found).filter(|znode| select.covers(&znode.path)));
            })
            .await?;
        }
        Ok(znodes)
    }

    /// Visits the keys of `reply`, and of the pages of `range` that follow it.
    async fn each_key(
        &self,
        range: &Range,
        mut reply: RangeReply,
        mut visit: impl FnMut(KeyValue),
    ) -> Result<(), StoreError> {
        loop {
            for found in reply.keys() {
                visit(found?);
            }
            let Some(last) = reply.keys().next_back().filter(|_| reply.more) else { return Ok(()) };
            let key = [&last?.key[..], b"\0"].concat();
            reply = self.link.ask(Range { key, ..range.clone() }, READ_TIMEOUT).await?;
        }
    }
}

fn page(Span { key, end }: Span) -> Range {
    Range { key, end, limit: KEYS_PER_PAGE, ..Range::default() }
}

/// Spans that do not overlap, and that hold every selected znode among others.
fn spans(keys: &Keys, select: &Select) -> Vec<Span> {
    if let Select::Tree(top) = select {
        return keys.tree(top).into();
    }
    let span = |scope: &Scope| match scope {
        Scope::Node(path) => keys.node(path),
        Scope::Below(top) => keys.below(top),
    };
    select.scopes().iter().map(span).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_read_only_below_their_fixed_start() {
        let keys = Keys::new(&ZPath::root());
        let path = |text| ZPath::new(text).unwrap();
        let patterns = ["epoch", "ids/*", "ids/1", "ids/1/*", "ids/*/rack", "../*"];
        assert_eq!(
            spans(&keys, &Select::matching(path("/c"), patterns)),
            [keys.node(&path("/c/epoch")), keys.below(&path("/c/ids"))]
        );
    }
}
