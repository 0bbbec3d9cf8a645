//! The project's targets, each judged on every figure that it concerns: on its median, unless the
//! target says "every run".

use crate::figures::{Label, Measure, Peer, Results, Scenario, Setup, Size, Store};
use crate::plan::{DUTIES, SMALL, WIDEST};
use crate::report::table::line;
use crate::report::words;

const NEAR_THE_FLOOR: f64 = 1.5;
const LARGE: Size = Size::new(100_000, 10);
const MILLION: Size = Size::new(1_000_000, 10);

struct Target {
    text: &'static str,
    /// Gives a verdict if the target concerns this figure, and what it is held against is there.
    judge: fn(&Results, Label) -> Option<Score>,
}

#[derive(Debug, PartialEq, Eq)]
struct Score {
    is_met: bool,
    figure: String,
}

const TARGETS: [Target; 27] = [
    Target { text: "`kill -9` until led again, small cluster: under 50 ms", judge: quick_kill },
    Target { text: "The same: 100 times sooner than both Kafkas", judge: sooner_than_kafkas },
    Target { text: "Warm failover at 1,000,000: at most twice that at 10,000", judge: flat_warmth },
    Target { text: "Reaction within 1.5 times the floor", judge: near_the_floor },
    Target { text: "Reaction 10 times Helix's speed, or at the floor", judge: against_helix },
    Target {
        text: "A crash at 1,000,000, until led again: 5 times sooner than 0.1.0",
        judge: led_sooner,
    },
    Target {
        text: "The same until all is applied, and the return: 4 times",
        judge: applied_sooner,
    },
    Target { text: "A crash at 100,000, until all is applied: 3 times", judge: crash_sooner },
    Target { text: "Mass reassignment at 100,000: 4 times", judge: moved_sooner },
    Target { text: "Cold failover with 1,000 brokers: 5 times", judge: wide_sooner },
    Target { text: "A crash in a small cluster: no slower than 0.1.0", judge: small_no_slower },
    Target {
        text: "The controller's process at 1,000,000: under 450 bytes a partition",
        judge: small_memory,
    },
    Target { text: "A drain of 40,000 grows the store by under 100 MB", judge: small_drain },
    Target {
        text: "Creating and deleting 10,000: other writes pause under 500 ms",
        judge: quiet_churn,
    },
    Target {
        text: "Ten times the size: at most 12 times the time, memory and bytes",
        judge: linear,
    },
    Target { text: "A crash during a move: first new leader within 100 ms", judge: quick_in_move },
    Target {
        text: "A frozen broker: writes pause under 750 ms, in every run",
        judge: quick_freeze,
    },
    Target {
        text: "The same: 10 times sooner than KRaft has new leaders",
        judge: freeze_against_kraft,
    },
    Target {
        text: "A frozen controller that also leads: under 1 s, in every run",
        judge: quick_deposal,
    },
    Target { text: "A hung disk: under 10 s, in every run", judge: quick_disk },
    Target {
        text: "Without the store: no failed write, and no pause of 1 s",
        judge: outlasts_store,
    },
    Target { text: "No false alarm, in every run", judge: no_false_alarm },
    Target {
        text: "A node that hangs and recovers: one handover, in every run",
        judge: one_handover,
    },
    Target { text: "An idle node: under 1% of a core", judge: cheap_idling },
    Target {
        text: "PostgreSQL, a kill at 1,000 until led again: twice etcd's time",
        judge: small_near_etcd,
    },
    Target { text: "The same at 100,000: 1.5 times", judge: large_near_etcd },
    Target {
        text: "An idle cluster of three: under 10 statements a second",
        judge: few_statements,
    },
];

/// A row for each target and figure.
pub(crate) fn markdown(results: &Results) -> String {
    let mut text = line(["Target", "Case", "Figure", "Verdict"]) + "|---|---|---|---|\n";
    for target in &TARGETS {
        let mut title = Some(target.text);
        for (label, Score { is_met, figure }) in target.verdicts(results) {
            let (who, size) = (words::contender(label.setup), words::size(label.setup.size));
            let case = format!("{who}, {size}: {}", label.scenario);
            let verdict = if is_met { "met" } else { "**missed**" };
            text += &line([title.take().unwrap_or_default(), &case, &figure, verdict]);
        }
        text.extend(title.map(|title| line([title, "", "", "not measured"])));
    }
    text
}

