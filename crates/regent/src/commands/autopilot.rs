//! `regent autopilot`

use std::fmt;

use anyhow::{Context, Result};
use cluster::inspect::{Absence, AutopilotStatus, ChoreStatus, Preview};
use cluster::{Admin, AutopilotEvent, Chore};
use serde::Serialize;

use super::maintenance;
use crate::client::Client;
use crate::output::{Joined, Safe, Table, counted, span};

#[derive(Debug, clap::Args)]
pub(crate) struct Autopilot {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    client: Client,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Say what repair and balancing do, or wait for
    Status,
    /// List what they would move if nothing held them back. Changes nothing
    Preview,
    /// Switch them on, whatever the nodes' settings say
    On(Switch),
    /// Switch them off, whatever the nodes' settings say. Moves that have started run on
    Off(Switch),
    /// Leave them to the nodes' settings again
    Reset(Switch),
}

#[derive(Debug, clap::Args)]
struct Switch {
    /// Leave the other as it is
    #[arg(long, ignore_case = true)]
    only: Option<Only>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Only {
    Repair,
    Balance,
}

#[derive(Serialize)]
struct Report(AutopilotStatus);

#[derive(Serialize)]
struct Moves(Preview);

impl Autopilot {
    pub(crate) async fn run(self) -> Result<()> {
        let (admin, format) = (self.client.connect().await?, self.client.format);
        match self.action {
            Action::Status => {}
            Action::Preview => {
                let preview = admin.preview_autopilot().await.context("cannot make a preview")?;
                return format.print(&Moves(preview));
            }
            Action::On(switch) => switch.set(&admin, Some(true)).await?,
            Action::Off(switch) => switch.set(&admin, Some(false)).await?,
            Action::Reset(switch) => switch.set(&admin, None).await?,
        }
        let status = admin.autopilot().await.context("cannot ask about repair and balancing")?;
        format.print(&Report(status))
    }
}

impl Switch {
    async fn set(self, admin: &Admin, is_on: Option<bool>) -> Result<()> {
        let chores: &[Chore] = match self.only {
            Some(Only::Repair) => &[Chore::Repair],
            Some(Only::Balance) => &[Chore::Balance],
            None => &[Chore::Repair, Chore::Balance],
        };
        for &chore in chores {
            let switched = admin.switch_autopilot(chore, is_on).await;
            switched.with_context(|| format!("cannot switch {chore}"))?;
        }
        Ok(())
    }
}

/// The lines for `regent status`, which has none while there is nothing to do or to wait for.
pub(super) fn unfinished(status: &AutopilotStatus) -> Vec<String> {
    let is_busy = |chore: &ChoreStatus| chore.queued + chore.in_flight > 0;
    let mut lines = node_lines(status);
    if is_busy(&status.repair) || status.stranded + status.leaderless > 0 {
        lines.push(format!("Repair:      {}", status.repair.text));
    }
    if is_busy(&status.balance) {
        lines.push(format!("Balancing:   {}", status.balance.text));
    }
    lines
}

fn node_lines(status: &AutopilotStatus) -> Vec<String> {
    let grants = status.maintenance.iter().map(|grant| {
        let end = maintenance::end_of(grant, status.now_ms);
        format!("Maintenance: node {}; it ends {end}", grant.broker)
    });
    let absences = status.absent.iter().map(|&Absence { broker, lost_at_ms, .. }| {
        let outlook = match lost_at_ms.map(|at| at.saturating_sub(status.now_ms)) {
            Some(0) => "it counts as lost".to_owned(),
            Some(left) => format!("its replicas are made again elsewhere in {}", span(left)),
            None if status.repair.enabled => "the repair delay is about to begin".to_owned(),
            None => "repair is off, so its replicas wait for it".to_owned(),
        };
        format!("Absent:      broker {broker}; {outlook}")
    });
    let leaving = status.decommissioned.iter().map(|broker| {
        format!("Retiring:    broker {broker}; it is forgotten once it has been gone for the repair delay")
    });
    grants.chain(absences).chain(leaving).collect()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, chore) in [("Repair:", &self.0.repair), ("Balancing:", &self.0.balance)] {
            let state = if chore.enabled { "on" } else { "off" };
            let source = if chore.switched { ", by a stored switch" } else { "" };
            writeln!(f, "{label:<13}{state}{source}. {}", Safe(&chore.text))?;
        }
        node_lines(&self.0).iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}

impl fmt::Display for Moves {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Preview { total, copies, stranded, leaderless, ref moves, .. } = self.0;
        if total == 0 {
            writeln!(f, "Nothing would move.")?;
        } else {
            let (partitions, replicas) = (counted(total, "partition"), counted(copies, "replica"));
            writeln!(f, "{partitions} would move, with {replicas} to copy.")?;
            let mut table = Table::new(["PARTITION", "FROM", "TO", "WHY"]);
            for it in moves {
                table.row([&it.partition, &Joined(&it.from), &Joined(&it.to), &it.text]);
            }
            write!(f, "\n{table}")?;
        }
        if total > moves.len() {
            writeln!(f, "And {} more.", total - moves.len())?;
        }
        if stranded + leaderless > 0 {
            writeln!(f, "The {}.", AutopilotEvent::Stuck { stranded, leaderless })?;
        }
        Ok(())
    }
}
