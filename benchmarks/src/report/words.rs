//! Numbers and names, as the tables and the chart spell them.

use crate::figures::{Measure, Peer, RUNS, Setup, Size, Spread, Store, Topics};

/// One decimal below ten, and otherwise none.
pub(crate) fn number(value: f64) -> String {
    if value < 9.95 {
        return format!("{value:.1}");
    }
    grouped(&format!("{value:.0}"))
}

/// With a decimal wherever a target's limit may lie.
pub(crate) fn ratio(value: f64) -> String {
    if value < 19.95 { format!("{value:.1}") } else { number(value) }
}

pub(crate) fn count(count: usize) -> String {
    grouped(&count.to_string())
}

fn grouped(digits: &str) -> String {
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub(crate) fn amount(value: f64, measure: Measure) -> String {
    let unit = match measure {
        Measure::FailedWrites => return format!("{value:.0} failed writes"),
        Measure::FalseAlarms => return format!("{value:.0} false alarms"),
        Measure::Handovers => return format!("{value:.0} handovers"),
        Measure::Cpu => return format!("{value:.2}% of a core"),
        Measure::Statements => "statements a second",
        Measure::Rate => "a second",
        Measure::Resident | Measure::Heap => "bytes",
        Measure::StoreBytes | Measure::DiskBytes | Measure::PeakResident => "MB",
        _ => "ms",
    };
    format!("{} {unit}", number(value))
}

/// The median, with the least and the most unless they read the same. Too few runs are owned up to.
pub(crate) fn spread(spread: Spread) -> String {
    let [least, median, most] = [spread.least, spread.median, spread.most].map(number);
    match spread.runs {
        _ if least == most => median,
        runs @ ..RUNS => format!("{median} ({least}–{most}, {runs} runs)"),
        _ => format!("{median} ({least}–{most})"),
    }
}

pub(crate) fn size(size: Size) -> String {
    let topics = match size.topics {
        Topics::Thousands => "",
        Topics::One => ", one topic",
        Topics::Tens => ", topics of ten",
    };
    format!("{} × {}{topics}", count(size.partitions), count(size.brokers))
}

pub(crate) fn contender(setup: Setup) -> String {
    let store = match setup.store {
        Store::Etcd => "etcd",
        Store::Zookeeper => "ZooKeeper",
        Store::Postgres => "PostgreSQL",
        Store::Raft => "KRaft",
    };
    match setup.peer {
        Peer::Regent => format!("Regent, {store}"),
        Peer::Released => format!("Regent 0.1.0, {store}"),
        Peer::Floor => format!("Floor, {store}"),
        Peer::Takeover => "Regent over Kafka 3.9".to_owned(),
        Peer::Kafka => "Kafka 3.9".to_owned(),
        Peer::Kraft => format!("Kafka 4, {store}"),
        Peer::Helix => "Helix".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_rounded_and_grouped() {
        let spelt = [0.04, 9.94, 9.96, 999.6, 1_234_567.0].map(number);
        assert_eq!(spelt, ["0.0", "9.9", "10", "1,000", "1,234,567"]);
    }
}
