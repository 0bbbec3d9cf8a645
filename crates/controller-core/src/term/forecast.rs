//! Compares the copy, once the failure has been played, with what was before.

use std::collections::{BTreeMap, BTreeSet};

use controller_proto::inspect::{Consequence, Fate, Forecast, Impact};
use controller_proto::words::{all_of, any_of, commas, counted, or_none, series};
use replica_fsm::{BrokerId, ControllerEpoch, LeaderAndIsr, UncleanElection};

use crate::catalog::keys::PartitionKey;
use crate::context::Context;

/// A partition that the failure touches: how it stood before, and what it had to wait for.
pub(super) struct Touched {
    pub(super) leader: Option<BrokerId>,
    pub(super) was_under_min_isr: bool,
    pub(super) last_unclean: Option<UncleanElection>,
    pub(super) after_hold: bool,
    pub(super) contenders: Vec<BrokerId>,
}

pub(super) fn forecast(
    cx: &Context,
    controller_epoch: ControllerEpoch,
    failed: &BTreeSet<BrokerId>,
    has_braked: bool,
    touched: BTreeMap<PartitionKey, Touched>,
) -> Forecast {
    let partitions = cx.catalog().staying().map(|(_, topic)| topic.partitions.len()).sum();
    let mut impact = Impact { partitions, touched: touched.len(), ..Impact::default() };
    let mut hit = Vec::new();
    for (key, before) in touched {
        let Some((topic, partition)) = cx.catalog().get(key) else { continue };
        let is_short = cx.is_under_min_isr(topic, partition) && !before.was_under_min_isr;
        let last_unclean = partition.state().and_then(|state| state.last_unclean);
        let fate = match partition.leader() {
            None => before.leader.map(|_| Fate::Offline),
            _ if last_unclean != before.last_unclean => Some(Fate::Unclean),
            leader => (leader != before.leader).then_some(Fate::Moved),
        };
        impact.unclean += usize::from(fate == Some(Fate::Unclean));
        impact.offline += usize::from(fate == Some(Fate::Offline));
        impact.moved += usize::from(fate == Some(Fate::Moved));
        impact.already_offline += usize::from(partition.leader().or(before.leader).is_none());
        impact.under_min_isr += usize::from(is_short);
        let gravest = fate.into_iter().chain(is_short.then_some(Fate::UnderMinIsr)).min();
        if let Some(fate) = gravest {
            hit.push((fate, &topic.name, key, before, is_short));
        }
    }
    hit.sort_unstable_by_key(|&(fate, name, key, ..)| (fate, name, key));
    let listed =
        hit.chunk_by(|a, b| a.0 == b.0).flat_map(|alike| alike.iter().take(Forecast::MOST_LISTED));
    let partitions: Vec<_> = listed
        .filter_map(|&(fate, _, key, ref before, is_short)| {
            describe(cx, key, fate, before, is_short)
        })
        .collect();
    let failed: Vec<_> = failed.iter().copied().collect();
    let controller_fails = failed.contains(&cx.env.id);
    Forecast {
        controller: cx.env.id,
        controller_epoch,
        controller_fails,
        text: headline(&failed, &impact),
        notes: notes(cx, &impact, controller_fails, has_braked),
        failed,
        toll: impact,
        unlisted: hit.len() - partitions.len(),
        partitions,
    }
}

fn describe(
    cx: &Context,
    key: PartitionKey,
    fate: Fate,
    before: &Touched,
    under_min_isr: bool,
) -> Option<Consequence> {
    let (topic, partition) = cx.catalog().get(key)?;
    let is_open = before.contenders.len() > 1 && fate == Fate::Unclean;
    let state = partition.state().filter(|state| state.leader.is_some() && !is_open);
    let mut it = Consequence {
        partition: topic.name_of(key),
        fate,
        text: String::new(),
        former_leader: before.leader,
        leader: state.and_then(|state| state.leader),
        contenders: if is_open { before.contenders.clone() } else { Vec::new() },
        isr: state.map(LeaderAndIsr::isr_ids).unwrap_or_default().into_vec(),
        min_isr: cx.min_isr(topic, partition),
        under_min_isr,
        after_hold: before.after_hold && fate == Fate::Unclean,
    };
    it.text = match cx.elections.wait_of(key) {
        Some(wait) => format!("leader {} -> none: {wait}", or_none(before.leader)),
        None => words(&it),
    };
    Some(it)
}

fn notes(cx: &Context, impact: &Impact, controller_fails: bool, has_braked: bool) -> Vec<String> {
    let id = cx.env.id;
    let controller = controller_fails.then(|| match cx.brokers.nodes().len() {
        0 => format!("The controller, node {id}, fails too, and no node is left to take over."),
        _ => format!(
            "The controller, node {id}, fails too. No leader moves until another candidate \
                 has taken over."
        ),
    });
    let brake = has_braked.then(|| {
        "So many brokers put the brake on, which holds unclean elections and automatic moves \
             back for a while."
            .to_owned()
    });
    let offline = (impact.already_offline > 0)
        .then(|| format!("{} would stay offline.", counted(impact.already_offline, "partition")));
    let always = "This is how things would stand once the failed nodes' sessions have ended, \
                      before any follower catches up. Nothing has been changed.";
    [controller, brake, offline, Some(always.to_owned())].into_iter().flatten().collect()
}

fn words(it: &Consequence) -> String {
    let (former, leader) = (or_none(it.former_leader), or_none(it.leader));
    let mut parts = vec![match &it.contenders[..] {
        [] if former == leader => format!("leader {leader} stays, ISR {}", commas(&it.isr)),
        [] => format!("leader {former} -> {leader}, ISR {}", commas(&it.isr)),
        some => format!("leader {former} -> {}, whichever reports the longest log", any_of(some)),
    }];
    if it.after_hold {
        parts.push("offline until a hold has run out".to_owned());
    }
    if it.fate == Fate::Unclean {
        parts.push("committed records may be lost".to_owned());
    }
    if it.under_min_isr {
        parts.push(format!("it needs {} in sync to commit", it.min_isr));
    }
    parts.join("; ")
}

fn headline(failed: &[BrokerId], impact: &Impact) -> String {
    let counts = [
        (impact.unclean, "be elected uncleanly"),
        (impact.offline, "go offline"),
        (impact.under_min_isr, "fall under min.insync.replicas"),
        (impact.moved, "change leader cleanly"),
    ];
    let mut parts = Vec::new();
    for (count, fate) in counts.into_iter().filter(|&(count, _)| count > 0) {
        let count = if parts.is_empty() { counted(count, "partition") } else { count.to_string() };
        parts.push(format!("{count} would {fate}"));
    }
    let outcome = match &parts[..] {
        [] => "no leader would move, and no partition would stop committing".to_owned(),
        some => series(some, "and"),
    };
    format!("If {} failed, {outcome}.", all_of(failed))
}
