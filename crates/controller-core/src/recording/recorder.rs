use std::borrow::Cow;
use std::io::{self, ErrorKind, Write};

use controller_proto::{Event, Input, Output};
use frame_file::Writer;
use replica_fsm::Moment;

use super::format::{FORMAT, Frame, Origin, RELEASE, fingerprint};
use crate::controller::Controller;

/// More than the header and a last frame take.
const SPARE_BYTES: u64 = 128;

/// Steps a controller, and writes down each input for a [`Replay`](super::Replay).
///
/// When its space is used up or a write fails, it warns once and from then on only steps.
#[derive(Clone, Debug)]
pub struct Recorder<W> {
    writer: Writer<W>,
    /// `None` once it has stopped.
    room: Option<u64>,
}

impl<W: Write> Recorder<W> {
    /// Starts a recording of at most `max_bytes`. The controller must not have taken a step yet.
    pub fn new(output: W, controller: &Controller, max_bytes: u64) -> io::Result<Self> {
        let (settings, seed, claim) = controller.origin();
        let origin = Origin {
            release: RELEASE.to_owned(),
            id: controller.id(),
            settings: serde_json::to_string(settings)?,
            seed,
            claim,
        };
        let mut writer = Writer::new(output, FORMAT)?;
        let used = writer.append(&origin)? as u64 + SPARE_BYTES;
        Ok(Self { writer, room: Some(max_bytes.saturating_sub(used)) })
    }

    /// As [`Controller::step`].
    pub fn step(&mut self, controller: &mut Controller, now: Moment, input: Input) -> Vec<Output> {
        let written = self.write(&Frame::Input(now, Cow::Borrowed(&input)));
        let mut outputs = controller.step(now, input);
        if self.room.is_some()
            && let Err(cause) =
                written.and_then(|()| self.write(&Frame::Outputs(fingerprint(&outputs))))
        {
            self.room = None;
            outputs
                .push(Output::Event(Event::Warning(format!("the recording ends here: {cause}"))));
        }
        outputs
    }

    /// What has been written to.
    pub fn into_output(self) -> W {
        self.writer.into_inner()
    }

    fn write(&mut self, frame: &Frame<'_>) -> io::Result<()> {
        let Some(room) = &mut self.room else { return Ok(()) };
        match self.writer.append_within(frame, usize::try_from(*room).unwrap_or(usize::MAX)) {
            Ok(used) => *room -= used as u64,
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                self.writer.append(&Frame::Full)?;
                return Err(io::Error::other(
                    "its space is used up; raise controller.recording.max.bytes, or restart the \
                     node for a new one",
                ));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
