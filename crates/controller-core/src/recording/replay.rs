use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use controller_proto::{Input, Output, SessionInfo};
use frame_file::{ReadError, Reader};
use replica_fsm::{BrokerId, Moment, Selection};

use super::format::{FORMAT, Frame, Origin, RELEASE, fingerprint};
use crate::controller::Controller;
use crate::settings::Settings;

/// Runs a recording through a new controller, one step for each item. It touches nothing else.
///
/// A file that is cut short, as a crash leaves it, ends with its last whole step.
#[derive(Debug)]
pub struct Replay<R> {
    reader: Reader<R>,
    controller: Controller,
    release: String,
    now: Moment,
    session: Option<(Moment, SessionInfo)>,
    ending: Option<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    Full,
    Other,
}

/// One input's effect.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReplayedStep {
    /// The wall clock when it was recorded; `None` before the first store session.
    pub unix_millis: Option<u64>,
    /// The input.
    pub input: Input,
    /// What the core has made of it now.
    pub outputs: Vec<Output>,
    /// Whether it stores or sends other things than it did then. Later answers may then fit no
    /// question.
    pub differs: bool,
}

/// Why a replay cannot go on. Each message speaks of the file as "it".
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayError {
    /// The file is no sound recording.
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    /// It may hold inputs and settings that this release does not know.
    #[error("it was recorded by Regent {0:?}, and this is the earlier {RELEASE}; use that release")]
    LaterRelease(String),
    /// The core has panicked, as it probably did when it was recorded.
    #[error("its next input makes the controller panic; report that as a bug, with the file")]
    Panicked,
}

impl<R: Read> Replay<R> {
    /// Reads the start of a recording whose node had the default [`Selection`].
    pub fn new(input: R) -> Result<Self, ReplayError> {
        Self::with_selection(input, Settings::default().selection)
    }

    /// Reads the start of a recording whose node had this `selection`.
    pub fn with_selection(input: R, selection: Arc<dyn Selection>) -> Result<Self, ReplayError> {
        let mut reader = Reader::new(input, FORMAT)?;
        let Some(Origin { release, id, settings, seed, claim }) = reader.read()? else {
            return Err(reader.cut().into());
        };
        if numbers(&release) > numbers(RELEASE) {
            return Err(ReplayError::LaterRelease(release));
        }
        let settings = serde_json::from_str(&settings);
        let settings = settings.map_err(|_| reader.damaged("its settings are unreadable"))?;
        let mut controller = Controller::new(id, Settings { selection, ..settings }, seed);
        if let Some(claim) = claim {
            controller = controller.having_claimed(claim.epoch, claim.version);
        }
        Ok(Self { reader, controller, release, now: Moment::START, session: None, ending: None })
    }

    /// The node that was recorded.
    pub fn node(&self) -> BrokerId {
        self.controller.id()
    }

    /// The release that made the recording. An earlier one may well have decided otherwise.
    pub fn release(&self) -> &str {
        &self.release
    }

    /// Whether it has ended because its space was used up, while the node went on.
    pub fn was_full(&self) -> bool {
        self.ending == Some(Ending::Full)
    }

    fn step(&mut self) -> Result<Option<ReplayedStep>, ReplayError> {
        let input = match self.frame()? {
            None => return Ok(None),
            Some(Frame::Input(now, input)) if now >= self.now => {
                self.now = now;
                input.into_owned()
            }
            Some(_) => return Err(self.out_of_order()),
        };
        if let Input::SessionBegan(session) = input {
            self.session = Some((self.now, session));
        }
        let step = AssertUnwindSafe(|| self.controller.step(self.now, input.clone()));
        let outputs = catch_unwind(step).map_err(|_| ReplayError::Panicked)?;
        let differs = match self.frame()? {
            // Without its checksum, nothing shows that the step ends as it did.
            None => return Ok(None),
            Some(Frame::Outputs(recorded)) => recorded != fingerprint(&outputs),
            Some(_) => return Err(self.out_of_order()),
        };
        let unix_millis =
            self.session.map(|(began, session)| session.unix_millis_after(self.now.since(began)));
        Ok(Some(ReplayedStep { unix_millis, input, outputs, differs }))
    }

    fn frame(&mut self) -> Result<Option<Frame<'static>>, ReadError> {
        if self.ending.is_none() {
            self.ending = match self.reader.read() {
                Ok(Some(Frame::Full)) => Some(Ending::Full),
                Ok(None) | Err(ReadError::Cut { .. }) => Some(Ending::Other),
                other => return other,
            };
        }
        Ok(None)
    }

    fn out_of_order(&self) -> ReplayError {
        self.reader.damaged("a frame is out of order").into()
    }
}

impl<R: Read> Iterator for Replay<R> {
    type Item = Result<ReplayedStep, ReplayError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.step().inspect_err(|_| self.ending = Some(Ending::Other)).transpose()
    }
}

/// A release's major, minor and patch numbers.
fn numbers(release: &str) -> Vec<u64> {
    release.split(['.', '-', '+']).take(3).map_while(|number| number.parse().ok()).collect()
}
