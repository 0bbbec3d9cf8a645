//! What a crate outside this workspace gets when it depends on ours. These tests run cargo.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");
const STORES: [&str; 4] = ["memory", "etcd", "postgres", "zookeeper"];
const GRPC: &[&str] = &["tonic", "prost", "h2", "hyper", "coord-etcd"];
const SQL: &[&str] = &["tokio-postgres", "coord-postgres"];
const SOCKETS: &[&str] = &["mio", "socket2", "wire"];

fn cargo(folder: &Path, args: &[&str]) -> Result<String> {
    let output = Command::new(env!("CARGO"))
        .current_dir(folder)
        .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside"))
        .arg("--offline")
        .args(args)
        .output()?;
    ensure!(output.status.success(), "cargo {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Those of `suspects` that a build of `package` with only these `features` compiles.
fn pulled_in<'a>(package: &str, features: &str, suspects: &[&'a str]) -> Result<Vec<&'a str>> {
    let args = ["tree", "--edges=normal,build", "--prefix=none", "--no-default-features"];
    let args = [&args[..], &["--package", package, "--features", features]].concat();
    let tree = cargo(Path::new(CRATE), &args)?;
    let is_listed = |name: &&str| tree.lines().any(|line| line.split(' ').next() == Some(name));
    Ok(suspects.iter().copied().filter(is_listed).collect())
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            copy_folder(&entry.path(), &to.join(entry.file_name()))?;
        } else {
            fs::copy(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}

#[test]
fn each_library_pulls_in_only_what_its_job_needs() -> Result<()> {
    let zookeeper = &["coord-zookeeper"][..];
    for (package, features, unwanted) in [
        ("replica-fsm", "", [&["tokio"], SOCKETS].concat()),
        ("controller-core", "", [GRPC, SQL, SOCKETS, zookeeper, &["coord-memory"]].concat()),
        ("cluster", "memory", [GRPC, SQL, zookeeper].concat()),
        ("cluster", "postgres", [GRPC, zookeeper].concat()),
        ("cluster", "zookeeper", [GRPC, SQL].concat()),
    ] {
        let found = pulled_in(package, features, &unwanted)?;
        ensure!(found.is_empty(), "{package} with features [{features}] pulls in {found:?}");
    }
    // The names are not misspelt, and the search finds them where they belong.
    let all = [GRPC, SQL, SOCKETS, zookeeper, &["tokio", "coord-memory"]].concat();
    assert_eq!(pulled_in("cluster", &STORES.join(","), &all)?, all);
    Ok(())
}

#[test]
fn the_examples_compile_in_a_new_crate_with_one_store() -> Result<()> {
    let (home, outside) = (Path::new(CRATE), tempfile::tempdir()?);
    let outside = outside.path();
    copy_folder(&home.join("examples"), &outside.join("src/bin"))?;
    // The same versions as the workspace, so that nothing needs to be fetched.
    fs::copy(home.join("../../Cargo.lock"), outside.join("Cargo.lock"))?;
    let manifest = format!(
        r#"
        [package]
        name = "outside"
        edition = "2024"

        [dependencies]
        anyhow = "1"
        cluster = {{ path = {CRATE:?}, default-features = false, features = ["memory"] }}
        dashmap = "6"
        futures-util = {{ version = "0.3", default-features = false, features = ["std"] }}
        serde = {{ version = "1", features = ["derive"] }}
        serde_json = "1"
        tokio = {{ version = "1", features = ["io-util", "macros", "net", "rt-multi-thread"] }}

        [profile.dev]
        debug = false

        [workspace]
        "#
    );
    fs::write(outside.join("Cargo.toml"), manifest)?;
    cargo(outside, &["check", "--bins"]).map(drop)
}
