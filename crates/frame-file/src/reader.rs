use std::io::{self, Read};

use bincode::config::standard;
use bincode::error::DecodeError;
use bincode::serde::borrow_decode_from_slice;
use crc32c::crc32c_append;
use serde::Deserialize;

use crate::layout::{FRAME_HEAD_BYTES, HEADER_BYTES, MAGIC, NUMBER_BYTES, unsealed};
use crate::{Format, MAX_FRAME_BYTES};

/// Reads a file from its start. It makes two reads a frame, so buffer a file of small ones.
#[derive(Debug)]
pub struct Reader<R> {
    input: R,
    buffer: Vec<u8>,
    position: u64,
    version: u32,
    checksum: u32,
}

/// Why a file cannot be read on. Each message speaks of the file as "it".
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message says what it means")]
pub enum ReadError {
    #[error("it is no {wanted} of Regent's; check the path")]
    Foreign { wanted: &'static str },
    #[error("it is a {found}, not a {wanted}; check the path")]
    OtherKind { found: String, wanted: &'static str },
    #[error(
        "it has {kind} format {found}, and this Regent reads up to format {newest}; use a newer one"
    )]
    Newer { kind: &'static str, found: u32, newest: u32 },
    #[error("it is cut short at byte {at}; use another copy")]
    Cut { at: u64 },
    #[error("it is damaged before byte {at}: {cause}; use another copy")]
    Damaged { at: u64, cause: String },
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl<R: Read> Reader<R> {
    /// Reads the header, which must be of `format`'s kind and of no later version.
    pub fn new(input: R, format: Format) -> Result<Self, ReadError> {
        let Format { kind: wanted, version: newest } = format;
        let mut reader = Self { input, buffer: Vec::new(), position: 0, version: 0, checksum: 0 };
        let is_whole = reader.fill(HEADER_BYTES)?;
        if !reader.buffer.iter().zip(MAGIC).all(|(found, magic)| found == magic) {
            return Err(ReadError::Foreign { wanted });
        }
        if !is_whole {
            return Err(reader.cut());
        }
        let fields = unsealed(&reader.buffer).and_then(|it| it[MAGIC.len()..].split_last_chunk());
        let (kind, &version) = fields.ok_or_else(|| reader.damaged("its header is wrong"))?;
        let kind = String::from_utf8_lossy(kind).trim_end_matches('\0').to_owned();
        if kind != wanted {
            return Err(ReadError::OtherKind { found: kind, wanted });
        }
        reader.version = u32::from_le_bytes(version);
        if reader.version > newest {
            return Err(ReadError::Newer { kind: wanted, found: reader.version, newest });
        }
        Ok(reader)
    }

    /// The version that the file was written in.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// The next frame; `None` if the file ends before it. After an error, read no further.
    pub fn read<'a, T: Deserialize<'a>>(&'a mut self) -> Result<Option<T>, ReadError> {
        if !self.fill(FRAME_HEAD_BYTES)? {
            return if self.buffer.is_empty() { Ok(None) } else { Err(self.cut()) };
        }
        let length = unsealed(&self.buffer).and_then(<[u8]>::first_chunk);
        let length = length.map(|&length| u32::from_le_bytes(length) as usize);
        let length = length.filter(|&length| length <= MAX_FRAME_BYTES);
        let length = length.ok_or_else(|| self.damaged("a frame's length is wrong"))?;
        if !self.fill(length + NUMBER_BYTES)? {
            return Err(self.cut());
        }
        let (payload, stored) = self.buffer.split_at(length);
        self.checksum = crc32c_append(self.checksum, payload);
        if stored != self.checksum.to_le_bytes() {
            return Err(self.damaged("a frame's checksum is wrong"));
        }
        match decode(payload) {
            Ok((value, used)) if used == length => Ok(Some(value)),
            _ => Err(self.damaged("a frame does not hold what belongs there")),
        }
    }

    /// The error for a file that ends here, though its format wants more.
    pub fn cut(&self) -> ReadError {
        ReadError::Cut { at: self.position }
    }

    /// The error for a last frame that its format does not allow.
    pub fn damaged(&self, cause: &str) -> ReadError {
        ReadError::Damaged { at: self.position, cause: cause.to_owned() }
    }

    /// Says whether there were that many bytes.
    fn fill(&mut self, count: usize) -> io::Result<bool> {
        self.buffer.clear();
        let found = self.input.by_ref().take(count as u64).read_to_end(&mut self.buffer)?;
        self.position += found as u64;
        Ok(found == count)
    }
}

/// Bincode allocates what a string's length claims, up to a limit that must be a constant. It counts
/// a number at its full width, which is up to 16 times what it takes in the payload.
fn decode<'a, T: Deserialize<'a>>(payload: &'a [u8]) -> Result<(T, usize), DecodeError> {
    match payload.len() {
        ..0x1_0000 => borrow_decode_from_slice(payload, standard().with_limit::<0x10_0000>()),
        0x1_0000..0x100_0000 => {
            borrow_decode_from_slice(payload, standard().with_limit::<0x1000_0000>())
        }
        _ => borrow_decode_from_slice(payload, standard().with_limit::<0xffff_ffff>()),
    }
}
