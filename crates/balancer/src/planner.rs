//! From a survey to a plan: first the replicas, and then the leaders among them.

use std::collections::{BTreeMap, BTreeSet};

use replica_fsm::{Assignment, BrokerId, PlannedMove, TopicPartition};

use crate::board::{Piece, Seats, Tally, even_out};
use crate::racks::Racks;
use crate::survey::Placed;
use crate::{BalancePlan, BrokerShare, BrokerStanding, PlanError, Share, Survey};

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Aim {
    Rebalance,
    Drain(BTreeSet<BrokerId>),
}

pub(crate) struct Planner<'a> {
    aim: Aim,
    brokers: Vec<BrokerShare>,
    racks: Racks,
    rows: Vec<Row<'a>>,
    topics: usize,
}

/// A partition, with its brokers and its topic by position.
struct Row<'a> {
    name: &'a TopicPartition,
    placed: &'a Placed,
    topic: usize,
    before: Seats,
    after: Seats,
    is_free: bool,
}

impl Aim {
    fn drains(&self, id: BrokerId) -> bool {
        matches!(self, Self::Drain(ids) if ids.contains(&id))
    }
}

impl<'a> Planner<'a> {
    pub(crate) fn new(survey: &'a Survey, aim: Aim) -> Result<Self, PlanError> {
        let brokers = list_brokers(survey, &aim)?;
        let positions: BTreeMap<_, _> = brokers.iter().map(|it| it.id).zip(0..).collect();
        let mut rows: Vec<Row<'_>> = Vec::with_capacity(survey.partitions.len());
        for (name, placed) in &survey.partitions {
            let next = |last: &Row<'_>| last.topic + usize::from(last.name.topic != name.topic);
            let topic = rows.last().map_or(0, next);
            let before: Seats = placed.replicas.replicas().iter().map(|id| positions[id]).collect();
            rows.push(Row { name, placed, topic, after: before.clone(), before, is_free: false });
        }
        let topics = rows.last().map_or(0, |last| last.topic + 1);
        Ok(Self { aim, racks: Racks::new(&brokers)?, brokers, rows, topics })
    }

    pub(crate) fn plan(mut self) -> Result<BalancePlan, PlanError> {
        let left_alone = self.free_partitions()?;
        self.place_replicas();
        self.place_leaders();
        Ok(self.into_plan(left_alone))
    }

    /// Decides which partitions may move, and counts those that should be able to but are not.
    fn free_partitions(&mut self) -> Result<usize, PlanError> {
        let (open, mut left_alone) = (self.racks.open().count(), 0);
        for row in &mut self.rows {
            let hosts = || row.before.iter().map(|&seat| &self.brokers[seat]);
            let must_leave = hosts().any(|host| host.standing == BrokerStanding::Drained);
            if !(must_leave || self.aim == Aim::Rebalance) {
                continue;
            }
            match row.hindrance(&self.brokers, open) {
                Some(error) if hosts().any(|host| self.aim.drains(host.id)) => return Err(error),
                None if must_leave || !row.placed.is_moving => row.is_free = true,
                _ => left_alone += 1,
            }
        }
        Ok(left_alone)
    }

    fn place_replicas(&mut self) {
        let is_rebalance = self.aim == Aim::Rebalance;
        let mut tally = Tally::new(self.brokers.len(), self.topics);
        self.rows.iter().for_each(|row| tally.add(row.topic, &row.before));
        let free = self.rows.iter().enumerate().filter(|(_, row)| row.is_free);
        let mut pieces: Vec<_> = free.map(|(at, row)| row.piece(at, row.before.len())).collect();
        for piece in &mut pieces {
            self.racks.evacuate(piece, &mut tally);
            if is_rebalance {
                self.racks.spread(piece, &mut tally);
            }
        }
        let rule = |piece: &Piece, from, to| {
            (is_rebalance || !piece.origin.contains(&from))
                && self.racks.allow(&piece.seats, from, to)
        };
        for Piece { partition, origin, seats, .. } in even_out(pieces, tally, rule) {
            // Whatever way the seats went, a replica that stays keeps its position.
            let vacated = self.rows[partition].after.iter_mut().filter(|it| !seats.contains(it));
            let arrivals = seats.iter().filter(|seat| !origin.contains(seat));
            vacated.zip(arrivals).for_each(|(seat, &arrival)| *seat = arrival);
        }
    }

