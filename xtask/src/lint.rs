//! `cargo xtask lint`.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{cargo, fuzz};

pub(crate) fn run() -> Result<String> {
    let checks = [
        ("rustfmt", cargo("fmt --all --check")),
        (
            "clippy",
            cargo("clippy --workspace --all-targets --all-features --keep-going -- -D warnings"),
        ),
        (
            "rustdoc",
            cargo("doc --workspace --all-features --no-deps --document-private-items --keep-going"),
        ),
        ("rustfmt on fuzz/", cargo("fmt --check --manifest-path fuzz/Cargo.toml")),
        ("clippy on fuzz/", fuzz::clippy()?),
        ("ruff check", ruff("check")?),
        ("ruff format", ruff("format --check")?),
    ];
    // Every check runs even after one has failed, so that one run shows all there is to fix.
    let mut failed = Vec::new();
    for (name, mut command) in checks {
        if !command.status().with_context(|| format!("cannot run {name}"))?.success() {
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "see above for {}", failed.join(", "));
    Ok("rustfmt, clippy, rustdoc and ruff found nothing".to_owned())
}

fn cargo(args: &str) -> Command {
    let mut cargo = cargo::command();
    cargo.args(args.split(' ')).env("RUSTDOCFLAGS", "-D warnings");
    cargo
}

fn ruff(args: &str) -> Result<Command> {
    let mut ruff = test_servers::ruff()?;
    ruff.current_dir(cargo::workspace()).args(args.split(' ')).args(["--no-cache", "tests/python"]);
    Ok(ruff)
}
