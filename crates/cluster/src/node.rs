use std::sync::Arc;
use std::time::Duration;

use tokio::sync::broadcast;
use tokio::task::AbortHandle;

use crate::runtime::{Shared, Status};
use crate::{
    Admin, AdminError, BrokerId, Change, Endpoint, Error, Event, Maintenance, Metadata, Progress,
    ReplicaId, Transport, Work,
};

/// A running node, and the one stream of its [`Change`]s.
///
/// Dropping it is a crash: its roles end at once, and others take over. Exclusive topics and
/// unclean elections wait until its session has run out. To hand over first,
/// [`leave`](Self::leave). The library installs no signal handler.
#[derive(Debug)]
#[must_use = "dropping a node stops it"]
pub struct Node {
    handle: NodeHandle,
    driver: AbortHandle,
}

/// A view of a [`Node`] for other tasks. It does not keep the node running.
#[derive(Clone, Debug)]
pub struct NodeHandle(Arc<Shared>);

/// How a node's [orderly stop](NodeHandle::shut_down) went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Handover {
    /// All that could be handed over was, and every partition with other replicas can do without it.
    Complete,
    /// None could be made: controlled shutdown is off, or there was no session or no controller.
    NotPossible,
    /// Time ran out while it led a partition that has another live replica.
    Failed,
    /// All that could be handed over was, but a partition that has other replicas is left under its
    /// minimum ISR, and commits nothing. To avoid that, [ask first](NodeHandle::request_stop).
    UnderMinIsr,
}

impl Node {
    pub(crate) fn new(shared: Arc<Shared>, driver: AbortHandle) -> Self {
        Self { handle: NodeHandle(shared), driver }
    }

    /// The next thing to do; `None` once the node has [stopped](NodeHandle::stopped).
    ///
    /// A partition's changes come in epoch order. One that is overtaken while it waits never
    /// arrives, so a slow service skips to the present. Cancelling the wait loses nothing.
    pub async fn next(&mut self) -> Option<Change> {
        self.handle.next_change().await
    }

    /// The node's state and controls, for any task.
    pub fn handle(&self) -> &NodeHandle {
        &self.handle
    }

    /// [Leaves](NodeHandle::leave) without taking any more changes.
    pub async fn leave(self, deadline: Duration) -> bool {
        self.handle.leave(deadline).await
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.driver.abort();
        self.handle.0.halt();
    }
}

impl NodeHandle {
    /// The node's id.
    pub fn id(&self) -> BrokerId {
        self.0.id
    }

    /// Where others reach it in Kafka's protocol.
    pub fn endpoint(&self) -> &Endpoint {
        &self.0.endpoint
    }

    /// How it connects to other nodes. **That is under a node's certificate**, so a request that is
    /// sent for someone else must be one that they may make.
    pub fn transport(&self) -> &Transport {
        &self.0.transport
    }

    /// The session timeout that the store granted last, or else the setting.
    pub fn session_timeout(&self) -> Duration {
        self.0.session_timeout()
    }

    /// `hang.detection.stall.timeout.ms`, unless hang detection is off.
    pub fn stall_timeout(&self) -> Option<Duration> {
        self.0.stall_timeout
    }

    /// The runtime that its tasks run on. A task that is spawned there must never block.
    pub fn runtime(&self) -> &tokio::runtime::Handle {
        &self.0.runtime
    }

    /// What it has been told about the cluster.
    pub fn metadata(&self) -> Arc<Metadata> {
        self.0.metadata()
    }

    /// Waits until the node's metadata passes `test`, and returns that metadata.
    pub async fn metadata_where(
        &self,
        mut test: impl FnMut(&Metadata) -> bool,
    ) -> Result<Arc<Metadata>, Error> {
        loop {
            let metadata = self.metadata();
            if test(&metadata) {
                return Ok(metadata);
            }
            let seen = metadata.version;
            drop(metadata);
            self.until(|status| status.metadata_version != seen).await?;
        }
    }

    /// The node that `/controller` names, as far as this one knows.
    pub fn active_controller(&self) -> Option<BrokerId> {
        self.0.broadcasts.status.borrow().active_controller
    }

    /// Whether it is registered or goes on through an outage of the store, has heard everything from
    /// a controller, and is not leaving.
    pub fn is_ready(&self) -> bool {
        self.0.broadcasts.status.borrow().ready
    }

    /// Whether each of its replicas that has a leader has been in sync since it started. Wait for
    /// this before stopping the next node.
    pub fn has_caught_up(&self) -> bool {
        self.0.with_core(|core, _| core.has_caught_up())
    }

    /// Waits until it has registered for the first time.
    pub async fn joined(&self) -> Result<(), Error> {
        self.until(|status| status.joined).await
    }

    /// Waits until it [is ready](Self::is_ready).
    pub async fn ready(&self) -> Result<(), Error> {
        self.until(|status| status.ready).await
    }

    /// Waits until it has stopped and closed its port. An error says why, if nobody asked it to.
    pub async fn stopped(&self) -> Result<(), Error> {
        match self.until(|_| false).await {
            Err(Error::Stopped) => Ok(()),
            other => other,
        }
    }

    /// What the node does as a candidate and as controller, from now on. A receiver that falls
    /// far behind is told how many events it has missed.
    pub fn events(&self) -> broadcast::Receiver<Event> {
        self.0.broadcasts.events.subscribe()
    }

