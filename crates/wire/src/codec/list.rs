use std::fmt;
use std::marker::PhantomData;

use bytes::Bytes;

use super::values::Sequence;
use super::{Codec, CodecError, Fault, Format, Prefix, Reader, Writer};
use crate::Message;

/// An array whose items may have been encoded ahead, so that many messages can share the work.
///
/// It reads as the items that were not, which in a received message is all of them.
#[derive(Clone, Default, PartialEq, Eq, derive_more::Deref)]
pub struct List<T> {
    #[deref(forward)]
    items: Vec<T>,
    encoded: Vec<Encoded<T>>,
}

/// Some items of a [`List`], encoded for one version of one message. A clone shares the bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoded<T> {
    count: usize,
    bytes: Bytes,
    format: Format,
    item: PhantomData<T>,
}

impl<T: Codec> Encoded<T> {
    /// Encodes `items` as `version` of `M` has them.
    pub fn new<M: Message>(items: &[T], version: i16) -> Result<Self, CodecError> {
        let format = M::KEY.format(version)?;
        let mut writer = Writer::new(format);
        items.iter().try_for_each(|item| item.write(&mut writer))?;
        Ok(Self { count: items.len(), bytes: writer.bytes.into(), format, item: PhantomData })
    }
}

impl<T> List<T> {
    /// A list of all the items of `runs`, in order.
    pub fn of_encoded(runs: Vec<Encoded<T>>) -> Self {
        Self { items: Vec::new(), encoded: runs }
    }
}

impl<T> From<Vec<T>> for List<T> {
    fn from(items: Vec<T>) -> Self {
        Self { items, encoded: Vec::new() }
    }
}

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<T: fmt::Debug> fmt::Debug for List<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.encoded).entries(&self.items).finish()
    }
}

impl<T: Codec> Sequence for List<T> {
    const PREFIX: Prefix = Prefix::I32;

    fn length(&self) -> usize {
        self.items.len() + self.encoded.iter().map(|run| run.count).sum::<usize>()
    }

    fn write_content(&self, writer: &mut Writer) -> Result<(), CodecError> {
        for run in &self.encoded {
            if run.format != writer.format {
                return Err(Fault::NotInVersion.into());
            }
            writer.put(&run.bytes);
        }
        self.items.write_content(writer)
    }

    fn read_content(reader: &mut Reader<'_>, len: usize) -> Result<Self, CodecError> {
        Vec::read_content(reader, len).map(Self::from)
    }
}
