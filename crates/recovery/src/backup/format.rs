//! A backup as bytes.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use bytes::Bytes;
use coord_api::ZPath;
use frame_file::{Format, ReadError, Reader, Writer};
use serde::{Deserialize, Serialize};
use znodes::{Key, UnknownFormat, check_format_mark};

use super::Backup;
use super::filter::is_transient;

const FORMAT: Format = Format::new("backup", 1);

/// The first frame. Each of the others is one znode: its path and its data.
#[derive(Serialize, Deserialize)]
struct Head {
    unix_millis: u64,
    discarded: u64,
    znodes: u64,
}

impl Backup {
    /// Writes the file's bytes, in many small writes, and gives their checksum.
    pub fn write(&self, output: impl Write) -> io::Result<u32> {
        let Self { unix_millis, discarded, ref znodes } = *self;
        let mut writer = Writer::new(output, FORMAT)?;
        writer.append(&Head { unix_millis, discarded, znodes: znodes.len() as u64 })?;
        for (path, data) in znodes {
            writer.append(&(path.as_str(), &data[..]))?;
        }
        writer.get_mut().flush()?;
        Ok(writer.checksum())
    }

    /// Reads and checks a whole file, in many small reads.
    pub fn read(input: impl Read) -> Result<Self, ReadError> {
        let mut reader = Reader::new(input, FORMAT)?;
        let Some(Head { unix_millis, discarded, znodes: count }) = reader.read()? else {
            return Err(reader.cut());
        };
        let mut znodes = BTreeMap::new();
        for _ in 0..count {
            let Some((path, data)) = reader.read::<(&str, &[u8])>()? else {
                return Err(reader.cut());
            };
            let (path, data) = (ZPath::new(path).ok(), Bytes::copy_from_slice(data));
            match path.filter(|path| !is_transient(path) && !znodes.contains_key(path)) {
                Some(path) => znodes.insert(path, data),
                None => return Err(reader.damaged("a path is invalid, repeated or out of place")),
            };
        }
        if reader.read::<()>()?.is_some() {
            return Err(reader.damaged("more follows its last znode"));
        }
        match znodes
            .get(&Key::Format.path())
            .map_or(Ok(()), |mark| check_format_mark(mark).map(drop))
        {
            Ok(()) => Ok(Self { unix_millis, discarded, znodes }),
            Err(UnknownFormat::Newer(found)) => {
                Err(ReadError::Newer { kind: "znode tree", found, newest: znodes::FORMAT })
            }
            Err(_) => Err(reader.damaged("its tree's format is unreadable")),
        }
    }

    /// Tells it from any other backup.
    pub(crate) fn name(&self) -> String {
        // A sink takes anything, and no znode is too large for a frame.
        let checksum = self.write(io::sink()).unwrap_or_default();
        format!("{}-{checksum:08x}", self.unix_millis)
    }
}
