//! Sends a process's connections to another IPv4 address than the one that it asks for.

use std::env;
use std::net::Ipv4Addr;

/// A `sockaddr_in`, with the alignment of its first field.
pub(crate) type SocketAddress = [u16; 8];

/// `address` with its IP replaced, if that is the one to redirect.
pub(crate) fn redirected(mut address: SocketAddress) -> Option<SocketAddress> {
    let rule = env::var("REDIRECT_IP").ok()?;
    let (from, to) = rule.split_once('=')?;
    if address[2..4] != words(from)? {
        return None;
    }
    address[2..4].copy_from_slice(&words(to)?);
    Some(address)
}

fn words(ip: &str) -> Option<[u16; 2]> {
    let [a, b, c, d] = ip.parse::<Ipv4Addr>().ok()?.octets();
    Some([u16::from_ne_bytes([a, b]), u16::from_ne_bytes([c, d])])
}
