//! Every figure, with peers in neighbouring rows.

use crate::figures::{Label, Measure, Peer, Results, Scenario};
use crate::plan::DUTIES;
use crate::report::words;

const TIMES: [(&str, Measure); 4] = [
    ("Detection, ms", Measure::Detection),
    ("Led again, ms", Measure::Led),
    ("All applied, ms", Measure::Applied),
    ("Reaction, ms", Measure::Reaction),
];
const RATES: [(&str, Measure); 1] = [("Changes a second", Measure::Rate)];
const BYTES: [(&str, Measure); 2] = [
    ("Process, resident bytes a partition", Measure::Resident),
    ("Core, heap bytes a partition", Measure::Heap),
];
const FIRST_AND_LAST: [(&str, Measure); 3] = [
    ("Detection, ms", Measure::Detection),
    ("First new leader, ms", Measure::FirstLed),
    ("Led again, ms", Measure::Led),
];
const COSTS: [(&str, Measure); 4] = [
    ("All applied, ms", Measure::Applied),
    ("Then until no delta is left, ms", Measure::CatchUp),
    ("Store's growth, MB", Measure::StoreBytes),
    ("Controller's peak, MB", Measure::PeakResident),
];
const UNDER_WRITES: [(&str, Measure); 7] = [
    ("Longest pause in writes, ms", Measure::Pause),
    ("Led again, ms", Measure::Led),
    ("All done, ms", Measure::Applied),
    ("A node's disk, MB", Measure::DiskBytes),
    ("Failed writes", Measure::FailedWrites),
    ("Handovers", Measure::Handovers),
    ("False alarms", Measure::FalseAlarms),
];
const IDLING: [(&str, Measure); 2] =
    [("A node's CPU, % of a core", Measure::Cpu), ("Statements a second", Measure::Statements)];

/// A table for each scenario.
pub(crate) fn markdown(results: &Results) -> String {
    let mut rows: Vec<_> = results.labels().filter(|it| it.setup.peer != Peer::Floor).collect();
    rows.dedup_by_key(|label| (label.scenario, label.setup));
    let tables: Vec<_> =
        rows.chunk_by(|a, b| a.scenario == b.scenario).map(|rows| table(results, rows)).collect();
    tables.join("\n")
}

fn table(results: &Results, rows: &[Label]) -> String {
    let scenario = rows[0].scenario;
    let (measures, floor): (&[_], _) = match scenario {
        Scenario::IsrChanges => (&RATES, ("Floor", Measure::Rate)),
        Scenario::Memory => (&BYTES, ("Floor", Measure::Heap)),
        Scenario::CrashDuringMove => (&FIRST_AND_LAST, ("Floor, ms", Measure::Reaction)),
        Scenario::Idle => (&IDLING, ("Floor", Measure::Cpu)),
        _ if DUTIES.contains(&scenario) => (&COSTS, ("Floor, ms", Measure::Reaction)),
        _ if scenario.needs_writes() => (&UNDER_WRITES, ("Floor, ms", Measure::Pause)),
        _ => (&TIMES, ("Floor, ms", Measure::Reaction)),
    };
    let column = |(title, measure), is_floor| {
        let cell = |&row: &Label| {
            let label = Label { measure, ..if is_floor { row.of(Peer::Floor) } else { row } };
            let has_floor = matches!(row.setup.peer, Peer::Regent | Peer::Released);
            results.spread(label).filter(|_| has_floor || !is_floor).map(words::spread)
        };
        let cells: Vec<_> = rows.iter().map(cell).collect();
        cells.iter().any(Option::is_some).then_some((title, cells))
    };
    let own = measures.iter().filter_map(|&measure| column(measure, false));
    let columns: Vec<(&str, _)> = own.chain(column(floor, true)).collect();

    let mut name = scenario.to_string();
    name[..1].make_ascii_uppercase();
    let titles = columns.iter().map(|(title, _)| *title);
    let mut text = line([&name, "Partitions × brokers"].into_iter().chain(titles));
    text.extend(["|---|", &"--:|".repeat(columns.len() + 1), "\n"]);
    for (at, row) in rows.iter().enumerate() {
        let (contender, size) = (words::contender(row.setup), words::size(row.setup.size));
        let cells = columns.iter().map(|(_, cells)| cells[at].as_deref().unwrap_or_default());
        text += &line([&*contender, &size].into_iter().chain(cells));
    }
    text
}

pub(super) fn line<'a>(cells: impl IntoIterator<Item = &'a str>) -> String {
    format!("| {} |\n", cells.into_iter().collect::<Vec<_>>().join(" | "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::figures::tests::{label, results};

    #[test]
    fn the_floor_stands_beside_regent_and_empty_columns_go() {
        let regent = label(Scenario::BrokerCrash, "10000x10", Measure::Reaction);
        let results = results(&[
            (regent, 30.0),
            (regent, 20.0),
            (regent, 70.0),
            (regent.of(Peer::Floor), 8.0),
            (regent.of(Peer::Helix), 1500.0),
        ]);
        assert_eq!(
            markdown(&results),
            "| Broker crash | Partitions × brokers | Reaction, ms | Floor, ms |\n\
             |---|--:|--:|--:|\n\
             | Regent, etcd | 10,000 × 10 | 30 (20–70, 3 runs) | 8.0 |\n\
             | Helix | 10,000 × 10 | 1,500 |  |\n"
        );
    }
}
