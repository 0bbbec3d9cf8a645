//! Seats on brokers, and evening them out. A seat is a replica, or else a leadership.
//!
//! Brokers and topics go by their positions here.

use std::cmp::Reverse;

use smallvec::SmallVec;

use crate::exchanges::Exchanges;

/// How many seats are looked at for one move, unless none of them can make it.
const CHOICE: usize = 32;

pub(crate) type Seats = SmallVec<[usize; 4]>;

/// A partition whose seats may move.
#[derive(Debug)]
pub(crate) struct Piece {
    pub(crate) partition: usize,
    pub(crate) topic: usize,
    pub(crate) origin: Seats,
    pub(crate) seats: Seats,
}

/// Whether a piece's seat may go from one broker to another.
pub(crate) trait Rule: Fn(&Piece, usize, usize) -> bool {}

impl<F: Fn(&Piece, usize, usize) -> bool> Rule for F {}

impl Piece {
    /// What moving a seat adds to the plan's moves: 1, 0 if it has moved before, or -1 if it goes back.
    pub(crate) fn cost(&self, from: usize, to: usize) -> i64 {
        i64::from(self.origin.contains(&from)) - i64::from(self.origin.contains(&to))
    }
}

/// The seats on each broker, those that cannot move included.
#[derive(Debug)]
pub(crate) struct Tally {
    pub(crate) loads: Vec<i64>,
    /// The seats that come first in their partitions.
    firsts: Vec<i64>,
    /// For each topic, sorted by broker.
    by_topic: Vec<Vec<(usize, i64)>>,
}

impl Tally {
    pub(crate) fn new(brokers: usize, topics: usize) -> Self {
        Self {
            loads: vec![0; brokers],
            firsts: vec![0; brokers],
            by_topic: vec![Vec::new(); topics],
        }
    }

    pub(crate) fn add(&mut self, topic: usize, seats: &[usize]) {
        for (position, &broker) in seats.iter().enumerate() {
            self.count(topic, position, broker, 1);
        }
    }

    pub(crate) fn shift(&mut self, piece: &mut Piece, from: usize, to: usize) {
        if let Some(position) = piece.seats.iter().position(|&seat| seat == from) {
            piece.seats[position] = to;
            self.count(piece.topic, position, from, -1);
            self.count(piece.topic, position, to, 1);
        }
    }

    pub(crate) fn of_topic(&self, topic: usize, broker: usize) -> i64 {
        let counts = &self.by_topic[topic];
        counts.binary_search_by_key(&broker, |&(it, _)| it).map_or(0, |at| counts[at].1)
    }

    fn count(&mut self, topic: usize, position: usize, broker: usize, change: i64) {
        self.loads[broker] += change;
        if position == 0 {
            self.firsts[broker] += change;
        }
        let counts = &mut self.by_topic[topic];
        match counts.binary_search_by_key(&broker, |&(it, _)| it) {
            Ok(at) => counts[at].1 += change,
            Err(at) => counts.insert(at, (broker, change)),
        }
    }

    /// Ranks the seats that could go from one broker to another. Taking a first seat only where
    /// leaders should go the same way saves a change of leader later.
    fn appeal(&self, piece: &Piece, from: usize, to: usize) -> impl Ord + use<> {
        let crowding = self.of_topic(piece.topic, from) - self.of_topic(piece.topic, to);
        let suits_leaders = (piece.seats[0] == from) == (self.firsts[from] > self.firsts[to] + 1);
        (Reverse(piece.cost(from, to)), crowding, suits_leaders)
    }
}

/// Moves seats until the loads are as even as `rule` allows, in the fewest moves from the origins.
pub(crate) fn even_out(mut pieces: Vec<Piece>, tally: Tally, rule: impl Rule) -> Vec<Piece> {
    // So that any run of a broker's seats offers a choice of topics.
    fastrand::Rng::with_seed(0).shuffle(&mut pieces);
    let mut hands = vec![Hand::default(); tally.loads.len()];
    let mut exchanges = Exchanges::new(hands.len());
    for (index, piece) in pieces.iter().enumerate() {
        exchanges.count(piece, &rule, 1);
        piece.seats.iter().for_each(|&broker| hands[broker].pieces.push(index));
    }
    let mut board = Board { pieces, tally, hands, exchanges, rule };
    board.level();
    board.perfect();
    board.pieces
}

struct Board<R> {
    pieces: Vec<Piece>,
    tally: Tally,
    hands: Vec<Hand>,
    exchanges: Exchanges,
    rule: R,
}

/// The pieces that have a seat on one broker.
#[derive(Clone, Default)]
struct Hand {
    pieces: Vec<usize>,
    /// Each search goes on where the last one ended.
    cursor: usize,
}

impl<R: Rule> Board<R> {
    /// Moves seats straight from the fullest brokers to the emptiest. That is nearly all the work.
    fn level(&mut self) {
        let brokers = self.hands.len();
        let mut takers: Vec<usize> = (0..brokers).collect();
        while let Some(&to) = takers.iter().min_by_key(|&&to| self.tally.loads[to]) {
            let loads = &self.tally.loads;
            let can_give = |&from: &usize| {
                loads[from] > loads[to] + 1 && self.exchanges.cost(from, to).is_some()
            };
            match (0..brokers).filter(can_give).max_by_key(|&from| loads[from]) {
                Some(from) => {
                    let place = self.choose(from, to, 1);
                    self.shift(place, from, to);
                }
                None => takers.retain(|&taker| taker != to),
            }
        }
    }

    /// Makes the chains of moves that levelling cannot see, and takes back its needless moves.
    fn perfect(&mut self) {
        while let Some(steps) = self.exchanges.improvement(&self.tally.loads) {
            // All are chosen before any is made, as that is the state in which they are compatible.
            let places: Vec<_> =
                steps.iter().map(|step| self.choose(step.from, step.to, step.cost)).collect();
            for (step, place) in steps.iter().zip(places) {
                self.shift(place, step.from, step.to);
            }
        }
    }

    /// The place in `from`'s hand of a seat that can go to `to` for at most `cost`.
    fn choose(&mut self, from: usize, to: usize, cost: i64) -> usize {
        let Hand { pieces, cursor } = &mut self.hands[from];
        let mut best = None;
        for looked in 0..pieces.len() {
            if looked >= CHOICE && best.is_some() {
                break;
            }
            *cursor = if *cursor + 1 < pieces.len() { *cursor + 1 } else { 0 };
            let piece = &self.pieces[pieces[*cursor]];
            if (self.rule)(piece, from, to) && piece.cost(from, to) <= cost {
                best = best.max(Some((self.tally.appeal(piece, from, to), *cursor)));
            }
        }
        best.expect("an exchange is counted only while some seat can make it").1
    }

    fn shift(&mut self, place: usize, from: usize, to: usize) {
        let piece = self.hands[from].pieces.swap_remove(place);
        self.hands[to].pieces.push(piece);
        let piece = &mut self.pieces[piece];
        self.exchanges.count(piece, &self.rule, -1);
        self.tally.shift(piece, from, to);
        self.exchanges.count(piece, &self.rule, 1);
    }
}
