//! Following a process's log.

use anyhow::Result;
use test_servers::Process;

/// How far one log has been read.
#[derive(Debug, Default)]
pub(crate) struct Tail(u64);

impl Tail {
    /// The whole lines that have come since the last call.
    pub(crate) fn news(&mut self, process: &Process) -> Result<String> {
        let mut bytes = process.log_from(self.0)?;
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        self.0 += u64::try_from(bytes.len())?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
