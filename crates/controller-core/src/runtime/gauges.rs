use metrics::{Gauge, Label};
use replica_fsm::BrokerId;

/// A gauge's name, its help text, and how it is read from a `T`.
pub type GaugeRow<T> = (&'static str, &'static str, fn(&T) -> usize);

/// One node's gauges, all read from a value of type `T`. Dropping them takes them back to zero.
///
/// They only ever add to the recorder's values and subtract from them. So a node that starts while
/// its namesake in the same process is still stopping is not overwritten.
#[derive(Debug)]
pub struct Gauges<T>(Vec<Tracked<T>>);

#[derive(Debug)]
struct Tracked<T> {
    handle: Gauge,
    read: fn(&T) -> usize,
    value: u32,
}

impl<T> Gauges<T> {
    /// Registers them with the present recorder, at zero.
    pub fn new(node: BrokerId, rows: &[GaugeRow<T>]) -> Self {
        let gauge = |&(name, help, read): &GaugeRow<T>| {
            metrics::describe_gauge!(name, help);
            Tracked { handle: metrics::gauge!(name, vec![label(node)]), read, value: 0 }
        };
        Self(rows.iter().map(gauge).collect())
    }

    /// Brings them up to date.
    pub fn show(&mut self, values: &T) {
        for gauge in &mut self.0 {
            gauge.set(u32::try_from((gauge.read)(values)).unwrap_or(u32::MAX));
        }
    }
}

impl<T> Tracked<T> {
    fn set(&mut self, value: u32) {
        let before = std::mem::replace(&mut self.value, value);
        if value > before {
            self.handle.increment(value - before);
        } else if value < before {
            self.handle.decrement(before - value);
        }
    }
}

impl<T> Drop for Gauges<T> {
    fn drop(&mut self) {
        for gauge in &mut self.0 {
            gauge.set(0);
        }
    }
}

/// Tells the nodes of one process apart.
pub(super) fn label(node: BrokerId) -> Label {
    Label::new("node", node.to_string())
}
