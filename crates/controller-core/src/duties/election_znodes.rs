//! The znode that asks for preferred elections. It is removed once each has been held.

use std::collections::BTreeMap;

use controller_proto::{Outcome, Request, RequestError};
use coord_api::{Op, Revision, Stat, Znode};
use replica_fsm::ElectionType;
use znodes::{Key, PartitionList, Spelling};

use super::duty::Duty;
use crate::context::Context;
use crate::follow_up::{FollowUp, FollowUps};
use crate::job::{Job, Origin};
use crate::rounds::plan::RoundPlan;

#[derive(Clone, Debug, Default)]
pub(crate) struct ElectionZnodes(BTreeMap<Spelling, ElectionZnode>);

#[derive(Clone, Copy, Debug)]
struct ElectionZnode {
    stat: Stat,
    /// How many of its elections have not ended.
    open: usize,
}

impl ElectionZnodes {
    /// Turns each entry into the request that a client would make.
    pub(crate) fn handle_znode(
        &mut self,
        spelling: Spelling,
        znode: Option<&Znode>,
        out: &mut FollowUps,
    ) {
        let Some(Znode { path, data, stat }) = znode else {
            self.0.remove(&spelling);
            return;
        };
        if self.0.get(&spelling).is_some_and(|known| known.stat == *stat) {
            return;
        }
        let list = out.readable(path, PartitionList::parse(data)).unwrap_or_default();
        let mut open = 0;
        for entry in &list.entries {
            match entry.partition() {
                Ok(partition) => {
                    let request =
                        Request::Elect { partition, election_type: ElectionType::Preferred };
                    let job = Job::new(request, Origin::ElectionZnode(spelling, stat.modified));
                    out.push(FollowUp::Submit(Box::new(job)));
                    open += 1;
                }
                Err(cause) => out.warn(format!("dropping an entry of {path}: {cause}")),
            }
        }
        self.0.insert(spelling, ElectionZnode { stat: *stat, open });
    }

    pub(crate) fn handle_outcome(
        &mut self,
        spelling: Spelling,
        revision: Revision,
        outcome: Outcome,
        out: &mut FollowUps,
    ) {
        if let Err(error) = outcome
            && !matches!(error, RequestError::ElectionNotNeeded(_))
        {
            let path = Key::PreferredElection(spelling).path();
            out.warn(format!("dropping an entry of {path}: {error}"));
        }
        if let Some(znode) = self.0.get_mut(&spelling).filter(|it| it.stat.modified == revision) {
            znode.open = znode.open.saturating_sub(1);
        }
    }
}

impl Duty for ElectionZnodes {
    fn plan(&mut self, _cx: &Context, plan: &mut RoundPlan, _out: &mut FollowUps) {
        for (&spelling, znode) in self.0.iter().filter(|(_, znode)| znode.open == 0) {
            let path = Key::PreferredElection(spelling).path();
            plan.write(
                vec![Op::check(path.clone(), znode.stat.version), Op::DeleteTree { path }],
                None,
            );
        }
    }
}
