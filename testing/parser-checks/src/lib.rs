//! What each parser must do with any bytes.
//!
//! **Invariant:** a check depends on its input alone, and does no I/O. So the fuzzer in `testing/fuzz` and
//! this crate's seeded tests run the same code, and an input that fails one fails the other.

mod backup;
mod inspect;
mod program;
mod recording;
mod znode;

use replica_log::fuzzing::check_produced;
use replication::fuzzing as log;

/// Room for the largest record batch, which a reader takes on the word of a sealed head.
const HEAP_FLOOR: u64 = 2 << 20;
/// JSON of tiny objects takes about 100, and a round trip holds several copies.
const HEAP_PER_BYTE: u64 = 512;

/// One kind of input.
#[derive(Debug)]
pub struct Target {
    /// Its name for `cargo xtask fuzz`.
    pub name: &'static str,
    /// Valid inputs, to be mutated.
    pub seeds: fn() -> Vec<Vec<u8>>,
    check: fn(&[u8]),
}

/// Every target.
pub const TARGETS: &[Target] = &[
    Target { name: "frames", seeds: wire::fuzzing::frames, check: wire::fuzzing::check_frames },
    Target { name: "message", seeds: wire::fuzzing::messages, check: wire::fuzzing::check_message },
    Target {
        name: "question",
        seeds: || bytes(inspect::QUESTIONS),
        check: inspect::check_question,
    },
    Target { name: "znode", seeds: || bytes(znode::CONTENTS), check: znode::check_content },
    Target { name: "path", seeds: || bytes(znode::PATHS), check: znode::check_path },
    Target { name: "settings", seeds: program::settings, check: program::check_settings },
    Target { name: "url", seeds: || bytes(program::URLS), check: program::check_url },
    Target { name: "plan", seeds: || bytes(program::PLANS), check: program::check_plan },
    Target { name: "backup", seeds: backup::seeds, check: backup::check },
    Target { name: "recording", seeds: recording::seeds, check: recording::check },
    Target { name: "batches", seeds: log::batches, check: log::check_batches },
    Target { name: "segment", seeds: log::segments, check: log::check_segment },
    Target { name: "produced", seeds: log::batches, check: check_produced },
    Target { name: "journal", seeds: log::journals, check: log::check_journal },
    Target { name: "snapshot", seeds: log::snapshots, check: log::check_snapshot },
    Target { name: "commands", seeds: log::commands, check: log::check_commands },
    Target { name: "meta", seeds: log::metas, check: log::check_meta },
];

impl Target {
    /// The target of this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        TARGETS.iter().find(|target| target.name == name)
    }

    /// Parses `data`.
    ///
    /// # Panics
    ///
    /// If the parser panics, breaks a promise, or takes memory out of proportion to `data`.
    pub fn check(&self, data: &[u8]) {
        let peak = allocation_counter::measure(|| (self.check)(data)).bytes_max;
        let allowed = HEAP_FLOOR + HEAP_PER_BYTE * data.len() as u64;
        assert!(peak <= allowed, "{} bytes of input took {peak} of memory", data.len());
    }
}

fn bytes(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}
