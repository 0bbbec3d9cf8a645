use std::fmt;

use bytes::Bytes;

use super::{Codec, CodecError, Fault, Format, Reader, Writer};

/// What a tagged field can hold: an integer, `bool`, [`Uuid`](crate::Uuid),
/// [`ErrorCode`](crate::ErrorCode), `String`, `Bytes`, or a `Vec` of any of these.
pub trait TagValue: Codec {}

/// A struct's tagged fields, but for those that it declares as fields of its own.
///
/// Peers skip tags that they do not know, so a message can be extended here without a new version.
/// Kafka numbers its own from 0: pick high numbers. **Only flexible versions carry tags**; older
/// ones leave them out.
///
/// ```
/// let mut tags = wire::Tags::default();
/// tags.set(10_000, &vec![3, 1]);
/// assert_eq!(tags.get::<Vec<i32>>(10_000)?, Some(vec![3, 1]));
/// assert_eq!(tags.get::<bool>(10_001)?, None);
/// assert!(tags.get::<bool>(10_000).is_err());
/// # Ok::<(), wire::CodecError>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Tags {
    /// In rising order of tag, as on the wire.
    fields: Vec<(u32, Bytes)>,
}

impl Tags {
    /// The value under `tag`, or an error if what is there is not exactly one `T`.
    pub fn get<T: TagValue>(&self, tag: u32) -> Result<Option<T>, CodecError> {
        let Ok(index) = self.position(tag) else { return Ok(None) };
        let (_, value) = &self.fields[index];
        Reader::new(value, Format::COMPACT).tagged(value).map(Some)
    }

    /// Puts `value` under `tag`, in place of what was there.
    #[expect(clippy::missing_panics_doc, reason = "no `TagValue` can fail to encode")]
    pub fn set<T: TagValue>(&mut self, tag: u32, value: &T) {
        let encoded = Writer::encode(value, Format::COMPACT);
        self.insert(tag, encoded.expect("compact lengths have no limit"));
    }

    /// Takes out `tag`, and returns its encoded value.
    pub fn remove(&mut self, tag: u32) -> Option<Bytes> {
        self.position(tag).ok().map(|index| self.fields.remove(index).1)
    }

    /// Whether no tag is set.
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    pub(super) fn insert(&mut self, tag: u32, value: Bytes) {
        match self.position(tag) {
            Ok(index) => self.fields[index].1 = value,
            Err(index) => self.fields.insert(index, (tag, value)),
        }
    }

    fn position(&self, tag: u32) -> Result<usize, usize> {
        self.fields.binary_search_by_key(&tag, |&(tag, _)| tag)
    }
}

impl Codec for Tags {
    #[inline]
    fn write(&self, writer: &mut Writer) -> Result<(), CodecError> {
        if writer.format.flexible {
            writer.varint(self.fields.len() as u64);
            for (tag, value) in &self.fields {
                writer.varint(u64::from(*tag));
                writer.varint(value.len() as u64);
                writer.put(value);
            }
        }
        Ok(())
    }

    #[inline]
    fn read(reader: &mut Reader<'_>) -> Result<Self, CodecError> {
        let count = if reader.format.flexible { reader.size()? } else { 0 };
        let fields = reader.items(count, |reader| {
            let (tag, len) = (reader.varint()?, reader.size()?);
            Ok((tag, reader.shared(len)?))
        })?;
        if !fields.is_sorted_by(|(earlier, _), (later, _)| earlier < later) {
            return Err(Fault::TagOrder.into());
        }
        Ok(Self { fields })
    }
}

impl fmt::Debug for Tags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.fields.iter().map(|(tag, value)| (tag, value))).finish()
    }
}
