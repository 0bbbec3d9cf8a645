//! What is compared after each step.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, bail};
use integration_tests::{Id, NOBODY, Partition, Tree, sorted};
use serde::Deserialize;

pub(super) const MOVES: &str = "/admin/reassign_partitions";
pub(super) const ELECTIONS: &str = "/admin/preferred_replica_election";
pub(super) const DELETIONS: &str = "/admin/delete_topics";

/// Every partition, by its name: `TOPIC-NUMBER`.
pub(super) type View = BTreeMap<String, Row>;

/// One partition, with what the admin znodes say about it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Row {
    pub(super) replicas: Vec<Id>,
    pub(super) adding: Vec<Id>,
    pub(super) removing: Vec<Id>,
    /// `None` if it has no state, or is being deleted.
    pub(super) leader: Option<Id>,
    /// Sorted, since the order in which followers catch up is a race.
    pub(super) isr: Vec<Id>,
    /// Its target in the reassignment znode.
    pub(super) requested: Vec<Id>,
    pub(super) is_deleting: bool,
}

impl Row {
    pub(super) fn is_moving(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }

    pub(super) fn is_led(&self) -> bool {
        self.leader.is_some_and(|leader| leader != NOBODY)
    }

    /// The replicas that it will have once its move has ended.
    pub(super) fn target(&self) -> impl Iterator<Item = Id> {
        self.replicas.iter().copied().filter(|id| !self.removing.contains(id))
    }

    /// The replicas that it had before its move.
    pub(super) fn origin(&self) -> impl Iterator<Item = Id> {
        self.replicas.iter().copied().filter(|id| !self.adding.contains(id))
    }

    /// Reads `NAME FIELD...`, as a row is written in a recording and in the simulator's summary.
    pub(super) fn parse(line: &str) -> Result<(String, Self)> {
        let (name, fields) = line.split_once(' ').context("a row has no fields")?;
        let mut row = Self::default();
        for field in fields.split(' ') {
            match field.split_once('=') {
                Some(("replicas", list)) => row.replicas = parse_ids(list, ',')?,
                Some(("adding", list)) => row.adding = parse_ids(list, ',')?,
                Some(("removing", list)) => row.removing = parse_ids(list, ',')?,
                Some(("leader", id)) => row.leader = Some(id.parse()?),
                Some(("isr", list)) => row.isr = parse_ids(list, ',')?,
                Some(("requested", list)) => row.requested = parse_ids(list, ',')?,
                None if field == "deleting" => row.is_deleting = true,
                _ => bail!("`{line}` has the unknown field `{field}`"),
            }
        }
        Ok((name.to_owned(), row))
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "replicas={}", join_ids(&self.replicas, ","))?;
        let lists = [
            ("adding", &self.adding[..]),
            ("removing", &self.removing),
            ("leader", self.leader.as_slice()),
            ("isr", &self.isr),
            ("requested", &self.requested),
        ];
        for (name, ids) in lists.into_iter().filter(|(_, ids)| !ids.is_empty()) {
            write!(f, " {name}={}", join_ids(ids, ","))?;
        }
        f.write_str(if self.is_deleting { " deleting" } else { "" })
    }
}

pub(super) fn of_tree(tree: &Tree) -> Result<View> {
    let mut view = View::new();
    for partition @ (topic, number) in tree.partitions() {
        let (lists, mut row) = (tree.assignment(partition)?, Row::default());
        (row.replicas, row.adding, row.removing) = (lists.replicas, lists.adding, lists.removing);
        if tree.lacks(&Tree::state_path(partition)).is_err() {
            let state = tree.state(partition)?;
            (row.leader, row.isr) = (Some(state.leader), sorted(&state.isr));
        }
        view.insert(format!("{topic}-{number}"), row);
    }
    for (path, znode) in &tree.znodes {
        if path.starts_with("/admin/") && path != DELETIONS {
            add_request(&mut view, path, &znode.data)?;
        }
    }
    Ok(view)
}

/// Adds an admin znode. It fails for one that a controller should have removed by now.
pub(super) fn add_request(view: &mut View, path: &str, data: &str) -> Result<()> {
    #[derive(Deserialize)]
    struct Moves {
        partitions: Vec<Move>,
    }
    #[derive(Deserialize)]
    struct Move {
        topic: String,
        partition: usize,
        replicas: Vec<Id>,
    }

    let mut is_open = false;
    if path == MOVES {
        for Move { topic, partition, replicas } in serde_json::from_str::<Moves>(data)?.partitions {
            let row = view.get_mut(&format!("{topic}-{partition}")).filter(|row| row.is_moving());
            row.with_context(|| format!("{path} holds {data}"))?.requested = replicas;
            is_open = true;
        }
    } else if let Some((DELETIONS, topic)) = path.rsplit_once('/') {
        for (_, row) in view.iter_mut().filter(|(name, _)| topic_of(name) == topic) {
            // No client sees this state. Kafka goes on writing it, and Regent does not.
            (row.is_deleting, row.leader, row.isr) = (true, None, Vec::new());
            is_open = true;
        }
    }
    anyhow::ensure!(is_open, "{path} is still there");
    Ok(())
}

pub(super) fn partition(name: &str) -> Result<Partition<'_>> {
    let (topic, number) = name.rsplit_once('-').context("write a partition as TOPIC-NUMBER")?;
    Ok((topic, number.parse()?))
}

/// The topic of a partition's name. A topic's name, which has no `-` here, stands for itself.
pub(super) fn topic_of(name: &str) -> &str {
    name.rsplit_once('-').map_or(name, |(topic, _)| topic)
}

pub(super) fn parse_ids(list: &str, separator: char) -> Result<Vec<Id>> {
    Ok(list.split(separator).map(str::parse).collect::<Result<_, _>>()?)
}

pub(super) fn join_ids(ids: &[Id], separator: &str) -> String {
    ids.iter().map(Id::to_string).collect::<Vec<_>>().join(separator)
}
