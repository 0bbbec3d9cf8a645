//! The deliberate differences. `docs/kafka.md` gives the reason for each.
//!
//! A rule says when its case arises, and exactly what Regent must then do.

use integration_tests::{Id, NOBODY, sorted};

use super::view::{MOVES, Row};

/// One partition that was the same under both controllers before a step, and is not after it.
pub(super) struct Difference<'a> {
    pub(super) step: &'a str,
    /// The brokers that are down after it.
    pub(super) down: &'a [Id],
    pub(super) allows_unclean: bool,
    /// Whether any partition of the topic was moving before it.
    pub(super) topic_was_moving: bool,
    pub(super) before: Option<&'a Row>,
    pub(super) kafka: Option<&'a Row>,
    pub(super) regent: Option<&'a Row>,
    pub(super) kafka_refusal: Option<&'a str>,
    pub(super) regent_refusal: Option<&'a str>,
}

pub(super) struct Rule {
    pub(super) name: &'static str,
    pub(super) explains: fn(&Difference) -> bool,
}

pub(super) const RULES: &[Rule] = &[
    Rule { name: "A topic that has never been led", explains: topic_never_led },
    Rule { name: "A move of a partition that has never been led", explains: move_never_led },
    Rule { name: "A move of a leaderless partition", explains: move_allows_unclean_election },
    Rule { name: "A move by znode to a dead broker", explains: move_to_dead_broker },
    Rule { name: "An edit of the reassignment znode", explains: request_edited },
    Rule { name: "A move or cancel that drops every in-sync replica", explains: records_stranded },
    Rule { name: "A deletion during a move", explains: deletion_overrules_move },
];

impl Difference<'_> {
    /// The partition before, under Kafka and under Regent, if it is there in all three.
    fn rows(&self) -> Option<[&Row; 3]> {
        Some([self.before?, self.kafka?, self.regent?])
    }

    fn is_move_by_znode(&self) -> bool {
        self.step.starts_with(&format!("put {MOVES} "))
    }

    fn is_move(&self) -> bool {
        self.step.starts_with("move ") || self.is_move_by_znode()
    }

    /// `row` led by its first live replica, if it has one, with all the live ones in sync.
    fn led_afresh(&self, row: Row) -> Row {
        let live: Vec<_> = row.replicas.iter().copied().filter(|id| self.is_live(*id)).collect();
        Row { leader: live.first().copied(), isr: sorted(&live), ..row }
    }

    fn is_live(&self, id: Id) -> bool {
        !self.down.contains(&id)
    }
}

fn has_no_state(row: &Row) -> bool {
    row.leader.is_none() && !row.is_deleting
}

fn move_ended(row: &Row) -> Row {
    Row { replicas: row.target().collect(), ..Row::default() }
}

fn topic_never_led(it: &Difference) -> bool {
    let as_asked = match it.step.split(' ').next() {
        Some("delete") => it.regent.is_none(),
        Some("config") => it.regent == it.before,
        _ => false,
    };
    as_asked
        && it.before.is_some_and(has_no_state)
        && it.kafka == it.before
        && (it.kafka_refusal, it.regent_refusal) == (Some("UNKNOWN_TOPIC_OR_PARTITION"), None)
}

fn move_never_led(it: &Difference) -> bool {
    let Some([before, kafka, regent]) = it.rows() else { return false };
    it.is_move()
        && has_no_state(before)
        && has_no_state(kafka)
        && (it.is_move_by_znode() || it.kafka_refusal == Some("UNKNOWN_SERVER_ERROR"))
        && it.regent_refusal.is_none()
        && *regent == it.led_afresh(move_ended(kafka))
}

fn move_allows_unclean_election(it: &Difference) -> bool {
    let Some([before, kafka, regent]) = it.rows() else { return false };
    let can_end = kafka.target().all(|id| it.is_live(id));
    it.is_move()
        && it.allows_unclean
        && (it.kafka_refusal, it.regent_refusal) == (None, None)
        && (before.leader, kafka.leader) == (Some(NOBODY), Some(NOBODY))
        && *regent == it.led_afresh(if can_end { move_ended(kafka) } else { kafka.clone() })
}

fn move_to_dead_broker(it: &Difference) -> bool {
    let Some([before, kafka, regent]) = it.rows() else { return false };
    let is_dead_newcomer = |id: &Id| !it.is_live(*id) && !before.replicas.contains(id);
    it.is_move_by_znode() && kafka.adding.iter().any(is_dead_newcomer) && regent == before
}

fn request_edited(it: &Difference) -> bool {
    let Some([before, kafka, regent]) = it.rows() else { return false };
    let (target, origin) = (&kafka.requested, before.origin().collect::<Vec<_>>());
    let less = |all: &[Id], some: &[Id]| -> Vec<_> {
        all.iter().copied().filter(|id| !some.contains(id)).collect()
    };
    let redirected = it.led_afresh(Row {
        replicas: [target.clone(), less(&origin, target)].concat(),
        adding: less(target, &origin),
        removing: less(&origin, target),
        ..kafka.clone()
    });
    it.is_move_by_znode()
        && !before.requested.is_empty()
        && *kafka == Row { requested: target.clone(), ..before.clone() }
        && *regent == Row { leader: before.leader, ..redirected }
}

fn records_stranded(it: &Difference) -> bool {
    let Some([before, kafka, regent]) = it.rows() else { return false };
    (it.is_move() || it.step.starts_with("cancel "))
        && it.kafka_refusal.is_none()
        && (it.is_move_by_znode() || it.regent_refusal.is_some())
        && !before.isr.is_empty()
        && !before.isr.iter().any(|id| kafka.replicas.contains(id))
        && regent == before
}

fn deletion_overrules_move(it: &Difference) -> bool {
    let Some(before) = it.before else { return false };
    let (isr, requested) = (Vec::new(), Vec::new());
    let as_it_was = Row { leader: None, isr, requested, is_deleting: true, ..before.clone() };
    let can_go = has_no_state(before) || before.replicas.iter().all(|&id| it.is_live(id));
    it.topic_was_moving
        && it.kafka_refusal == it.regent_refusal
        && it.kafka.is_none_or(|row| row.is_deleting)
        && it.regent.map_or(can_go, |row| *row == as_it_was)
}
