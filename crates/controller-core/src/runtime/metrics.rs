//! The controller's metrics. `docs/metrics.md` lists them.

use std::collections::BTreeMap;
use std::time::Duration;

use controller_proto::{
    ClusterStats, Decided, Event, Input, Output, StoreAnswer, StoreCall, Summary, Ticket,
};
use coord_api::CommitError;
use metrics::{Counter, Gauge, Histogram, Label};
use replica_fsm::{BrokerId, Moment, Reason};

use super::gauges::{GaugeRow, Gauges, label};

const STATS: [GaugeRow<ClusterStats>; 15] = [
    (
        "kafka_controller_kafkacontroller_activecontrollercount",
        "1 on the controller, and 0 on every other node.",
        |it| it.is_controller.into(),
    ),
    ("kafka_controller_kafkacontroller_activebrokercount", "Registered brokers.", |it| it.brokers),
    ("kafka_controller_kafkacontroller_globaltopiccount", "Topics.", |it| it.topics),
    ("kafka_controller_kafkacontroller_globalpartitioncount", "Partitions.", |it| it.partitions),
    (
        "kafka_controller_kafkacontroller_offlinepartitionscount",
        "Partitions that have no leader.",
        |it| it.offline,
    ),
    (
        "kafka_controller_kafkacontroller_preferredreplicaimbalancecount",
        "Partitions that are not led by their preferred replica.",
        |it| it.not_preferred,
    ),
    (
        "kafka_controller_kafkacontroller_topicstodeletecount",
        "Topics whose deletion has begun and not ended.",
        |it| it.topics_to_delete,
    ),
    (
        "regent_controller_never_led_partitions",
        "Partitions that have yet to get their first leader.",
        |it| it.never_led,
    ),
    ("regent_controller_brake_on", "1 while the brake is on.", |it| it.is_braked.into()),
    (
        "regent_controller_flapping_brokers",
        "Registered brokers that keep going away, and have yet to stay up.",
        |it| it.flapping_brokers,
    ),
    ("regent_controller_hung_nodes", "Registered nodes that seem to hang.", |it| it.hung_nodes),
    (
        "regent_controller_demoted_brokers",
        "Brokers from which other replicas have taken over, as they seem to hang.",
        |it| it.demoted_brokers,
    ),
    (
        "regent_controller_automatic_moves",
        "Moves of repair and balancing that are queued or under way.",
        |it| it.automatic_moves,
    ),
    (
        "regent_controller_unrepairable_partitions",
        "Partitions with a lost replica that cannot be made again, for want of a broker or a leader.",
        |it| it.unrepairable,
    ),
    ("regent_controller_nodes_in_maintenance", "Nodes that have permission to stop.", |it| {
        it.nodes_in_maintenance
    }),
];

#[derive(Debug)]
pub(super) struct Metrics {
    stats: Gauges<ClusterStats>,
    queue_time: Histogram,
    election_time: Histogram,
    unclean_elections: Counter,
    terms: Counter,
    brakings: Counter,
    lost_sessions: Counter,
    reads: StoreMetrics,
    commits: StoreMetrics,
    /// When each store call that is under way was asked for.
    calls: BTreeMap<Ticket, Moment>,
}

#[derive(Debug)]
struct StoreMetrics {
    time: Histogram,
    failures: Counter,
}

/// Counts an entry as queued until it is dropped, be that by a thread that stops.
#[derive(Debug)]
pub(super) struct Queued {
    pub(super) since: Moment,
    queue_size: Gauge,
}

