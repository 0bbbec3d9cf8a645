//! What must hold of every tree that is read, and from each one to the next.

use anyhow::{Context, Result, ensure};

use crate::tree::State;
use crate::{Id, NOBODY, Partition, Tree};

pub fn check(earlier: &Tree, tree: &Tree) -> Result<()> {
    let earlier = if earlier.timeline == tree.timeline { earlier } else { &Tree::default() };
    check_controller(earlier, tree)?;
    for (partition, replicas) in tree.replicas() {
        let Ok(state) = tree.state(partition) else { continue };
        check_state(tree, partition, &replicas, &state)
            .and_then(|()| check_succession(earlier, tree, partition, &state))
            .with_context(|| format!("{partition:?} has {state:?}"))?;
    }
    Ok(())
}

fn check_controller(earlier: &Tree, tree: &Tree) -> Result<()> {
    let Ok(was) = earlier.controller_epoch() else { return Ok(()) };
    let epoch = tree.controller_epoch()?;
    ensure!(epoch >= was, "the controller epoch fell from {was} to {epoch}");
    if let (Ok(former), Ok(present)) = (earlier.controller(), tree.controller()) {
        ensure!(epoch > was || former == present, "epoch {epoch} has two controllers");
    }
    Ok(())
}

fn check_state(tree: &Tree, partition: Partition, replicas: &[Id], state: &State) -> Result<()> {
    ensure!(!state.isr.is_empty(), "the ISR is empty");
    ensure!(
        state.leader == NOBODY || state.isr.contains(&state.leader),
        "the leader is not in sync"
    );
    let in_sync = replicas.iter().filter(|id| state.isr.contains(id)).count();
    ensure!(in_sync == state.isr.len(), "the ISR does not lie within {replicas:?}");

    let epoch = tree.controller_epoch()?;
    let written = tree.znode(&Tree::state_path(partition))?.modified;
    // A controller may store its own epoch again, so an earlier write need not be an older one's.
    if written > tree.znode("/controller_epoch")?.modified {
        ensure!(state.controller_epoch == epoch, "it was written during epoch {epoch}");
    } else {
        ensure!(state.controller_epoch <= epoch, "the controller epoch is only {epoch}");
    }
    Ok(())
}

fn check_succession(
    earlier: &Tree,
    tree: &Tree,
    partition: Partition,
    state: &State,
) -> Result<()> {
    let Ok(was) = earlier.state(partition) else { return Ok(()) };
    if earlier.topic_znode(partition.0)?.created != tree.topic_znode(partition.0)?.created {
        return Ok(());
    }
    ensure!(state.leader_epoch >= was.leader_epoch, "the leader epoch fell from {was:?}");
    ensure!(
        state.leader_epoch > was.leader_epoch || state.leader == was.leader,
        "broker {} led in the same epoch",
        was.leader
    );
    Ok(())
}
