//! `cargo xtask lint`.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use test_servers::stdout_of;

use crate::{cargo, manifests, snapshots};

const GO_SOURCE: &str = "tests/linearizable/checker";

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
        ("rustfmt on the fuzzer", cargo("fmt --check --manifest-path testing/fuzz/Cargo.toml")),
        ("clippy on the fuzzer", clippy_on_fuzzer()?),
        ("ruff check", ruff("check")?),
        ("ruff format", ruff("format --check")?),
        ("go vet", at_root(test_servers::go()?, &format!("vet -C {GO_SOURCE} ."))),
        ("biome", at_root(test_servers::biome()?, "ci --error-on-warnings")),
        ("tsc", at_root(test_servers::tsc()?, "--checkJs --strict --project crates/regent/web")),
    ];
    // Every check runs even after one has failed, so that one run shows all there is to fix.
    let mut failed = Vec::new();
    for (name, mut command) in checks {
        if !command.status().with_context(|| format!("cannot run {name}"))?.success() {
            failed.push(name);
        }
    }
    for (name, outcome) in [
        ("gofmt", gofmt()),
        ("the manifests", manifests::check()),
        ("the help snapshot", snapshots::run(false).map(drop)),
    ] {
        if let Err(error) = outcome {
            println!("{error:#}");
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "see above for {}", failed.join(", "));
    Ok("rustfmt, clippy, rustdoc, ruff, gofmt, go vet, Biome and tsc found nothing; manifests and \
        --help hold"
        .to_owned())
}

fn cargo(args: &str) -> Command {
    let mut cargo = cargo::command();
    cargo.args(args.split(' ')).env("RUSTDOCFLAGS", "-D warnings");
    cargo
}

/// Beside the workspace's build, so as to share what they can, and without the fuzzer's C++.
fn clippy_on_fuzzer() -> Result<Command> {
    let mut clippy = cargo::outside("testing/fuzz", "clippy", &cargo::target_folder()?)?;
    clippy.args(["--no-default-features", "--", "-D", "warnings"]);
    Ok(clippy)
}

fn ruff(args: &str) -> Result<Command> {
    Ok(at_root(test_servers::ruff()?, &format!("{args} --no-cache tests/python")))
}

/// It exits 0 even when it lists files.
fn gofmt() -> Result<()> {
    let files = stdout_of(&mut at_root(test_servers::gofmt()?, &format!("-l {GO_SOURCE}")))?;
    ensure!(files.is_empty(), "run `gofmt -w` on {files}");
    Ok(())
}

fn at_root(mut command: Command, args: &str) -> Command {
    command.current_dir(cargo::workspace()).args(args.split(' '));
    command
}
