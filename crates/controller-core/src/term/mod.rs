//! One node's time as controller. Resigning drops the [`Term`], and all that it knew with it.
//!
//! A term works in rounds. Inputs only leave notes: a znode is stale, a partition needs a look, a
//! request waits. A round reads the stale znodes, plans a bounded slice of the work from what the
//! store holds, writes the plan, and applies each transaction as it lands. Rounds never overlap, so
//! no plan rests on a write that may yet fail.
//!
//! A standby is a term that has yet to be elected, and keeps on [loading] until it is.

mod agenda;
mod batch;
mod calls;
mod census;
mod context;
mod duties;
mod greeting;
mod hold;
mod hosted;
mod links;
mod loading;
mod news;
mod orders;
mod plan;
mod reads;
mod roll;
mod round;
mod shared;
mod summary;
mod watches;

use replica_fsm::{BrokerId, ControllerEpoch, Moment};

use self::agenda::Agenda;
use self::calls::Calls;
use self::context::Context;
use self::duties::Duties;
pub use self::duties::WhatIf;
use self::links::Links;
use self::loading::Loading;
use self::reads::Stale;
use self::round::Rounds;
use self::summary::Burst;
use self::watches::Watches;
use crate::candidate::Mandate;
use crate::outbox::Outbox;
use crate::{Output, Resignation, SessionInfo, Settings, StoreAnswer, Ticket};

/// Wide enough that two terms hardly ever leap to the same epochs.
const LEAPS: std::ops::Range<u32> = 100..100_000;

#[derive(Clone, Debug)]
pub(crate) struct Term {
    id: BrokerId,
    /// `None` in a standby.
    mandate: Option<Mandate>,
    loading: Option<Loading>,
    session: SessionInfo,
    settings: Settings,
    random: fastrand::Rng,
    /// This term's [`Facts::leap`](replica_fsm::Facts::leap).
    leap: u32,
    now: Moment,
    out: Outbox,
    over: Option<Resignation>,
    watches: Watches,
    stale: Stale,
    rounds: Rounds,
    context: Context,
    agenda: Agenda,
    duties: Duties,
    calls: Calls,
    links: Links,
    burst: Option<Burst>,
}

impl Term {
    pub(crate) fn begin(
        now: Moment,
        id: BrokerId,
        mandate: Option<Mandate>,
        session: SessionInfo,
        settings: Settings,
        random: fastrand::Rng,
        mut out: Outbox,
    ) -> Self {
        let mut stale = Stale::default();
        stale.add_origins();
        Self {
            id,
            mandate,
            loading: Some(Loading::new(mandate.is_none())),
            session,
            settings,
            leap: random.clone().u32(LEAPS),
            random,
            now,
            watches: Watches::start(&mut out, mandate.is_none()),
            out,
            over: None,
            stale,
            rounds: Rounds::default(),
            context: Context::default(),
            agenda: Agenda::default(),
            duties: Duties::default(),
            calls: Calls::default(),
            links: Links::default(),
            burst: None,
        }
    }

    /// What it knows, without the work in hand or anyone to talk to.
    fn copy(&self, now: Moment) -> Self {
        let (settings, random) = (self.settings.clone(), self.random.clone());
        let blank =
            Self::begin(now, self.id, self.mandate, self.session, settings, random, Outbox::new(0));
        let (context, duties) = (self.context.clone(), self.duties.clone());
        Self { loading: None, stale: Stale::default(), leap: self.leap, context, duties, ..blank }
    }

    pub(crate) fn epoch(&self) -> Option<ControllerEpoch> {
        self.mandate.map(|mandate| mandate.epoch)
    }

    pub(crate) fn drain_into(&mut self, outputs: &mut Vec<Output>) {
        self.out.drain_into(outputs);
    }

    pub(crate) fn set_time(&mut self, now: Moment) {
        self.now = now;
    }

    pub(crate) fn store_answered(&mut self, ticket: Ticket, answer: StoreAnswer) {
        match answer {
            StoreAnswer::Notice(notice) => self.noticed(ticket, notice),
            StoreAnswer::Read(result) => self.read_ended(ticket, result),
            StoreAnswer::Commit(result) if self.loading.is_some() => {
                self.barrier_written(ticket, result.is_ok());
            }
            StoreAnswer::Commit(result) => self.commit_ended(ticket, result),
        }
    }

    /// Does whatever has become possible, or says that the term must end.
    pub(crate) fn advance(&mut self, outputs: &mut Vec<Output>) -> Result<(), Resignation> {
        if self.over.is_none() {
            self.fire_loading_timer();
            self.fire_summary_timer();
            self.fire_timers();
            self.advance_round();
            self.send_orders();
            self.release_replies();
        }
        self.out.drain_into(outputs);
        self.over.map_or(Ok(()), Err)
    }

    pub(crate) fn deadline(&self) -> Option<Moment> {
        let deadlines = [
            self.round_deadline(),
            self.loading.as_ref().and_then(Loading::deadline),
            self.duties.deadline(),
            self.links.deadline(),
            self.calls.deadline(),
            self.burst.as_ref().map(Burst::deadline),
        ];
        deadlines.into_iter().flatten().min()
    }

    pub(crate) fn end(mut self, outputs: &mut Vec<Output>) {
        self.close_summary();
        self.out.drain_into(outputs);
        outputs.extend(
            self.watches.tickets().chain(self.duties.crashes.monitors()).map(Output::Unwatch),
        );
        outputs.extend(self.links.brokers().map(Output::Disconnect));
        outputs.extend(self.calls.abandon());
    }
}
