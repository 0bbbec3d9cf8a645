//! Kafka's recordings against the cores in the simulator. This needs no JVM.

use anyhow::{Context, Result};
use simulator::World;

use super::compare::Tally;
use super::recording::{Recording, Turn};
use super::rules::{RULES, Rule};
use super::view::{self, Row, View, join_ids};
use super::{BROKERS, CORNERS};

/// Kafka's brokers cannot be asked about their logs.
const AS_KAFKA: &str = "set unclean=false brake=0 records=false";
/// Virtual time. It outlasts a session, and so any election that is held back.
const SETTLE: &str = "wait 4500";

fn simulate(kafka: &Recording, settings: &str) -> Result<Recording> {
    let mut world = World::new(0);
    world.run_all([settings, &format!("start {}", join_ids(&BROKERS, " ")), SETTLE])?;
    world.take_transcript();
    let take = |Turn { step, refusal, .. }: &Turn| {
        world.run_all([step, SETTLE])?;
        let (reports, prefix) = (world.take_transcript(), format!("{step}: "));
        let reply = reports.iter().find_map(|line| line.strip_prefix(&prefix));
        // The core refuses in words. Which code stands for them is compared on real brokers.
        let refusal = reply
            .filter(|&reply| reply != "ok")
            .map(|words| refusal.clone().unwrap_or_else(|| words.to_owned()));
        Ok(Turn { step: step.clone(), refusal, view: look(&mut world).context(step.clone())? })
    };
    Ok(Recording { turns: kafka.turns.iter().map(take).collect::<Result<_>>()? })
}

fn look(world: &mut World) -> Result<View> {
    let summary = world.summary();
    let rows = summary.lines().filter(|line| line.contains(" replicas="));
    let mut view = rows.map(Row::parse).collect::<Result<View>>()?;
    let pending = summary.lines().filter_map(|line| line.strip_prefix("pending "));
    // That a broker has left in good order is no request: it stands until the broker is back.
    for path in pending.filter(|path| !path.starts_with("/regent/leaving/")) {
        world.run(&format!("get {path}"))?;
        let report = world.take_transcript().concat();
        view::add_request(&mut view, path, report.split_once(" holds ").context("no data")?.1)?;
    }
    Ok(view)
}

fn compare(tally: &mut Tally, name: &str, settings: &str) -> Result<()> {
    let kafka = Recording::load(name)?;
    let outcome = tally.compare(&kafka, &simulate(&kafka, settings)?, RULES);
    outcome.with_context(|| format!("in sequence {name}"))
}

#[test]
fn the_cores_decide_as_kafka_did() -> Result<()> {
    let mut tally = Tally::default();
    Recording::names()?.iter().try_for_each(|name| compare(&mut tally, name, AS_KAFKA))?;
    println!("{tally}: {:#?}", tally.explained);
    assert!(tally.steps >= 300, "{tally}");
    assert!(tally.set_aside * 5 < tally.equal, "too much goes uncompared: {tally}");
    Ok(())
}

#[test]
fn a_controller_that_decides_otherwise_is_caught() {
    for setting in ["unclean=true", "delete=false", "rebalance=1000"] {
        let outcome = compare(&mut Tally::default(), CORNERS, &format!("{AS_KAFKA} {setting}"));
        let error = format!("{:#}", outcome.expect_err(setting));
        assert!(error.contains("they differ at"), "{setting}: {error}");
    }
}

#[test]
fn a_wrong_outcome_is_caught_even_where_a_rule_applies() -> Result<()> {
    let faults: [fn(&mut Row); 5] = [
        |row| row.leader = Some(9),
        |row| row.isr.push(9),
        |row| row.replicas.push(9),
        |row| row.requested.push(9),
        |row| row.is_deleting ^= true,
    ];
    let kafka = Recording::load(CORNERS)?;
    let regent = simulate(&kafka, AS_KAFKA)?;
    for (index, turn) in regent.turns.iter().enumerate().skip(1) {
        let [theirs, ours] = [&kafka, &regent].map(|it| &it.turns[index - 1].view);
        let so_far = |it: &Recording| Recording { turns: it.turns[..=index].to_vec() };
        let (kafka, regent) = (so_far(&kafka), so_far(&regent));
        let is_new_difference = |(name, row): &(&String, &Row)| {
            theirs.get(*name) == ours.get(*name) && kafka.last_view().get(*name) != Some(row)
        };
        // Each partition that a rule has excused here, and one other.
        for (name, _) in turn.view.iter().filter(is_new_difference).chain(turn.view.iter().take(1))
        {
            for (number, fault) in faults.iter().enumerate() {
                let mut wrong = regent.clone();
                wrong.turns[index].view.entry(name.clone()).and_modify(fault);
                let is_caught = Tally::default().compare(&kafka, &wrong, RULES).is_err();
                let is_set_aside = theirs.get(name) != ours.get(name);
                assert!(is_caught != is_set_aside, "fault {number} in {name} at `{}`", turn.step);
            }
        }
    }
    Ok(())
}

#[test]
fn a_wrong_reply_is_caught() -> Result<()> {
    let kafka = Recording::load(CORNERS)?;
    for verb in ["create", "grow", "config", "delete", "move", "cancel", "elect"] {
        let mut wrong = kafka.clone();
        let turn = wrong.turns.iter_mut().find(|turn| turn.step.starts_with(verb)).context(verb)?;
        turn.refusal = Some("POLICY_VIOLATION".to_owned());
        assert!(Tally::default().compare(&kafka, &wrong, RULES).is_err(), "{verb}");
    }
    Ok(())
}

#[test]
fn every_rule_is_needed_and_documented() -> Result<()> {
    let page = include_str!("../../../docs/kafka.md");
    let mut tally = Tally::default();
    compare(&mut tally, CORNERS, AS_KAFKA)?;
    for Rule { name, .. } in RULES {
        assert!(tally.explained.contains_key(name), "nothing meets the rule `{name}`");
        assert!(page.contains(&format!("| {name} |")), "the page lacks `{name}`");
    }
    Ok(())
}
