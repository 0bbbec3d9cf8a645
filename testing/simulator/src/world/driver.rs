//! Carries out what a process's two cores ask for, as `cluster`'s driver does.

use std::time::Duration;

use controller_core::{Event, Input, Output};
use replica_fsm::BrokerId;

use super::World;
use super::host::{Address, Core, Mail, owner_of};
use super::store::Caller;
use crate::coverage::Path;

impl World {
    /// Steps the node's controller, and carries out what it asks for.
    pub(super) fn control(&mut self, id: BrokerId, input: Input) {
        let (now, is_read) = (self.now, self.transcript.is_some());
        let process = self.hosts.get_mut(&id).and_then(|host| host.process.as_deref_mut());
        let Some(process) = process else { return };
        if let Some(waiting) = &mut process.stuck {
            return waiting.push(input);
        }
        let (address, session, before) =
            (process.address, process.session, process.controller.epoch());
        let was_braked = process.controller.stats().is_braked;
        let clock = process.clock(now);
        let outputs = match self.tapes.as_mut().and_then(|tapes| tapes.get_mut(&address)) {
            Some(tape) => tape.step(&mut process.controller, clock, input),
            None => process.controller.step(clock, input),
        };
        let (was_standby, demoted) =
            (process.has_stood_by, process.controller.stats().demoted_brokers);
        for output in &outputs {
            if let Output::Event(event) = output
                && (is_read || !matches!(event, Event::Decided(_) | Event::Summary(_)))
            {
                process.journal.note(process.clock(now), event);
            }
            match output {
                Output::Event(Event::StandingBy { .. }) => process.has_stood_by = true,
                Output::Event(Event::Loaded { .. }) => process.has_stood_by = false,
                _ => {}
            }
        }
        // A write that goes out as a term ends is still that term's.
        let term = process.controller.epoch().or(before);
        if demoted > 1 && self.hosts.values().all(|host| host.profile.rack.is_none()) {
            self.violated(format!("c{id} has demoted {demoted} brokers at once"));
        }
        for output in outputs {
            let caller = |ticket| {
                session.map(|it| Caller { address, session: it.id, core: Core::Controller, ticket })
            };
            match output {
                Output::Store { ticket, call } => {
                    let term = term.filter(|_| !super::invariants::is_election(&call));
                    if term.is_some() && term == self.stored_epoch() && !self.restores.has_begun {
                        self.check_grant(id, &call);
                    }
                    if let Some(caller) = caller(ticket) {
                        self.call_store(caller, call, term);
                    }
                }
                Output::Monitor { ticket, endpoint } => {
                    self.monitor(address, ticket, owner_of(&endpoint));
                }
                Output::Unwatch(ticket) => {
                    self.process(id).map(|process| process.monitors.remove(&ticket));
                    drop(caller(ticket).map(|it| self.store.watches.remove(&it)));
                }
                Output::Send { ticket, endpoint, envelope, .. } => {
                    self.check_order_sent(&envelope);
                    self.request(id, owner_of(&endpoint), Mail::Order(address, ticket, envelope));
                }
                Output::Event(Event::Loaded { warm: false, .. }) if was_standby => {
                    self.coverage.reach(Path::CopyDistrusted);
                    self.say(format_args!("c{id}: loaded afresh"));
                }
                Output::Disconnect(_)
                | Output::Event(Event::ActiveController(_) | Event::Loaded { warm: false, .. }) => {
                }
                Output::Event(Event::Summary(_)) if !self.setup.shows_summaries => {}
                Output::Reply { id: call, outcomes } => self.reply(id, call, outcomes),
                Output::Event(event) => {
                    if was_braked {
                        self.check_under_brake(&event);
                    }
                    self.coverage.event(&event);
                    self.say(format_args!("c{id}: {event}"));
                }
            }
        }
        self.run_planner(id);
    }

    /// Carries out what the node's own core asks for, and sets the process's alarm.
    pub(super) fn flush(&mut self, id: BrokerId) {
        let Some(process) = self.process(id) else { return };
        let address = process.address;
        for output in process.node.take_outputs() {
            self.for_node(address, output);
        }
        self.schedule_service(id);
        self.drive_engine(id);

        let now = self.now;
        let Some(process) = self.process(id) else { return };
        let lease = process.session.map(|session| session.lease);
        let Some(due) = [process.node.deadline(), process.controller_deadline(), lease]
            .into_iter()
            .flatten()
            .min()
        else {
            return;
        };
        let left = due.since(process.clock(now));
        // Rounding must not wake it just short of its deadline.
        let delay = if left.is_zero() {
            left
        } else {
            left * 1000 / process.pace + Duration::from_nanos(10)
        };
        if process.wake_at.is_none_or(|at| at > now + delay) {
            process.wake_at = Some(now + delay);
            self.after(delay, address.mail(Mail::Wake));
        }
    }

    fn for_node(&mut self, address: Address, output: node_core::Output) {
        use node_core::Output;
        let id = address.id;
        let session = self.process(id).and_then(|process| process.session);
        match (output, session) {
            (Output::Store { ticket, call }, Some(session)) => {
                self.call_store(
                    Caller { address, session: session.id, core: Core::Node, ticket },
                    call,
                    None,
                );
            }
            (Output::Stand, Some(session)) => self.stand(id, session),
            (Output::Store { .. } | Output::Stand, None) => {}
            (Output::Registered(_), _) => self.registered(id),
            (Output::Probe { ticket, to, probe }, _) => {
                self.request(id, owner_of(&to), Mail::Probe(address, ticket, probe));
            }
            (Output::SaveStamps { ticket, stamps }, _) => {
                let delay = Duration::from_millis(1) + self.up_to(self.network.jitter);
                self.after(delay, address.mail(Mail::SaveStamps(ticket, stamps)));
            }
            (Output::Refused(refusal), _) => {
                if self.restores.is_wiped {
                    self.coverage.reach(Path::WipeRefused);
                }
                self.say(format_args!("node {id} exits: {refusal}"));
                self.crash(id);
            }
            (Output::AlterIsr { ticket, to, sender, proposals }, _) => {
                self.propose(address, ticket, owner_of(&to), sender, proposals);
            }
            (Output::AskToLeave { ticket, to, sender }, _) => {
                self.ask_to_leave(address, ticket, owner_of(&to), sender);
            }
            (ending @ (Output::HandedOver | Output::GaveUp), _) => {
                self.hosts.entry(id).or_default().has_left = ending == Output::HandedOver;
                self.after(Duration::ZERO, address.mail(Mail::Exit));
            }
            (Output::Leadership(turn, status), _) => self.leadership_changed(id, &turn, status),
            (Output::Warning(text), _) => self.say(format_args!("node {id}: {text}")),
        }
    }
}
