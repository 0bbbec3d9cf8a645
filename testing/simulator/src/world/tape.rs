//! Recording every controller of a run, beside what it really did.

use anyhow::{Result, ensure};
use controller_core::{Controller, Input, Output, Recorder, Replay};
use replica_fsm::Moment;

use super::World;

/// One process's life.
#[derive(Clone, Debug)]
pub(super) struct Tape {
    recorder: Recorder<Vec<u8>>,
    steps: Vec<Vec<Output>>,
}

impl Tape {
    pub(super) fn new(controller: &Controller) -> Self {
        let recorder = Recorder::new(Vec::new(), controller, u64::MAX);
        Self { recorder: recorder.expect("memory takes anything"), steps: Vec::new() }
    }

    pub(super) fn step(
        &mut self,
        controller: &mut Controller,
        now: Moment,
        input: Input,
    ) -> Vec<Output> {
        let outputs = self.recorder.step(controller, now, input);
        self.steps.push(outputs.clone());
        outputs
    }
}

impl World {
    /// Has every process that starts from now on record its controller.
    pub fn record(&mut self) {
        self.tapes.get_or_insert_default();
    }

    /// Checks that each recording's replay gives the very outputs of its run, and counts the steps.
    pub fn check_replays(self) -> Result<usize> {
        let mut total = 0;
        for (address, Tape { recorder, steps }) in self.tapes.unwrap_or_default() {
            let replayed: Vec<_> = Replay::new(&recorder.into_output()[..])?.collect();
            ensure!(replayed.len() == steps.len(), "{address:?} replays {} steps", replayed.len());
            for (again, outputs) in replayed.into_iter().zip(steps) {
                let again = again?;
                ensure!(again.outputs == outputs && !again.differs, "{again:?} was {outputs:?}");
                total += 1;
            }
        }
        Ok(total)
    }
}
