//! A rolling upgrade from the released program to today's, under an outside client's writes.
//!
//! **Invariant:** a run succeeds only if every mix of the two releases took writes under the
//! intended controller, and every replica gives back each acknowledged record at its offset. A
//! cluster that is large enough for deltas gets them only once it has no released node, and then
//! takes none back.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use integration_tests::{Cluster, Id, Kind, Producer, Record, Store, Tree, same};

const NODES: [Id; 3] = [1, 2, 3];

/// The node that the cluster is formed under.
const FIRST_CONTROLLER: Id = 1;

/// The order of the upgrade.
const ROLL: [Id; 3] = [2, 3, FIRST_CONTROLLER];

const TOPIC: &str = "jobs";
const PARTITIONS: [&[Id]; 4] = [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2], &[2, 3]];

const FORMAT: &str = "/regent/format";
/// Enough for deltas.
const LARGE: usize = 1050;

/// Rolls a cluster from the released program to today's, with each release as controller.
#[derive(Debug, Parser)]
struct Args {
    /// The released program
    released: PathBuf,
    /// The store to run on [default: both]
    #[arg(long)]
    store: Option<Kind>,
}

/// Which release controls the cluster while it has nodes of both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Controller {
    Released,
    Upgraded,
}

/// Progress goes to standard error, and the one line of the verdict to standard output.
fn main() -> ExitCode {
    let Args { released, store } = Args::parse();
    let stores = store.map_or(vec![Kind::Etcd, Kind::ZooKeeper], |store| vec![store]);
    let (mut verdicts, mut status) = (Vec::new(), ExitCode::SUCCESS);
    for store in stores {
        for controller in [Some(Controller::Released), Some(Controller::Upgraded), None] {
            let name = controller
                .map_or_else(|| format!("{store}, large"), |it| format!("{store} under {it}"));
            eprintln!("{name}");
            verdicts.push(match run(store, controller, &released) {
                Ok(verdict) => format!("{name}: {verdict}"),
                Err(error) => {
                    eprintln!("{error:?}");
                    status = ExitCode::FAILURE;
                    format!("{name}: {error}")
                }
            });
        }
    }
    println!("{}", verdicts.join("; "));
    status
}

/// A run that fails leaves the nodes' logs behind.
fn run(store: Kind, controller: Option<Controller>, released: &Path) -> Result<String> {
    let mut cluster = Cluster::new(Store::shared(store));
    let outcome = match controller {
        Some(controller) => upgrade(&mut cluster, controller, released)
            .map(|records| format!("all {records} records kept")),
        None => upgrade_large(&mut cluster, released).map(|()| "the format rose last".to_owned()),
    };
    if outcome.is_err() {
        eprintln!("the logs are kept in {}", cluster.save_logs()?.display());
    }
    outcome
}

/// Returns how many records were acknowledged.
fn upgrade(cluster: &mut Cluster, controller: Controller, released: &Path) -> Result<usize> {
    cluster.use_disks()?;
    cluster.use_program(Some(released));
    cluster.form(&NODES)?;
    cluster.create_topic(TOPIC, &PARTITIONS)?;
    let producer = Producer::start(&cluster.clients(), TOPIC)?;
    await_writes(cluster, &producer)?;

    cluster.use_program(None);
    let mut expected = term(&cluster.tree()?)?;
    same(&expected.0, &FIRST_CONTROLLER)?;
    for id in ROLL {
        eprintln!("  upgrading node {id}, with node {} as controller", expected.0);
        same(&term(&cluster.tree()?)?, &expected).context("the controller has changed")?;
        restart(cluster, id, &producer).with_context(|| format!("node {id} did not upgrade"))?;
        if controller == Controller::Upgraded && id == ROLL[0] {
            expected = make_controller(cluster, id)?;
            await_writes(cluster, &producer)?;
        }
    }
    if controller == Controller::Upgraded {
        same(&term(&cluster.tree()?)?, &expected).context("the controller has changed")?;
    }

    let acknowledged = producer.finish()?;
    read_every_replica(cluster, &acknowledged)?;
    check_elections(&cluster.tree()?)?;
    cluster.check_nodes()?;
    Ok(acknowledged.len())
}

