//! The wire forms of numbers, ids, strings, bytes and arrays.

use bytes::Bytes;

use super::{Codec, CodecError, Fault, Prefix, Reader, TagValue, Writer};
use crate::{ErrorCode, Uuid};

macro_rules! fixed_width {
    ($($ty:ty: $to_bytes:expr, $from_bytes:expr;)*) => {$(
        impl Codec for $ty {
            #[inline]
            fn write(&self, writer: &mut Writer) -> Result<(), CodecError> {
                writer.put(&$to_bytes(*self));
                Ok(())
            }

            #[inline]
            fn read(reader: &mut Reader<'_>) -> Result<Self, CodecError> {
                Ok(reader.fixed().map($from_bytes)?)
            }
        }

        impl TagValue for $ty {}
    )*};
}

fixed_width! {
    i8: i8::to_be_bytes, i8::from_be_bytes;
    i16: i16::to_be_bytes, i16::from_be_bytes;
    i32: i32::to_be_bytes, i32::from_be_bytes;
    i64: i64::to_be_bytes, i64::from_be_bytes;
    u8: u8::to_be_bytes, u8::from_be_bytes;
    u16: u16::to_be_bytes, u16::from_be_bytes;
    u32: u32::to_be_bytes, u32::from_be_bytes;
    u64: u64::to_be_bytes, u64::from_be_bytes;
    bool: |flag| [u8::from(flag)], |[byte]: [u8; 1]| byte != 0;
    Uuid: |Uuid(bytes)| bytes, Uuid;
    ErrorCode: |ErrorCode(code)| code.to_be_bytes(), |bytes| ErrorCode(i16::from_be_bytes(bytes));
}

/// A value that follows its length. Only these can be null.
pub trait Sequence: Sized {
    /// How the length is written before flexible versions.
    const PREFIX: Prefix;

    /// The length to declare.
    fn length(&self) -> usize;

    /// Appends what follows the length.
    fn write_content(&self, writer: &mut Writer) -> Result<(), CodecError>;

    /// Consumes what follows the length.
    fn read_content(reader: &mut Reader<'_>, len: usize) -> Result<Self, CodecError>;
}

impl<T: Sequence> Codec for T {
    #[inline]
    fn write(&self, writer: &mut Writer) -> Result<(), CodecError> {
        writer.length(T::PREFIX, Some(self.length()))?;
        self.write_content(writer)
    }

    #[inline]
    fn read(reader: &mut Reader<'_>) -> Result<Self, CodecError> {
        let len = reader.length(T::PREFIX)?.ok_or(Fault::Null)?;
        T::read_content(reader, len)
    }
}

impl<T: Sequence> Codec for Option<T> {
    fn write(&self, writer: &mut Writer) -> Result<(), CodecError> {
        match self {
            Some(value) => value.write(writer),
            None => Ok(writer.length(T::PREFIX, None)?),
        }
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, CodecError> {
        reader.length(T::PREFIX)?.map(|len| T::read_content(reader, len)).transpose()
    }

    fn is_null(&self) -> bool {
        self.is_none()
    }
}

impl Sequence for String {
    const PREFIX: Prefix = Prefix::I16;

    fn length(&self) -> usize {
        self.len()
    }

    fn write_content(&self, writer: &mut Writer) -> Result<(), CodecError> {
        writer.format.check_string(self.len())?;
        writer.put(self.as_bytes());
        Ok(())
    }

    fn read_content(reader: &mut Reader<'_>, len: usize) -> Result<Self, CodecError> {
        Ok(reader.string(len)?)
    }
}

impl Sequence for Bytes {
    const PREFIX: Prefix = Prefix::I32;

    fn length(&self) -> usize {
        self.len()
    }

    fn write_content(&self, writer: &mut Writer) -> Result<(), CodecError> {
        writer.put(self);
        Ok(())
    }

    fn read_content(reader: &mut Reader<'_>, len: usize) -> Result<Self, CodecError> {
        Ok(reader.shared(len)?)
    }
}

impl<T: Codec> Sequence for Vec<T> {
    const PREFIX: Prefix = Prefix::I32;

    fn length(&self) -> usize {
        self.len()
    }

    #[inline]
    fn write_content(&self, writer: &mut Writer) -> Result<(), CodecError> {
        writer.items += self.len();
        self.iter().try_for_each(|item| item.write(writer))
    }

    #[inline]
    fn read_content(reader: &mut Reader<'_>, len: usize) -> Result<Self, CodecError> {
        reader.count_items(len)?;
        reader.items(len, T::read)
    }
}

impl TagValue for String {}
impl TagValue for Bytes {}
impl<T: TagValue> TagValue for Vec<T> {}
