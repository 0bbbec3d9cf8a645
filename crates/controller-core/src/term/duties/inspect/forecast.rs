//! Compares the copy, once the failure has been played, with what was before.

use std::collections::BTreeMap;

use replica_fsm::{BrokerId, LeaderAndIsr};

use super::rehearsal::{Touched, WhatIf};
use crate::inspect::{Consequence, Fate, Forecast, Impact};
use crate::term::context::PartitionKey;
use crate::words::{all_of, any_of, commas, counted, or_none, series};

impl WhatIf {
    pub(super) fn forecast(&self, touched: BTreeMap<PartitionKey, Touched>) -> Forecast {
        let context = &self.term.context;
        let partitions = context.staying().map(|(_, topic)| topic.partitions.len()).sum();
        let mut toll = Impact { partitions, touched: touched.len(), ..Impact::default() };
        let mut hit = Vec::new();
        for (key, before) in touched {
            let Some((topic, partition)) = context.get(key) else { continue };
            let is_short =
                self.term.is_under_min_isr(topic, partition) && !before.was_under_min_isr;
            let last_unclean = partition.state().and_then(|state| state.last_unclean);
            let fate = match partition.leader() {
                None => before.leader.map(|_| Fate::Offline),
                _ if last_unclean != before.last_unclean => Some(Fate::Unclean),
                leader => (leader != before.leader).then_some(Fate::Moved),
            };
            toll.unclean += usize::from(fate == Some(Fate::Unclean));
            toll.offline += usize::from(fate == Some(Fate::Offline));
            toll.moved += usize::from(fate == Some(Fate::Moved));
            toll.already_offline += usize::from(partition.leader().or(before.leader).is_none());
            toll.under_min_isr += usize::from(is_short);
            let gravest = fate.into_iter().chain(is_short.then_some(Fate::UnderMinIsr)).min();
            hit.extend(gravest.map(|fate| (fate, &topic.name, key, before, is_short)));
        }
        hit.sort_unstable_by_key(|&(fate, name, key, ..)| (fate, name, key));
        let listed = hit
            .chunk_by(|a, b| a.0 == b.0)
            .flat_map(|alike| alike.iter().take(Forecast::MOST_LISTED));
        let partitions: Vec<_> = listed
            .filter_map(|&(fate, _, key, ref before, is_short)| {
                self.describe(key, fate, before, is_short)
            })
            .collect();
        let failed: Vec<_> = self.failed.iter().copied().collect();
        Forecast {
            controller: self.term.id,
            controller_epoch: self.epoch,
            controller_fails: self.failed.contains(&self.term.id),
            text: headline(&failed, &toll),
            notes: self.notes(&toll),
            failed,
            toll,
            unlisted: hit.len() - partitions.len(),
            partitions,
        }
    }

    fn describe(
        &self,
        key: PartitionKey,
        fate: Fate,
        before: &Touched,
        under_min_isr: bool,
    ) -> Option<Consequence> {
        let (topic, partition) = self.term.context.get(key)?;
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
            min_isr: self.term.least_isr(topic, partition),
            under_min_isr,
            after_hold: before.after_hold && fate == Fate::Unclean,
        };
        it.text = match self.term.duties.reasons.waits.get(&key) {
            Some((wait, _)) => format!("leader {} -> none: {wait}", or_none(before.leader)),
            None => words(&it),
        };
        Some(it)
    }

    fn notes(&self, toll: &Impact) -> Vec<String> {
        let id = self.term.id;
        let controller = self.failed.contains(&id).then(|| match self.term.context.nodes.len() {
            0 => format!("The controller, node {id}, fails too, and no node is left to take over."),
            _ => format!(
                "The controller, node {id}, fails too. No leader moves until another candidate \
                 has taken over."
            ),
        });
        let brake = self.has_braked.then(|| {
            "So many brokers put the brake on, which holds unclean elections and automatic moves \
             back for a while."
                .to_owned()
        });
        let offline = (toll.already_offline > 0)
            .then(|| format!("{} would stay offline.", counted(toll.already_offline, "partition")));
        let always = "This is how things would stand once the failed nodes' sessions have ended, \
                      before any follower catches up. Nothing has been changed.";
        [controller, brake, offline, Some(always.to_owned())].into_iter().flatten().collect()
    }
}

fn words(it: &Consequence) -> String {
    let (former, leader) = (or_none(it.former_leader), or_none(it.leader));
    let mut parts = vec![match &it.contenders[..] {
        [] if former == leader => format!("leader {leader} stays, ISR {}", commas(&it.isr)),
        [] => format!("leader {former} -> {leader}, ISR {}", commas(&it.isr)),
        some => format!("leader {former} -> {}, whichever reports the longest log", any_of(some)),
    }];
    parts.extend(it.after_hold.then(|| "offline until a hold has run out".to_owned()));
    parts.extend((it.fate == Fate::Unclean).then(|| "committed records may be lost".to_owned()));
    parts.extend(it.under_min_isr.then(|| format!("it needs {} in sync to commit", it.min_isr)));
    parts.join("; ")
}

fn headline(failed: &[BrokerId], toll: &Impact) -> String {
    let counts = [
        (toll.unclean, "be elected uncleanly"),
        (toll.offline, "go offline"),
        (toll.under_min_isr, "fall under min.insync.replicas"),
        (toll.moved, "change leader cleanly"),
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
