//! What clients notice of a rolling restart.

use std::time::{Duration, Instant};

use anyhow::Result;
use cluster::{Admin, Maintenance};
use replication::CallError;

use crate::Plan;
use crate::fleet::{Delays, Duty, Fleet, Loads, is_whole};
use crate::load::{Call, Load, reach_every_shard};
use crate::regent::until;
use crate::report::Report;

const NODES: i32 = 5;
const TARGET: Duration = Duration::from_millis(250);

pub(super) async fn measure(plan: Plan, report: &mut Report) -> Result<()> {
    let mut fleet = Fleet::start(NODES, Duty::Tables(Loads::default()), Delays::Default).await?;
    let admin = fleet.cluster.admin().await?;
    let client = fleet.create(&admin, plan.restart_shards).await?;
    reach_every_shard(&client).await?;

    let load = Load::start(&client, Call::Write, plan.restart_clients.into(), |_| true).await;
    let began = Instant::now();
    let steps = restart_each(&mut fleet, &admin).await?;
    let ended = Instant::now();
    // The floor: the same load for as long again.
    tokio::time::sleep(ended - began).await;
    let calm_until = Instant::now();

    let timings = match load.stop().await {
        Err(error) if error.is::<CallError>() => {
            report.judge("restart, failed requests", false, format!("{error} (target: none)"));
            return Ok(());
        }
        outcome => outcome?,
    };
    for (name, from, to) in steps {
        eprintln!("restart: {name}, {:.2?}: {}", to - from, timings.between(from, to)?);
    }
    let (during, calm) = (timings.between(began, ended)?, timings.between(ended, calm_until)?);
    eprintln!("restart: all of it: {during}; with no restart: {calm}");
    let figures =
        format!("none in {:.1?} at {:.0}/s (target: none)", ended - began, during.a_second);
    report.judge("restart, failed requests", true, figures);
    let figures = format!(
        "{:.0?}, beside {:.0?} with no restart (target: under {TARGET:?})",
        during.longest, calm.longest
    );
    report.judge("restart, worst latency", during.longest < TARGET, figures);
    Ok(())
}

/// Gives each step's name and span. The last ends once every leadership has returned.
async fn restart_each(fleet: &mut Fleet, admin: &Admin) -> Result<Vec<(String, Instant, Instant)>> {
    let mut steps = Vec::new();
    for id in fleet.numbers() {
        let is_controller = admin.metadata().await?.controller == Some(id.into());
        let name = format!("node {id}{}", if is_controller { ", the controller" } else { "" });
        let began = Instant::now();
        // This is what waits for the node before it to be in sync again.
        admin.begin_maintenance(Maintenance::of(id).until_restart()).await?;
        fleet.restart(id).await?;
        steps.push((name, began, Instant::now()));
    }
    let began = Instant::now();
    let is_whole = async || Ok(admin.metadata().await?.partitions().all(is_whole));
    until("the leaderships to return", is_whole).await?;
    steps.push(("the last leaderships return".to_owned(), began, Instant::now()));
    Ok(steps)
}
