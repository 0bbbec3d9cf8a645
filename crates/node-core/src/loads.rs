//! What the node's leaderships weigh, and which of those figures the controller has yet to hear.

use std::collections::BTreeMap;

use controller_proto::Load;
use replica_fsm::ControllerEpoch;
use znodes::Endpoint;

use crate::{Node, ReplicaId, Turn};

/// Figures for the controller. Pass on [the outcome](Node::loads_answered) before taking more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadReport {
    /// The controller.
    pub to: Endpoint,
    /// There may be more than [`Load::PER_REQUEST`].
    pub loads: Vec<Load>,
}

/// What came of a [`LoadReport`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadAnswer {
    /// The controller has all of it.
    Taken,
    /// The controller may lack some of it.
    Failed,
    /// The controller is of a release that takes no reports.
    NotServed,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct LoadReporter {
    figures: BTreeMap<ReplicaId, Figures>,
    /// The controller that has all figures but the changed ones.
    told: Option<ControllerEpoch>,
    /// Whether that controller takes no reports.
    is_unwanted: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Figures {
    turn: u64,
    load: Option<u64>,
    bytes: Option<u64>,
    is_changed: bool,
}

impl LoadReporter {
    pub(crate) fn forget(&mut self, turn: &Turn) {
        if self.figures.get(&turn.replica).is_some_and(|it| it.turn == turn.serial) {
            self.figures.remove(&turn.replica);
        }
    }
}

impl Node {
    /// Notes the work that a leadership does.
    pub fn note_load(&mut self, turn: &Turn, load: u64) {
        if let Some(figures) = self.figures_of(turn) {
            figures.is_changed |= figures.load.replace(load) != Some(load);
        }
    }

    /// Notes the room that each replica of a led partition takes.
    pub fn note_bytes(&mut self, turn: &Turn, bytes: u64) {
        if let Some(figures) = self.figures_of(turn) {
            figures.is_changed |= figures.bytes.replace(bytes) != Some(bytes);
        }
    }

    /// The figures that the controller lacks, if any. The driver sets the pace.
    pub fn take_load_report(&mut self) -> Option<LoadReport> {
        let (to, epoch) = (self.controller_endpoint()?, self.metadata.controller_epoch);
        let reporter = &mut self.load_reporter;
        let lacks_all = reporter.told.replace(epoch) != Some(epoch);
        if lacks_all {
            reporter.is_unwanted = false;
        }
        if reporter.is_unwanted {
            return None;
        }
        // A former leader's figure would overwrite its successor's.
        let replicas = &self.replicas.all;
        reporter.figures.retain(|id, it| replicas.get(id).is_some_and(|now| now.turn == it.turn));
        let mut loads = Vec::new();
        for (id, Figures { load, bytes, is_changed, .. }) in &mut reporter.figures {
            if std::mem::take(is_changed) || lacks_all {
                let (topic_id, partition) = (id.topic_id, id.partition.partition);
                loads.push(Load { topic_id, partition, load: *load, bytes: *bytes });
            }
        }
        (!loads.is_empty()).then_some(LoadReport { to, loads })
    }

    /// Takes the outcome of the last [`LoadReport`].
    pub fn loads_answered(&mut self, answer: LoadAnswer) {
        match answer {
            LoadAnswer::Taken => {}
            LoadAnswer::Failed => self.load_reporter.told = None,
            LoadAnswer::NotServed => self.load_reporter.is_unwanted = true,
        }
    }

    /// `None` once the leadership is over.
    fn figures_of(&mut self, turn: &Turn) -> Option<&mut Figures> {
        self.replicas.in_turn(turn)?;
        let figures = self.load_reporter.figures.entry(turn.replica.clone()).or_default();
        if figures.turn != turn.serial {
            *figures = Figures { turn: turn.serial, ..Figures::default() };
        }
        Some(figures)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use controller_proto::NodeInfo;
    use replica_fsm::{BrokerEpoch, BrokerId, TopicId, TopicPartition};
    use znodes::Registration;

    use super::*;
    use crate::Config;
    use crate::replica::Role;

    /// A node that knows a controller, and the present turns of two replicas.
    fn leader_of_two() -> (Node, [Turn; 2]) {
        let endpoint: Endpoint = "node:9092".parse().unwrap();
        let mut node = Node::new(Config::new(BrokerId(1), Registration::new(endpoint.clone())), 7);
        let metadata = Arc::make_mut(&mut node.metadata);
        metadata.nodes = Arc::new(vec![NodeInfo::new(BrokerId(2), BrokerEpoch(1), endpoint)]);
        metadata.controller = Some(BrokerId(2));
        let turns = [0, 1].map(|index| {
            let partition = TopicPartition::new("jobs".parse().unwrap(), index);
            let replica = ReplicaId { topic_id: TopicId::from_random(7), partition };
            Turn { serial: node.replicas.get_or_add(&replica).turn, replica }
        });
        (node, turns)
    }

    fn sent(node: &mut Node) -> Vec<(i32, Option<u64>, Option<u64>)> {
        let loads = node.take_load_report().into_iter().flat_map(|report| report.loads);
        loads.map(|it| (it.partition.0, it.load, it.bytes)).collect()
    }

    fn elect_another_controller(node: &mut Node) {
        Arc::make_mut(&mut node.metadata).controller_epoch.0 += 1;
    }

    #[test]
    fn only_changed_figures_are_sent() {
        let (mut node, [first, second]) = leader_of_two();
        assert_eq!(node.take_load_report(), None);
        node.note_load(&first, 5);
        node.note_bytes(&second, 9);
        assert_eq!(sent(&mut node), [(0, Some(5), None), (1, None, Some(9))]);
        node.note_load(&first, 5);
        assert_eq!(node.take_load_report(), None);
        node.note_load(&second, 6);
        assert_eq!(sent(&mut node), [(1, Some(6), Some(9))]);
    }

    #[test]
    fn all_are_sent_again_after_a_failure_and_to_a_new_controller() {
        let (mut node, [first, _]) = leader_of_two();
        node.note_load(&first, 5);
        let all = sent(&mut node);
        node.loads_answered(LoadAnswer::Failed);
        assert_eq!(sent(&mut node), all);
        node.loads_answered(LoadAnswer::Taken);
        assert_eq!(node.take_load_report(), None);
        elect_another_controller(&mut node);
        assert_eq!(sent(&mut node), [(0, Some(5), None)]);
    }

    #[test]
    fn a_controller_that_takes_no_reports_is_asked_once() {
        let (mut node, [first, _]) = leader_of_two();
        node.note_load(&first, 5);
        sent(&mut node);
        node.loads_answered(LoadAnswer::NotServed);
        node.note_load(&first, 6);
        assert_eq!(node.take_load_report(), None);
        elect_another_controller(&mut node);
        assert_eq!(sent(&mut node), [(0, Some(6), None)]);
    }

    #[test]
    fn a_former_leader_reports_nothing() {
        let (mut node, [first, _]) = leader_of_two();
        node.note_load(&first, 5);
        node.replicas.set_role(&mut node.out, &first.replica, Role::default());
        node.note_load(&first, 6);
        assert_eq!(node.take_load_report(), None);
    }
}
