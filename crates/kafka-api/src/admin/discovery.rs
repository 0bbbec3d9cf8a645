//! One round of asking nodes who the controller is.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use replica_fsm::ControllerEpoch;
use tokio::time;
use znodes::Endpoint;

use crate::client::{Directory, Peer, PeerError, Question, View, controller_address};

/// How long one node has to itself before the next is asked too, or one that has answered is again.
const HEAD_START: Duration = Duration::from_millis(200);
const MAX_PROBES: usize = 64;

/// A node that takes itself for the controller.
pub(super) struct Controller {
    pub(super) peer: Peer,
    pub(super) epoch: ControllerEpoch,
}

pub(super) enum SearchResult {
    Controller(Controller),
    /// The best informed of the nodes that answered.
    OtherNode(Peer),
    /// Why the last node did not answer.
    Nobody(String),
}

pub(super) struct ControllerSearch<'a> {
    pub(super) directory: &'a Directory,
    /// How long a node has to accept a connection, and then to answer.
    pub(super) timeout: Duration,
    /// Asked last, as it may have been deposed without knowing.
    pub(super) suspect: Option<&'a Endpoint>,
    /// A controller of an earlier epoch does not count.
    pub(super) since: ControllerEpoch,
}

impl ControllerSearch<'_> {
    pub(super) async fn run(&self) -> SearchResult {
        let mut addresses = self.directory.addresses();
        addresses.sort_by_key(|address| Some(address) == self.suspect);
        let mut waiting = VecDeque::from(addresses);
        let mut tried = BTreeSet::new();
        let mut probes = FuturesUnordered::new();
        let mut result =
            SearchResult::Nobody("there is no address to try; give at least one".into());
        let mut top_rank: Option<(bool, ControllerEpoch)> = None;
        let mut probes_left = MAX_PROBES;
        let mut newest = self.since;
        loop {
            waiting.retain(|address| probes_left > 0 && !tried.contains(address));
            if let Some(address) = waiting.pop_front() {
                probes_left -= 1;
                tried.insert(address.clone());
                probes.push(self.probe(address));
            }
            let answer = tokio::select! {
                biased;
                answer = probes.next() => answer,
                () = time::sleep(HEAD_START) => {
                    // The silent node may be a frozen controller, which is about to be replaced.
                    if let SearchResult::OtherNode(peer) = &result
                        && waiting.is_empty()
                        && tried.remove(&peer.address)
                    {
                        waiting.push_back(peer.address.clone());
                    }
                    continue;
                }
            };
            let (peer, view) = match answer {
                Some(Ok(answer)) => answer,
                Some(Err(cause)) if top_rank.is_none() => {
                    result = SearchResult::Nobody(cause.to_string());
                    continue;
                }
                Some(Err(_)) => continue,
                None => return result,
            };
            let epoch = view.metadata.controller_epoch;
            if epoch >= newest {
                if view.is_controller {
                    return SearchResult::Controller(Controller { peer, epoch });
                }
                if let Some(address) = controller_address(&view.metadata) {
                    // It may have answered before it was elected.
                    if top_rank.is_some_and(|(_, known)| epoch > known) {
                        tried.remove(address);
                    }
                    waiting.push_front(address.clone());
                }
                newest = epoch;
            }
            waiting.extend(view.metadata.nodes.iter().map(|node| node.endpoint.clone()));
            let rank = Some((view.metadata.is_complete, epoch));
            if rank > top_rank {
                (top_rank, result) = (rank, SearchResult::OtherNode(peer));
            }
        }
    }

    async fn probe(&self, address: Endpoint) -> Result<(Peer, View), PeerError> {
        let mut peer = Peer::open(address, self.timeout, self.directory).await?;
        let view = peer.view(Question::NODES, self.timeout, self.directory).await?;
        Ok((peer, view))
    }
}
