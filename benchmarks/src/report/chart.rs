//! The chart: a dot for each median and a line for its spread, on a logarithmic axis.

use crate::figures::{Label, Measure, Peer, Results, Scenario, Spread, Store};
use crate::report::words;

const WIDTH: f64 = 860.0;
const AXIS_START: f64 = 290.0;
/// From a millisecond to a hundred seconds.
const TICKS: [&str; 6] = ["1 ms", "10 ms", "100 ms", "1 s", "10 s", "100 s"];
const DECADE: f64 = 100.0;
const ROW: f64 = 18.0;
const TOP: f64 = 52.0;

/// Where a time lies on the axis.
fn position(millis: f64) -> f64 {
    AXIS_START + DECADE * millis.clamp(1.0, 1e5).log10()
}

/// The heading under which a figure is drawn, if it is.
fn panel(results: &Results, label: Label) -> Option<(u8, String)> {
    use Scenario::{
        BrokerCrash, ColdFailover, ControlledShutdown, FrozenBroker, FrozenController, SilentDeath,
        WarmFailover,
    };
    let Label { scenario, setup, measure } = label;
    let has_rivals = [Peer::Kafka, Peer::Kraft, Peer::Helix]
        .iter()
        .any(|&peer| results.spread(label.of(peer)).is_some());
    let size = words::size(setup.size);
    match (scenario, measure, setup.size.is_all_in_one()) {
        (BrokerCrash | ColdFailover, Measure::Led, true) => {
            Some((0, format!("Until led again, default timeouts, {size}: {scenario}")))
        }
        (FrozenBroker | FrozenController, Measure::Pause | Measure::Led, true) => {
            Some((0, format!("Until writes go on (KRaft: until led again), {size}: {scenario}")))
        }
        (SilentDeath | ControlledShutdown | ColdFailover, Measure::Reaction, false)
            if has_rivals && setup.store != Store::Etcd =>
        {
            Some((1, format!("Reaction, {size}: {scenario}")))
        }
        (BrokerCrash | ColdFailover | WarmFailover, Measure::Reaction, false)
            if setup.size.partitions >= 1_000_000 =>
        {
            Some((2, format!("Reaction, {size}: {scenario}")))
        }
        _ => None,
    }
}

pub(crate) fn svg(results: &Results) -> String {
    let drawn = |label| Some((panel(results, label)?, label, results.spread(label)?));
    let mut rows: Vec<_> = results.labels().filter_map(drawn).collect();
    rows.sort_by_key(|(panel, label, _)| (panel.clone(), label.setup.store, label.setup.peer));

    let (mut marks, mut y) = (Vec::new(), TOP);
    for rows in rows.chunk_by(|a, b| a.0 == b.0) {
        y += 1.5 * ROW;
        marks.push(format!(r#"<text x="12" y="{y}" font-weight="bold">{}</text>"#, rows[0].0.1));
        for &(_, label, spread) in rows {
            y += ROW;
            marks.push(row(label, spread, y));
        }
    }
    let height = y + ROW;
    let grid = TICKS.iter().zip(0..).map(|(name, power)| {
        let x = position(10_f64.powi(power));
        format!(
            r##"<path d="M{x} {TOP}V{height}" stroke="#e4e4e4"/><text x="{x}" y="{}" text-anchor="middle" fill="#555">{name}</text>"##,
            TOP - 6.0
        )
    });
    let body: Vec<_> = grid.chain(marks).collect();
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="#222">
<title>Failover times of Regent, its peers and the bare store</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="20">Median and range of the runs, on a logarithmic scale; left is quicker. Sizes are partitions × brokers.</text>
{}
</svg>
"##,
        body.join("\n")
    )
}

fn row(label: Label, spread: Spread, y: f64) -> String {
    let colour = match label.setup.peer {
        Peer::Regent | Peer::Takeover => "#0b62c4",
        Peer::Released => "#7fb0e3",
        Peer::Floor => "#8a8a8a",
        Peer::Kafka | Peer::Kraft | Peer::Helix => "#c85200",
    };
    let [least, median, most] = [spread.least, spread.median, spread.most].map(position);
    let (name, time) = (words::contender(label.setup), words::amount(spread.median, label.measure));
    let (middle, beside) = (y - 4.0, most + 9.0);
    format!(
        r#"<text x="28" y="{y}">{name}</text><path d="M{least:.1} {middle}H{most:.1}" stroke="{colour}" stroke-width="2"/><circle cx="{median:.1}" cy="{middle}" r="4" fill="{colour}"/><text x="{beside:.1}" y="{y}">{time}</text>"#
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::figures::tests::{label, results};

    #[test]
    fn a_hundred_times_as_long_lies_two_decades_further() {
        let regent = label(Scenario::BrokerCrash, "1000x3", Measure::Led);
        let left_out = Label { measure: Measure::Detection, ..regent };
        let chart =
            svg(&results(&[(regent, 100.0), (regent.of(Peer::Kraft), 1e4), (left_out, 1.0)]));
        let dots: Vec<_> = chart.split("cx=\"").skip(1).map(|rest| &rest[..5]).collect();
        assert_eq!(dots, ["490.0", "690.0"]);
        assert!(chart.contains(">Kafka 4, KRaft<") && chart.contains(">10,000 ms<"), "{chart}");
    }
}
