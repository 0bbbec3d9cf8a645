//! From a finished draft to its moves, and their motives.

use replica_fsm::{Aim, BrokerId, BrokerIds, Motive};

use super::draft::{Draft, Row};
use super::gauge::{Gauge, Gauges, Measure};
use super::topology::{ABSENT, Topology};
use super::{Move, Shard};

pub(super) fn moves(draft: &Draft<'_>, shards: &[Shard], before: &Gauges) -> Vec<Move> {
    let mut moves = Vec::new();
    for (index, (row, shard)) in draft.rows.iter().zip(shards).enumerate() {
        if row.leader == 0 && row.slots == row.origin {
            continue;
        }
        let to = replicas(draft.topology, row, shard);
        if let Some(motive) = motive(draft.topology, row, shard, &to, before) {
            moves.push(Move { shard: index, to, motive });
        }
    }
    moves
}

/// Whatever way the steps went, a replica that stays keeps its position, but for the leader's swap.
fn replicas(topology: &Topology, row: &Row, shard: &Shard) -> BrokerIds {
    let mut ids = shard.replicas.clone();
    let mut arrivals = row.slots.iter().filter(|host| !row.origin.contains(host));
    for ((id, was), is) in ids.iter_mut().zip(&row.origin).zip(&row.slots) {
        let is_vacated = if *was == ABSENT { *is != ABSENT } else { !row.slots.contains(was) };
        if is_vacated && let Some(&host) = arrivals.next() {
            *id = topology.ids[host];
        }
    }
    if let Some(leader) = topology.ids.get(row.slots[row.leader])
        && let Some(position) = ids.iter().position(|id| id == leader)
    {
        ids.swap(0, position);
    }
    ids
}

/// `None` if the steps cancelled out.
fn motive(
    topology: &Topology,
    row: &Row,
    shard: &Shard,
    after: &[BrokerId],
    before: &Gauges,
) -> Option<Motive> {
    let leaving = shard.replicas.iter().filter(|id| !after.contains(id));
    let leaving = leaving.min_by_key(|id| !shard.lost.contains(id));
    let arriving = after.iter().find(|id| !shard.replicas.contains(id));
    let (aim, &from, &to) = match (row.aim, leaving, arriving) {
        (Some(aim), Some(from), Some(to)) => (aim, from, to),
        _ => (before.aim(Measure::Leaders), shard.replicas.first()?, after.first()?),
    };
    let gauge = match aim {
        Aim::Repair | Aim::Racks | Aim::Replicas | Aim::Bytes => &before[Measure::Replicas],
        Aim::Leaders | Aim::Load => &before[Measure::Leaders],
    };
    let [from_percent, to_percent] = [from, to].map(|id| percent(gauge, topology.index(id)));
    (from != to).then_some(Motive { aim, from, to, from_percent, to_percent })
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
fn percent(gauge: &Gauge, host: usize) -> u32 {
    if host == ABSENT { 0 } else { (gauge.level(host) * 100.0).round() as u32 }
}
