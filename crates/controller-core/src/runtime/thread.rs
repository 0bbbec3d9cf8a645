//! The one thread that owns the controller, and reads its queue.

use std::sync::Arc;
use std::{io, thread};

use controller_proto::Output;
use tokio::sync::Notify;
use tokio::{task, time};
use tracing::Instrument;

use super::clock::Clock;
use super::event_loop::EventLoop;
use super::queue::{Entry, EventQueue};
use crate::controller::Controller;

/// The thread that owns a [`Controller`], which therefore needs no lock. Dropping this stops it.
#[derive(Debug)]
pub struct EventThread {
    queue: EventQueue,
}

impl EventThread {
    /// Starts the thread. It logs each [`Event`](crate::Event), answers each
    /// [call](EventQueue::call), and hands every output but those replies to `sink`, in order. Its
    /// metrics go to the recorder that is installed at this moment.
    ///
    /// `sink` must not block. It is dropped when the thread ends, also by a panic.
    pub fn spawn(
        controller: Controller,
        sink: impl FnMut(Output) + Send + 'static,
    ) -> io::Result<Self> {
        let (span, clock) = (tracing::Span::current(), Clock::start());
        let (queue, receiver) = EventQueue::new(controller.id(), clock, None);
        let mut events = EventLoop::new(controller, queue.clone(), clock, sink)?;
        thread::Builder::new().name("controller-event".to_owned()).spawn(move || {
            let _span = span.enter();
            loop {
                let entry = match events.time_to_deadline() {
                    Some(time) => receiver.recv_timeout(time).ok(),
                    None => receiver.recv().ok(),
                };
                if events.handle(entry).is_break() {
                    return;
                }
            }
        })?;
        Ok(Self { queue })
    }

    /// As [`spawn`](Self::spawn), but the returned future does the thread's work, by tokio's clock.
    /// Call this on the runtime that is to run it.
    ///
    /// It is for tests that pause that clock. A long event blocks the runtime.
    pub fn as_task(
        controller: Controller,
        sink: impl FnMut(Output) + Send + 'static,
    ) -> io::Result<(Self, impl Future<Output = ()> + Send + 'static)> {
        let (clock, pushed) = (Clock::start_on_tokio(), Arc::new(Notify::new()));
        let (queue, receiver) = EventQueue::new(controller.id(), clock, Some(Arc::clone(&pushed)));
        let mut events = EventLoop::new(controller, queue.clone(), clock, sink)?;
        let run = async move {
            loop {
                let next = async {
                    loop {
                        match receiver.try_recv() {
                            Ok(entry) => return entry,
                            Err(_) => pushed.notified().await,
                        }
                    }
                };
                let entry = match events.time_to_deadline() {
                    Some(time) => time::timeout(time, next).await.ok(),
                    None => Some(next.await),
                };
                if events.handle(entry).is_break() {
                    return;
                }
                task::yield_now().await;
            }
        };
        Ok((Self { queue }, run.in_current_span()))
    }

    /// The thread's queue.
    pub fn queue(&self) -> &EventQueue {
        &self.queue
    }
}

impl Drop for EventThread {
    fn drop(&mut self) {
        self.queue.send(Entry::Stop);
    }
}
