//! `regent demo`: the script. Each step says what it does, does it, and checks the result.

mod nodes;
mod topic;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cluster::Reason;

use self::nodes::DemoNodes;
use self::topic::Topic;
use crate::output;
use crate::signals::Signals;

/// The demo takes a few seconds, so only one that is stuck waits this out.
const TIMEOUT: Duration = Duration::from_mins(1);

pub(super) async fn run() -> Result<()> {
    let mut signals = Signals::listen()?;
    let mut demo = Demo {
        nodes: DemoNodes::new().await?,
        safe: Topic::new("safe", false)?,
        risky: Topic::new("risky", true)?,
    };
    let outcome = signals.unless_signalled(tokio::time::timeout(TIMEOUT, demo.run_steps())).await;
    demo.nodes.stop_all().await;
    outcome
        .context("the demo was interrupted")?
        .context("the last step above never ended; REGENT_LOG=debug shows what the nodes do")?
        .context("the last step above went wrong")?;
    output::print("\nEvery step came out right.\n")
}

struct Demo {
    nodes: DemoNodes,
    safe: Topic,
    risky: Topic,
}

impl Demo {
    async fn run_steps(&mut self) -> Result<()> {
        step("1. Three nodes start. The first to create /controller is the controller.")?;
        for id in [1, 2, 3] {
            self.nodes.start(id).await?.ready().await?;
        }
        self.nodes.expect_controller(&[1], 1).await?;

        step("2. Two topics get leaders. Unclean election is off for `safe`, and on for `risky`.")?;
        for topic in [&self.safe, &self.risky] {
            topic.create(&self.nodes, [2, 1, 3]).await?;
        }
        self.write_to_both(2, &[1, 2, 3]).await?;

        step("3. The leader, node 2, is killed. The next in-sync replica takes over.")?;
        self.nodes.kill(2).await?;
        self.write_to_both(1, &[1, 3]).await?;

        step("4. The controller, node 1, is killed. Node 3 succeeds it, as leader too.")?;
        self.nodes.kill(1).await?;
        self.nodes.expect_controller(&[3], 2).await?;
        self.write_to_both(3, &[3]).await?;

        step(
            "5. Node 3, the last in-sync replica, is killed. Nodes 1 and 2 return with old logs.",
        )?;
        self.nodes.kill(3).await?;
        self.nodes.start(1).await?;
        self.nodes.start(2).await?;
        self.nodes.expect_controller(&[1, 2], 3).await?;

        step("6. `risky` does not wait: it takes the longest log alive, and records the loss.")?;
        self.risky.expect_state(&self.nodes, Some(1), &[1, 2]).await?;
        self.check_recorded_loss().await?;

        step("7. `safe` waits, without a leader.")?;
        self.safe.expect_state(&self.nodes, None, &[3]).await?;

        step("8. Node 3 returns. `safe` has lost nothing; what `risky` lost stays lost.")?;
        self.nodes.start(3).await?;
        for (topic, leader) in [(&self.safe, 3), (&self.risky, 1)] {
            topic.expect_state(&self.nodes, Some(leader), &[1, 2, 3]).await?;
            topic.expect_records(&self.nodes).await?;
        }

        step("9. Node 3, which leads `safe`, freezes. Probes find it silent, and it is demoted.")?;
        self.nodes.threads(3)?.freeze().await;
        self.safe.expect_state(&self.nodes, Some(2), &[1, 2]).await?;
        self.nodes.expect_demotion(3)?;
        self.safe.write(&self.nodes).await?;

        step("10. Node 3 thaws, and catches up as a follower.")?;
        self.nodes.threads(3)?.thaw();
        self.safe.expect_state(&self.nodes, Some(2), &[1, 2, 3]).await?;
        self.safe.expect_records(&self.nodes).await?;

        let unclean = self.nodes.unclean_elections()?;
        ensure!(unclean.len() == 1, "there were more unclean elections: {unclean:?}");
        Ok(())
    }

    /// Waits for the state, writes more records, and reads back all that were ever acknowledged.
    async fn write_to_both(&mut self, leader: i32, isr: &[i32]) -> Result<()> {
        for topic in [&mut self.safe, &mut self.risky] {
            topic.expect_state(&self.nodes, Some(leader), isr).await?;
            topic.write(&self.nodes).await?;
            topic.expect_records(&self.nodes).await?;
        }
        Ok(())
    }

    /// The controller's event, the stored record and the log itself must tell the same story.
    async fn check_recorded_loss(&mut self) -> Result<()> {
        let recorded = self.risky.info(&self.nodes)?.last_unclean;
        let recorded = recorded.context("no unclean election is recorded")?;
        let announced = self.nodes.unclean_elections()?.pop().context("none was announced")?;
        ensure!(
            announced.leader_epoch == recorded.leader_epoch
                && announced.reason == Reason::Unclean { log_end: recorded.log_end },
            "the controller announced {announced}, but recorded {recorded:?}"
        );
        note(format_args!("the controller warns: {announced}"))?;
        self.risky.expect_loss_from(recorded.log_end.context("the record has no log end")?)?;
        self.risky.expect_records(&self.nodes).await
    }
}

fn step(title: &str) -> Result<()> {
    output::print(format_args!("\n{title}\n"))
}

fn note(line: impl std::fmt::Display) -> Result<()> {
    output::print(format_args!("   {}\n", output::Safe(line)))
}
