//! How values become bytes and back. Nothing here knows any particular message.

mod error;
mod field;
mod list;
mod reader;
mod structs;
mod tags;
mod values;
mod writer;

pub use error::{CodecError, Fault};
pub(crate) use field::Field;
pub use list::{Encoded, List};
pub(crate) use reader::Reader;
pub(crate) use structs::structs;
pub use tags::{TagValue, Tags};
pub(crate) use writer::Writer;

use crate::limits::MAX_STRING_BYTES;

/// A value with a wire form. Other crates cannot name this trait, which seals those built on it.
pub trait Codec: Sized {
    /// Appends the value.
    fn write(&self, writer: &mut Writer) -> Result<(), CodecError>;

    /// Consumes one value.
    fn read(reader: &mut Reader<'_>) -> Result<Self, CodecError>;

    /// Whether the value travels as null.
    fn is_null(&self) -> bool {
        false
    }
}

/// What decides a message's layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Format {
    pub(crate) version: i16,
    /// Lengths are varints, and every struct ends in tagged fields.
    pub(crate) flexible: bool,
    /// Strings may be longer than Kafka takes, as they lie in a tag that it skips.
    pub(crate) long_strings: bool,
}

impl Format {
    /// For unversioned values in a header.
    pub(crate) const CLASSIC: Self = Self::new(0, false);
    /// For unversioned values in a tagged field.
    pub(crate) const COMPACT: Self = Self { long_strings: true, ..Self::new(0, true) };

    pub(crate) const fn new(version: i16, flexible: bool) -> Self {
        Self { version, flexible, long_strings: false }
    }

    fn check_string(self, len: usize) -> Result<(), Fault> {
        if len <= MAX_STRING_BYTES || self.long_strings { Ok(()) } else { Err(Fault::TooLong) }
    }
}

/// The integer that holds a length before flexible versions.
#[derive(Clone, Copy, Debug)]
pub enum Prefix {
    /// For strings.
    I16,
    /// For bytes and arrays.
    I32,
}
