//! Requests to the controller, from nodes and from an admin client.

use std::collections::BTreeMap;
use std::time::Duration;

use controller_core::{CallId, Input, Outcome, Request, RequestError, Response, Ticket, TopicRef};
use node_core::{IsrAccepted, Node};
use replica_fsm::{BrokerId, IsrProposal, Member, Moment, PartitionIndex, TopicId};

use super::host::{Address, Mail};
use super::{Happening, World};

const CLIENT_ATTEMPTS: u32 = 20;
const CLIENT_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug)]
pub(super) enum ReplyTo {
    Isr(Address, Ticket),
    Shutdown(Address, Ticket),
    Client(u64),
}

/// Follows the controller when it moves, as a real admin client does.
#[derive(Clone, Debug, Default)]
pub(super) struct Client {
    pub(super) open: BTreeMap<u64, Asked>,
    /// The pause between two writes of a client that writes all the time.
    pub(super) writes_every: Option<Duration>,
}

#[derive(Clone, Debug)]
pub(super) struct Asked {
    pub(super) command: String,
    requests: Vec<Request>,
    attempts: u32,
}

#[derive(Clone, Debug)]
pub(super) enum ClientMail {
    Send(u64),
    Write,
    /// No outcomes at all stand for no answer.
    Reply(u64, Vec<Outcome>),
}

impl ReplyTo {
    pub(super) fn reply(self, outcomes: Vec<Outcome>) -> Happening {
        match self {
            Self::Isr(address, ticket) => address.mail(Mail::IsrAnswered(ticket, outcomes)),
            Self::Shutdown(address, ticket) => {
                address.mail(Mail::ShutdownAnswered(ticket, outcomes))
            }
            Self::Client(number) => Happening::Client(ClientMail::Reply(number, outcomes)),
        }
    }
}

pub(super) fn isr_answered(node: &mut Node, now: Moment, ticket: Ticket, outcomes: Vec<Outcome>) {
    let accepted = |outcome| match outcome {
        Ok(Response::Isr(info)) => Some(IsrAccepted {
            leader_epoch: info.leader_epoch,
            partition_epoch: info.partition_epoch,
            isr: info.isr,
            recovering: info.recovering,
        }),
        _ => None,
    };
    node.isr_answered(now, ticket, outcomes.into_iter().map(accepted).collect());
}

pub(super) fn shutdown_answered(
    node: &mut Node,
    now: Moment,
    ticket: Ticket,
    outcomes: &[Outcome],
) {
    let still_led = match outcomes {
        [Ok(Response::StillLeading(partitions))] => Some(&partitions[..]),
        _ => None,
    };
    node.shutdown_answered(now, ticket, still_led);
}

impl World {
    pub(super) fn propose(
        &mut self,
        from: Address,
        ticket: Ticket,
        to: BrokerId,
        sender: Member,
        proposals: Vec<(TopicId, PartitionIndex, IsrProposal)>,
    ) {
        let request = |(id, partition, proposal)| Request::AlterIsr {
            sender,
            topic: TopicRef::Id(id),
            partition,
            proposal,
        };
        let requests = proposals.into_iter().map(request).collect();
        self.request(from.id, to, Mail::Call(ReplyTo::Isr(from, ticket), requests));
    }

    pub(super) fn ask_to_leave(
        &mut self,
        from: Address,
        ticket: Ticket,
        to: BrokerId,
        sender: Member,
    ) {
        let request = Request::ControlledShutdown { broker: sender.id, epoch: Some(sender.epoch) };
        self.request(from.id, to, Mail::Call(ReplyTo::Shutdown(from, ticket), vec![request]));
    }

    pub(super) fn take_call(&mut self, id: BrokerId, reply_to: ReplyTo, requests: Vec<Request>) {
        let call = CallId(self.next_serial());
        if let Some(process) = self.process(id) {
            process.callers.insert(call, reply_to);
        }
        self.control(id, Input::Call { id: call, requests });
    }

    pub(super) fn reply(&mut self, id: BrokerId, call: CallId, outcomes: Vec<Outcome>) {
        outcomes
            .iter()
            .filter_map(|it| it.as_ref().err())
            .for_each(|error| self.coverage.refusal(error));
        match self.process(id).and_then(|process| process.callers.remove(&call)) {
            Some(to @ (ReplyTo::Isr(address, _) | ReplyTo::Shutdown(address, _))) => {
                let silence = Some(to.reply(Vec::new()));
                self.transmit(
                    Address::port(id).party(),
                    address.party(),
                    to.reply(outcomes),
                    silence,
                );
            }
            Some(to @ ReplyTo::Client(_)) => {
                self.after(Duration::from_millis(1), to.reply(outcomes));
            }
            None => self.violated(format!("c{id} replied twice to one call")),
        }
    }

    pub(super) fn ask(&mut self, command: &str, requests: Vec<Request>) {
        self.plans.note_requests(&requests);
        let number = self.next_serial();
        self.client
            .open
            .insert(number, Asked { command: command.to_owned(), requests, attempts: 0 });
        self.at_client(ClientMail::Send(number));
    }

    pub(super) fn at_client(&mut self, mail: ClientMail) {
        match mail {
            ClientMail::Write => {
                let Some(pause) = self.client.writes_every else { return };
                let served: Vec<_> =
                    self.processes().flat_map(|it| it.service.jobs.keys()).cloned().collect();
                if let Some(replica) = self.random.choice(served) {
                    self.write(&replica.partition);
                }
                self.after(pause, Happening::Client(ClientMail::Write));
            }
            ClientMail::Send(number) => {
                let Some(asked) = self.client.open.get(&number) else { return };
                let call = Mail::Call(ReplyTo::Client(number), asked.requests.clone());
                let happening = match self.seated() {
                    Some(controller) => Address::port(controller).mail(call),
                    None => ReplyTo::Client(number).reply(Vec::new()),
                };
                self.after(Duration::from_millis(1), happening);
            }
            ClientMail::Reply(number, outcomes) => {
                let Some(mut asked) = self.client.open.remove(&number) else { return };
                asked.attempts += 1;
                let moved =
                    outcomes.is_empty() || outcomes.contains(&Err(RequestError::NotController));
                if moved && asked.attempts < CLIENT_ATTEMPTS {
                    self.client.open.insert(number, asked);
                    return self.after(CLIENT_PAUSE, Happening::Client(ClientMail::Send(number)));
                }
                for outcome in outcomes {
                    let command = &asked.command;
                    match outcome {
                        Ok(Response::Config(entries)) => {
                            let own = entries.iter().map(|it| format!("{}={}", it.name, it.value));
                            self.say(format_args!(
                                "{command}: {}",
                                own.collect::<Vec<_>>().join(" ")
                            ));
                        }
                        Ok(Response::Balancing(it)) => {
                            let plan = it.plan.map_or("none".to_owned(), |plan| plan.to_string());
                            let drained: Vec<_> = it.drained.iter().map(|id| id.0).collect();
                            self.say(format_args!("{command}: {plan}; drained {drained:?}"));
                        }
                        Ok(_) => self.say(format_args!("{command}: ok")),
                        Err(error) => self.say(format_args!("{command}: {error}")),
                    }
                }
            }
        }
    }
}
