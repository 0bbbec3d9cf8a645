//! Compares the copy, once the failure has been played, with what was before.

use std::collections::{BTreeMap, BTreeSet};

use controller_proto::health::{Conditions, Liveness, PartitionCounts};
use controller_proto::inspect::{Consequence, Fate, Forecast, Impact, Outlook};
use controller_proto::words::{all_of, any_of, commas, counted, or_none, series};
use replica_fsm::{BrokerId, ControllerEpoch, LeaderAndIsr, UncleanElection};

use crate::catalog::keys::PartitionKey;
use crate::context::Context;
use crate::health_view::HealthView;

/// A failure that has been played.
pub(super) struct Played {
    pub(super) failed: Vec<BrokerId>,
    pub(super) candidates: Vec<BrokerId>,
    /// The nodes that hung or were suspected before it.
    pub(super) doubts: BTreeMap<BrokerId, Liveness>,
    pub(super) course: Course,
    pub(super) before: PartitionCounts,
    pub(super) touched: BTreeMap<PartitionKey, Touched>,
}

/// What a controller could do about it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Course {
    Elections,
    /// Elections, with the brake on.
    Braked,
    NoController,
    NoWrites,
}

/// A partition that the failure touches: how it stood before, and what it had to wait for.
pub(super) struct Touched {
    pub(super) leader: Option<BrokerId>,
    pub(super) conditions: Conditions,
    pub(super) last_unclean: Option<UncleanElection>,
    pub(super) after_hold: bool,
    pub(super) contenders: Vec<BrokerId>,
}

pub(super) fn forecast(
    cx: &Context,
    controller_epoch: ControllerEpoch,
    played: Played,
) -> Forecast {
    let Played { failed, candidates, doubts, course, before, touched } = played;
    let view = HealthView::new(cx).with_doubts(&doubts);
    let doubtful =
        doubtful(cx, &candidates, &touched, |id| doubts.contains_key(id) && !failed.contains(id));
    let mut toll =
        Impact { partitions: before.partitions, touched: touched.len(), ..Impact::default() };
    let (mut hit, mut safe) = (Vec::new(), !candidates.is_empty() && doubtful.is_empty());
    for (key, was) in &touched {
        let Some((topic, partition)) = cx.catalog().get(*key) else { continue };
        let is = view.conditions(*key, topic, partition);
        let last_unclean = partition.state().and_then(LeaderAndIsr::last_unclean);
        let is_unclean = !is.offline && last_unclean != was.last_unclean;
        let is_moved = !is.offline && !is_unclean && partition.leader() != was.leader;
        // One that commits nothing now may still be read, and is all that its followers can copy from.
        let gravity = |it: Conditions| (it.offline, it.is_stopped());
        safe &= !is_unclean && gravity(is) <= gravity(was.conditions);
        if let Some(fate) = count(&mut toll, was.conditions, is, is_unclean, is_moved) {
            hit.push((fate, &topic.name, *key, is));
        }
    }
    hit.sort_unstable_by_key(|&(fate, name, key, _)| (fate, name, key));
    let listed =
        hit.chunk_by(|a, b| a.0 == b.0).flat_map(|alike| alike.iter().take(Forecast::MOST_LISTED));
    let partitions: Vec<_> = listed
        .filter_map(|&(fate, _, key, is)| describe(cx, key, fate, &touched[&key], is))
        .collect();
    let controller_fails = failed.contains(&cx.env.id);
    Forecast {
        controller: cx.env.id,
        controller_epoch,
        controller_fails,
        text: headline(&failed, course, &toll),
        notes: notes(cx.env.id, controller_fails, &candidates, &doubtful, course, &toll),
        failed,
        toll,
        outlook: Some(Outlook { safe, candidates, before, after: view.counts() }),
        unlisted: hit.len() - partitions.len(),
        partitions,
    }
}

/// The nodes in doubt that a touched partition would wait for, or that alone could take control.
fn doubtful(
    cx: &Context,
    candidates: &[BrokerId],
    touched: &BTreeMap<PartitionKey, Touched>,
    is_in_doubt: impl Fn(&BrokerId) -> bool,
) -> Vec<BrokerId> {
    let states = touched.keys().filter_map(|&key| cx.catalog().partition(key)?.state());
    let mut all: BTreeSet<_> =
        states.flat_map(LeaderAndIsr::isr_ids).filter(&is_in_doubt).collect();
    if candidates.iter().all(is_in_doubt) {
        all.extend(candidates);
    }
    all.into_iter().collect()
}

