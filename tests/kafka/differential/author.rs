//! Makes up steps from a seed.
//!
//! It looks at what Kafka has made of the steps so far, so that most steps have an effect, and
//! the rare states, such as a move that waits, meet every kind of step.

use integration_tests::{Id, move_list, partition_list};

use super::view::{DELETIONS, ELECTIONS, MOVES, Row, View, join_ids, partition, topic_of};
use super::{BROKERS, UNCLEAN};

const MOST_TOPICS: usize = 5;
const MOST_PARTITIONS: usize = 4;
const MOST_REPLICAS: usize = 3;
const MOST_DOWN: usize = 2;

/// Gives a step, unless its kind makes no sense just now.
type Kind = fn(&mut Author, &View) -> Option<String>;

/// Each kind of step, with its weight. A broker's start costs as much as twenty other steps.
const KINDS: [(usize, Kind); 12] = [
    (12, Author::create),
    (5, Author::grow),
    (20, Author::move_by_request),
    (6, Author::move_by_znode),
    (8, Author::cancel),
    (10, Author::elect_preferred),
    (6, Author::elect_unclean),
    (3, Author::configure),
    (6, Author::delete),
    (12, Author::take_down),
    (8, Author::start),
    (5, |_, _| Some("rm /controller".to_owned())),
];

pub(super) struct Author {
    random: fastrand::Rng,
    down: Vec<Id>,
    topics_named: usize,
}

