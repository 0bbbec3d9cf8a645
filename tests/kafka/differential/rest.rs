//! The signs that a cluster is at rest. They say only that no work is left, never who should
//! lead.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use integration_tests::{Id, Metadata, NOBODY, Tree, same, sorted};

use super::UNCLEAN;
use super::stage::Controller;
use super::view::{Row, View, partition, topic_of};

pub(super) fn check_store(
    tree: &Tree,
    view: &View,
    running: &BTreeSet<Id>,
    controller: Controller,
) -> Result<()> {
    ensure!(tree.nodes().iter().eq(running), "brokers {:?} are registered", tree.nodes());
    for (name, row) in view {
        let topic = topic_of(name);
        let mut rows = view.iter().filter(|(name, _)| topic_of(name) == topic).map(|(_, row)| row);
        if !row.is_deleting {
            let settings = tree.json(&format!("/config/topics/{topic}"))?;
            check_row(row, running, settings["config"][UNCLEAN] == "true")
                .with_context(|| format!("{name} has {row}"))?;
        } else if controller == Controller::Kafka && rows.clone().any(Row::is_moving) {
            // Kafka ends the moves first, but elects no leader for them.
            let leader = tree.state(partition(name)?).map_or(NOBODY, |state| state.leader);
            let can_end = row.target().chain([leader]).all(|id| running.contains(&id));
            ensure!(!row.is_moving() || !can_end, "the move of {name} can end");
        } else {
            let waits = rows.any(|row| row.replicas.iter().any(|id| !running.contains(id)));
            ensure!(waits, "{topic} can be deleted");
        }
    }
    Ok(())
}

fn check_row(row: &Row, running: &BTreeSet<Id>, allows_unclean: bool) -> Result<()> {
    let is_live = |id: &Id| running.contains(id);
    if row.is_led() {
        let live: Vec<_> = row.replicas.iter().copied().filter(is_live).collect();
        ensure!(row.isr == sorted(&live), "its ISR is not its live replicas");
        ensure!(!row.is_moving() || !row.target().all(|id| is_live(&id)), "its move can end");
    } else {
        // Kafka can leave an ISR that names no replica. While that broker lives, it elects nobody.
        let takes_any = allows_unclean && !row.isr.iter().any(is_live) || row.leader.is_none();
        let mut candidates = row.origin().filter(|id| takes_any || row.isr.contains(id));
        ensure!(!candidates.any(|id| is_live(&id)), "it can have a leader");
    }
    Ok(())
}

/// A broker takes its orders in turn, so one whose metadata is right has had them.
pub(super) fn check_metadata(tree: &Tree, view: &View, metadata: &Metadata) -> Result<()> {
    let controller = tree.controller()?;
    same(&metadata.controller, &controller)?;
    let listed: BTreeSet<_> = tree.nodes().into_iter().chain([controller]).collect();
    ensure!(metadata.nodes.iter().eq(&listed), "it lists the brokers {:?}", metadata.nodes);
    for (name, row) in view {
        let Some(leader) = row.leader else { continue };
        let told = metadata.roles(partition(name)?)?;
        same(
            &(told.leader, &sorted(&told.isr), &told.replicas),
            &(leader, &row.isr, &row.replicas),
        )
        .with_context(|| format!("for {name}"))?;
    }
    Ok(())
}
