//! Reading a file that the command line names.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use cluster::TopicPartition;
use regent_formats::config::Config;
use regent_formats::plan::{self, Moves};
use regent_formats::{ParseError, text};

use crate::exit::wrong_usage;
use crate::output;

/// Room for a million partitions, even with a line for each replica.
const PLAN_MEBIBYTES: u64 = 256;
const OTHER_MEBIBYTES: u64 = 1;
const PEM_START: &str = "-----BEGIN";

pub(crate) fn open(path: &Path) -> Result<File> {
    // It may be a key, which the usual error would quote.
    if path.to_string_lossy().contains(PEM_START) {
        return Err(wrong_usage("PEM text stands where a path belongs; save it in a file"));
    }
    File::open(path).map_err(|cause| unreadable(path, cause))
}

pub(crate) fn read_moves(path: &Path) -> Result<Moves> {
    let plan = read(path, PLAN_MEBIBYTES, plan::parse)?;
    if plan.names_folders {
        let file = path.display();
        output::warn(format_args!("{file}: log_dirs is ignored; each node chooses the folder"));
    }
    Ok(plan.partitions)
}

pub(crate) fn read_partitions(path: &Path) -> Result<Vec<TopicPartition>> {
    Ok(read(path, PLAN_MEBIBYTES, plan::parse::<()>)?.partitions.into_keys().collect())
}

pub(crate) fn read_config(path: &Path) -> Result<Config> {
    read(path, OTHER_MEBIBYTES, Config::parse)
}

/// A small file, such as a certificate or a password.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    read(path, OTHER_MEBIBYTES, |content| {
        // What stands around a PEM block is a comment, and the PEM parser checks the block.
        if !content.contains(PEM_START) {
            text::check(content, 1)?;
        }
        Ok(content.to_owned())
    })
}

/// `FILE:LINE: CAUSE`, as editors know it.
pub(crate) fn in_file(path: &Path, error: &ParseError) -> anyhow::Error {
    wrong_usage(format_args!("{}:{error}", path.display()))
}

fn read<T>(path: &Path, mebibytes: u64, parse: fn(&str) -> Result<T, ParseError>) -> Result<T> {
    let (file, most, mut bytes) = (open(path)?, mebibytes << 20, Vec::new());
    let mut size = file.metadata().map_err(|cause| unreadable(path, cause))?.len();
    if size <= most {
        // A pipe or a device claims no size.
        let read = file.take(most + 1).read_to_end(&mut bytes);
        size = read.map_err(|cause| unreadable(path, cause))? as u64;
    }
    if size > most {
        return Err(unreadable(path, format_args!("it is larger than {mebibytes} MiB")));
    }
    parse(&text::decode(&bytes)).map_err(|error| in_file(path, &error))
}

fn unreadable(path: &Path, cause: impl Display) -> anyhow::Error {
    wrong_usage(format_args!("cannot read {}: {cause}; check the path", path.display()))
}
