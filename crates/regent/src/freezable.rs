//! Threads that belong to one embedded node, so that it can be frozen while the others go on.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result};
use cluster::NodeBuilder;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::running_node::RunningNode;

/// Keep it across the node's restarts: a session of the memory store runs out on these threads.
#[derive(Debug)]
pub(crate) struct FreezableThreads {
    library: RuntimeThread,
    /// Apart from the library's, so that a busy data plane delays no answer to a probe.
    data_plane: RuntimeThread,
}

/// A runtime that has one thread, and ends when this is dropped.
#[derive(Debug)]
struct RuntimeThread {
    runtime: Handle,
    /// The thread is blocked for as long as this exists.
    block: Option<mpsc::Sender<Infallible>>,
    _life: oneshot::Sender<Infallible>,
}

impl FreezableThreads {
    pub(crate) fn new() -> Result<Self> {
        let start = |name| RuntimeThread::start(name).context("cannot start a node's threads");
        Ok(Self { library: start("regent-io")?, data_plane: start("regent-data")? })
    }

    /// As [`RunningNode::start`], on these threads.
    pub(crate) async fn start(&self, builder: NodeBuilder, folder: PathBuf) -> Result<RunningNode> {
        let builder = builder.runtime(self.library.runtime.clone());
        self.data_plane.runtime.spawn(RunningNode::start(builder, Some(folder))).await?
    }

    /// Does to the node what SIGSTOP does to a process: its sockets stay open, and nothing answers.
    pub(crate) async fn freeze(&mut self) {
        tokio::join!(self.library.block(), self.data_plane.block());
    }

    pub(crate) fn thaw(&mut self) {
        (self.library.block, self.data_plane.block) = (None, None);
    }
}

impl RuntimeThread {
    fn start(name: &str) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (handle, (life, ended)) = (runtime.handle().clone(), oneshot::channel());
        thread::Builder::new().name(name.to_owned()).spawn(move || {
            let _ = runtime.block_on(ended);
            runtime.shutdown_background();
        })?;
        Ok(Self { runtime: handle, block: None, _life: life })
    }

    /// Returns once the thread stands still.
    async fn block(&mut self) {
        if self.block.is_some() {
            return;
        }
        let (block, released) = mpsc::channel();
        let (announce, blocked) = oneshot::channel();
        self.block = Some(block);
        self.runtime.spawn(async move {
            let _ = announce.send(());
            let _ = released.recv();
        });
        let _ = blocked.await;
    }
}