    /// The replicas that the node holds but is not assigned. Only their owner may delete them.
    pub fn strays(&self) -> Vec<ReplicaId> {
        self.0.with_core(|core, _| core.strays().cloned().collect())
    }

    /// Has the library watch some work, such as a write to the disk, for as long as the result is held.
    /// If it stalls, other nodes take over this one's leaderships.
    pub fn track(&self, work: Work) -> Progress {
        Progress::begin(Arc::clone(&self.0), work)
    }

    /// Takes a replica offline until the node restarts, so that others lead it and none waits
    /// for it. Call this when its disk is full or failing.
    pub fn fail(&self, replica: &ReplicaId, cause: impl std::fmt::Display) {
        let cause = cause.to_string();
        self.0.with_core(|core, _| core.fail(replica, &cause));
    }

    /// Waits until the cluster can do without this node, and has its leaderships moved away. Call
    /// [`leave`](Self::leave) next, and keep taking [changes](Node::next) meanwhile.
    ///
    /// This is [`Admin::begin_maintenance`] for the node itself, so nodes that ask at once take turns.
    /// The permission lasts until the node has started again, or for
    /// [an hour](Maintenance::DEFAULT_DURATION). After an error the node is still running.
    pub async fn request_stop(&self, timeout: Duration) -> Result<(), AdminError> {
        let asked = Maintenance::of(self.id()).until_restart();
        self.admin().with_timeout(timeout).begin_maintenance(asked).await
    }

    /// Has the controller move leadership away, ends the session and stops. Says whether the handover
    /// was [complete](Handover::Complete) within `deadline`. Nothing is handed over if the node has
    /// lost its session, or if `controlled.shutdown.enable` is off.
    ///
    /// Keep taking [changes](Node::next) meanwhile. If the service still holds a
    /// [`Leadership`](crate::Leadership) of an exclusive topic at the deadline, the session is left
    /// to run out, so that no other node starts that work early.
    ///
    /// There is no way back: cancelling the wait stops the node as the deadline would.
    pub async fn leave(&self, deadline: Duration) -> bool {
        self.shut_down(deadline).await == Handover::Complete
    }

    /// As [`leave`](Self::leave), saying in what way a handover was not complete.
    pub async fn shut_down(&self, deadline: Duration) -> Handover {
        let stop = StopOnDrop(&self.0);
        let handed_over = tokio::time::timeout(deadline, async {
            let handed_over = self.0.controlled_shutdown && self.hand_over().await.ok()?;
            self.0.with_core(|core, _| core.session_ended());
            self.0.exclusive_work_ended().await;
            Some(handed_over)
        });
        let handed_over = handed_over.await == Ok(Some(true));
        let has_failed = !handed_over
            && self.active_controller().is_some()
            && self.0.with_core(|core, _| core.has_more_to_hand_over());
        let starved = self.0.with_core(|core, _| {
            core.partition_under_min_isr_without_it().map(|info| info.partition.clone())
        });
        drop(stop);
        match self.stopped().await {
            Ok(()) if handed_over => starved.map_or(Handover::Complete, |partition| {
                tracing::warn!(
                    "node {} has stopped, which leaves {partition}, for one, under its minimum ISR; \
                     it takes no writes until another of its replicas is in sync",
                    self.id()
                );
                Handover::UnderMinIsr
            }),
            _ if has_failed => Handover::Failed,
            _ => Handover::NotPossible,
        }
    }

    /// See [`Node::next`]. Only one task may take a node's changes.
    pub(crate) async fn next_change(&self) -> Option<Change> {
        // Or a loop over a mass event's changes would keep its thread from all other tasks.
        tokio::task::consume_budget().await;
        let shared = &self.0;
        let mut status = shared.broadcasts.status.subscribe();
        loop {
            let has_stopped = status.borrow_and_update().stopped.is_some();
            if let Some(change) = Change::take(shared) {
                return Some(change);
            }
            if has_stopped {
                return None;
            }
            status.wait_for(|status| status.has_changes || status.stopped.is_some()).await.ok()?;
        }
    }

    /// A client that speaks under the node's certificate, and starts from the nodes that it knows.
    pub(crate) fn admin(&self) -> Admin {
        let metadata = self.metadata();
        let others = metadata.nodes.iter().filter(|node| node.id != self.id());
        let endpoints = others.map(|node| &node.endpoint).chain([self.endpoint()]);
        Admin::new(endpoints.cloned()).with_transport(self.transport().clone())
    }

    async fn hand_over(&self) -> Result<bool, Error> {
        self.0.with_core(node_core::Node::leave);
        self.until(|status| status.handed_over.is_some()).await?;
        Ok(self.0.broadcasts.status.borrow().handed_over == Some(true))
    }

    async fn until(&self, test: impl Fn(&Status) -> bool) -> Result<(), Error> {
        let mut status = self.0.broadcasts.status.subscribe();
        let status = status.wait_for(|status| test(status) || status.stopped.is_some()).await;
        match status.as_deref() {
            Ok(status) if test(status) => Ok(()),
            Ok(Status { stopped: Some(why), .. }) => Err(why.clone()),
            _ => Err(Error::Stopped),
        }
    }
}

/// A node that has begun to leave takes no roles, so it must not stay registered.
struct StopOnDrop<'a>(&'a Shared);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.stop.notify_one();
    }
}
