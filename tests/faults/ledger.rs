//! Which records were acknowledged, and which of them an unclean election may have cost.

use std::collections::BTreeSet;

use integration_tests::{Record, Tree};

/// An unclean election, as a partition's state records it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Election {
    pub(crate) partition: usize,
    leader_epoch: i32,
    /// Where the winner's log ended, if it was asked.
    log_end: Option<u64>,
}

impl Election {
    pub(crate) fn recorded_in(tree: &Tree) -> impl Iterator<Item = Self> {
        tree.partitions().filter_map(|partition| {
            let unclean = tree.state(partition).ok()?.unclean;
            let (leader_epoch, log_end) = (unclean.epoch?, unclean.log_end);
            Some(Self { partition: partition.1, leader_epoch, log_end })
        })
    }

    fn may_lose(&self, record: &Record) -> bool {
        record.partition == self.partition && self.log_end.is_none_or(|end| record.offset >= end)
    }
}

/// A round ends with every replica in sync, so an election can explain only its own round's losses.
#[derive(Default)]
pub(crate) struct Ledger {
    /// These must be read back.
    pub(crate) safe: BTreeSet<Record>,
    /// These may be read back.
    pub(crate) at_risk: BTreeSet<Record>,
    past_elections: BTreeSet<Election>,
}

impl Ledger {
    /// Enters a round's acknowledgements, given all the elections so far.
    pub(crate) fn close_round(&mut self, acknowledged: Vec<Record>, so_far: &BTreeSet<Election>) {
        let elections = so_far - &self.past_elections;
        for record in acknowledged {
            if elections.iter().any(|election| election.may_lose(&record)) {
                self.at_risk.insert(record);
            } else {
                self.safe.insert(record);
            }
        }
        self.past_elections.extend(elections);
    }

    /// A harmed log lacks records of earlier rounds too, so its election may cost those as well.
    pub(crate) fn reopen_for(&mut self, election: Election) {
        self.at_risk.extend(self.safe.extract_if(.., |record| election.may_lose(record)));
    }

    pub(crate) fn len(&self) -> usize {
        self.safe.len() + self.at_risk.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn records<T: FromIterator<Record>>(lines: &[&str]) -> T {
        lines.iter().map(|line| line.parse().unwrap()).collect()
    }

    #[test]
    fn an_election_explains_only_its_partition_from_its_log_end() {
        let election = Election { partition: 0, leader_epoch: 3, log_end: Some(5) };
        let mut ledger = Ledger::default();
        ledger.close_round(records(&["0,4,a", "0,5,b", "1,5,c"]), &[election].into());
        assert_eq!(ledger.at_risk, records(&["0,5,b"]));
    }

    #[test]
    fn the_election_of_a_harmed_log_explains_earlier_rounds_too() {
        let mut ledger = Ledger::default();
        ledger.close_round(records(&["0,4,a", "0,5,b", "1,5,c"]), &BTreeSet::new());
        ledger.reopen_for(Election { partition: 0, leader_epoch: 3, log_end: Some(5) });
        assert_eq!(ledger.at_risk, records(&["0,5,b"]));
        assert_eq!(ledger.safe, records(&["0,4,a", "1,5,c"]));
    }

    #[test]
    fn an_election_explains_only_its_round() {
        let elections = [Election { partition: 0, leader_epoch: 3, log_end: None }].into();
        let mut ledger = Ledger::default();
        ledger.close_round(records(&["0,0,a"]), &BTreeSet::new());
        ledger.close_round(records(&["0,1,b"]), &elections);
        ledger.close_round(records(&["0,2,c"]), &elections);
        assert_eq!(ledger.at_risk, records(&["0,1,b"]));
    }
}
