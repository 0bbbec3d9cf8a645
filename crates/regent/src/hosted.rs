//! The nodes of this process: one under `regent node`, all of them under `regent up`, and none under
//! `regent takeover`, which has a controller instead.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cluster::{Admin, BrokerId, Metadata, NodeHandle};

/// A list that its clones share. It is empty until the first node has started.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hosted {
    nodes: Arc<Mutex<BTreeMap<BrokerId, HostedNode>>>,
    #[cfg(feature = "takeover")]
    takeover: Arc<std::sync::OnceLock<takeover::Observer>>,
}

/// The cluster as the best informed part of this process has it.
pub(crate) struct View {
    pub(crate) node: BrokerId,
    pub(crate) metadata: Arc<Metadata>,
    /// The controller that the store names, if the metadata is from that one.
    pub(crate) controller: Option<BrokerId>,
    /// Why the cluster may have moved on.
    pub(crate) stale: Option<&'static str>,
    /// A client that tries the controller first.
    pub(crate) admin: Admin,
}

#[derive(Clone, Debug)]
pub(crate) struct HostedNode {
    pub(crate) handle: NodeHandle,
    pub(crate) state: RunState,
}

/// From the least to the most alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RunState {
    Stopped,
    Frozen,
    Running,
}

impl Hosted {
    pub(crate) fn started(&self, node: &NodeHandle) {
        self.lock()
            .insert(node.id(), HostedNode { handle: node.clone(), state: RunState::Running });
    }

    pub(crate) fn set_state(&self, id: BrokerId, state: RunState) {
        self.lock().entry(id).and_modify(|node| node.state = state);
    }

    /// By rising id.
    pub(crate) fn nodes(&self) -> Vec<HostedNode> {
        self.lock().values().cloned().collect()
    }

    #[cfg(feature = "takeover")]
    pub(crate) fn taking_over(&self, observer: takeover::Observer) {
        self.takeover.get_or_init(|| observer);
    }

    /// `None` while the process is starting. To hold it makes the node copy its metadata.
    #[cfg_attr(
        not(feature = "takeover"),
        expect(clippy::unused_async, reason = "a takeover waits")
    )]
    pub(crate) async fn view(&self) -> Option<View> {
        #[cfg(feature = "takeover")]
        if let Some(observer) = self.takeover.get() {
            let (node, metadata, admin) = observer.look().await?;
            let stale = (!metadata.is_complete).then_some("the controller is still loading");
            return Some(View {
                node,
                metadata: Arc::new(metadata),
                controller: Some(node),
                stale,
                admin,
            });
        }
        self.best_informed().as_ref().map(HostedNode::view)
    }

    /// The node with the latest metadata, running ones first.
    fn best_informed(&self) -> Option<HostedNode> {
        self.nodes().into_iter().rev().max_by_key(|HostedNode { handle, state }| {
            (*state, handle.is_ready(), handle.metadata().controller_epoch)
        })
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<BrokerId, HostedNode>> {
        self.nodes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl HostedNode {
    fn view(&self) -> View {
        let Self { handle, state } = self;
        let (metadata, is_running) = (handle.metadata(), *state == RunState::Running);
        let active = handle.active_controller().filter(|_| is_running);
        let stale = if !is_running {
            Some("no node is running")
        } else if metadata.is_store_away {
            Some("the node cannot reach the store")
        } else if active.is_none() {
            Some("there is no controller, or the node cannot reach the store")
        } else if active != metadata.controller || !metadata.is_complete {
            Some("the controller has yet to tell the node everything")
        } else {
            None
        };
        let first = active.and_then(|id| metadata.node(id)).map(|it| &it.endpoint);
        let others = metadata.nodes.iter().map(|it| &it.endpoint);
        let admin = Admin::new(first.into_iter().chain([handle.endpoint()]).chain(others).cloned());
        View {
            node: handle.id(),
            controller: active.filter(|_| active == metadata.controller),
            stale,
            admin: admin.with_transport(handle.transport().clone()),
            metadata,
        }
    }
}
