//! Watching the controller carry out a plan.

use std::time::Duration;

use anyhow::{Context, Result};
use cluster::{Admin, Assignment, BrokerId, PlanId, PlanProgress, PlanStage, TopicPartition};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const LOST: &str = "lost sight of the plan, which goes on; run the command again to follow it";

/// A drain has finished, and has left a replica behind.
#[derive(Debug, thiserror::Error)]
#[error("broker {0} still holds {1}; run the command again")]
pub(super) struct StillHeld(BrokerId, TopicPartition);

/// The plan as it is now, or at its end. Copying may rightly take days, so the wait has no limit.
pub(crate) async fn progress_of(admin: &Admin, id: PlanId, waits: bool) -> Result<PlanProgress> {
    let style = ProgressStyle::with_template("{bar:30} {elapsed:>3} {wide_msg}")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let mut pause = FIRST_PAUSE;
    loop {
        let latest = admin.balancing().await.context(LOST)?.plan;
        let progress = latest.filter(|plan| plan.id == id).context(
            "the plan is no longer in the store, so how it ended is not known; see `regent status`",
        )?;
        if !waits || !(progress.stage.is_active() || is_still_leaving(admin, &progress).await?) {
            if progress.stage == PlanStage::Finished && progress.skipped == 0 {
                check_emptied(admin, &progress).await?;
            }
            return Ok(progress);
        }
        bar.set_length(progress.total as u64);
        bar.set_position((progress.done + progress.skipped) as u64);
        bar.set_message(progress.to_string());
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// A move that was under way before a drain is no part of its plan, but the broker is needed for it.
async fn is_still_leaving(admin: &Admin, progress: &PlanProgress) -> Result<bool> {
    if progress.stage != PlanStage::Finished || progress.drains.is_empty() {
        return Ok(false);
    }
    let moves = admin.list_reassignments().await.context(LOST)?;
    Ok(moves.values().flat_map(Assignment::removing).any(|id| progress.drains.contains(id)))
}

/// If such a move is cancelled, its partition stays.
async fn check_emptied(admin: &Admin, progress: &PlanProgress) -> Result<()> {
    if progress.drains.is_empty() {
        return Ok(());
    }
    for info in admin.metadata().await.context(LOST)?.partitions() {
        let target = info.assignment.target();
        if let Some(id) = progress.drains.iter().find(|&&id| target.contains(id)) {
            return Err(StillHeld(*id, info.partition.clone()).into());
        }
    }
    Ok(())
}
