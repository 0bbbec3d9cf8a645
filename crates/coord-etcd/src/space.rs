//! How full the session's member is.

use coord_api::{Space, StoreError};

use crate::link::Link;
use crate::proto::{GetStatus, Grant, StatusReply};

pub(crate) async fn read(link: &Link) -> Result<Option<Space>, StoreError> {
    Ok(space_of(&link.connection().await?.express().call_aside(&GetStatus {}).await?))
}

/// etcd counts the pages that a compaction has freed only at its next write. A lease that is left
/// to expire is a write that makes no revision, and needs no right to any key.
pub(crate) async fn recount(link: &Link) -> Result<(), StoreError> {
    link.connection().await?.express().call_aside(&Grant { seconds: 1 }).await.map(drop)
}

fn space_of(status: &StatusReply) -> Option<Space> {
    let bytes = |size: i64| u64::try_from(size).ok().filter(|&size| size > 0);
    let allocated = bytes(status.allocated).unwrap_or(0);
    let in_use = bytes(status.in_use).unwrap_or(allocated);
    (status.quota >= 0).then(|| Space { allocated, in_use, quota: bytes(status.quota) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_is_told_or_untold_or_turned_off() {
        let of = |quota| space_of(&StatusReply { allocated: 8, in_use: 5, quota });
        assert_eq!(of(9), Some(Space { allocated: 8, in_use: 5, quota: Some(9) }));
        assert_eq!(of(0), Some(Space { allocated: 8, in_use: 5, quota: None }));
        assert_eq!(of(-1), None);
    }
}
