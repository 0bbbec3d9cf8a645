//! What a node runs on: the machine's own clocks, threads and sockets, or those of a test.

use std::convert::Infallible;
use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Instant;

use controller_core::{Controller, EventThread, Output};
use coord_api::{BootInstant, Store};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use replica_fsm::Moment;
use tokio::runtime::Handle;
use wire::{Limits, Service};

#[cfg(feature = "testing")]
use crate::testing;
use crate::{Endpoint, Transport};

/// All that connects a starting node to the world.
pub(crate) struct Site {
    pub(crate) platform: Platform,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) transport: Transport,
    pub(crate) listener: Listener,
    /// Where others reach the listener.
    pub(crate) endpoint: Endpoint,
    /// `None` for the library's own.
    pub(crate) runtime: Option<Handle>,
}

#[derive(Clone, Debug)]
pub(crate) enum Platform {
    /// The machine, since the node's start.
    System(Instant),
    #[cfg(feature = "testing")]
    Test(testing::Process),
}

pub(crate) enum Listener {
    Tcp(TcpListener),
    #[cfg(feature = "testing")]
    Test(testing::Port),
}

impl Platform {
    pub(super) fn now(&self) -> Moment {
        match self {
            Self::System(origin) => Moment::START + origin.elapsed(),
            #[cfg(feature = "testing")]
            Self::Test(process) => Moment::START + process.age(),
        }
    }

    /// The time on the clock that the store's leases are given by.
    pub(super) fn lease_clock(&self) -> BootInstant {
        match self {
            Self::System(_) => BootInstant::now(),
            #[cfg(feature = "testing")]
            Self::Test(process) => process.lease_clock(),
        }
    }

    pub(super) fn start_controller(
        &self,
        controller: Controller,
        sink: impl FnMut(Output) + Send + 'static,
    ) -> io::Result<EventThread> {
        match self {
            Self::System(_) => EventThread::spawn(controller, sink),
            #[cfg(feature = "testing")]
            Self::Test(process) => {
                let (thread, task) = EventThread::as_task(controller, sink)?;
                tokio::spawn(process.run(task));
                Ok(thread)
            }
        }
    }

    /// Makes `task` one of the node's own, which stand still while a test has paused it.
    pub(super) fn task<T>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> BoxFuture<'static, T> {
        match self {
            Self::System(_) => task.boxed(),
            #[cfg(feature = "testing")]
            Self::Test(process) => process.run(task).boxed(),
        }
    }

    /// The node has stopped. The machine's sockets close as the tasks that own them end.
    pub(super) fn halt(&self) {
        match self {
            Self::System(_) => {}
            #[cfg(feature = "testing")]
            Self::Test(process) => process.kill(),
        }
    }
}

impl Listener {
    /// Call this on the runtime that is to run the result.
    pub(super) fn serve(
        self,
        transport: &Transport,
        service: impl Service,
    ) -> io::Result<BoxFuture<'static, Infallible>> {
        let limits = Limits::default();
        Ok(match self {
            Self::Tcp(listener) => {
                let listener = tokio::net::TcpListener::from_std(listener)?;
                wire::serve(transport.secure(listener), service, limits).boxed()
            }
            #[cfg(feature = "testing")]
            Self::Test(port) => wire::serve(transport.secure(port), service, limits).boxed(),
        })
    }
}
