//! The check of reads from followers, which need not be linearizable.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::porcupine::audits;
use crate::history::{Call, Item, Operation, Time, View};

/// How stale the stalest read from a follower was, and that read.
///
/// That is the time from when any linearizable call had shown a longer list until the read began.
/// It is an error if a read shows a list that never was, or an append that had not begun.
pub(super) fn stalest(history: &[Operation]) -> Result<(Duration, &Operation)> {
    let mut lists: BTreeMap<_, _> =
        audits(history).into_iter().map(|(key, (items, _))| (key, List::new(items))).collect();
    let mut begun = BTreeMap::new();
    for operation in history.iter().filter(|it| it.call != Call::FollowerRead) {
        if let Call::Append(item) = operation.call {
            begun.insert(item, operation.began);
        }
        if let Some((view, list)) = operation.saw().zip(lists.get_mut(operation.key.as_str())) {
            list.shown.push((operation.ended, view.length + usize::from(operation.is_append())));
        }
    }
    for list in lists.values_mut() {
        list.shown.sort_unstable();
    }

    let mut reads = Vec::new();
    for read in history.iter().filter(|it| it.call == Call::FollowerRead) {
        let Some(view) = read.saw() else { continue };
        let list = lists.get(read.key.as_str()).context("a key has no audit")?;
        let seen = list.items.get(..view.length).filter(|&seen| View::of(seen) == view);
        let seen = seen.with_context(|| format!("{read:?} saw a list that never was"))?;
        let had_begun = |item| begun.get(item).is_some_and(|&began| began <= read.ended);
        ensure!(seen.last().is_none_or(had_begun), "{read:?} saw an append that had not begun");
        let outdated = list.shown.iter().find(|&&(_, length)| length > view.length);
        reads.push((outdated.map_or(Duration::ZERO, |&(time, _)| read.began.since(time)), read));
    }
    reads.into_iter().max_by_key(|&(age, _)| age).context("no read from a follower succeeded")
}

/// Fails if a client's read from a follower shows less than that client had seen before.
pub(super) fn check_own_order(history: &[Operation]) -> Result<()> {
    // For each client and key, the calls that showed a longer list than any before them.
    let mut records = BTreeMap::<_, Vec<(Time, usize)>>::new();
    let mut answered: Vec<_> = history.iter().filter_map(|it| Some((it, it.saw()?))).collect();
    answered.sort_by_key(|(operation, _)| operation.ended);
    for (operation, view) in answered {
        let records = records.entry((operation.client, &operation.key)).or_default();
        let known = records.iter().rfind(|&&(ended, _)| ended < operation.began);
        ensure!(
            operation.call != Call::FollowerRead || known.is_none_or(|it| it.1 <= view.length),
            "{operation:?} misses what its client had seen: {known:?}"
        );
        let length = view.length + usize::from(operation.is_append());
        if records.last().is_none_or(|it| it.1 < length) {
            records.push((operation.ended, length));
        }
    }
    Ok(())
}

struct List<'a> {
    items: &'a [Item],
    /// When each call ended, and the length that it showed.
    shown: Vec<(Time, usize)>,
}

impl<'a> List<'a> {
    fn new(items: &'a [Item]) -> Self {
        Self { items, shown: Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::Outcome;

    /// A read at `time` that saw `items`, and appends that ended at 11 and at 21.
    fn history(time: i64, items: &[Item]) -> [Operation; 4] {
        let at = |time, call, outcome| {
            let (key, began, ended) = ("key".to_owned(), Time(time), Time(time + 1));
            Operation { client: 0, shard: 0, key, call, began, ended, outcome }
        };
        [
            at(10, Call::Append(1), Outcome::Saw(View::of(&[]))),
            at(20, Call::Append(2), Outcome::Saw(View::of(&[1]))),
            at(time, Call::FollowerRead, Outcome::Saw(View::of(items))),
            at(99, Call::Audit, Outcome::Listed(vec![1, 2])),
        ]
    }

    fn age(time: i64, items: &[Item]) -> Result<u128> {
        Ok(stalest(&history(time, items))?.0.as_nanos())
    }

    #[test]
    fn a_client_may_miss_only_the_appends_of_others() {
        assert!(check_own_order(&history(15, &[1])).is_ok());
        let mut history = history(50, &[1]);
        assert!(check_own_order(&history).is_err());
        history[1].client = 1;
        assert!(check_own_order(&history).is_ok());
    }

    #[test]
    fn a_read_is_as_stale_as_the_oldest_append_that_it_misses() {
        assert_eq!([&[][..], &[1], &[1, 2]].map(|items| age(50, items).unwrap()), [39, 29, 0]);
        assert_eq!(age(15, &[1]).unwrap(), 0);
    }

    #[test]
    fn a_read_of_what_was_not_there_is_an_error() {
        for (time, items) in [(50, &[2][..]), (50, &[1, 2, 3]), (15, &[1, 2])] {
            assert!(age(time, items).is_err(), "{items:?} at {time}");
        }
    }
}
