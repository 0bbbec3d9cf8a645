//! The bytes of a file. Numbers are little-endian `u32`s, and checksums are CRC-32C.
//!
//! ```text
//! header  magic, kind (12 bytes, padded with zeroes), version, checksum of these
//! frame   length, checksum of the length, payload, checksum of all payloads so far
//! ```
//!
//! The length has its own checksum, so that damage to it does not pass for a cut. The last checksum
//! runs on from frame to frame, so that none can be dropped, repeated or moved.

use crc32c::crc32c;

/// The most that one frame may hold.
pub const MAX_FRAME_BYTES: usize = 256 << 20;

/// The line ending shows up a transfer as text.
pub(crate) const MAGIC: &[u8; 8] = b"REGENT\r\n";
pub(crate) const KIND_BYTES: usize = 12;
pub(crate) const NUMBER_BYTES: usize = 4;
pub(crate) const HEADER_BYTES: usize = MAGIC.len() + KIND_BYTES + 2 * NUMBER_BYTES;
pub(crate) const FRAME_HEAD_BYTES: usize = 2 * NUMBER_BYTES;

/// A kind of file, and the newest version of it that this build knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub(crate) kind: &'static str,
    pub(crate) version: u32,
}

impl Format {
    /// `kind` is a noun, which errors show.
    ///
    /// # Panics
    ///
    /// If `kind` is over 12 bytes.
    pub const fn new(kind: &'static str, version: u32) -> Self {
        assert!(kind.len() <= KIND_BYTES, "a kind has at most 12 bytes");
        Self { kind, version }
    }

    pub(crate) fn header(self) -> Vec<u8> {
        let padding = &[0; KIND_BYTES][self.kind.len()..];
        sealed(&[MAGIC, self.kind.as_bytes(), padding, &self.version.to_le_bytes()].concat())
    }
}

/// `bytes`, and then their checksum.
pub(crate) fn sealed(bytes: &[u8]) -> Vec<u8> {
    [bytes, &crc32c(bytes).to_le_bytes()].concat()
}

/// Undoes [`sealed`], if the checksum is right.
pub(crate) fn unsealed(bytes: &[u8]) -> Option<&[u8]> {
    let (content, &checksum) = bytes.split_last_chunk()?;
    (crc32c(content) == u32::from_le_bytes(checksum)).then_some(content)
}

/// Makes every checksum right, for as far as the lengths lead.
#[cfg(feature = "fuzzing")]
pub fn mend_checksums(file: &mut [u8]) {
    fn reseal(bytes: &mut [u8]) {
        bytes.copy_from_slice(&sealed(&bytes[..bytes.len() - NUMBER_BYTES]));
    }
    fn mend(mut rest: &mut [u8]) -> Option<()> {
        reseal(rest.split_off_mut(..HEADER_BYTES)?);
        let mut checksum = 0;
        loop {
            let head = rest.split_off_mut(..FRAME_HEAD_BYTES)?;
            reseal(head);
            let length = u32::from_le_bytes(*head.first_chunk()?) as usize;
            checksum = crc32c::crc32c_append(checksum, rest.split_off_mut(..length)?);
            rest.split_off_mut(..NUMBER_BYTES)?.copy_from_slice(&checksum.to_le_bytes());
        }
    }
    mend(file);
}
