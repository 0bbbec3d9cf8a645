//! A machine, the process on it, and the mail that reaches it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use controller_core::{
    Answer, AutoPlan, CallId, Controller, Envelope, Input, Journal, MetadataChange, Order, Outcome,
    Request, StoreAnswer, Ticket,
};
use coord_api::SessionId;
use node_core::{Config, Node, Probe, ProbeAnswer, Records, Stamps};
use replica_fsm::{BrokerId, ControllerEpoch, Moment};
use znodes::{ClusterId, Endpoint, Registration};

use super::calls::ReplyTo;
use super::copying::{CopyMail, Copying};
use super::disks::{Disk, DiskCopy};
use super::network::{Party, TIMEOUT};
use super::service::{Service, ServiceMail};
use super::session::Session;
use super::store::Caller;
use super::tape::Tape;
use super::{Happening, World};

const LEAVE_DEADLINE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default)]
pub(super) struct Host {
    pub(super) profile: Profile,
    pub(super) disk: Disk,
    pub(super) was_damaged: bool,
    pub(super) copy: Option<DiskCopy>,
    /// Whether its last process stopped in order, having handed over what it could.
    pub(super) has_left: bool,
    pub(super) process: Option<Box<Process>>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Profile {
    pub(super) rack: Option<String>,
    pub(super) never_controller: bool,
    pub(super) never_broker: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Process {
    pub(super) address: Address,
    /// Its clock's speed, in thousandths.
    pub(super) pace: u32,
    pub(super) controller: Controller,
    pub(super) journal: Journal,
    pub(super) node: Node,
    pub(super) service: Service,
    pub(super) copying: Copying,
    pub(super) session: Option<Session>,
    /// What arrives while it is paused.
    pub(super) frozen: Option<Vec<Mail>>,
    /// What waits in its event queue while that thread is stuck.
    pub(super) stuck: Option<Vec<Input>>,
    pub(super) callers: BTreeMap<CallId, ReplyTo>,
    pub(super) monitors: BTreeMap<Ticket, BrokerId>,
    /// The last planning that it has taken from its controller.
    pub(super) planned: Option<Ticket>,
    pub(super) is_leaving: bool,
    pub(super) has_stood_by: bool,
    pub(super) wake_at: Option<Moment>,
}

/// One life of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Address {
    pub(super) id: BrokerId,
    /// `None` reaches whichever process has the port.
    pub(super) life: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Core {
    Node,
    Controller,
}

#[derive(Clone, Debug)]
pub(super) enum Mail {
    Wake,
    KeepSession,
    Connected(SessionId, Moment),
    Renewed(SessionId, Option<Moment>),
    Store(Caller, StoreAnswer),
    Order(Address, Ticket, Arc<Envelope>),
    Answered(Ticket, Answer),
    Vanished(Ticket),
    Planned(Box<AutoPlan>),
    Probe(Address, Ticket, Probe),
    Probed(Ticket, Option<ProbeAnswer>),
    Call(ReplyTo, Vec<Request>),
    IsrAnswered(Ticket, Vec<Outcome>),
    ShutdownAnswered(Ticket, Vec<Outcome>),
    Service(ServiceMail),
    Copy(CopyMail),
    SaveStamps(Ticket, Stamps),
    Exit,
}

impl Address {
    pub(super) fn port(id: BrokerId) -> Self {
        Self { id, life: None }
    }

    pub(super) fn mail(self, mail: Mail) -> Happening {
        Happening::Host(self, mail)
    }

    pub(super) fn party(self) -> Party {
        Party::Host(self.id)
    }
}

impl Mail {
    /// What the sender of a request is told when no answer comes.
    pub(super) fn silence(&self) -> Option<Happening> {
        match self {
            Self::Order(from, ticket, _) => Some(
                from.mail(Self::Answered(*ticket, Answer::Unreachable("no answer".to_owned()))),
            ),
            Self::Probe(from, ticket, _) => Some(from.mail(Self::Probed(*ticket, None))),
            Self::Call(reply_to, _) => Some(reply_to.reply(Vec::new())),
            Self::Copy(mail) => mail.silence(),
            _ => None,
        }
    }
}

impl Process {
    pub(super) fn controller_deadline(&self) -> Option<Moment> {
        self.controller.deadline().filter(|_| self.stuck.is_none())
    }

    pub(super) fn clock(&self, now: Moment) -> Moment {
        Moment::START + now.since(Moment::START) * self.pace / 1000
    }
}

pub(super) fn owner_of(endpoint: &Endpoint) -> BrokerId {
    BrokerId(endpoint.port.into())
}

impl World {
    pub(super) fn process(&mut self, id: BrokerId) -> Option<&mut Process> {
        self.hosts.get_mut(&id)?.process.as_deref_mut()
    }

    pub(super) fn processes(&self) -> impl Iterator<Item = &Process> {
        self.hosts.values().filter_map(|host| host.process.as_deref())
    }

    pub(super) fn start(&mut self, id: BrokerId) {
        let address = Address { id, life: Some(self.next_serial()) };
        let host = self.hosts.entry(id).or_default();
        if host.process.is_some() {
            return;
        }
        let port = u16::try_from(id.0).unwrap_or_default();
        let mut registration = Registration::new(Endpoint { host: "node".to_owned(), port });
        registration.is_candidate = !host.profile.never_controller;
        registration.rack.clone_from(&host.profile.rack);
        registration.holds_replicas = !host.profile.never_broker;
        let mut config = Config::new(id, registration);
        config.records = match (self.setup.holds_records, host.disk.may_have_lost) {
            (false, _) => Records::None,
            (true, false) => Records::Intact,
            (true, true) => Records::MayBeLost,
        };
        config.holdings = Some(host.disk.logs.keys().cloned().collect());
        config.cluster_id.clone_from(&host.disk.cluster);
        let keeps_stamps = self.setup.holds_records && self.setup.keeps_stamps;
        config.stamps = keeps_stamps.then(|| host.disk.stamps.clone());
        host.has_left = false;
        config.max_lag = self.setup.max_lag;
        let mut settings = self.setup.settings.clone();
        config.allows_unclean = settings.unclean_election == Some(true);
        config.hang_timeouts = settings.detect_hangs.then_some(self.setup.hang_timeouts);
        settings.candidate = !host.profile.never_controller;
        let pace = 1000 - self.setup.drift + self.random.u32(..=2 * self.setup.drift);
        let controller = Controller::new(id, settings, self.random.u64(..));
        if let Some(tapes) = &mut self.tapes {
            tapes.insert(address, Tape::new(&controller));
        }
        host.process = Some(Box::new(Process {
            address,
            pace,
            controller,
            journal: Journal::new(id),
            node: Node::new(config, self.random.u128(..)),
            service: Service::default(),
            copying: Copying::default(),
            session: None,
            frozen: None,
            stuck: None,
            callers: BTreeMap::new(),
            monitors: BTreeMap::new(),
            planned: None,
            is_leaving: false,
            has_stood_by: false,
            wake_at: None,
        }));
        self.after(Duration::ZERO, address.mail(Mail::KeepSession));
    }

    /// The process dies. Its session lingers.
    pub(super) fn crash(&mut self, id: BrokerId) {
        let Some(process) = self.hosts.get_mut(&id).and_then(|host| host.process.take()) else {
            return;
        };
        self.store.watches.retain(|caller, _| caller.address.id != id);
        self.refuse_connections(id);
        for reply_to in process.callers.into_values() {
            self.after(Duration::from_millis(1), reply_to.reply(Vec::new()));
        }
    }

    pub(super) fn kill(&mut self, id: BrokerId) {
        self.crash(id);
        self.expire(id);
    }

    pub(super) fn resume(&mut self, id: BrokerId) {
        let Some(process) = self.process(id) else { return };
        let (address, waiting) = (process.address, process.frozen.take());
        for mail in waiting.into_iter().flatten() {
            let keeps_order = matches!(mail, Mail::Store(_, StoreAnswer::Notice(_)));
            let delay = if keeps_order { Duration::ZERO } else { self.up_to(self.network.jitter) };
            self.after(delay, address.mail(mail));
        }
    }

    pub(super) fn leave(&mut self, id: BrokerId) {
        let now = self.now;
        let Some(process) = self.process(id).filter(|it| it.frozen.is_none()) else { return };
        let (address, clock) = (process.address, process.clock(now));
        process.is_leaving = true;
        process.node.leave(clock);
        self.after(LEAVE_DEADLINE, address.mail(Mail::Exit));
        self.flush(id);
    }

    /// Has the node told to drop every topic, by the controller of a cluster whose numbers are alike,
    /// and then by its own in an order for another node.
    pub(super) fn misdirect_orders(&mut self, id: BrokerId) {
        let Some(process) = self.process(id).filter(|it| it.frozen.is_none()) else { return };
        let Some(broker_epoch) = process.node.registration() else { return };
        let known = Arc::clone(process.node.metadata());
        let (foreign, other) = (Some(ClusterId::new("another")), BrokerId(id.0 + 1));
        for (cluster, addressee) in [(foreign, id), (known.cluster_id.clone(), other)] {
            let change = MetadataChange::Complete(Arc::default());
            let envelope = Envelope {
                controller: other,
                controller_epoch: ControllerEpoch(known.controller_epoch.0 + 1),
                cluster,
                addressee: Some(addressee),
                broker_epoch,
                sequence: 1,
                order: Order::UpdateMetadata { nodes: Arc::default(), change },
            };
            let now = self.now;
            let Some(process) = self.process(id) else { return };
            let answer = process.node.order(process.clock(now), &envelope);
            self.check_order_taken(id, &envelope, &answer);
            self.coverage.answer(&answer);
        }
    }

    /// Sends a request to another node.
    pub(super) fn request(&mut self, from: BrokerId, to: BrokerId, mail: Mail) {
        let silence = mail.silence();
        let network = &self.network;
        if (network.unreachable.contains(&to) || network.confined.contains(&from)) && from != to {
            return silence.into_iter().for_each(|silence| self.after(TIMEOUT, silence));
        }
        self.transmit(Party::Host(from), Party::Host(to), Address::port(to).mail(mail), silence);
    }

    pub(super) fn deliver(&mut self, address: Address, mail: Mail) {
        let (id, now) = (address.id, self.now);
        let process = self.process(id).filter(|it| address.life.is_none() || it.address == address);
        let Some(process) = process.filter(|it| it.frozen.is_none()) else {
            return self.undelivered(address, mail);
        };
        let (own, clock) = (process.address, process.clock(now));
        match mail {
            Mail::Wake => self.wake(id),
            Mail::KeepSession | Mail::Connected(..) | Mail::Renewed(..) => {
                self.keep_session(id, &mail);
            }
            Mail::Store(caller, _) if process.session.is_none_or(|it| it.id != caller.session) => {}
            Mail::Store(Caller { core: Core::Node, ticket, .. }, answer) => {
                process.node.store_answered(clock, ticket, answer);
            }
            Mail::Store(Caller { ticket, .. }, answer) => {
                self.control(id, Input::Store { ticket, answer });
            }
            Mail::Order(from, ticket, ref envelope) => {
                let answer = process.node.order(clock, envelope);
                process.service.note_order(&envelope.order, &answer);
                self.check_order_taken(id, envelope, &answer);
                self.coverage.answer(&answer);
                self.transmit(
                    own.party(),
                    from.party(),
                    from.mail(Mail::Answered(ticket, answer)),
                    mail.silence(),
                );
            }
            Mail::Answered(ticket, answer) => self.control(id, Input::Answered { ticket, answer }),
            Mail::Vanished(ticket) => self.control(id, Input::Vanished(ticket)),
            Mail::Planned(plan) => self.control(id, Input::Planned(plan)),
            Mail::Probe(from, ticket, probe) => self.answer_probe(id, from, ticket, probe),
            Mail::Probed(ticket, answer) => process.node.probe_answered(ticket, answer),
            Mail::Call(reply_to, requests) => self.take_call(id, reply_to, requests),
            Mail::IsrAnswered(ticket, outcomes) => {
                super::calls::isr_answered(&mut process.node, clock, ticket, outcomes);
            }
            Mail::ShutdownAnswered(ticket, outcomes) => {
                super::calls::shutdown_answered(&mut process.node, clock, ticket, &outcomes);
            }
            Mail::Service(mail) => self.serve(id, mail),
            Mail::Copy(mail) => self.copy(id, mail),
            Mail::SaveStamps(ticket, _) if process.service.has_failed => {
                process.node.stamps_saved(clock, ticket, Err("its disk has failed".to_owned()));
            }
            Mail::SaveStamps(ticket, stamps) => {
                process.node.stamps_saved(clock, ticket, Ok(()));
                self.hosts.entry(id).or_default().disk.stamps = stamps;
            }
            Mail::Exit => self.exit(id),
        }
        self.flush(id);
    }

    fn undelivered(&mut self, address: Address, mail: Mail) {
        let silence = mail.silence();
        let process =
            self.process(address.id).filter(|it| address.life.is_none() || it.address == address);
        let frozen = process.and_then(|process| process.frozen.as_mut());
        let delay = if frozen.is_some() { TIMEOUT } else { Duration::from_millis(1) };
        if let Some(waiting) = frozen {
            waiting.push(mail);
        }
        if let Some(silence) = silence {
            self.after(delay, silence);
        }
    }

    fn exit(&mut self, id: BrokerId) {
        let session = self.process(id).and_then(|process| process.session);
        self.say(format_args!("node {id} exits"));
        self.crash(id);
        if let Some(session) = session {
            self.end_session(session.id);
        }
    }

    fn wake(&mut self, id: BrokerId) {
        let now = self.now;
        let Some(process) = self.process(id) else { return };
        process.wake_at = process.wake_at.filter(|&at| at > now);
        let clock = process.clock(now);
        process.node.advance(clock);
        if process.session.is_some_and(|session| session.lease <= clock) {
            self.lapse_session(id);
        } else if process.controller_deadline().is_some_and(|due| due <= clock) {
            self.control(id, Input::Tick);
        }
    }
}
