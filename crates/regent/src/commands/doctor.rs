//! `regent doctor`

use std::fmt;

use anyhow::{Context, Result};
use recovery::{Diagnosis, Example, Fault};
use serde::Serialize;

use crate::exit::Exit;
use crate::output::{Safe, conditions, counted};
use crate::store_access::StoreAccess;

pub(super) async fn run(access: &StoreAccess) -> Result<Exit> {
    let diagnosis = Diagnosis::of_store(&*access.open().await?).await;
    let report = Report(diagnosis.with_context(|| format!("cannot read {}", access.store))?);
    access.format.print(&report)?;
    Ok(if report.0.healthy { Exit::Done } else { Exit::Unhealthy })
}

#[derive(Debug, Serialize)]
struct Report(Diagnosis);

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Diagnosis { controller, nodes, topics, partitions, counts, faults, .. } = &self.0;
        match faults.iter().map(|fault| fault.count).sum() {
            0 => writeln!(f, "Status:      healthy")?,
            count => writeln!(f, "Status:      unhealthy: {}", counted(count, "fault"))?,
        }
        let controller = controller.map_or("none".to_owned(), |id| format!("node {id}"));
        writeln!(f, "Controller:  {controller}")?;
        match nodes {
            0 => writeln!(f, "Nodes:       none, so nobody is expected to lead")?,
            _ => writeln!(f, "Nodes:       {nodes}")?,
        }
        writeln!(f, "Topics:      {topics}\nPartitions:  {partitions} ({})", conditions(counts))?;
        for Fault { summary, remedy, count, examples, .. } in faults {
            writeln!(f, "\n{summary} ({count})")?;
            for Example { path, detail, .. } in examples {
                writeln!(f, "  {}: {}", Safe(path), Safe(detail))?;
            }
            if *count > examples.len() {
                writeln!(f, "  and {} more", count - examples.len())?;
            }
            writeln!(f, "  Remedy: {remedy}")?;
        }
        Ok(())
    }
}
