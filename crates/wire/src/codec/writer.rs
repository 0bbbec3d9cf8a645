use bytes::Bytes;

use super::{Codec, CodecError, Fault, Format, Prefix};

/// A growing buffer, and the format to fill it in.
#[derive(Debug)]
pub struct Writer {
    pub(crate) bytes: Vec<u8>,
    pub(crate) format: Format,
    /// The entries of all arrays so far.
    pub(crate) items: usize,
}

impl Writer {
    pub(crate) fn new(format: Format) -> Self {
        Self { bytes: Vec::new(), format, items: 0 }
    }

    pub(crate) fn encode(value: &impl Codec, format: Format) -> Result<Bytes, CodecError> {
        let mut writer = Self::new(format);
        value.write(&mut writer)?;
        Ok(writer.bytes.into())
    }

    #[inline]
    pub(super) fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Takes any size: one beyond 32 bits belongs to a frame too long to send.
    #[inline]
    pub(super) fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.bytes.push(value.to_le_bytes()[0] | 0x80);
            value >>= 7;
        }
        self.bytes.push(value.to_le_bytes()[0]);
    }

    /// The length of a string, bytes or an array. `None` stands for null.
    #[inline]
    pub(super) fn length(&mut self, prefix: Prefix, len: Option<usize>) -> Result<(), Fault> {
        match prefix {
            _ if self.format.flexible => self.varint(len.map_or(0, |len| len as u64 + 1)),
            Prefix::I16 => self.put(&classic_length::<i16>(len)?.to_be_bytes()),
            Prefix::I32 => self.put(&classic_length::<i32>(len)?.to_be_bytes()),
        }
        Ok(())
    }
}

fn classic_length<T: TryFrom<usize> + From<i8>>(len: Option<usize>) -> Result<T, Fault> {
    len.map_or(Ok(T::from(-1)), T::try_from).map_err(|_| Fault::TooLong)
}
