//! `cargo xtask mutants`: breaks the real code in one way at a time, in a copy of the tree, and
//! requires the simulator to notice.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::simulate::simulator;

const MOST_SEEDS: &str = "20000";

struct Mutant {
    name: &'static str,
    file: &'static str,
    right: &'static str,
    wrong: &'static str,
}

const MUTANTS: &[Mutant] = &[
    Mutant {
        name: "a repair gives the lost replica up before the new one is in sync",
        file: "crates/controller-core/src/partitions/moves.rs",
        right: "present.adding().iter().all(|&id| facts.is_in_sync(state, id))",
        wrong: "state.leader.is_some_and(|id| facts.is_in_sync(state, id))",
    },
    Mutant {
        name: "a stop is granted without counting the other grants",
        file: "crates/controller-core/src/requests/maintenance.rs",
        right: "others.partition(|&other| cx.brokers.is_in_maintenance(other))",
        wrong: "others.partition(|_| false)",
    },
    Mutant {
        name: "balancing moves what a person has placed",
        file: "crates/controller-core/src/catalog/topic.rs",
        right: "unwrap_or_else(|| self.is_placed_by_regent(index))",
        wrong: "unwrap_or(index.0 >= 0)",
    },
    Mutant {
        name: "repair overlooks a broker that has come to count as lost",
        file: "crates/controller-core/src/duties/autopilot/planning.rs",
        right: "lost.retain(|id| !topic.frozen &&",
        wrong: "lost.retain(|id| topic.frozen &&",
    },
    Mutant {
        name: "a store that takes no writes counts as healthy",
        file: "crates/node-core/src/health.rs",
        right: "self.problems.insert(0, problem);",
        wrong: "drop(problem);",
    },
    Mutant {
        name: "a forecast takes a member of the ISR that has gone for one that serves",
        file: "crates/controller-proto/src/health.rs",
        right: "Some(Liveness::Hangs | Liveness::Absent) => Some(true),",
        wrong: "Some(other) => Some(other == Liveness::Hangs),",
    },
    Mutant {
        name: "an exclusive leader goes on without its session",
        file: "crates/node-core/src/outage.rs",
        right: "replica.exclusive\n",
        wrong: "(replica.exclusive && false)\n",
    },
    Mutant {
        name: "a leader goes on without its session, though an unclean election may replace it",
        file: "crates/node-core/src/outage.rs",
        right: "!stored.isr.contains(replica)",
        wrong: "!stored.replicas.contains(replica)",
    },
    Mutant {
        name: "a leadership that has lapsed is taken up again in the same epoch",
        file: "crates/node-core/src/orders.rs",
        right: "return Some(ReplicaStatus::SteppedDown(why));",
        wrong: "let _ = ReplicaStatus::SteppedDown(why);",
    },
    Mutant {
        name: "a demoted leader hands over to a replica that is out of sync",
        file: "crates/replica-fsm/src/election/decide.rs",
        right: "let mut eligible = self.with_status(state.eligible(), MemberStatus::Serving);",
        wrong: "let mut eligible = self.live_replicas();",
    },
    Mutant {
        name: "any number of nodes is demoted",
        file: "crates/controller-core/src/brokers/hangs.rs",
        right: "(rack.is_some() && *rack == broker.rack)",
        wrong: "*rack == broker.rack",
    },
    Mutant {
        name: "a suspicion that lands late is never withdrawn",
        file: "crates/node-core/src/hangs/reporter.rs",
        right: "self.is_stale |= paths.iter().any(|path| self.suspect_at(path).is_some());",
        wrong: "drop(paths);",
    },
    Mutant {
        name: "writes are not fenced",
        file: "crates/controller-core/src/rounds/batch.rs",
        right: "self.append(check);",
        wrong: "let _ = check; self.append(Op::check(Key::ClusterId.path(), Version::CREATED));",
    },
    Mutant {
        name: "brokers are told before the store",
        file: "crates/controller-core/src/rounds/mod.rs",
        right: "writes.in_flight.insert(ticket, transaction);",
        wrong: "let mut sent = transaction; landed.append(&mut sent.effects); \
                writes.in_flight.insert(ticket, sent);",
    },
    Mutant {
        name: "a plan ignores its cap",
        file: "crates/controller-core/src/duties/reassignments/pace.rs",
        right: "moves >= self.cap",
        wrong: "moves > self.cap",
    },
    Mutant {
        name: "an unknown write counts as applied",
        file: "crates/controller-core/src/rounds/mod.rs",
        right: "if transaction.shows_in(znodes) {",
        wrong: "if transaction.shows_in(znodes) || true {",
    },
    Mutant {
        name: "a move stores its assignment but not its state",
        file: "crates/controller-core/src/rounds/plan.rs",
        right: "self.packer.push_states(&mut self.moved_states, moved_states, count, catalog);",
        wrong: "for it in moved_states { self.moved_states.push(None, [], Effect::State(it)); }",
    },
    Mutant {
        name: "a delta is removed while a state relies on it",
        file: "crates/controller-core/src/duties/checkpoints.rs",
        right: "!behind.contains_key(it)",
        wrong: "!behind.contains_key(it) || true",
    },
    Mutant {
        name: "a successor overlooks the moves in deltas",
        file: "crates/controller-core/src/topics/deltas.rs",
        right: "if counts {",
        wrong: "if counts && false {",
    },
    Mutant {
        name: "a mended watch leads to no new read",
        file: "crates/controller-core/src/rounds/watches.rs",
        right: "if keeps_a_copy && !scope.concerns_a_standby() {",
        wrong: "if (keeps_a_copy && !scope.concerns_a_standby()) \
                || (notice == Notice::Missed && self.loading == Loading::Done) {",
    },
    Mutant {
        name: "a standby trusts its copy after a break",
        file: "crates/controller-core/src/rounds/watches.rs",
        right: "stale.add_folder(Folder::Topics);",
        wrong: "",
    },
    Mutant {
        name: "a standby does not wait for its barrier",
        file: "crates/controller-core/src/term/mod.rs",
        right: "self.duties.notices.delete(barrier);",
        wrong: "let seen = coord_api::Notice::Changed([barrier.path()].into()); \
                let any_watch = Ticket { serial: 1, ..self.outbox.ticket() }; \
                self.watches.handle_notice(any_watch, seen, &mut self.context.stale, &mut self.outbox); \
                self.duties.notices.delete(barrier);",
    },
    Mutant {
        name: "a suspicion allows an unclean election",
        file: "crates/controller-core/src/brokers/sessions.rs",
        right: "|member| member.id == id)",
        wrong: "|member| member.id == id && false)",
    },
    Mutant {
        name: "a suspicion hands an exclusive topic over",
        file: "crates/replica-fsm/src/election/decide.rs",
        right: "self.lingering.contains(&holder)",
        wrong: "false",
    },
    Mutant {
        name: "a node that lacks a role says that it is in step",
        file: "crates/node-core/src/orders.rs",
        right: "let is_consistent = self.is_consistent()",
        wrong: "let is_consistent = self.metadata.is_complete",
    },
    Mutant {
        name: "a node takes a stale controller's order",
        file: "crates/node-core/src/orders.rs",
        right: "if position < self.latest_order {",
        wrong: "if false {",
    },
    Mutant {
        name: "a node takes an order for its earlier life",
        file: "crates/node-core/src/orders.rs",
        right: "return Err(OrderRefusal::StaleBrokerEpoch);",
        wrong: "",
    },
    Mutant {
        name: "the high watermark ignores a proposed follower",
        file: "crates/replica-fsm/src/isr_tracker.rs",
        right: "|| proposed(it.id)",
        wrong: "|| (proposed(it.id) && false)",
    },
    Mutant {
        name: "records commit under the minimum ISR",
        file: "crates/replica-fsm/src/isr_tracker.rs",
        right: "if self.is_under_min_isr() {",
        wrong: "if false {",
    },
    Mutant {
        name: "a follower joins before the epoch's start",
        file: "crates/replica-fsm/src/isr_tracker.rs",
        right: "self.high_watermark.max(self.start)",
        wrong: "self.high_watermark",
    },
    Mutant {
        name: "a follower joins under an earlier token",
        file: "crates/replica-fsm/src/isr_tracker.rs",
        right: "last.token.leader_epoch == self.stored.leader_epoch",
        wrong: "last.token.leader_epoch <= self.stored.leader_epoch",
    },
    Mutant {
        name: "a replica that lost records is a clean candidate",
        file: "crates/replica-fsm/src/election/facts.rs",
        right: "if member.epoch < broker.intact_since",
        wrong: "if member.epoch < broker.intact_since && false",
    },
    Mutant {
        name: "replicas stay eligible once the ISR commits again",
        file: "crates/replica-fsm/src/election/facts.rs",
        right: "if !can_commit &&",
        wrong: "if (!can_commit || true) &&",
    },
    Mutant {
        name: "a restart goes unnoticed",
        file: "crates/replica-fsm/src/election/decide.rs",
        right: "(self.registered(leader.id) == Some(leader)).then_some(leader)",
        wrong: "self.registered(leader.id)",
    },
    Mutant {
        name: "an exclusive topic waits for no release",
        file: "crates/replica-fsm/src/election/decide.rs",
        right: "self.policy.exclusive",
        wrong: "false",
    },
    Mutant {
        name: "a re-elected node overlaps with its own exclusive work",
        file: "crates/node-core/src/replica.rs",
        right: "if self.exclusive && self.open_offers > 0",
        wrong: "if false",
    },
    Mutant {
        name: "the shortest log leads",
        file: "crates/replica-fsm/src/election/compare.rs",
        right: ".map(|it| it.end).max()?;",
        wrong: ".map(|it| it.end).min()?;",
    },
    Mutant {
        name: "a restarted replica leads without showing its log",
        file: "crates/replica-fsm/src/election/decide.rs",
        right: "let staying = if self.holds_records() == Some(true) {",
        wrong: "let staying = if false {",
    },
    Mutant {
        name: "an election forgets whom it went without",
        file: "crates/replica-fsm/src/election/compare.rs",
        right: "if !has_running_reporter {",
        wrong: "if !has_running_reporter && false {",
    },
    Mutant {
        name: "diverged logs are given a leader",
        file: "crates/replica-fsm/src/election/evidence.rs",
        right: "written.offset > entry.log_end.offset",
        wrong: "written.offset > entry.log_end.offset && false",
    },
    Mutant {
        name: "a follower cuts committed records",
        file: "crates/node-core/src/replica.rs",
        right: "if cut_to >= committed {",
        wrong: "if true {",
    },
    Mutant {
        name: "what an unclean election cuts is not kept",
        file: "crates/node-core/src/replica.rs",
        right: "return Cut::KeepAside;",
        wrong: "return Cut::Allowed;",
    },
    Mutant {
        name: "what the loser of a comparison cuts is not kept",
        file: "crates/node-core/src/replica.rs",
        right: "if replica.compared_in.is_some() {",
        wrong: "if replica.compared_in.is_some() && false {",
    },
    Mutant {
        name: "a replica that is moved away unheard is deleted",
        file: "crates/node-core/src/change.rs",
        right: "was_given_up || was_missed ||",
        wrong: "was_given_up || (was_missed && false) ||",
    },
    Mutant {
        name: "a missing replica passes for intact",
        file: "crates/node-core/src/replica.rs",
        right: "self.are_all_named.then_some(Loss::Missing)",
        wrong: "self.are_all_named.then_some(Loss::Missing).filter(|_| false)",
    },
    Mutant {
        name: "superseded data passes for intact",
        file: "crates/node-core/src/membership/writes.rs",
        right: "starts_with_loss || freshness == Freshness::Superseded",
        wrong: "starts_with_loss",
    },
    Mutant {
        name: "a store that has gone back is believed",
        file: "crates/node-core/src/membership/writes.rs",
        right: "if freshness == Freshness::StoreIsBehind {",
        wrong: "if false {",
    },
    Mutant {
        name: "a wiped store is joined",
        file: "crates/node-core/src/admission.rs",
        right: "None if is_known =>",
        wrong: "None if is_known || true =>",
    },
    Mutant {
        name: "a restore takes nothing back",
        file: "crates/controller-core/src/term/mod.rs",
        right: ".handle_report(broker, replicas, ",
        wrong: ".handle_report(broker, replicas[..0].to_vec(), ",
    },
    Mutant {
        name: "a node that has left in order is not waited for",
        file: "crates/controller-core/src/partitions/unclean.rs",
        right: "brokers.has_left(member).then_some",
        wrong: "(brokers.has_left(member) && false).then_some",
    },
    Mutant {
        name: "a node obeys another cluster",
        file: "crates/node-core/src/orders.rs",
        right: "|(named, own)| named != own",
        wrong: "|(named, own)| named != own && false",
    },
    Mutant {
        name: "a node takes another node's order",
        file: "crates/node-core/src/orders.rs",
        right: "|named| named != self.config.id",
        wrong: "|_| false",
    },
    Mutant {
        name: "the fence is the version alone",
        file: "crates/controller-core/src/election/fence.rs",
        right: "Op::check(term.path(), Version::CREATED)",
        wrong: "{ let _ = term; Op::check(Key::ControllerEpoch.path(), self.version) }",
    },
    Mutant {
        name: "a follower truncates to its high watermark",
        file: "testing/simulator/src/world/service.rs",
        right: "engine.pause(&replica);",
        wrong: "engine.pause(&replica); \
                if matches!(action, ReplicaAction::Follow { .. }) && disk.logs.contains_key(&replica) { \
                    let committed = disk.committed_of(&replica); \
                    engine.cut(&replica, committed); \
                    disk.truncate(&replica, position(committed)); \
                }",
    },
    Mutant {
        name: "a follower asks on before it has synced",
        file: "crates/replication-core/src/follower.rs",
        right: "following.state = State::Syncing;
                        link.syncing += 1;",
        wrong: "following.state = State::Due; link.due.push(key.clone());",
    },
    Mutant {
        name: "a leader counts a follower whose log has diverged",
        file: "crates/replication-core/src/leader.rs",
        right: "obstacle.is_none().then_some(ask.tip.end)",
        wrong: "Some(ask.tip.end)",
    },
    Mutant {
        name: "a read waits for no follower",
        file: "crates/replica-fsm/src/isr_tracker.rs",
        right: "fold(self.begun_round, u64::min)",
        wrong: "fold(self.begun_round, u64::max)",
    },
    Mutant {
        name: "an idle follower is never reported again",
        file: "crates/replication-core/src/leader.rs",
        right: "in std::mem::take(&mut session.unreported) {",
        wrong: "in std::mem::take(&mut session.unreported).into_iter().take(0) {",
    },
];

