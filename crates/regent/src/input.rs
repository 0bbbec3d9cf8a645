//! Reading a file that the command line names.

mod encoding;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;

use crate::exit::wrong_usage;

/// Room for a plan of a million partitions, yet no trouble if the path is a device or a log.
const MOST_MEBIBYTES: u64 = 128;

pub(crate) fn read_text(path: &Path) -> Result<String> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        wrong_usage(format_args!("cannot read {}: {cause}; check the path", path.display()))
    };
    let (mut bytes, most) = (Vec::new(), MOST_MEBIBYTES << 20);
    let read = File::open(path).and_then(|file| file.take(most + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| unreadable(&cause))? as u64 > most {
        return Err(unreadable(&format_args!("it is larger than {MOST_MEBIBYTES} MiB")));
    }
    Ok(encoding::decode(&bytes))
}
