//! `cargo xtask lint`.

use anyhow::{Context, Result, ensure};

use crate::cargo;

const CHECKS: [(&str, &str); 3] = [
    ("rustfmt", "fmt --all --check"),
    ("clippy", "clippy --workspace --all-targets --all-features --keep-going -- -D warnings"),
    ("rustdoc", "doc --workspace --all-features --no-deps --document-private-items --keep-going"),
];

/// Runs every check even after one has failed, so that one run shows all there is to fix.
pub(crate) fn run() -> Result<String> {
    let mut failed = Vec::new();
    for (name, args) in CHECKS {
        let status = cargo::command()
            .args(args.split(' '))
            .env("RUSTDOCFLAGS", "-D warnings")
            .status()
            .with_context(|| format!("cannot run `cargo {args}`"))?;
        if !status.success() {
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "see above for {}", failed.join(", "));
    Ok("rustfmt, clippy and rustdoc found nothing".to_owned())
}