fn upgrade_large(cluster: &mut Cluster, released: &Path) -> Result<()> {
    cluster.use_long_sessions();
    cluster.use_program(Some(released));
    cluster.form(&NODES)?;
    cluster.create_topic(TOPIC, &PARTITIONS[..3].repeat(LARGE / 3))?;

    cluster.use_program(None);
    for id in ROLL {
        cluster.stop(id)?;
        cluster.await_agreement()?;
        cluster.tree()?.lacks(FORMAT).context("a released node is still to come back")?;
        cluster.start(&[id])?;
        cluster.await_health()?;
        if id == ROLL[0] {
            make_controller(cluster, id)?;
        }
    }
    cluster.await_tree("the format to rise", |tree| same(&&*tree.znode(FORMAT)?.data, &"2"))?;

    cluster.stop(ROLL[0])?;
    cluster.use_program(Some(released));
    cluster.spawn(ROLL[0])?;
    cluster.await_failure(ROLL[0])?;
    cluster.await_log(ROLL[0], &["the znode tree has format 2"])?;
    cluster.use_program(None);
    cluster.start(&[ROLL[0]])?;
    check_elections(&cluster.await_health()?)
}

/// Restarts a node as an operator would, and has the others take writes meanwhile.
fn restart(cluster: &mut Cluster, id: Id, producer: &Producer) -> Result<()> {
    cluster.stop(id)?;
    producer.await_progress(PARTITIONS.len())?;
    cluster.start(&[id])?;
    await_writes(cluster, producer)
}

/// Each node leads its own partitions, so that each release is both leader and follower.
fn await_writes(cluster: &Cluster, producer: &Producer) -> Result<()> {
    cluster.await_health()?;
    lead_by_first(cluster, &PARTITIONS)?;
    producer.await_progress(PARTITIONS.len())?;
    check_elections(&cluster.tree()?)
}

/// Any node may win an election, so the others sit this one out.
fn make_controller(cluster: &mut Cluster, id: Id) -> Result<(Id, i32)> {
    let others = || NODES.into_iter().filter(|&other| other != id);
    let epoch = cluster.tree()?.controller_epoch()? + 1;
    others().try_for_each(|other| cluster.pause(other))?;
    cluster.store.delete("/controller")?;
    same(&cluster.await_controller(epoch)?, &id)?;
    others().try_for_each(|other| cluster.resume(other))?;
    Ok((id, epoch))
}

fn term(tree: &Tree) -> Result<(Id, i32)> {
    Ok((tree.controller()?, tree.controller_epoch()?))
}

/// A state keeps the record of its latest unclean election, so none can pass unseen.
fn check_elections(tree: &Tree) -> Result<()> {
    tree.partitions().try_for_each(|partition| {
        let unclean = tree.state(partition)?.unclean;
        ensure!(unclean.epoch.is_none(), "{partition:?} had an unclean election: {unclean:?}");
        Ok(())
    })
}

/// Only a leader serves its log, so each replica leads in turn.
fn read_every_replica(cluster: &Cluster, acknowledged: &BTreeSet<Record>) -> Result<()> {
    let mut lists = PARTITIONS.map(<[Id]>::to_vec);
    for _ in NODES {
        for list in &mut lists {
            list.rotate_left(1);
        }
        lead_by_first(cluster, &lists.each_ref().map(Vec::as_slice))?;
        cluster.clients().await_records(TOPIC, acknowledged)?;
    }
    Ok(())
}

fn lead_by_first(cluster: &Cluster, lists: &[&[Id]]) -> Result<()> {
    let moves: Vec<_> =
        lists.iter().enumerate().map(|(index, &list)| ((TOPIC, index), list)).collect();
    cluster.hand_to_first(&moves)
}

impl fmt::Display for Controller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Released => "the released controller",
            Self::Upgraded => "today's controller",
        })
    }
}
