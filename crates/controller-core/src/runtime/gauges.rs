use metrics::{Gauge, Label};
use replica_fsm::BrokerId;

/// A gauge's name, its help text, and how it is read from a `T`.
pub type GaugeRow<T> = (&'static str, &'static str, fn(&T) -> usize);

/// One node's gauges, all read from a value of type `T`. Dropping them takes them back to zero.
///
/// They only ever add to the recorder's values and subtract from them. So a node that starts while
/// its namesake in the same process is still stopping is not overwritten.
#[derive(Debug)]
pub struct Gauges<T>(Vec<Dial<T>>);

#[derive(Debug)]
struct Dial<T> {
    gauge: Gauge,
    read: fn(&T) -> usize,
    shown: u32,
}

impl<T> Gauges<T> {
    /// Registers them with the present recorder, at zero.
    pub fn new(node: BrokerId, rows: &[GaugeRow<T>]) -> Self {
        let dial = |&(name, help, read): &GaugeRow<T>| {
            metrics::describe_gauge!(name, help);
            Dial { gauge: metrics::gauge!(name, vec![label(node)]), read, shown: 0 }
        };
        Self(rows.iter().map(dial).collect())
    }

    /// Brings them up to date.
    pub fn show(&mut self, values: &T) {
        for dial in &mut self.0 {
            dial.turn_to(u32::try_from((dial.read)(values)).unwrap_or(u32::MAX));
        }
    }
}

impl<T> Dial<T> {
    fn turn_to(&mut self, value: u32) {
        let before = std::mem::replace(&mut self.shown, value);
        if value > before {
            self.gauge.increment(value - before);
        } else if value < before {
            self.gauge.decrement(before - value);
        }
    }
}

impl<T> Drop for Gauges<T> {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|dial| dial.turn_to(0));
    }
}

/// Tells the nodes of one process apart.
pub(super) fn label(node: BrokerId) -> Label {
    Label::new("node", node.to_string())
}