/// Counts what is new for one partition, and gives the gravest of that.
fn count(
    toll: &mut Impact,
    was: Conditions,
    is: Conditions,
    is_unclean: bool,
    is_moved: bool,
) -> Option<Fate> {
    toll.already_offline += usize::from(is.offline && was.offline);
    toll.under_replicated += usize::from(is.under_replicated && !was.under_replicated);
    let is_stalled = |it: Conditions| it.stalled == Some(true);
    let fates = [
        (Fate::Unclean, &mut toll.unclean, is_unclean),
        (Fate::Offline, &mut toll.offline, is.offline && !was.offline),
        (Fate::UnderMinIsr, &mut toll.under_min_isr, is.under_min_isr && !was.under_min_isr),
        (Fate::Stalled, &mut toll.stalled, is_stalled(is) && !is_stalled(was)),
        (Fate::Moved, &mut toll.moved, is_moved),
    ];
    let mut gravest = None;
    for (fate, count, _) in fates.into_iter().filter(|&(.., applies)| applies) {
        *count += 1;
        gravest.get_or_insert(fate);
    }
    gravest
}

fn describe(
    cx: &Context,
    key: PartitionKey,
    fate: Fate,
    before: &Touched,
    after: Conditions,
) -> Option<Consequence> {
    let (topic, partition) = cx.catalog().get(key)?;
    let is_open = before.contenders.len() > 1 && fate == Fate::Unclean;
    let state = partition.state().filter(|_| !after.offline && !is_open);
    let mut it = Consequence {
        partition: topic.name_of(key),
        fate,
        text: String::new(),
        former_leader: before.leader,
        leader: state.and_then(|state| state.leader),
        contenders: if is_open { before.contenders.clone() } else { Vec::new() },
        isr: state.map(LeaderAndIsr::isr_ids).unwrap_or_default().into_vec(),
        min_isr: cx.min_isr(topic, partition),
        under_min_isr: after.under_min_isr && !before.conditions.under_min_isr,
        after_hold: before.after_hold && fate == Fate::Unclean,
    };
    let former = or_none(before.leader);
    it.text = match cx.elections.wait_of(key) {
        Some(wait) => format!("leader {former} -> none: {wait}"),
        None if after.offline => format!("leader {former} fails, and no other can be elected"),
        None => words(&it),
    };
    Some(it)
}

fn notes(
    controller: BrokerId,
    controller_fails: bool,
    candidates: &[BrokerId],
    doubtful: &[BrokerId],
    course: Course,
    toll: &Impact,
) -> Vec<String> {
    let mut notes = Vec::new();
    if controller_fails {
        let sequel = match candidates {
            [] => "No node that stands for controller is left, so no leader moves and no ISR \
                   shrinks until one is back."
                .to_owned(),
            some => format!("No leader moves until {} has taken over.", any_of(some)),
        };
        notes.push(format!("The controller, node {controller}, fails too. {sequel}"));
    }
    if !doubtful.is_empty() {
        notes.push(format!(
            "It is not safe to depend on {}, which may hang; see `regent status`.",
            all_of(doubtful)
        ));
    }
    let hindrance = match course {
        Course::Braked => Some(
            "So many brokers put the brake on, which holds unclean elections and automatic moves \
             back for a while.",
        ),
        Course::NoWrites => {
            Some("The store takes no writes, so no leader moves and no ISR shrinks until it does.")
        }
        Course::Elections | Course::NoController => None,
    };
    notes.extend(hindrance.map(str::to_owned));
    if toll.already_offline > 0 {
        notes.push(format!("{} would stay offline.", counted(toll.already_offline, "partition")));
    }
    let always = "This is how things would stand once the failed nodes' sessions have ended, \
                  before any follower catches up. Nothing has been changed.";
    notes.push(always.to_owned());
    notes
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
    if it.fate == Fate::Stalled {
        parts.push("every commit waits for a member that cannot answer".to_owned());
    }
    if it.under_min_isr {
        parts.push(format!("it needs {} in sync to commit", it.min_isr));
    }
    parts.join("; ")
}

fn headline(failed: &[BrokerId], course: Course, toll: &Impact) -> String {
    let counts = [
        (toll.unclean, "be elected uncleanly"),
        (toll.offline, "go offline"),
        (toll.under_min_isr, "fall under min.insync.replicas"),
        (toll.stalled, "stall"),
        (toll.under_replicated, "become under-replicated"),
        (toll.moved, "change leader cleanly"),
    ];
    let mut parts = Vec::new();
    for (count, fate) in counts.into_iter().filter(|&(count, _)| count > 0) {
        let count = if parts.is_empty() { counted(count, "partition") } else { count.to_string() };
        parts.push(format!("{count} would {fate}"));
    }
    if course == Course::NoController {
        parts.insert(0, "no controller could be elected".to_owned());
    }
    let outcome = match &parts[..] {
        [] => "no leader would move, and no partition would stop committing".to_owned(),
        some => series(some, "and"),
    };
    format!("If {} failed, {outcome}.", all_of(failed))
}
