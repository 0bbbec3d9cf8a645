//! Backups. Any bytes give an error, or a backup that survives a rewrite and can be restored.

use std::time::UNIX_EPOCH;

use coord_api::{Limits, Revision, Stat, Version, ZPath, Znode};
use recovery::{Backup, Restore};

const LIMITS: Limits = Limits { ops: 8, bytes: 10_000 };

fn bytes_of(backup: &Backup) -> Vec<u8> {
    let mut bytes = Vec::new();
    backup.write(&mut bytes).expect("memory takes anything");
    bytes
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let (created, modified) = (Revision(1), Revision(1));
    let stat = Stat { version: Version::CREATED, created, modified, owner: None };
    let tree = [
        ("/cluster/id", r#"{"id":"orders"}"#),
        ("/controller_epoch", "2147483640"),
        ("/regent/lost_records/1", ""),
        ("/brokers/topics/t", r#"{"partitions":{"0":[1,2]},"regent":{"restored_epoch":3}}"#),
        (
            "/brokers/topics/t/partitions/0/state",
            r#"{"leader":1,"leader_epoch":4,"controller_epoch":7,"isr":[2,1]}"#,
        ),
    ];
    let znode = |(path, data): (_, &'static str)| Znode {
        path: ZPath::new(path).expect("the paths are valid"),
        data: data.into(),
        stat,
    };
    vec![bytes_of(&Backup::of(&tree.map(znode), UNIX_EPOCH).expect("it is a cluster"))]
}

pub(crate) fn check(data: &[u8]) {
    let mut mended = data.to_vec();
    frame_file::mend_checksums(&mut mended);
    for backup in [data, &mended].into_iter().flat_map(Backup::read) {
        assert_eq!(Backup::read(&bytes_of(&backup)[..]).ok().as_ref(), Some(&backup));
        let restore = Restore::new(&backup, backup.leap_at(UNIX_EPOCH));
        if let Ok(claim) = restore.claim(&[], LIMITS) {
            let transactions = restore.transactions(&claim, &[], LIMITS);
            assert!(transactions.iter().all(|ops| LIMITS.validate(ops).is_ok()));
        }
    }
}