impl Metrics {
    pub(super) fn new(node: BrokerId) -> Self {
        let own = || vec![label(node)];
        let store = |call: &'static str| {
            let labels = || vec![label(node), Label::new("call", call)];
            StoreMetrics {
                time: histogram(
                    "regent_store_call_duration_seconds",
                    "How long the store takes to answer the controller and its candidates.",
                    labels(),
                ),
                failures: counter(
                    "regent_store_call_failures_total",
                    "Such calls that the store rejected or left unanswered. A conflict is none.",
                    labels(),
                ),
            }
        };
        Self {
            stats: Gauges::new(node, &STATS),
            queue_time: histogram(
                "kafka_controller_controllereventmanager_eventqueuetimems",
                "Milliseconds that an event waits for the controller's thread.",
                own(),
            ),
            election_time: histogram(
                "kafka_controller_controllerstats_leaderelectionrateandtimems",
                "Milliseconds from noticing a broker's change until its last election is stored.",
                own(),
            ),
            unclean_elections: counter(
                "kafka_controller_controllerstats_uncleanleaderelections_total",
                "Elections that may have lost committed records.",
                own(),
            ),
            terms: counter(
                "regent_controller_terms_total",
                "Times that this node was elected controller.",
                own(),
            ),
            brakings: counter(
                "regent_controller_brakings_total",
                "Times that the brake was put on or prolonged.",
                own(),
            ),
            lost_sessions: counter(
                "regent_store_sessions_lost_total",
                "Store sessions that ended while the node was running.",
                own(),
            ),
            reads: store("read"),
            commits: store("commit"),
            calls: BTreeMap::new(),
        }
    }

    /// The thread takes up an input that was queued at `arrived`.
    pub(super) fn input(&mut self, now: Moment, arrived: Moment, input: &Input) {
        self.queue_time.record(millis(now.since(arrived)));
        match input {
            Input::Store { ticket, answer } => {
                let (meters, has_failed) = match answer {
                    StoreAnswer::Read(result) => (&self.reads, result.is_err()),
                    StoreAnswer::Commit(Ok(_) | Err(CommitError::Refused { .. })) => {
                        (&self.commits, false)
                    }
                    StoreAnswer::Commit(Err(_)) => (&self.commits, true),
                    StoreAnswer::Notice(_) => return,
                };
                if let Some(asked) = self.calls.remove(ticket) {
                    meters.time.record(arrived.since(asked));
                    meters.failures.increment(has_failed.into());
                }
            }
            Input::SessionEnded => {
                self.lost_sessions.increment(1);
                self.calls.clear();
            }
            _ => {}
        }
    }

    pub(super) fn output(&mut self, now: Moment, output: &Output) {
        match output {
            Output::Store { ticket, call: StoreCall::Read(_) | StoreCall::Commit(_) } => {
                self.calls.insert(*ticket, now);
            }
            Output::Event(Event::Decided(Decided { reason: Reason::Unclean { .. }, .. })) => {
                self.unclean_elections.increment(1);
            }
            Output::Event(Event::Summary(Summary { elections_took: Some(took), .. })) => {
                self.election_time.record(millis(*took));
            }
            Output::Event(Event::Elected(_)) => self.terms.increment(1),
            Output::Event(Event::Braked { .. }) => self.brakings.increment(1),
            _ => {}
        }
    }

    pub(super) fn show(&mut self, stats: &ClusterStats) {
        self.stats.show(stats);
    }
}

impl Queued {
    pub(super) fn gauge(node: BrokerId) -> Gauge {
        let name = "kafka_controller_controllereventmanager_eventqueuesize";
        metrics::describe_gauge!(name, "Events that wait for the controller's thread.");
        metrics::gauge!(name, vec![label(node)])
    }

    pub(super) fn new(since: Moment, queue_size: &Gauge) -> Self {
        queue_size.increment(1);
        Self { since, queue_size: queue_size.clone() }
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        self.queue_size.decrement(1);
    }
}

fn counter(name: &'static str, help: &'static str, labels: Vec<Label>) -> Counter {
    metrics::describe_counter!(name, help);
    metrics::counter!(name, labels)
}

fn histogram(name: &'static str, help: &'static str, labels: Vec<Label>) -> Histogram {
    metrics::describe_histogram!(name, help);
    metrics::histogram!(name, labels)
}

fn millis(span: Duration) -> f64 {
    span.as_secs_f64() * 1000.0
}
