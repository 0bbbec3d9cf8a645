//! Keeps a process from connecting to some ports, while it goes on accepting connections.

use std::{env, fs};

/// Until its file exists, the firewall is open.
pub(crate) fn blocks(port: u16) -> bool {
    let rules = env::var_os("BLOCK_PORTS_IN").and_then(|file| fs::read_to_string(file).ok());
    rules.is_some_and(|rules| rules.lines().any(|line| line.parse() == Ok(port)))
}