/// A target counts as met only if it is in every case.
pub(crate) fn summary(results: &Results) -> String {
    let is_met = |target: &Target| {
        target.verdicts(results).map(|(_, verdict)| verdict.is_met).reduce(|all, one| all && one)
    };
    let count = |outcome| TARGETS.iter().filter(|target| is_met(target) == outcome).count();
    let [met, missed, open] = [Some(true), Some(false), None].map(count);
    format!("{met} targets met, {missed} missed, {open} not measured")
}

impl Target {
    fn verdicts<'a>(&'a self, results: &'a Results) -> impl Iterator<Item = (Label, Score)> + 'a {
        results.labels().filter_map(|label| Some((label, (self.judge)(results, label)?)))
    }
}

fn is_small_kill(label: Label) -> bool {
    (label.setup.peer, label.measure) == (Peer::Regent, Measure::Led)
        && label.setup.size.is_all_in_one()
        && matches!(label.scenario, Scenario::BrokerCrash | Scenario::ColdFailover)
}

/// Cold failover, broker loss and controlled shutdown.
fn is_main_reaction(label: Label) -> bool {
    use Scenario::{BrokerCrash, ColdFailover, ControlledShutdown, SilentDeath};
    (label.setup.peer, label.measure) == (Peer::Regent, Measure::Reaction)
        && !label.setup.size.is_all_in_one()
        && matches!(label.scenario, BrokerCrash | SilentDeath | ControlledShutdown | ColdFailover)
}

fn under(results: &Results, label: Label, limit: f64) -> Option<Score> {
    Some(score_under(results.median(label)?, label.measure, limit))
}

/// As [`under`], for the worst run.
fn always_under(results: &Results, label: Label, limit: f64) -> Option<Score> {
    Some(score_under(results.spread(label)?.most, label.measure, limit))
}

fn score_under(value: f64, measure: Measure, limit: f64) -> Score {
    Score { is_met: value < limit, figure: words::amount(value, measure) }
}

/// How many times `below` goes into `above`, and that in words.
fn ratio(results: &Results, above: Label, below: Label) -> Option<(f64, String)> {
    let (more, less) = (results.median(above)?, results.median(below)?);
    let (ratio, divisor) = (more / less, words::amount(less, below.measure));
    Some((ratio, format!("{} / {divisor} = {}", words::number(more), words::ratio(ratio))))
}

fn at_most(results: &Results, above: Label, below: Label, limit: f64) -> Option<Score> {
    ratio(results, above, below).map(|(ratio, figure)| Score { is_met: ratio <= limit, figure })
}

fn quick_kill(results: &Results, label: Label) -> Option<Score> {
    under(results, label, 50.0).filter(|_| is_small_kill(label))
}

fn sooner_than_kafkas(results: &Results, label: Label) -> Option<Score> {
    let (old, old_text) = ratio(results, label.of(Peer::Kafka), label)?;
    let (new, new_text) = ratio(results, label.of(Peer::Kraft), label)?;
    let figure = format!("Kafka 3.9: {old_text}; KRaft: {new_text}");
    is_small_kill(label).then_some(Score { is_met: old.min(new) >= 100.0, figure })
}

fn flat_warmth(results: &Results, label: Label) -> Option<Score> {
    let case = (label.scenario, label.measure, label.setup.size.partitions);
    at_most(results, label, label.at(10_000), 2.0)
        .filter(|_| case == (Scenario::WarmFailover, Measure::Applied, 1_000_000))
}

fn near_the_floor(results: &Results, label: Label) -> Option<Score> {
    at_most(results, label, label.of(Peer::Floor), NEAR_THE_FLOOR)
        .filter(|_| is_main_reaction(label))
}

