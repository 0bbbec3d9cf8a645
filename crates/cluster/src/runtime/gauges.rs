//! A broker's metrics. `docs/metrics.md` lists them.

use controller_core::GaugeRow;
use node_core::{Metadata, Share};

pub(super) const STORE: [GaugeRow<Metadata>; 1] = [(
    "regent_store_away",
    "1 from when this node's session runs out until it has registered again.",
    |it| it.is_store_away.into(),
)];

pub(super) const SHARE: [GaugeRow<Share>; 7] = [
    ("kafka_server_replicamanager_partitioncount", "Replicas assigned to this node.", |it| {
        it.replicas
    }),
    ("kafka_server_replicamanager_offlinereplicacount", "This node's failed replicas.", |it| {
        it.failed
    }),
    ("kafka_server_replicamanager_leadercount", "Partitions that this node leads.", |it| it.led),
    (
        "kafka_server_replicamanager_underreplicatedpartitions",
        "Partitions led here with fewer in sync than their replication factor.",
        |it| it.under_replicated,
    ),
    (
        "kafka_server_replicamanager_underminisrpartitioncount",
        "Partitions led here with fewer in sync than min.insync.replicas.",
        |it| it.under_min_isr,
    ),
    (
        "kafka_server_replicamanager_atminisrpartitioncount",
        "Partitions led here with exactly min.insync.replicas in sync.",
        |it| it.at_min_isr,
    ),
    (
        "kafka_server_replicamanager_reassigningpartitions",
        "Partitions led here whose replicas are being moved.",
        |it| it.moving,
    ),
];
