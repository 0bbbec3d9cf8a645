//! Reading a file that the command line names.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;

use crate::exit::wrong_usage;

/// Room for a plan of a million partitions, yet no trouble if the path is a device or a log.
const MOST_MEBIBYTES: u64 = 128;

/// The file's text: UTF-8, UTF-16 behind a byte-order mark, or else Latin-1, as older Java writes.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        wrong_usage(format_args!("cannot read {}: {cause}; check the path", path.display()))
    };
    let (mut bytes, most) = (Vec::new(), MOST_MEBIBYTES << 20);
    let read = File::open(path).and_then(|file| file.take(most + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| unreadable(&cause))? as u64 > most {
        return Err(unreadable(&format_args!("it is larger than {MOST_MEBIBYTES} MiB")));
    }
    Ok(decode(&bytes))
}

fn decode(bytes: &[u8]) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    match bytes {
        [0xff, 0xfe, text @ ..] => utf16(text, u16::from_le_bytes),
        [0xfe, 0xff, text @ ..] => utf16(text, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, text @ ..] | text => match str::from_utf8(text) {
            Ok(text) => text.to_owned(),
            Err(_) => text.iter().copied().map(char::from).collect(),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_encoding_gives_the_same_text() {
        let encodings: [&[u8]; 5] = [
            b"a\xc3\xa9",
            b"\xef\xbb\xbfa\xc3\xa9",
            b"a\xe9",
            b"\xff\xfea\0\xe9\0",
            b"\xfe\xff\0a\0\xe9",
        ];
        assert_eq!(encodings.map(decode), ["aé"; 5]);
    }
}