fn against_helix(results: &Results, label: Label) -> Option<Score> {
    let (lead, mut figure) = ratio(results, label.of(Peer::Helix), label)?;
    let floor = at_most(results, label, label.of(Peer::Floor), NEAR_THE_FLOOR);
    figure.extend(floor.as_ref().map(|floor| format!("; to the floor, {}", floor.figure)));
    let is_met = lead >= 10.0 || floor.is_some_and(|floor| floor.is_met);
    (is_main_reaction(label) && label.setup.store == Store::Zookeeper)
        .then_some(Score { is_met, figure })
}

/// Judges one figure of today's, at one size, against the released commit's.
fn sooner(
    results: &Results,
    label: Label,
    case: (Scenario, Measure, Size),
    times: f64,
) -> Option<Score> {
    let (lead, figure) = ratio(results, label.of(Peer::Released), label)?;
    (label.setup.peer == Peer::Regent && (label.scenario, label.measure, label.setup.size) == case)
        .then_some(Score { is_met: lead >= times, figure })
}

fn led_sooner(results: &Results, label: Label) -> Option<Score> {
    sooner(results, label, (Scenario::BrokerCrash, Measure::Led, MILLION), 5.0)
}

fn applied_sooner(results: &Results, label: Label) -> Option<Score> {
    let of = |scenario| sooner(results, label, (scenario, Measure::Applied, MILLION), 4.0);
    of(Scenario::BrokerCrash).or_else(|| of(Scenario::BrokerReturn))
}

fn crash_sooner(results: &Results, label: Label) -> Option<Score> {
    sooner(results, label, (Scenario::BrokerCrash, Measure::Applied, LARGE), 3.0)
}

fn moved_sooner(results: &Results, label: Label) -> Option<Score> {
    sooner(results, label, (Scenario::Reassignment, Measure::Applied, LARGE), 4.0)
}

fn wide_sooner(results: &Results, label: Label) -> Option<Score> {
    sooner(results, label, (Scenario::ColdFailover, Measure::Applied, WIDEST), 5.0)
}

fn small_no_slower(results: &Results, label: Label) -> Option<Score> {
    sooner(results, label, (Scenario::BrokerCrash, Measure::Led, SMALL), 1.0)
}

/// In a smaller cluster a process's fixed costs hide those of its partitions.
fn small_memory(results: &Results, label: Label) -> Option<Score> {
    let case = (label.setup.peer, label.measure, label.setup.size);
    under(results, label, 450.0).filter(|_| case == (Peer::Regent, Measure::Resident, MILLION))
}

fn small_drain(results: &Results, label: Label) -> Option<Score> {
    let case = (label.scenario, label.measure, label.setup.size.partitions);
    under(results, label, 100.0).filter(|_| case == (Scenario::Drain, Measure::StoreBytes, 40_000))
}

fn quiet_churn(results: &Results, label: Label) -> Option<Score> {
    pause_under(results, label, Scenario::Churn, 500.0)
        .filter(|_| label.setup.size.partitions == 10_000)
}

fn linear(results: &Results, label: Label) -> Option<Score> {
    const LIMIT: f64 = 12.0;
    let tenth = label.at(label.setup.size.partitions / 10);
    let is_bulk = label.scenario == Scenario::Churn || DUTIES.contains(&label.scenario);
    let (kind, factor) = match label.measure {
        _ if label.setup.peer != Peer::Regent => return None,
        Measure::Reaction => ("time", 1.0),
        Measure::Applied if is_bulk => ("time", 1.0),
        Measure::StoreBytes => ("the store", 1.0),
        Measure::DiskBytes => ("the disk", 1.0),
        Measure::PeakResident => ("the process", 1.0),
        // These two are bytes a partition.
        Measure::Resident => ("the process", 10.0),
        Measure::Heap => ("the core", 10.0),
        _ => return None,
    };
    let growth = factor * ratio(results, label, tenth)?.0;
    Some(Score { is_met: growth <= LIMIT, figure: format!("{kind}: {}", words::ratio(growth)) })
}

fn quick_in_move(results: &Results, label: Label) -> Option<Score> {
    under(results, label, 100.0).filter(|_| {
        (label.scenario, label.measure) == (Scenario::CrashDuringMove, Measure::FirstLed)
    })
}

