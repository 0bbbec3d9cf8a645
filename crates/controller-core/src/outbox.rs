//! The outputs of one step, in order.

use controller_proto::{Event, Output, StoreCall, Ticket, Tickets};
use znodes::Endpoint;

/// Gathers one owner's outputs, and hands out its tickets.
#[derive(Clone, Debug)]
pub(crate) struct Outbox {
    tickets: Tickets,
    outputs: Vec<Output>,
}

impl Outbox {
    pub(crate) fn new(owner: u64) -> Self {
        Self { tickets: Tickets::new(owner), outputs: Vec::new() }
    }

    pub(crate) fn ticket(&mut self) -> Ticket {
        self.tickets.take()
    }

    pub(crate) fn owns(&self, ticket: Ticket) -> bool {
        self.tickets.owns(ticket)
    }

    pub(crate) fn monitor(&mut self, endpoint: Endpoint) -> Ticket {
        let ticket = self.ticket();
        self.push(Output::Monitor { ticket, endpoint });
        ticket
    }

    pub(crate) fn push(&mut self, output: Output) {
        self.outputs.push(output);
    }

    pub(crate) fn store(&mut self, call: StoreCall) -> Ticket {
        let ticket = self.ticket();
        self.push(Output::Store { ticket, call });
        ticket
    }

    pub(crate) fn event(&mut self, event: Event) {
        self.push(Output::Event(event));
    }

    pub(crate) fn warn(&mut self, text: String) {
        self.event(Event::Warning(text));
    }

    pub(crate) fn drain_into(&mut self, outputs: &mut Vec<Output>) {
        outputs.append(&mut self.outputs);
    }
}