impl Mutant {
    fn mutate(&self, source: &str) -> Result<String> {
        let places = source.matches(self.right).count();
        ensure!(
            places == 1,
            "`{}` stands {places} times in {}; update this mutant",
            self.right,
            self.file
        );
        Ok(source.replace(self.right, self.wrong))
    }

    /// When the model check fails, or else a seed, and why; `None` if neither does.
    fn hunt(&self, tree: &Path) -> Result<Option<String>> {
        let file = tree.join(self.file);
        let source = fs::read_to_string(&file)?;
        fs::write(&file, self.mutate(&source)?)?;
        let catch = match failure(tree, "model-check", &[]) {
            Ok(None) => failure(tree, "simulate", &["--seeds", MOST_SEEDS]),
            other => other,
        };
        fs::write(&file, source)?;
        Ok(catch.context(self.name)?.map(|(when, cause)| format!("{when}: {cause:.70}")))
    }
}

/// When and why one of the simulator's programs fails in `tree`, if it does.
fn failure(tree: &Path, program: &str, args: &[&str]) -> Result<Option<(String, String)>> {
    let mut run = simulator(program);
    run.current_dir(tree).env("CARGO_TARGET_DIR", tree.join("target"));
    let output = run.args(args).output().context("cannot run cargo")?;
    let report = String::from_utf8_lossy(&output.stdout);
    ensure!(!report.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    let when = report.lines().last().and_then(|line| line.strip_prefix("failed "));
    let cause = report.lines().next().and_then(|line| line.split_once(": "));
    Ok(when.zip(cause).map(|(when, (_, cause))| (when.to_owned(), cause.to_owned())))
}

pub(crate) fn run(only: Option<&str>) -> Result<String> {
    let tree = copy_of_tree()?;
    let chosen: Vec<_> =
        MUTANTS.iter().filter(|it| it.name.contains(only.unwrap_or_default())).collect();
    ensure!(!chosen.is_empty(), "no mutant has that in its name");
    let mut survivors = Vec::new();
    for mutant in &chosen {
        match mutant.hunt(&tree)? {
            Some(catch) => println!("{}: caught {catch}", mutant.name),
            None => survivors.push(mutant.name),
        }
    }
    ensure!(survivors.is_empty(), "not caught in {MOST_SEEDS} seeds: {}", survivors.join("; "));
    Ok(format!("all {} planted faults were caught", chosen.len()))
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Copies only what differs, so that cargo rebuilds little.
fn copy_of_tree() -> Result<PathBuf> {
    let tree = root().join("target/mutants");
    for name in list_files(&root(), &["--cached"])? {
        let (content, copy) = (fs::read(root().join(&name))?, tree.join(name));
        if fs::read(&copy).ok().as_ref() != Some(&content) {
            fs::create_dir_all(copy.parent().unwrap_or(&tree))?;
            fs::write(copy, content)?;
        }
    }
    // A module that has since become a folder would otherwise be found twice.
    for name in list_files(&tree, &["--others", "--exclude-standard"])? {
        fs::remove_file(tree.join(name))?;
    }
    Ok(tree)
}

/// Compares `tree` with the repository's index.
fn list_files(tree: &Path, options: &[&str]) -> Result<Vec<String>> {
    let mut git = Command::new("git");
    git.current_dir(root()).arg("--work-tree").arg(tree).args(["ls-files", "-z"]).args(options);
    let output = git.output().context("cannot run git")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.split_terminator('\0').map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mutant_still_finds_its_place() -> Result<()> {
        for mutant in MUTANTS {
            mutant.mutate(&fs::read_to_string(root().join(mutant.file))?)?;
        }
        Ok(())
    }
}
