//! Has the kernel drop packets at random before TCP sees them, so that their sender times out and
//! retransmits. A socket filter needs no privilege, and an accepted socket inherits its listener's.

use std::os::fd::BorrowedFd;
use std::{env, io};

use socket2::{SockFilter, SockRef};

// Classic BPF, from `linux/filter.h`.
const LOAD_WORD: u16 = 0x20;
const JUMP_IF_AT_LEAST: u16 = 0x35;
const KEEP_BYTES: u16 = 0x06;
const RANDOM_WORD: u32 = 0xffff_f038;

pub(crate) fn filter(socket: BorrowedFd<'_>) -> io::Result<()> {
    let Ok(one_in) = env::var("DROP_ONE_PACKET_IN") else { return Ok(()) };
    let one_in: u32 = one_in.parse().map_err(io::Error::other)?;
    SockRef::from(&socket).attach_filter(&[
        SockFilter::new(LOAD_WORD, 0, 0, RANDOM_WORD),
        SockFilter::new(JUMP_IF_AT_LEAST, 0, 1, u32::MAX / one_in),
        SockFilter::new(KEEP_BYTES, 0, 0, u32::MAX),
        SockFilter::new(KEEP_BYTES, 0, 0, 0),
    ])
}
