//! A plan, as Kafka's plan file and as a before and after.

use std::fmt::Write;

use cluster::{BalancePlan, BrokerShare, BrokerStanding, Share};
use derive_more::Display;
use regent_formats::plan::PlanJson;
use serde::Serialize;

use crate::output::{Joined, Table, counted};

/// It prints as the plan file. Its JSON is one too, with fields that Kafka's tool passes over.
#[derive(Display, Serialize)]
#[display("{file}")]
pub(super) struct Proposal<'a> {
    #[serde(flatten)]
    file: PlanJson,
    copies: usize,
    racks_gained: usize,
    racks_lost: usize,
    left_alone: usize,
    brokers: &'a [BrokerShare],
    racks: Vec<InRack<'a>>,
}

#[derive(Serialize)]
struct InRack<'a> {
    rack: &'a str,
    before: Share,
    after: Share,
}

impl<'a> Proposal<'a> {
    pub(super) fn of(plan: &'a BalancePlan) -> Self {
        let racks = plan.racks().into_iter();
        Self {
            file: plan.moves.iter().map(|it| (&it.partition, it.to.clone())).collect(),
            copies: plan.copies,
            racks_gained: plan.racks_gained,
            racks_lost: plan.racks_lost,
            left_alone: plan.left_alone,
            brokers: &plan.brokers,
            racks: racks.map(|(rack, [before, after])| InRack { rack, before, after }).collect(),
        }
    }
}

pub(super) fn summary(plan: &BalancePlan) -> String {
    let mut brokers = Table::new(["BROKER", "RACK", "REPLICAS", "LEADERS", ""]);
    for BrokerShare { id, rack, standing, before, after, .. } in &plan.brokers {
        let note = match standing {
            BrokerStanding::Down => "down",
            BrokerStanding::Drained => "drained",
            _ => "",
        };
        let [replicas, leaders] = changes(*before, *after);
        brokers.row([id, &Joined(rack), &replicas, &leaders, &note]);
    }
    let mut text = format!("{brokers}\n");
    if !plan.racks().is_empty() {
        let mut racks = Table::new(["RACK", "REPLICAS", "LEADERS"]);
        for (rack, [before, after]) in plan.racks() {
            let [replicas, leaders] = changes(before, after);
            racks.row([&rack, &replicas, &leaders]);
        }
        let _ = writeln!(text, "{racks}");
    }
    text + &conclusion(plan).join("\n")
}

fn changes(before: Share, after: Share) -> [String; 2] {
    [(before.replicas, after.replicas), (before.leaders, after.leaders)]
        .map(|(was, is)| if was == is { is.to_string() } else { format!("{was} -> {is}") })
}

fn conclusion(plan: &BalancePlan) -> Vec<String> {
    let leaders = plan.moves.iter().filter(|it| it.from.preferred() != it.to.preferred()).count();
    let mut lines = vec![if plan.moves.is_empty() && !plan.drains.is_empty() {
        "Nothing needs to move, beyond any moves that are under way.".to_owned()
    } else if plan.moves.is_empty() {
        "Nothing needs to move.".to_owned()
    } else {
        let (copies, leaders) = (counted(plan.copies, "replica"), counted(leaders, "leader"));
        format!("{} to move: {copies} to copy, {leaders} to change.", partitions(plan.moves.len()))
    }];
    if plan.racks_gained > 0 {
        lines.push(format!("{} will span more racks.", partitions(plan.racks_gained)));
    }
    lines
}

pub(super) fn warnings(plan: &BalancePlan) -> Vec<String> {
    let mut lines = Vec::new();
    if plan.racks_lost > 0 {
        let narrowed = partitions(plan.racks_lost);
        lines.push(format!("{narrowed} will span fewer racks, as too few are left"));
    }
    if plan.left_alone > 0 {
        lines.push(format!(
            "{} left alone: moving, leaderless, on a broker that is down, or short of brokers",
            partitions(plan.left_alone)
        ));
    }
    lines
}

fn partitions(count: usize) -> String {
    counted(count, "partition")
}
