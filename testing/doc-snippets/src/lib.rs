//! Compiles every Rust snippet of the README and `docs/` as a doctest.
//!
//! **Invariant:** no snippet escapes. A test fails if a page is not listed here, or if a snippet is
//! marked so that rustdoc would skip it.
//!
//! GitHub shows the `# ` lines that rustdoc hides, so a snippet is a whole function instead. It
//! imports what the reader would write from this crate, whose library is called `your_service`.

mod stand_ins;
#[expect(dead_code, missing_docs, missing_debug_implementations, reason = "it is a user's program")]
mod kv {
    include!("kv.rs");
}

// Only the snippets use these.
use coord_api as _;
use coord_zookeeper as _;
use replica_log as _;

pub use crate::kv::{Command, Store};
pub use crate::stand_ins::{Db, MyStore, Shard};

/// Makes each page the documentation of a module, and lists it in `PAGES`.
macro_rules! pages {
    ($($module:ident: $path:literal,)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../../", $path))]
            mod $module {}
        )*

        #[cfg(test)]
        const PAGES: &[&str] = &[$($path),*];
    };
}

pages! {
    readme: "README.md",
    architecture: "docs/architecture.md",
    autopilot: "docs/autopilot.md",
    cli: "docs/cli.md",
    compatibility: "docs/compatibility.md",
    duties: "docs/duties.md",
    embedding: "docs/embedding.md",
    glossary: "docs/glossary.md",
    hangs: "docs/hangs.md",
    jobs: "docs/jobs.md",
    kafka: "docs/kafka.md",
    kubernetes: "docs/kubernetes.md",
    log: "docs/log.md",
    metrics: "docs/metrics.md",
    operations: "docs/operations.md",
    performance: "docs/performance.md",
    protocol: "docs/protocol.md",
    recovery: "docs/recovery.md",
    security: "docs/security.md",
    settings: "docs/settings.md",
    state_machines: "docs/state-machines.md",
    stores: "docs/stores.md",
    testing: "docs/testing.md",
    tutorial: "docs/tutorial.md",
    writing_a_store: "docs/writing-a-store.md",
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::{Path, PathBuf};

    use anyhow::Result;

    use super::PAGES;

    /// The tags of code blocks that rustdoc compiles, and of those that are not Rust.
    const TAGS: [&str; 7] =
        ["rust", "rust,no_run", "rust,test_harness", "json", "sh", "text", "toml"];

    fn in_repository(path: impl AsRef<Path>) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
    }

    #[test]
    fn every_page_is_listed() -> Result<()> {
        let mut paths = vec![PathBuf::from("docs")];
        while let Some(path) = paths.pop() {
            if in_repository(&path).is_dir() {
                for entry in fs::read_dir(in_repository(&path))? {
                    paths.push(path.join(entry?.file_name()));
                }
            } else if path.extension().is_some_and(|extension| extension == "md") {
                let is_listed = PAGES.iter().any(|page| Path::new(page) == path);
                assert!(is_listed, "add {} to `pages!`", path.display());
            }
        }
        Ok(())
    }

    #[test]
    fn the_program_that_is_run_is_the_one_that_is_shown_and_is_short() -> Result<()> {
        let program = include_str!("kv.rs");
        assert!(program.lines().count() < 100);
        for page in ["README.md", "docs/tutorial.md"] {
            let text = fs::read_to_string(in_repository(page))?;
            assert!(text.contains(&format!("```rust,no_run\n{program}```")), "{page} differs");
        }
        Ok(())
    }

    #[test]
    fn no_snippet_is_skipped() -> Result<()> {
        for page in PAGES {
            let text = fs::read_to_string(in_repository(page))?;
            let tags = text.lines().filter_map(|line| {
                let line = line.trim_start();
                line.strip_prefix("```").or_else(|| line.strip_prefix("~~~"))
            });
            for tag in tags.filter(|tag| !tag.is_empty()) {
                assert!(TAGS.contains(&tag), "{page} tags a block `{tag}`; use one of {TAGS:?}");
            }
        }
        Ok(())
    }
}
