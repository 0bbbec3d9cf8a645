//! Kafka's plan files, for `reassign` and `elect`.

mod format;

use std::path::Path;

use anyhow::Result;
use cluster::TopicPartition;

pub(crate) use self::format::Moves;
use crate::exit::wrong_usage;
use crate::input;

pub(crate) fn read_moves(path: &Path) -> Result<Moves> {
    read(path, format::parse_moves)
}

pub(crate) fn read_partitions(path: &Path) -> Result<Vec<TopicPartition>> {
    read(path, format::parse_partitions)
}

fn read<T>(path: &Path, parse: fn(&str) -> Result<T, String>) -> Result<T> {
    parse(&input::read_text(path)?)
        .map_err(|flaw| wrong_usage(format_args!("{}: {flaw}", path.display())))
}
