use std::io::{self, ErrorKind, Write};

use crc32c::crc32c_append;
use serde::Serialize;

use crate::layout::{FRAME_HEAD_BYTES, NUMBER_BYTES, sealed};
use crate::{Format, MAX_FRAME_BYTES};

/// Writes a file from its start. It neither buffers nor syncs.
#[derive(Clone, Debug)]
pub struct Writer<W> {
    output: W,
    frame: Vec<u8>,
    checksum: u32,
}

impl<W: Write> Writer<W> {
    /// Writes the header.
    pub fn new(mut output: W, format: Format) -> io::Result<Self> {
        output.write_all(&format.header())?;
        Ok(Self { output, frame: Vec::new(), checksum: 0 })
    }

    /// Writes `value` as one frame, and says how many bytes that took.
    ///
    /// A value that cannot be encoded, or is over [`MAX_FRAME_BYTES`], gives
    /// [`ErrorKind::InvalidInput`] and leaves the file as it was. After any other error the file
    /// may end in part of a frame, and nothing more should be appended.
    pub fn append(&mut self, value: &impl Serialize) -> io::Result<usize> {
        self.append_within(value, usize::MAX)
    }

    /// As [`append`](Self::append), which also refuses a frame that would take over `room` bytes.
    pub fn append_within(&mut self, value: &impl Serialize, room: usize) -> io::Result<usize> {
        let most = MAX_FRAME_BYTES.min(room.saturating_sub(FRAME_HEAD_BYTES + NUMBER_BYTES));
        let invalid = |cause: String| io::Error::new(ErrorKind::InvalidInput, cause);
        self.frame.clear();
        self.frame.resize(FRAME_HEAD_BYTES, 0);
        bincode::serde::encode_into_std_write(value, &mut self.frame, bincode::config::standard())
            .map_err(|cause| invalid(cause.to_string()))?;
        let (head, payload) = self.frame.split_at_mut(FRAME_HEAD_BYTES);
        let length = u32::try_from(payload.len()).ok().filter(|_| payload.len() <= most);
        let length = length.ok_or_else(|| invalid(format!("a frame is over {most} bytes")))?;
        head.copy_from_slice(&sealed(&length.to_le_bytes()));
        self.checksum = crc32c_append(self.checksum, payload);
        self.frame.extend(self.checksum.to_le_bytes());
        self.output.write_all(&self.frame)?;
        Ok(self.frame.len())
    }

    /// The checksum of all frames so far.
    pub fn checksum(&self) -> u32 {
        self.checksum
    }

    /// The output, to flush or to drain.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.output
    }

    /// Ends the writing.
    pub fn into_inner(self) -> W {
        self.output
    }
}
