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
}

impl Format {
    /// For unversioned values in a header.
    pub(crate) const CLASSIC: Self = Self { version: 0, flexible: false };
    /// For unversioned values in a tagged field.
    pub(crate) const COMPACT: Self = Self { version: 0, flexible: true };
}

/// The integer that holds a length before flexible versions.
#[derive(Clone, Copy, Debug)]
pub enum Prefix {
    /// For strings.
    I16,
    /// For bytes and arrays.
    I32,
}
