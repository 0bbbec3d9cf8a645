use bytes::Bytes;

use super::{Codec, CodecError, Fault, Format, Prefix};

/// Heap allowed for each byte of input. Real messages take about five.
const BUDGET_PER_BYTE: usize = 16;
/// Added to every budget, so that no small message is refused for its shape.
const BUDGET_FLOOR: usize = 256 << 10;
/// Enough for a frame of 100 MiB filled with partition states.
const REQUEST_CEILING: usize = 512 << 20;
/// Enough for the metadata of two million partitions.
const BUDGET_CEILING: usize = 1 << 30;
/// Roughly what an allocator adds to each block.
const BLOCK_OVERHEAD: usize = 16;
/// Room given to an array before any of its items is read. A replica list fits.
const FIRST_ITEMS: usize = 8;

/// A cursor over untrusted bytes, which accounts for all memory taken in decoding them.
#[derive(Debug)]
pub struct Reader<'a> {
    source: &'a Bytes,
    rest: &'a [u8],
    budget: usize,
    /// The heap taken so far.
    pub(crate) spent: usize,
    max_items: usize,
    /// The entries of all arrays so far.
    pub(crate) items: usize,
    pub(crate) format: Format,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(source: &'a Bytes, format: Format) -> Self {
        let earned = source.len().saturating_mul(BUDGET_PER_BYTE);
        let budget = earned.saturating_add(BUDGET_FLOOR).min(BUDGET_CEILING);
        Self { source, rest: source, budget, spent: 0, max_items: usize::MAX, items: 0, format }
    }

    /// A server is stricter than a client, which has chosen whom it listens to.
    pub(crate) fn for_request(source: &'a Bytes, format: Format, max_items: usize) -> Self {
        let reader = Self::new(source, format);
        Self { budget: reader.budget.min(REQUEST_CEILING), max_items, ..reader }
    }

    pub(crate) fn into_rest(self) -> Bytes {
        self.source.slice_ref(self.rest)
    }

    #[inline]
    pub(super) fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let (head, rest) = self.rest.split_first_chunk().ok_or(Fault::Truncated)?;
        self.rest = rest;
        Ok(*head)
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8], Fault> {
        self.rest.split_off(..len).ok_or(Fault::Truncated)
    }

    /// The next `len` bytes, without copying them.
    pub(super) fn shared(&mut self, len: usize) -> Result<Bytes, Fault> {
        Ok(self.source.slice_ref(self.take(len)?))
    }

    pub(super) fn string(&mut self, len: usize) -> Result<String, Fault> {
        let text = str::from_utf8(self.take(len)?).map_err(|_| Fault::NotUtf8)?;
        self.format.check_string(len)?;
        self.charge(len)?;
        Ok(text.to_owned())
    }

    #[inline]
    pub(super) fn varint(&mut self) -> Result<u32, Fault> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.fixed()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return u32::try_from(value).map_err(|_| Fault::BadNumber);
            }
        }
        Err(Fault::BadNumber)
    }

    /// A count or size within a struct's tagged fields.
    #[inline]
    pub(super) fn size(&mut self) -> Result<usize, Fault> {
        usize::try_from(self.varint()?).map_err(|_| Fault::BadNumber)
    }

    /// The length of a string, bytes or an array. `None` stands for null.
    #[inline]
    pub(super) fn length(&mut self, prefix: Prefix) -> Result<Option<usize>, Fault> {
        let declared = match prefix {
            _ if self.format.flexible => return Ok(self.size()?.checked_sub(1)),
            Prefix::I16 => i16::from_be_bytes(self.fixed()?).into(),
            Prefix::I32 => i32::from_be_bytes(self.fixed()?),
        };
        match declared {
            -1 => Ok(None),
            _ => usize::try_from(declared).map(Some).map_err(|_| Fault::BadNumber),
        }
    }

    #[inline]
    pub(super) fn count_items(&mut self, count: usize) -> Result<(), Fault> {
        self.items = self.items.saturating_add(count);
        if self.items > self.max_items { Err(Fault::TooManyItems) } else { Ok(()) }
    }

    /// Reads `count` items. Room is earned by those already read: `count` can only cap it.
    #[inline]
    pub(super) fn items<T>(
        &mut self,
        count: usize,
        mut read: impl FnMut(&mut Self) -> Result<T, CodecError>,
    ) -> Result<Vec<T>, CodecError> {
        if count > self.rest.len() {
            return Err(Fault::Truncated.into());
        }
        let mut items = Vec::new();
        for done in 0..count {
            if done == items.capacity() {
                let more = done.max(FIRST_ITEMS).min(count - done);
                self.charge(more.saturating_mul(size_of::<T>()))?;
                items.reserve_exact(more);
            }
            items.push(read(self)?);
        }
        Ok(items)
    }

    /// Decodes the whole of a tagged field, on this reader's budget.
    pub(super) fn tagged<T: Codec>(&mut self, source: &Bytes) -> Result<T, CodecError> {
        let mut inner = Reader { source, rest: source, ..*self };
        let value = T::read(&mut inner)?;
        (self.spent, self.items) = (inner.spent, inner.items);
        if inner.rest.is_empty() { Ok(value) } else { Err(Fault::TagTooLong.into()) }
    }

    #[inline]
    fn charge(&mut self, bytes: usize) -> Result<(), Fault> {
        self.spent = self.spent.saturating_add(bytes).saturating_add(BLOCK_OVERHEAD);
        if self.spent > self.budget { Err(Fault::OverBudget) } else { Ok(()) }
    }
}
