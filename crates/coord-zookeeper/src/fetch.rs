//! Reading many known paths through pipelined multi-reads.

use std::collections::VecDeque;

use coord_api::{Revision, SessionId, Stat, StoreError, Version, ZPath, Znode};
use tokio::time::Instant;
use zookeeper_client::{self as zk, MultiReadResult};

use crate::channel::Channel;
use crate::chroot::{Chroot, REQUEST_BYTES};
use crate::pace::Pace;

/// What a reply holds for each znode besides its data: a header, a length and a stat.
const RESULT_BYTES: usize = 81;

#[derive(Clone, Copy)]
enum Ask {
    Data,
    Children,
}

/// The znodes at `paths` that exist. Up to [`coord_api::SNAPSHOT_NODES`] are read in one request.
pub(crate) async fn znodes(
    channel: &Channel<'_>,
    paths: &[ZPath],
) -> Result<Vec<Znode>, StoreError> {
    let mut znodes = Vec::new();
    fetch(channel, Ask::Data, paths, |path, found| {
        if let MultiReadResult::Data { data, stat } = found {
            znodes.push(Znode { path: path.clone(), data: data.into(), stat: convert(&stat) });
        }
    })
    .await?;
    Ok(znodes)
}

/// Calls `visit` with each of `paths` that exists, and its children.
pub(crate) async fn children(
    channel: &Channel<'_>,
    paths: &[ZPath],
    mut visit: impl FnMut(&ZPath, Vec<ZPath>),
) -> Result<(), StoreError> {
    fetch(channel, Ask::Children, paths, |path, found| {
        if let MultiReadResult::Children { children } = found {
            let children = children.iter().filter_map(|name| path.join(name).ok());
            visit(path, children.filter(|child| !channel.link.chroot.hides(child)).collect());
        }
    })
    .await
}

async fn fetch(
    channel: &Channel<'_>,
    ask: Ask,
    mut unsent: &[ZPath],
    mut visit: impl FnMut(&ZPath, MultiReadResult),
) -> Result<(), StoreError> {
    let (link, mut in_flight) = (channel.link, VecDeque::new());
    let mut pace = Pace::new(link.timeout);
    loop {
        while in_flight.len() < pace.in_flight && !unsent.is_empty() {
            let batch = take_batch(&mut unsent, pace.batch_size, &link.chroot)?;
            let reply = send(channel, ask, batch).map_err(|error| link.failure("read", &error))?;
            in_flight.push_back((batch, Instant::now(), reply));
        }
        let Some((batch, sent, reply)) = in_flight.pop_front() else { return Ok(()) };
        let results = channel.during(reply).await?.map_err(|error| link.failure("read", &error))?;
        if results.len() != batch.len() {
            let error = zk::Error::UnexpectedError("the reply does not fit the request".into());
            return Err(link.failure("read", &error));
        }
        pace.note_reply(batch.len(), results.iter().map(reply_bytes).sum(), sent.elapsed());
        for (path, result) in batch.iter().zip(results) {
            match result {
                MultiReadResult::Error { err: zk::Error::NoNode } => {}
                MultiReadResult::Error { err } => {
                    return Err(link.failure(&format!("read {path}"), &err));
                }
                _ if link.chroot.hides(path) => {}
                found => visit(path, found),
            }
        }
    }
}

/// The request leaves at once; the future only waits for the reply.
fn send<'a>(
    channel: &'a Channel<'_>,
    ask: Ask,
    batch: &[ZPath],
) -> Result<impl Future<Output = Result<Vec<MultiReadResult>, zk::Error>> + use<'a>, zk::Error> {
    let mut reader = channel.client().new_multi_reader();
    for path in batch {
        match ask {
            Ask::Data => reader.add_get_data(path.as_str())?,
            Ask::Children => reader.add_get_children(path.as_str())?,
        }
    }
    Ok(reader.commit())
}

fn take_batch<'a>(
    paths: &mut &'a [ZPath],
    most: usize,
    chroot: &Chroot,
) -> Result<&'a [ZPath], StoreError> {
    let mut bytes = 0;
    let fits = |path: &&ZPath| {
        bytes += chroot.cost(path);
        bytes <= REQUEST_BYTES
    };
    let count = paths.iter().take(most).take_while(fits).count();
    paths.split_off(..count).filter(|batch| !batch.is_empty()).ok_or_else(|| {
        StoreError::Rejected(format!(
            "cannot read a path of over {REQUEST_BYTES} bytes; shorten it"
        ))
    })
}

fn reply_bytes(result: &MultiReadResult) -> usize {
    RESULT_BYTES
        + match result {
            MultiReadResult::Data { data, .. } => data.len(),
            MultiReadResult::Children { children } => {
                children.iter().map(|name| 4 + name.len()).sum()
            }
            _ => 0,
        }
}

fn convert(stat: &zk::Stat) -> Stat {
    Stat {
        version: Version(stat.version),
        created: Revision(stat.czxid),
        modified: Revision(stat.mzxid),
        owner: (stat.ephemeral_owner != 0).then_some(SessionId(stat.ephemeral_owner)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_paths_split_a_batch_and_an_overlong_one_is_rejected() {
        let chroot = Chroot::new(ZPath::root()).unwrap();
        let paths = [400_000, 400_000, 400_000, REQUEST_BYTES]
            .map(|length| ZPath::root().join("a".repeat(length)).unwrap());
        let mut unsent = &paths[..];
        let mut next = || take_batch(&mut unsent, 16, &chroot).map(<[_]>::len);
        assert_eq!([next(), next()], [Ok(2), Ok(1)]);
        assert!(matches!(next(), Err(StoreError::Rejected(_))));
    }
}