impl Author {
    pub(super) fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), down: Vec::new(), topics_named: 0 }
    }

    pub(super) fn next_step(&mut self, view: &View) -> String {
        let deck: Vec<_> = KINDS.iter().flat_map(|&(weight, kind)| vec![kind; weight]).collect();
        loop {
            if let Some(step) = deck[self.random.usize(..deck.len())](self, view) {
                return step;
            }
        }
    }

    fn create(&mut self, view: &View) -> Option<String> {
        let topic = if self.one_in(12) {
            self.topic(view)?.to_owned()
        } else {
            let open = view.iter().filter(|(name, row)| name.ends_with("-0") && !row.is_deleting);
            (open.count() < MOST_TOPICS).then_some(())?;
            self.topics_named += 1;
            format!("t{}", self.topics_named)
        };
        let (count, factor) = (self.random.usize(1..MOST_PARTITIONS), self.factor());
        let lists: Vec<_> = (0..count).map(|_| self.replicas(factor, &BROKERS)).collect();
        let setting = if self.one_in(3) { format!(" {UNCLEAN}=true") } else { String::new() };
        Some(format!("create {topic} {}{setting}", layout(&lists)))
    }

    fn grow(&mut self, view: &View) -> Option<String> {
        let topic = self.topic(view)?;
        let count = view.keys().filter(|name| topic_of(name) == topic).count();
        let factor = view.get(&format!("{topic}-0"))?.replicas.len();
        let brokers = self.mostly_live_brokers(&[]);
        let list = self.replicas(factor, &brokers);
        (count < MOST_PARTITIONS).then(|| format!("grow {topic} {} {}", count + 1, layout(&[list])))
    }

    fn move_by_request(&mut self, view: &View) -> Option<String> {
        let (name, target) = self.a_move(view)?;
        Some(format!("move {name} {}", layout(&[target])))
    }

    fn move_by_znode(&mut self, view: &View) -> Option<String> {
        // Kafka reads the znode only when it is created.
        view.values().all(|row| row.requested.is_empty()).then_some(())?;
        let (name, target) = self.a_move(view)?;
        Some(format!("put {MOVES} {}", move_list(&[(partition(name).ok()?, &target)])))
    }

    /// With no records to copy, a move waits only if it keeps a dead replica, or has no leader.
    fn a_move<'a>(&mut self, view: &'a View) -> Option<(&'a str, Vec<Id>)> {
        let down = self.down.clone();
        let is_short = |row: &Row| row.replicas.iter().any(|id| down.contains(id));
        let (name, row) = self.mostly(view, is_short).or_else(|| self.any(view, |_| true))?;
        let (factor, brokers) = (self.factor(), self.mostly_live_brokers(&row.replicas));
        Some((name, self.replicas(factor, &brokers)))
    }

    fn cancel(&mut self, view: &View) -> Option<String> {
        Some(format!("cancel {}", self.mostly(view, Row::is_moving)?.0))
    }

    fn elect_preferred(&mut self, view: &View) -> Option<String> {
        let name = self.for_election(view, |row| row.leader != row.replicas.first().copied())?;
        Some(if self.one_in(3) {
            format!("put {ELECTIONS} {}", partition_list(&[partition(name).ok()?]))
        } else {
            format!("elect preferred {name}")
        })
    }

    fn elect_unclean(&mut self, view: &View) -> Option<String> {
        Some(format!("elect unclean {}", self.for_election(view, |row| !row.is_led())?))
    }

    /// Kafka never answers a request to elect a leader for a partition that has no state.
    fn for_election<'a>(&mut self, view: &'a View, needs: fn(&Row) -> bool) -> Option<&'a str> {
        let (name, row) = self.mostly(view, |row| row.leader.is_some() && needs(row))?;
        (row.leader.is_some() || row.is_deleting).then_some(name)
    }

    fn configure(&mut self, view: &View) -> Option<String> {
        let leaderless = self.any(view, |row| !row.is_led() && !row.is_deleting);
        let (name, _) = leaderless.or_else(|| self.any(view, |row| !row.is_deleting))?;
        Some(format!("config {} {UNCLEAN}={}", topic_of(name), !self.one_in(3)))
    }

    fn delete(&mut self, view: &View) -> Option<String> {
        let topic = self.topic(view)?;
        let by_znode = self.one_in(3);
        Some(if by_znode { format!("put {DELETIONS}/{topic}") } else { format!("delete {topic}") })
    }

    fn take_down(&mut self, view: &View) -> Option<String> {
        (self.down.len() < MOST_DOWN && !view.is_empty()).then_some(())?;
        let id = self.random.choice(BROKERS).filter(|id| !self.down.contains(id))?;
        self.down.push(id);
        Some(format!("{} {id}", if self.random.bool() { "kill" } else { "leave" }))
    }

    /// Whether a deletion waits for a broker that died after doing its part depends on whether the
    /// controller died with it. So of two brokers that a deletion involves, the later returns first.
    fn start(&mut self, view: &View) -> Option<String> {
        let position = self.random.choice(0..self.down.len())?;
        let involves = |topic, id| {
            view.iter().any(|(name, row)| topic_of(name) == topic && row.replicas.contains(id))
        };
        let mut doomed = view.iter().filter(|(_, row)| row.is_deleting).map(|it| topic_of(it.0));
        let is_early = position + 1 < self.down.len()
            && doomed.any(|topic| self.down.iter().all(|id| involves(topic, id)));
        (!is_early).then(|| format!("start {}", self.down.remove(position)))
    }

    fn topic<'a>(&mut self, view: &'a View) -> Option<&'a str> {
        Some(topic_of(self.mostly(view, |row| !row.is_deleting)?.0))
    }

    /// A partition that `fits`, but now and then any at all, to see it refused.
    fn mostly<'a>(
        &mut self,
        view: &'a View,
        fits: impl Fn(&Row) -> bool,
    ) -> Option<(&'a str, &'a Row)> {
        let is_open = self.one_in(8);
        self.any(view, |row| is_open || fits(row) && !row.is_deleting)
    }

    fn any<'a>(
        &mut self,
        view: &'a View,
        fits: impl Fn(&Row) -> bool,
    ) -> Option<(&'a str, &'a Row)> {
        let fitting: Vec<_> = view.iter().filter(|(_, row)| fits(row)).collect();
        self.random.choice(fitting).map(|(name, row)| (name.as_str(), row))
    }

    /// The live brokers and those of `also`, but now and then all.
    fn mostly_live_brokers(&mut self, also: &[Id]) -> Vec<Id> {
        let is_open = self.one_in(6);
        let fits = |id: &Id| is_open || also.contains(id) || !self.down.contains(id);
        BROKERS.into_iter().filter(fits).collect()
    }

    fn factor(&mut self) -> usize {
        if self.one_in(6) { 1 } else { self.random.usize(2..=MOST_REPLICAS) }
    }

    fn replicas(&mut self, count: usize, brokers: &[Id]) -> Vec<Id> {
        let mut brokers = brokers.to_vec();
        self.random.shuffle(&mut brokers);
        brokers.truncate(count);
        brokers
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }
}

fn layout(lists: &[Vec<Id>]) -> String {
    lists.iter().map(|ids| join_ids(ids, ":")).collect::<Vec<_>>().join(",")
}
