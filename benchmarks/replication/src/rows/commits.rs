//! The rows about the rate and the latency of calls.

use std::collections::HashMap;
use std::fmt;

use anyhow::Result;
use cluster::NewTopic;

use crate::Plan;
use crate::floor::Floor;
use crate::load::{self, Call, Figures, Service};
use crate::peer::{self, Tuning};
use crate::regent::{self, Role, TOPIC};
use crate::report::Report;
use crate::table::Table;

const MANY_SHARDS: u16 = 256;
const MANY_CLIENTS: usize = 256;

/// Measures each case once, however many rows need it.
pub(super) struct Commits {
    plan: Plan,
    known: HashMap<Case, Figures>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Case {
    /// `None` is Regent.
    peer: Option<Tuning>,
    shards: u16,
    clients: usize,
    call: Call,
}

const ONE_WRITER: Case = Case { peer: None, shards: 1, clients: 1, call: Call::Write };

impl Commits {
    pub(super) fn new(plan: Plan) -> Self {
        Self { plan, known: HashMap::new() }
    }

    pub(super) async fn one_shard(&mut self, report: &mut Report) -> Result<()> {
        for clients in [1, MANY_CLIENTS] {
            self.compare(Case { clients, ..ONE_WRITER }, 1.0, report).await?;
        }
        Ok(())
    }

    pub(super) async fn many_shards(&mut self, report: &mut Report) -> Result<()> {
        for clients in [1, MANY_CLIENTS] {
            let case = Case { clients, shards: MANY_SHARDS, ..ONE_WRITER };
            self.compare(case, 3.0, report).await?;
            let many = self.figures(case).await?.a_second;
            let one = self.figures(Case { shards: 1, ..case }).await?.a_second;
            let figures = format!(
                "{many:.0}/s; one shard has {one:.0}/s, {:.2} times that (target: at most 1.5)",
                one / many
            );
            report.judge(format!("{case}, against one shard"), one <= 1.5 * many, figures);
        }
        Ok(())
    }

    pub(super) async fn latency(&mut self, report: &mut Report) -> Result<()> {
        let floor = Floor::measure()?;
        eprintln!("floor: {floor}");
        let commit = self.figures(ONE_WRITER).await?.median;
        let ratio = commit.div_duration_f64(floor.sync + floor.round_trip);
        // What a commit must wait for here, where the client is remote and the disk is shared.
        let in_all = commit.div_duration_f64(floor.three_syncs + 2 * floor.round_trip);
        let figures = format!(
            "{commit:.2?}, {ratio:.2} times a sync and a round trip (target: at most 1.5); \
             {in_all:.2} times three syncs at once and two round trips"
        );
        report.judge("commit latency", ratio <= 1.5, figures);
        Ok(())
    }

    pub(super) async fn read(&mut self, report: &mut Report) -> Result<()> {
        let case = Case { call: Call::Read, ..ONE_WRITER };
        let write = self.figures(ONE_WRITER).await?.median;
        let read = self.figures(case).await?.median;
        if !self.plan.alone {
            self.figures(Case { peer: Some(Tuning::Batched), ..case }).await?;
        }
        let ratio = read.div_duration_f64(write);
        let figures = format!("{read:.2?}, {ratio:.2} of a write (target: under 0.25)");
        report.judge("linearizable read", ratio < 0.25, figures);
        Ok(())
    }

    /// Judges Regent's rate by the best that openraft has in any tuning.
    async fn compare(&mut self, case: Case, target: f64, report: &mut Report) -> Result<()> {
        let ours = self.figures(case).await?.a_second;
        if self.plan.alone {
            return Ok(());
        }
        let mut tunings = vec![Tuning::Batched, Tuning::Pipelined];
        if case.shards > 1 && case.clients > 1 {
            tunings.push(Tuning::SeparateLogs);
        }
        let mut best = 0.0_f64;
        for tuning in tunings {
            best = best.max(self.figures(Case { peer: Some(tuning), ..case }).await?.a_second);
        }
        let ratio = ours / best;
        let figures = format!(
            "{ours:.0}/s, {ratio:.2} times openraft's {best:.0}/s (target: at least {target})"
        );
        report.judge(format!("{case}, against openraft"), ratio >= target, figures);
        Ok(())
    }

    /// Each case has a cluster of its own, and the machine to itself.
    async fn figures(&mut self, case: Case) -> Result<Figures> {
        if let Some(&figures) = self.known.get(&case) {
            return Ok(figures);
        }
        let (figures, who);
        if let Some(tuning) = case.peer {
            let cluster = peer::Cluster::start(case.shards, tuning).await?;
            (figures, who) =
                (self.load(&cluster.client, case).await?, format!("openraft, {tuning}"));
        } else {
            let cluster = regent::Cluster::start(3, Role::Tables).await?;
            let client = cluster.create::<Table>(NewTopic::spread(TOPIC, case.shards.into(), 3));
            (figures, who) = (self.load(&client.await?, case).await?, "Regent".to_owned());
            cluster.check_whole().await?;
        }
        eprintln!("{case}: {who}: {figures}");
        self.known.insert(case, figures);
        Ok(figures)
    }

    async fn load(&self, service: &impl Service, case: Case) -> Result<Figures> {
        load::reach_every_shard(service).await?;
        load::measure(service, case.call, case.clients, self.plan.window()).await
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |count| if count == 1 { "" } else { "s" };
        let Self { shards, clients, call, .. } = *self;
        let who = if call == Call::Read { "reader" } else { "writer" };
        write!(f, "{shards} shard{}, {clients} {who}{}", plural(shards.into()), plural(clients))
    }
}
