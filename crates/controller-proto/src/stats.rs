/// The cluster in numbers, as its controller has it. On any other node all are zero.
///
/// Partitions of a topic that is being deleted count nowhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClusterStats {
    /// Whether this node is the controller. The counts follow once it has read the store.
    pub is_controller: bool,
    /// Whether the [brake](crate::Event::Braked) is on.
    pub is_braked: bool,
    /// Registered nodes that can hold replicas.
    pub brokers: usize,
    /// Those of them that are [flapping](crate::Event::Flapping).
    pub flapping_brokers: usize,
    /// Registered nodes that seem to [hang](crate::Hang).
    pub hung_nodes: usize,
    /// Those of them that are demoted.
    pub demoted_brokers: usize,
    /// Topics, among them those being deleted.
    pub topics: usize,
    /// Topics whose deletion has begun.
    pub topics_to_delete: usize,
    /// Partitions.
    pub partitions: usize,
    /// Partitions that have yet to get their first leader.
    pub never_led: usize,
    /// Partitions that have no leader, among them those that have never had one.
    pub offline: usize,
    /// Partitions that have had a leader, and are not led by their preferred replica. One that a
    /// move is adding is preferred only once it is in sync.
    pub not_preferred: usize,
    /// Automatic moves that are queued or under way.
    pub automatic_moves: usize,
    /// Partitions with a lost replica that cannot be made again, for want of a broker or a leader.
    pub unrepairable: usize,
    /// Nodes that have permission to stop.
    pub nodes_in_maintenance: usize,
}
