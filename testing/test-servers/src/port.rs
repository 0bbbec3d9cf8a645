//! Ports that stay free between being picked and being bound.
//!
//! Binding port 0 and letting go leaves a gap in which another test, or any outgoing connection,
//! can take the port. So ports come from below the kernel's ephemeral range, in blocks that a
//! process locks until it exits.

use std::fs::{self, File, TryLockError};
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};

const LOWEST_PORT: u16 = 12_000;
const BLOCK_SIZE: u16 = 64;

static CLAIMS: Mutex<Claims> = Mutex::new(Claims { unused: 0..0, locks: Vec::new() });

struct Claims {
    unused: Range<u16>,
    locks: Vec<File>,
}

/// A loopback port that no other test is given while this process lives.
pub fn free_port() -> Result<u16> {
    Ok(free_ports(1)?.start)
}

/// Like [`free_port`], for up to 64 ports in a row.
pub fn free_ports(count: u16) -> Result<Range<u16>> {
    ensure!(count <= BLOCK_SIZE, "cannot claim {count} ports in a row; ask for up to {BLOCK_SIZE}");
    let mut claims = CLAIMS.lock().unwrap_or_else(PoisonError::into_inner);
    loop {
        if claims.unused.len() < usize::from(count) {
            claims.lock_next_block()?;
        }
        let ports = claims.unused.start..claims.unused.start + count;
        claims.unused.start = ports.end;
        if ports.clone().all(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()) {
            return Ok(ports);
        }
    }
}

impl Claims {
    fn lock_next_block(&mut self) -> Result<()> {
        let user = rustix::process::getuid().as_raw();
        let dir = std::env::temp_dir().join(format!("regent-test-ports-{user}"));
        fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
        let end = first_ephemeral_port();
        let starts = self.unused.end.max(LOWEST_PORT)..end.saturating_sub(BLOCK_SIZE);
        for start in starts.step_by(BLOCK_SIZE.into()) {
            let lock = File::create(dir.join(start.to_string()))?;
            match lock.try_lock() {
                Ok(()) => {
                    self.locks.push(lock);
                    self.unused = start..start + BLOCK_SIZE;
                    return Ok(());
                }
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        bail!(
            "no port is free from {LOWEST_PORT} to the first ephemeral one, {end}; run fewer \
             tests at once, or raise net.ipv4.ip_local_port_range"
        )
    }
}

fn first_ephemeral_port() -> u16 {
    const LINUX_DEFAULT: u16 = 32_768;
    fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range")
        .ok()
        .and_then(|range| range.split_whitespace().next()?.parse().ok())
        .unwrap_or(LINUX_DEFAULT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_claimants_never_share_a_block() {
        let [first, second] = [(); 2].map(|()| {
            let mut claims = Claims { unused: 0..0, locks: Vec::new() };
            claims.lock_next_block().unwrap();
            claims
        });
        assert_ne!(first.unused, second.unused);
    }

    #[test]
    fn no_port_is_given_twice_or_from_the_ephemeral_range() {
        let ports: Vec<u16> = (0..30).flat_map(|_| free_ports(5).unwrap()).collect();
        assert!(ports.is_sorted_by(|a, b| a < b), "{ports:?}");
        assert!(ports.iter().all(|&port| port < first_ephemeral_port()));
    }
}
