//! Decompresses a batch's records, in bounded memory.

use std::io::Read;

use bytes::Buf;

const MAX_BYTES: usize = 32 << 20;
/// Past this size the work must be in proportion to what was sent.
const ANY_RATIO_BYTES: usize = 1 << 20;
const MAX_RATIO: usize = 100;

const GZIP: u16 = 1;
const SNAPPY: u16 = 2;
const LZ4: u16 = 3;
const ZSTD: u16 = 4;
/// Java's clients put this and two version numbers before their blocks of Snappy. Others send one bare block.
const SNAPPY_BLOCKS: &[u8] = b"\x82SNAPPY\0";

/// `None` if they are damaged, or would be too large.
pub(super) fn decompress(codec: u16, bytes: &[u8]) -> Option<Vec<u8>> {
    let most = bytes.len().saturating_mul(MAX_RATIO).clamp(ANY_RATIO_BYTES, MAX_BYTES);
    match codec {
        GZIP => read_all(flate2::read::MultiGzDecoder::new(bytes), most),
        SNAPPY => snappy(bytes, most),
        LZ4 => read_all(lz4_flex::frame::FrameDecoder::new(bytes), most),
        ZSTD => read_all(ruzstd::decoding::StreamingDecoder::new(bytes).ok()?, most),
        _ => None,
    }
}

fn read_all(decoder: impl Read, most: usize) -> Option<Vec<u8>> {
    let mut records = Vec::new();
    decoder.take(most as u64 + 1).read_to_end(&mut records).ok()?;
    (records.len() <= most).then_some(records)
}

fn snappy(bytes: &[u8], most: usize) -> Option<Vec<u8>> {
    let mut records = Vec::new();
    let mut add = |block| {
        let fits = snap::raw::decompress_len(block).ok()? <= most - records.len();
        records.extend(fits.then(|| snap::raw::Decoder::new().decompress_vec(block))?.ok()?);
        Some(())
    };
    match bytes.strip_prefix(SNAPPY_BLOCKS) {
        None => add(bytes)?,
        Some(mut blocks) => {
            let _versions = blocks.try_get_u64().ok()?;
            while !blocks.is_empty() {
                let length = blocks.try_get_u32().ok()? as usize;
                add(blocks.split_off(..length)?)?;
            }
        }
    }
    Some(records)
}
