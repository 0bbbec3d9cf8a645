//! The simulated cluster: a queue of things that will happen, and the parties that they happen to.

mod autopilot;
mod calls;
mod commands;
mod converge;
mod copying;
mod counts;
mod deltas;
mod disks;
mod driver;
mod hangs;
mod health;
mod host;
mod invariants;
mod monitors;
mod network;
mod plans;
mod questions;
mod reads;
mod records;
mod requests;
mod restores;
mod service;
mod session;
mod show;
mod store;
mod tape;
mod told;
mod view;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use controller_core::{AutopilotSettings, Settings};
use node_core::HangTimeouts;
use replica_fsm::{BrokerId, Moment};

use self::calls::Client;
use self::host::{Address, Host, Mail};
use self::invariants::History;
use self::network::Network;
use self::restores::Restores;
use self::store::{Caller, Store, StoreMail};
use self::tape::Tape;
use crate::Coverage;

/// More steps than this at one moment mean that a core is spinning.
const STEPS_PER_MOMENT: u32 = 100_000;

/// A cluster, its store, its network and its clients. A clone is a fork of the whole.
#[derive(Clone, Debug)]
pub struct World {
    now: Moment,
    random: fastrand::Rng,
    queue: BTreeMap<(Moment, u64), Happening>,
    serial: u64,
    setup: Setup,
    network: Network,
    store: Store,
    hosts: BTreeMap<BrokerId, Host>,
    client: Client,
    history: History,
    restores: Restores,
    plans: plans::Plans,
    coverage: Coverage,
    /// `None` unless someone reads it, as writing it takes most of the time.
    transcript: Option<Vec<String>>,
    tapes: Option<BTreeMap<Address, Tape>>,
    violation: Option<String>,
}

/// What nodes are started with.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent switches")]
struct Setup {
    settings: Settings,
    session_timeout: Duration,
    max_lag: Duration,
    hang_timeouts: HangTimeouts,
    holds_records: bool,
    /// Whether services have the library keep a stamp with their data.
    keeps_stamps: bool,
    /// Whether they take snapshots.
    trims_logs: bool,
    /// How far each process's clock may be off, in thousandths.
    drift: u32,
    shows_orders: bool,
    shows_metadata: bool,
    shows_summaries: bool,
    shows_time: bool,
}

#[derive(Clone, Debug)]
enum Happening {
    Host(Address, Mail),
    Store(StoreMail),
    Client(calls::ClientMail),
    Command(String),
}

impl World {
    /// A world with an empty store and no node. `seed` decides all that is left to chance.
    pub fn new(seed: u64) -> Self {
        let mut settings = Settings::default();
        // The boldest settings make for the shortest scripts. `unset` gives the defaults back.
        (settings.unclean_election, settings.min_isr) = (Some(true), Some(1));
        (settings.auto_rebalance, settings.autopilot) = (false, AutopilotSettings::off());
        (settings.detect_crashes, settings.detect_hangs) = (false, false);
        settings.log_report_timeout = Duration::from_secs(1);
        Self {
            now: Moment::START,
            random: fastrand::Rng::with_seed(seed),
            queue: BTreeMap::new(),
            serial: 0,
            setup: Setup {
                settings,
                session_timeout: Duration::from_secs(3),
                max_lag: Duration::from_secs(2),
                hang_timeouts: HangTimeouts {
                    stall: Duration::from_secs(1),
                    ..HangTimeouts::default()
                },
                holds_records: true,
                keeps_stamps: true,
                trims_logs: false,
                drift: 0,
                shows_orders: false,
                shows_metadata: false,
                shows_summaries: false,
                shows_time: false,
            },
            network: Network::default(),
            store: Store::default(),
            hosts: BTreeMap::new(),
            client: Client::default(),
            history: History::default(),
            restores: Restores::default(),
            plans: plans::Plans::default(),
            coverage: Coverage::default(),
            transcript: None,
            tapes: None,
            violation: None,
        }
    }

    /// Runs commands in turn, up to the first mistake or broken invariant.
    pub fn run_all(&mut self, commands: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        commands.into_iter().try_for_each(|command| self.run(command.as_ref()))
    }

    /// Has all that the nodes report written down, and gives what has been since the last call.
    pub fn take_transcript(&mut self) -> Vec<String> {
        self.transcript.replace(Vec::new()).unwrap_or_default()
    }

    /// What the run has reached so far.
    pub fn coverage(&self) -> &Coverage {
        &self.coverage
    }

    /// When the next step is due, and the node that takes it or has asked the store for it.
    pub(crate) fn next_step(&self) -> Option<(Moment, Option<BrokerId>)> {
        let (&(at, _), happening) = self.queue.first_key_value()?;
        let node = match happening {
            Happening::Host(address, _)
            | Happening::Store(StoreMail::Call { caller: Caller { address, .. }, .. }) => {
                Some(address.id)
            }
            Happening::Store(_) | Happening::Client(_) | Happening::Command(_) => None,
        };
        Some((at, node.filter(|id| self.hosts.get(id).is_some_and(|host| host.process.is_some()))))
    }

    pub(crate) fn now(&self) -> Moment {
        self.now
    }

    pub(crate) fn messages_sent(&self) -> u64 {
        self.network.sent
    }

    fn wait(&mut self, span: Duration) -> Result<()> {
        let (until, mut at_this_moment) = (self.now + span, 0);
        while let Some(&(at, _)) = self.queue.keys().next().filter(|(at, _)| *at <= until) {
            at_this_moment = if at == self.now { at_this_moment + 1 } else { 0 };
            ensure!(
                at_this_moment < STEPS_PER_MOMENT,
                "this keeps happening at once: {:?}",
                self.queue.values().next()
            );
            self.step()?;
        }
        self.now = until;
        Ok(())
    }

    fn step(&mut self) -> Result<()> {
        let Some(((at, _), happening)) = self.queue.pop_first() else { return Ok(()) };
        self.now = at;
        self.coverage.steps += 1;
        match happening {
            Happening::Host(address, mail) => self.deliver(address, mail),
            Happening::Store(mail) => self.at_store(mail),
            Happening::Client(mail) => self.at_client(mail),
            Happening::Command(command) => self.run(&command)?,
        }
        self.check()
    }

    fn check(&self) -> Result<()> {
        match &self.violation {
            Some(violation) => bail!("{violation}"),
            None => Ok(()),
        }
    }

    fn violated(&mut self, violation: String) {
        self.violation.get_or_insert(violation);
    }

    fn after(&mut self, delay: Duration, happening: Happening) {
        let serial = self.next_serial();
        self.queue.insert((self.now + delay, serial), happening);
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn say_all(&mut self, lines: Vec<String>) {
        for line in lines {
            self.say(format_args!("{line}"));
        }
    }

    fn say(&mut self, line: std::fmt::Arguments<'_>) {
        if let Some(transcript) = &mut self.transcript {
            let millis = self.now.since(Moment::START).as_millis();
            transcript.push(if self.setup.shows_time {
                format!("{millis:>6} {line}")
            } else {
                line.to_string()
            });
        }
    }
}
