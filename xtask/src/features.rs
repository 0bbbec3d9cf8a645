//! `cargo xtask features`
//!
//! A build of the workspace gives each crate every feature that any member asks for, and so hides
//! one that a crate needs and does not ask for.

use std::iter::once;

use anyhow::{Context, Result, ensure};

use crate::{cargo, packages};

pub(crate) fn run() -> Result<String> {
    let (mut builds, mut failed) = (0, Vec::new());
    for package in packages::members()?.iter().filter(|package| package.is_released()) {
        for feature in once("").chain(package.features()) {
            let build = format!("{} [{feature}]", package.name());
            println!("{build}");
            let status = cargo::command()
                .args(["rustc", "--quiet", "--profile=check", "--no-default-features"])
                .args(["--package", package.name(), "--features", feature])
                .arg(if package.is_library() { "--lib" } else { "--bins" })
                .args(["--", "--deny=warnings", "--deny=unused-crate-dependencies"])
                .status()
                .context("cannot run cargo")?;
            builds += 1;
            if !status.success() {
                failed.push(build);
            }
        }
    }
    ensure!(failed.is_empty(), "see above for {}", failed.join(", "));
    Ok(format!("each crate compiles alone and with each feature alone, in {builds} builds"))
}
