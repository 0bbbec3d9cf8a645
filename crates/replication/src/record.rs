//! The records inside an uncompressed batch.

/// What [`put`] adds to a value that fits in a batch.
pub(crate) const MOST_OVERHEAD: usize = 16;

/// Visits each record's key and value, and gives the greatest of their timestamp deltas. `None` unless
/// `bytes` are `count` records.
pub fn walk_records<'a>(
    mut bytes: &'a [u8],
    count: i32,
    mut visit: impl FnMut(Option<&'a [u8]>, Option<&'a [u8]>),
) -> Option<i64> {
    let mut latest = i64::MIN;
    for delta in 0..i64::from(count) {
        let (_attributes, mut record) = sized(&mut bytes).ok()??.split_first()?;
        latest = latest.max(varint(&mut record)?);
        let in_order = varint(&mut record)? == delta;
        let (key, value) = (sized(&mut record).ok()?, sized(&mut record).ok()?);
        for _header in 0..u64::try_from(varint(&mut record)?).ok()? {
            let (_name, _value) = (sized(&mut record).ok()??, sized(&mut record).ok()?);
        }
        (in_order && record.is_empty()).then(|| visit(key, value))?;
    }
    bytes.is_empty().then_some(latest)
}

/// Appends a record with no key and no headers, whose value comes in parts.
pub(crate) fn put(bytes: &mut Vec<u8>, offset_delta: usize, value: &[&[u8]]) {
    /// The attributes, the timestamp delta, the key's length and the number of headers.
    const ONE_BYTE_FIELDS: usize = 4;
    const NULL: u8 = 1;
    let length = value.iter().map(|part| part.len()).sum();
    let varints = varint_bytes(offset_delta) + varint_bytes(length);
    put_varint(bytes, ONE_BYTE_FIELDS + varints + length);
    bytes.extend([0, 0]);
    put_varint(bytes, offset_delta);
    bytes.push(NULL);
    put_varint(bytes, length);
    for part in value {
        bytes.extend_from_slice(part);
    }
    bytes.push(0);
}

struct BadLength;

/// Bytes behind their length, where -1 means null.
fn sized<'a>(bytes: &mut &'a [u8]) -> Result<Option<&'a [u8]>, BadLength> {
    match varint(bytes).ok_or(BadLength)? {
        -1 => Ok(None),
        length => {
            let length = usize::try_from(length).or(Err(BadLength))?;
            bytes.split_off(..length).map(Some).ok_or(BadLength)
        }
    }
}

fn varint(bytes: &mut &[u8]) -> Option<i64> {
    let mut zigzag = 0_u64;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = bytes.split_off_first()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
        }
    }
    None
}

fn varint_bytes(number: usize) -> usize {
    (number << 1 | 1).ilog2() as usize / 7 + 1
}

fn put_varint(bytes: &mut Vec<u8>, number: usize) {
    let mut zigzag = number << 1;
    while zigzag >= 0x80 {
        bytes.push(zigzag.to_le_bytes()[0] | 0x80);
        zigzag >>= 7;
    }
    bytes.push(zigzag.to_le_bytes()[0]);
}