fn pause_under(results: &Results, label: Label, scenario: Scenario, limit: f64) -> Option<Score> {
    always_under(results, label, limit)
        .filter(|_| (label.scenario, label.measure) == (scenario, Measure::Pause))
}

fn quick_freeze(results: &Results, label: Label) -> Option<Score> {
    pause_under(results, label, Scenario::FrozenBroker, 750.0)
}

/// KRaft's brokers get no writes here. They could commit none before they have new leaders.
fn freeze_against_kraft(results: &Results, label: Label) -> Option<Score> {
    let kraft = Label { measure: Measure::Led, ..label.of(Peer::Kraft) };
    let (lead, figure) = ratio(results, kraft, label)?;
    ((label.scenario, label.measure) == (Scenario::FrozenBroker, Measure::Pause))
        .then_some(Score { is_met: lead > 10.0, figure })
}

fn quick_deposal(results: &Results, label: Label) -> Option<Score> {
    pause_under(results, label, Scenario::FrozenController, 1000.0)
}

fn quick_disk(results: &Results, label: Label) -> Option<Score> {
    pause_under(results, label, Scenario::HungDisk, 10_000.0)
}

fn outlasts_store(results: &Results, label: Label) -> Option<Score> {
    let pause = pause_under(results, label, Scenario::StoreOutage, 1000.0)?;
    let failed = always_under(results, Label { measure: Measure::FailedWrites, ..label }, 1.0)?;
    let figure = format!("{}; {}", failed.figure, pause.figure);
    Some(Score { is_met: pause.is_met && failed.is_met, figure })
}

fn no_false_alarm(results: &Results, label: Label) -> Option<Score> {
    always_under(results, label, 1.0).filter(|_| label.measure == Measure::FalseAlarms)
}

fn one_handover(results: &Results, label: Label) -> Option<Score> {
    always_under(results, label, 2.0).filter(|_| {
        label.measure == Measure::Handovers
            && matches!(label.scenario, Scenario::FrozenBroker | Scenario::FrozenController)
    })
}

fn cheap_idling(results: &Results, label: Label) -> Option<Score> {
    under(results, label, 1.0).filter(|_| label.measure == Measure::Cpu)
}

/// Judges the kill of a broker on PostgreSQL against the same on etcd. In an all-in-one cluster
/// the controller is a broker too.
fn near_etcd(results: &Results, label: Label, size: Size, limit: f64) -> Option<Score> {
    let on_etcd = Label { setup: Setup { store: Store::Etcd, ..label.setup }, ..label };
    let is_kill = is_small_kill(label)
        || (label.scenario, label.measure) == (Scenario::BrokerCrash, Measure::Led);
    let setup = Setup { size, peer: Peer::Regent, store: Store::Postgres };
    at_most(results, label, on_etcd, limit).filter(|_| is_kill && label.setup == setup)
}

fn small_near_etcd(results: &Results, label: Label) -> Option<Score> {
    near_etcd(results, label, SMALL, 2.0)
}

fn large_near_etcd(results: &Results, label: Label) -> Option<Score> {
    near_etcd(results, label, LARGE, 1.5)
}

