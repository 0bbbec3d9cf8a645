//! Questions to the controller. They wait in its queue like any input, but only borrow it.

use std::sync::Arc;
use std::thread;

use replica_fsm::Moment;
use tokio::sync::oneshot;

use super::queue::{Entry, EventQueue};
use crate::inspect::{Failure, Finding, Forecast, Question};
use crate::{Controller, Journal, RequestError};

/// Each takes a core, and memory for a copy of the partitions that it touches.
pub(super) const REHEARSALS_AT_ONCE: usize = 2;

/// However many ask, a failure waits behind this many questions at most.
pub(super) const LOOKS_IN_QUEUE: usize = 4;

pub(super) type Look = Box<dyn FnOnce(Moment, &Controller, &Journal) + Send>;

impl EventQueue {
    /// Asks the controller about itself. It answers also while the store holds it up.
    ///
    /// For [`Question::WhatIf`] the event thread only takes a copy, and another thread plays the
    /// failure. Two may do so at once, and further questions wait their turn.
    pub async fn inspect(&self, question: Question) -> Result<Finding, RequestError> {
        match question {
            Question::Explain(partition) => self
                .look(move |now, controller, journal| controller.explain(now, journal, &partition))
                .await
                .map(Finding::Explanation),
            Question::WhatIf(failure) => self.rehearse(failure).await.map(Finding::Forecast),
            Question::Timeline(after) => self
                .look(move |now, _, journal| {
                    journal.timeline(now, after).ok_or(RequestError::NotController)
                })
                .await
                .map(Finding::Timeline),
        }
    }

    async fn rehearse(&self, failure: Failure) -> Result<Forecast, RequestError> {
        let turn = Arc::clone(&self.room_for_rehearsals).acquire_owned().await;
        let rehearsal =
            self.look(move |now, controller, _| controller.what_if(now, &failure)).await?;
        let (sender, forecast) = oneshot::channel();
        // The turn lasts as long as the thread, also if the caller stops waiting.
        let play = move || drop((sender.send(rehearsal.run()), turn));
        let started = thread::Builder::new().name("controller-what-if".to_owned()).spawn(play);
        started.map_err(|cause| RequestError::WhatIfFailed(cause.to_string()))?;
        forecast.await.map_err(|_| RequestError::WhatIfFailed("it panicked".to_owned()))
    }

    async fn look<T: Send + 'static>(
        &self,
        look: impl FnOnce(Moment, &Controller, &Journal) -> Result<T, RequestError> + Send + 'static,
    ) -> Result<T, RequestError> {
        let (sender, seen) = oneshot::channel();
        let turn = Arc::clone(&self.room_for_looks).acquire_owned().await;
        self.send(Entry::Look(Box::new(move |now, controller, journal| {
            drop((sender.send(look(now, controller, journal)), turn));
        })));
        seen.await.unwrap_or(Err(RequestError::NotController))
    }
}