    fn place_leaders(&mut self) {
        let mut tally = Tally::new(self.brokers.len(), self.topics);
        self.rows.iter().for_each(|row| tally.add(row.topic, &row.after[..1]));
        let may_change = |row: &Row<'_>| {
            row.is_free && (self.aim == Aim::Rebalance || row.after[0] != row.before[0])
        };
        let free = self.rows.iter().enumerate().filter(|(_, row)| may_change(row));
        let pieces = free.map(|(at, row)| row.piece(at, 1)).collect();
        let rule =
            |piece: &Piece, from, to| from != to && self.rows[piece.partition].after.contains(&to);
        for Piece { partition, seats, .. } in even_out(pieces, tally, rule) {
            let after = &mut self.rows[partition].after;
            if let Some(leader) = after.iter().position(|&seat| seat == seats[0]) {
                after.swap(0, leader);
            }
        }
    }

    fn into_plan(mut self, left_alone: usize) -> BalancePlan {
        let mut plan = BalancePlan { left_alone, ..BalancePlan::default() };
        for Row { name, placed, before, after, .. } in self.rows {
            for (position, (&was, &is)) in before.iter().zip(&after).enumerate() {
                self.brokers[was].before.count(position);
                self.brokers[is].after.count(position);
            }
            if before == after {
                continue;
            }
            let span = |seats: &Seats| {
                let racks = seats.iter().filter_map(|&seat| self.brokers[seat].rack.as_ref());
                racks.collect::<BTreeSet<_>>().len()
            };
            // The rack of a broker that is down is not known.
            let is_known = before.iter().all(|&seat| self.brokers[seat].rack.is_some());
            plan.racks_gained += usize::from(is_known && span(&after) > span(&before));
            plan.racks_lost += usize::from(span(&after) < span(&before));
            plan.copies += after.iter().filter(|seat| !before.contains(seat)).count();
            let to = Assignment::new(after.iter().map(|&seat| self.brokers[seat].id));
            plan.moves.push(PlannedMove {
                partition: name.clone(),
                topic_id: placed.topic_id,
                from: placed.replicas.clone(),
                to: to.expect("a move keeps the replicas' number, and repeats no broker"),
            });
        }
        if let Aim::Drain(ids) = self.aim {
            plan.drains = ids.into_iter().collect();
        }
        BalancePlan { brokers: self.brokers, ..plan }
    }
}

impl Row<'_> {
    /// Why no move of it could end.
    fn hindrance(&self, brokers: &[BrokerShare], open: usize) -> Option<PlanError> {
        let partition = || self.name.clone();
        let mut hosts = self.before.iter().map(|&seat| &brokers[seat]);
        if !self.placed.is_led {
            Some(PlanError::Leaderless(partition()))
        } else if let Some(host) = hosts.find(|host| host.standing == BrokerStanding::Down) {
            Some(PlanError::ReplicaDown { partition: partition(), broker: host.id })
        } else {
            let factor = self.before.len();
            (factor > open).then(|| PlanError::TooFewBrokers {
                partition: partition(),
                factor,
                left: open,
            })
        }
    }

    /// Its first `seats`, as they are planned so far.
    fn piece(&self, partition: usize, seats: usize) -> Piece {
        let [origin, seats] = [&self.before, &self.after].map(|it| Seats::from_slice(&it[..seats]));
        Piece { partition, topic: self.topic, origin, seats }
    }
}

fn list_brokers(survey: &Survey, aim: &Aim) -> Result<Vec<BrokerShare>, PlanError> {
    let mut ids = survey.drained.clone();
    ids.extend(survey.live.keys());
    ids.extend(survey.partitions.values().flat_map(|placed| placed.replicas.replicas()));
    if let Aim::Drain(drains) = aim
        && let Some(&unknown) = drains.difference(&ids).next()
    {
        return Err(PlanError::UnknownBroker(unknown));
    }
    let describe = |id| {
        let live = survey.live.get(&id);
        let standing = match live {
            _ if survey.drained.contains(&id) || aim.drains(id) => BrokerStanding::Drained,
            Some(_) => BrokerStanding::Live,
            None => BrokerStanding::Down,
        };
        let (before, after) = (Share::default(), Share::default());
        BrokerShare { id, rack: live.cloned().flatten(), standing, before, after }
    };
    Ok(ids.into_iter().map(describe).collect())
}
