use std::sync::Arc;

use controller_proto::Tickets;
use replica_fsm::{BrokerEpoch, ControllerEpoch, Member, Moment};
use znodes::Endpoint;

use crate::hangs::HangDetector;
use crate::leading::Proposer;
use crate::loads::LoadReporter;
use crate::membership::{History, Membership};
use crate::outage::Outage;
use crate::output::Outbox;
use crate::releases::Releases;
use crate::replica::{Leaders, Replicas};
use crate::shutdown::Shutdown;
use crate::stamps::Stamper;
use crate::strays::StrayReporter;
use crate::{Config, Metadata, Output, Records, Share};

/// One node's protocol. After each call, its driver takes its [outputs](Self::take_outputs) and
/// notes its [deadline](Self::deadline); its data plane takes its [changes](Self::next_change).
#[derive(Clone, Debug)]
pub struct Node {
    pub(crate) config: Config,
    /// Becomes the cluster's id, if this node is the first.
    pub(crate) random: u128,
    pub(crate) out: Outbox,
    pub(crate) membership: Option<Membership>,
    pub(crate) outage: Option<Outage>,
    pub(crate) history: History,
    /// The controller epoch and sequence number of the latest order.
    pub(crate) latest_order: (ControllerEpoch, u64),
    pub(crate) metadata: Arc<Metadata>,
    pub(crate) replicas: Replicas,
    pub(crate) leaders: Leaders,
    pub(crate) releases: Releases,
    pub(crate) proposer: Proposer,
    pub(crate) shutdown: Option<Shutdown>,
    pub(crate) stamper: Stamper,
    pub(crate) stray_reporter: StrayReporter,
    pub(crate) load_reporter: LoadReporter,
    pub(crate) hangs: HangDetector,
    pub(crate) has_caught_up: bool,
}

impl Node {
    /// A node with no session yet. `random` goes into its stamps, and may become the cluster's id.
    pub fn new(mut config: Config, random: u128) -> Self {
        config.registration.reports_logs = config.records != Records::None;
        config.registration.probes = config.hang_timeouts.is_some();
        config.registration.reads_deltas = true;
        let stamped = config.stamps.as_ref().and_then(|stamps| stamps.cluster.as_ref());
        config.cluster_id = config.cluster_id.or_else(|| stamped.cloned());
        let (low, high) = (random % (1 << 64), random >> 64);
        Self {
            replicas: Replicas::holding(
                config.holdings.take(),
                std::mem::take(&mut config.damaged),
            ),
            stamper: Stamper::new(config.stamps.take(), u64::try_from(low ^ high).unwrap_or(0)),
            has_caught_up: false,
            config,
            random,
            out: Outbox { tickets: Tickets::new(0), outputs: Vec::new() },
            membership: None,
            outage: None,
            stray_reporter: StrayReporter::default(),
            load_reporter: LoadReporter::default(),
            hangs: HangDetector::default(),
            history: History::default(),
            latest_order: (ControllerEpoch(0), 0),
            metadata: Arc::default(),
            leaders: Leaders::default(),
            releases: Releases::default(),
            proposer: Proposer::default(),
            shutdown: None,
        }
    }

    /// The node's present registration.
    pub fn registration(&self) -> Option<BrokerEpoch> {
        self.membership.as_ref()?.epoch
    }

    /// What the node has been told about the cluster.
    pub fn metadata(&self) -> &Arc<Metadata> {
        &self.metadata
    }

    /// Its part of the cluster in numbers, which are kept up to date with the metadata. They are
    /// zero from when it gives up its roles until it has been told everything again.
    pub fn share(&self) -> Share {
        if self.metadata.is_complete { self.metadata.share } else { Share::default() }
    }

    /// Whether it is registered or goes on through an outage of the store, has been told everything,
    /// and is not leaving.
    pub fn is_ready(&self) -> bool {
        self.acts_as().is_some() && self.metadata.is_complete && !self.is_leaving()
    }

    /// Whether there has been a moment since its start at which each of its replicas that had a
    /// leader was in sync. Until then, stopping another node may stop a partition.
    pub fn has_caught_up(&self) -> bool {
        self.has_caught_up
    }

    /// What the driver is to do, in order.
    pub fn take_outputs(&mut self) -> Vec<Output> {
        std::mem::take(&mut self.out.outputs)
    }

    /// When to call [`advance`](Self::advance) next.
    pub fn deadline(&self) -> Option<Moment> {
        let deadlines = [
            self.membership_deadline(),
            self.outage.map(|outage| outage.next_check),
            self.hangs_deadline(),
            self.proposer.deadline(),
            self.shutdown_deadline(),
            self.stray_reporter.deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// Does whatever is due.
    pub fn advance(&mut self, now: Moment) {
        self.advance_membership(now);
        self.advance_outage(now);
        self.advance_hangs(now);
        self.advance_proposals(now);
        self.advance_shutdown(now);
        self.advance_strays(now);
    }

    pub(crate) fn member(&self) -> Option<Member> {
        Some(Member { id: self.config.id, epoch: self.registration()? })
    }

    pub(crate) fn controller_endpoint(&self) -> Option<Endpoint> {
        Some(self.metadata.node(self.metadata.controller?)?.endpoint.clone())
    }

    pub(crate) fn give_up_roles(&mut self) {
        self.replicas.pause_where(&mut self.out, |_, _| true);
        self.proposer = Proposer::default();
        let metadata = Arc::make_mut(&mut self.metadata);
        metadata.is_complete = false;
        metadata.version += 1;
    }
}
