//! `cargo xtask fuzz`

use std::fs;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::cargo;

/// What libFuzzer steers by. Our code has no `unsafe`, so it needs no sanitizer and no nightly.
const COVERAGE: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

pub(crate) fn run(only: Option<&str>, seconds: NonZeroU32) -> Result<String> {
    let home = cargo::target_folder()?.join("fuzzing");
    let (program, corpus) = (build(&home)?, home.join("corpus"));
    let status = Command::new(&program).env("FUZZ_SEED_INTO", &corpus).status()?;
    ensure!(status.success(), "writing the seeds ended with {status}");

    let mut targets = Vec::new();
    for entry in fs::read_dir(&corpus)? {
        targets.push(entry?.file_name().to_string_lossy().into_owned());
    }
    targets.sort();
    if let Some(only) = only.map(str::to_owned) {
        ensure!(targets.contains(&only), "there is no target {only:?}; try {}", targets.join(", "));
        targets = vec![only];
    }

    let (mut inputs, mut failed) = (0, Vec::new());
    for target in &targets {
        let output = Command::new(&program)
            .env("FUZZ_TARGET", target)
            .arg(corpus.join(target))
            .arg(format!("-artifact_prefix={}-", home.join(target).display()))
            .arg(format!("-max_total_time={seconds}"))
            .args(["-timeout=10", "-verbosity=0", "-print_final_stats=1"])
            .output()?;
        let report = String::from_utf8_lossy(&output.stderr);
        if let Some(count) = inputs_tried(&report).filter(|_| output.status.success()) {
            println!("{target}: {count} inputs");
            inputs += count;
        } else {
            println!("{report}\nto repeat: FUZZ_TARGET={target} {} FILE", program.display());
            failed.push(target.as_str());
        }
    }
    ensure!(failed.is_empty(), "see above for {}", failed.join(", "));
    Ok(format!("{inputs} inputs broke none of {} targets", targets.len()))
}

fn build(home: &Path) -> Result<PathBuf> {
    let host = cargo::host()?;
    // Naming the target keeps the flags from build scripts, which have no libFuzzer to link.
    let status = cargo::outside("testing/fuzz", "build", home)?
        .args(["--profile=fuzz", "--target", &host])
        .env("RUSTFLAGS", COVERAGE)
        .status()?;
    ensure!(status.success(), "the build ended with {status}; it needs a C++ compiler");
    Ok(home.join(host).join("fuzz/fuzz"))
}

fn inputs_tried(report: &str) -> Option<u64> {
    let count =
        |line: &str| line.strip_prefix("stat::number_of_executed_units:")?.trim().parse().ok();
    report.lines().find_map(count)
}
