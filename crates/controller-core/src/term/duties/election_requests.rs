//! The znode that asks for preferred elections. It is removed once each has been held.

use coord_api::{Op, Revision, Stat, Znode};
use replica_fsm::ElectionType;
use znodes::{Key, PartitionList, Spelling};

use crate::term::Term;
use crate::term::calls::{Job, Origin};
use crate::term::plan::Plan;
use crate::{Outcome, Request, RequestError};

#[derive(Clone, Copy, Debug)]
pub(super) struct ElectionRequest {
    stat: Stat,
    open: usize,
}

impl Term {
    pub(in crate::term) fn absorb_election_requests(
        &mut self,
        spelling: Spelling,
        znode: Option<&Znode>,
    ) {
        let requests = &mut self.duties.election_requests;
        let Some(Znode { path, data, stat }) = znode else {
            requests.remove(&spelling);
            return;
        };
        if requests.get(&spelling).is_some_and(|known| known.stat == *stat) {
            return;
        }
        let list = PartitionList::parse(data).unwrap_or_else(|cause| {
            self.out.warn(format!("removing {path}, which is unreadable: {cause}"));
            PartitionList::default()
        });
        let mut open = 0;
        for entry in &list.entries {
            match entry.partition() {
                Ok(partition) => {
                    let request =
                        Request::Elect { partition, election_type: ElectionType::Preferred };
                    self.calls
                        .enqueue(Job::new(request, Origin::ElectionZnode(spelling, stat.modified)));
                    open += 1;
                }
                Err(cause) => self.out.warn(format!("dropping an entry of {path}: {cause}")),
            }
        }
        requests.insert(spelling, ElectionRequest { stat: *stat, open });
    }

    pub(in crate::term) fn election_request_ended(
        &mut self,
        spelling: Spelling,
        revision: Revision,
        outcome: Outcome,
    ) {
        if let Some(error) =
            outcome.err().filter(|it| !matches!(it, RequestError::ElectionNotNeeded(_)))
        {
            let path = Key::PreferredElection(spelling).path();
            self.out.warn(format!("dropping an entry of {path}: {error}"));
        }
        let request = self.duties.election_requests.get_mut(&spelling);
        if let Some(request) = request.filter(|request| request.stat.modified == revision) {
            request.open = request.open.saturating_sub(1);
        }
    }

    pub(in crate::term) fn plan_election_requests(&mut self, plan: &mut Plan) {
        for (&spelling, request) in
            self.duties.election_requests.iter().filter(|(_, it)| it.open == 0)
        {
            let path = Key::PreferredElection(spelling).path();
            plan.add_chore(
                vec![Op::check(path.clone(), request.stat.version), Op::DeleteTree { path }],
                None,
            );
        }
    }
}