fn few_statements(results: &Results, label: Label) -> Option<Score> {
    under(results, label, 10.0)
        .filter(|_| label.measure == Measure::Statements && label.setup.size.is_all_in_one())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::figures::tests::{label, results};

    fn is_met(judge: fn(&Results, Label) -> Option<Score>, runs: &[(Label, f64)]) -> Option<bool> {
        judge(&results(runs), runs[0].0).map(|verdict| verdict.is_met)
    }

    #[test]
    fn a_kill_must_beat_the_quicker_kafka() {
        let regent = label(Scenario::BrokerCrash, "1000x3", Measure::Led);
        let (kafka, kraft) = ((regent.of(Peer::Kafka), 18e3), (regent.of(Peer::Kraft), 9e3));
        assert_eq!(is_met(sooner_than_kafkas, &[(regent, 90.0), kafka, kraft]), Some(true));
        assert_eq!(is_met(sooner_than_kafkas, &[(regent, 91.0), kafka, kraft]), Some(false));
        assert_eq!(is_met(sooner_than_kafkas, &[(regent, 9.0), kafka]), None);
    }

    #[test]
    fn being_at_the_floor_excuses_a_small_lead() {
        let ours = label(Scenario::SilentDeath, "4000x4", Measure::Reaction);
        let ours = ours.of(Peer::Helix).of(Peer::Regent);
        let (helix, floor) = ((ours.of(Peer::Helix), 200.0), ours.of(Peer::Floor));
        assert_eq!(is_met(against_helix, &[(ours, 20.0), helix]), Some(true));
        assert_eq!(is_met(against_helix, &[(ours, 90.0), helix, (floor, 60.0)]), Some(true));
        assert_eq!(is_met(against_helix, &[(ours, 90.0), helix, (floor, 59.0)]), Some(false));
    }

    #[test]
    fn a_lead_over_the_released_commit_needs_both_figures_at_that_size() {
        let today = label(Scenario::BrokerCrash, "1000000x10", Measure::Led);
        let released = (today.of(Peer::Released), 5000.0);
        assert_eq!(is_met(led_sooner, &[(today, 1000.0), released]), Some(true));
        assert_eq!(is_met(led_sooner, &[(today, 1001.0), released]), Some(false));
        assert_eq!(is_met(led_sooner, &[(today, 1.0)]), None);
        assert_eq!(is_met(led_sooner, &[(today.at(10), 1.0), (released.0.at(10), 9.0)]), None);
    }

    #[test]
    fn postgres_is_held_against_etcd_at_the_same_size() {
        let etcd = label(Scenario::BrokerCrash, "100000x10", Measure::Led);
        let postgres = Label { setup: Setup { store: Store::Postgres, ..etcd.setup }, ..etcd };
        assert_eq!(is_met(large_near_etcd, &[(postgres, 150.0), (etcd, 100.0)]), Some(true));
        assert_eq!(is_met(large_near_etcd, &[(postgres, 151.0), (etcd, 100.0)]), Some(false));
        assert_eq!(is_met(large_near_etcd, &[(etcd, 100.0)]), None);
        assert_eq!(is_met(small_near_etcd, &[(postgres, 1.0), (etcd, 100.0)]), None);
    }

    #[test]
    fn memory_grows_by_its_whole_and_not_by_the_partition() {
        let large = label(Scenario::Memory, "100000x10", Measure::Heap);
        assert_eq!(is_met(linear, &[(large, 119.0), (large.at(10_000), 100.0)]), Some(true));
        assert_eq!(is_met(linear, &[(large, 121.0), (large.at(10_000), 100.0)]), Some(false));
    }

    #[test]
    fn one_slow_run_or_one_failed_write_misses_a_target_for_pauses() {
        let freeze = label(Scenario::FrozenBroker, "12x3", Measure::Pause);
        let runs = [(freeze, 600.0), (freeze, 600.0), (freeze, 750.0)];
        assert_eq!(is_met(quick_freeze, &runs[..2]), Some(true));
        assert_eq!(is_met(quick_freeze, &runs), Some(false));

        let outage = Label { scenario: Scenario::StoreOutage, ..freeze };
        let failed = Label { measure: Measure::FailedWrites, ..outage };
        assert_eq!(is_met(outlasts_store, &[(outage, 50.0), (failed, 0.0)]), Some(true));
        assert_eq!(is_met(outlasts_store, &[(outage, 50.0), (failed, 1.0)]), Some(false));
    }

    #[test]
    fn one_missed_case_misses_the_target() {
        let broker = label(Scenario::BrokerCrash, "1000x3", Measure::Led);
        let controller = Label { scenario: Scenario::ColdFailover, ..broker };
        let results = results(&[(broker, 49.0), (controller, 50.0)]);
        assert_eq!(summary(&results), "0 targets met, 1 missed, 26 not measured");
        let text = markdown(&results);
        assert!(text.contains("broker crash | 49 ms | met |"), "{text}");
        assert!(text.contains("controller crash, cold | 50 ms | **missed** |"), "{text}");
    }
}
