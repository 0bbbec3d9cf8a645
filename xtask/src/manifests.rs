//! The part of `cargo xtask lint` that reads each `Cargo.toml`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::cargo;
use crate::packages::{self, PROGRAM, Package};

const METADATA: [&str; 6] =
    ["description", "license", "rust_version", "readme", "keywords", "categories"];

pub(crate) fn check() -> Result<()> {
    let members = packages::members()?;
    let mut faults = unused_by_all(&members)?;
    for package in &members {
        let own = metadata_faults(package).into_iter().chain(unused_by(package)?);
        faults.extend(own.map(|fault| format!("{}: {fault}", package.name())));
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

fn metadata_faults(package: &Package) -> Vec<String> {
    let mut faults = Vec::new();
    if package.0["publish"] != json!([]) {
        faults.push("its name on crates.io is not ours; set `publish.workspace = true`".to_owned());
    }
    if package.text("default_run").is_empty() == (package.name() == PROGRAM) {
        faults.push(format!("`cargo run` needs `default-run` in {PROGRAM}, and nowhere else"));
    }
    if package.is_released() {
        let is_unset =
            |field: &&str| package.text(field).is_empty() && package.list(field).is_empty();
        faults.extend(METADATA.into_iter().filter(is_unset).map(|it| format!("it has no {it}")));
    }
    faults
}

fn unused_by(package: &Package) -> Result<Vec<String>> {
    let all = sources_in(package.folder())?;
    let src = package.folder().join("src");
    let built = if src.is_dir() { &sources_in(&src)? } else { &all };
    let mut faults = Vec::new();
    for dependency in package.list("dependencies") {
        let name = dependency["rename"].as_str().or(dependency["name"].as_str());
        let name = name.context("a dependency has no name")?;
        if !names_crate(&all, name) {
            faults.push(format!("it never uses {name}; remove that"));
        } else if dependency["kind"].is_null() && !names_crate(built, name) {
            faults.push(format!("nothing in src/ uses {name}; make that a dev-dependency"));
        }
    }
    Ok(faults)
}

/// Cargo's metadata leaves `[workspace.dependencies]` out.
fn unused_by_all(members: &[Package]) -> Result<Vec<String>> {
    let manifest = fs::read_to_string(cargo::workspace().join("Cargo.toml"))?;
    let table = manifest.lines().skip_while(|line| *line != "[workspace.dependencies]").skip(1);
    let entries = table.take_while(|line| !line.starts_with('[')).filter(|it| !it.starts_with('#'));
    let used: Vec<_> = members.iter().flat_map(|package| package.list("dependencies")).collect();
    Ok(entries
        .filter_map(|entry| Some(entry.split_once(" = ")?.0))
        .filter(|&name| !used.iter().any(|dependency| dependency["name"] == name))
        .map(|name| format!("the workspace: no member uses {name}; remove that"))
        .collect())
}

/// All the Rust below `folder`.
fn sources_in(folder: &Path) -> Result<String> {
    let mut all = String::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() && !path.join("Cargo.toml").exists() {
            all += &sources_in(&path)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            all += &fs::read_to_string(&path)?;
        }
    }
    Ok(all)
}

/// Whether a path in `source` starts with the crate. A module of the same name passes for it, which
/// `cargo xtask features` then finds out.
fn names_crate(source: &str, name: &str) -> bool {
    let name = name.replace('-', "_");
    let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    source.match_indices(&name).any(|(start, _)| {
        let (before, after) = (&source[..start], &source[start + name.len()..]);
        let starts_path = !before.trim_end_matches("::").ends_with(is_in_word);
        let is_imported = before.ends_with("use ") && !after.starts_with(is_in_word);
        starts_path && (after.starts_with("::") || is_imported)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_program_may_be_what_cargo_runs() {
        for (name, default_run, is_faulty) in [
            (PROGRAM, Some(PROGRAM), false),
            (PROGRAM, None, true),
            ("benchmarks", Some("benchmarks"), true),
            ("benchmarks", None, false),
        ] {
            let package = json!({ "name": name, "default_run": default_run });
            let faults = metadata_faults(&Package(package)).concat();
            assert_eq!(faults.contains("default-run"), is_faulty, "{name}: {faults}");
        }
    }

    #[test]
    fn a_crate_is_named_only_at_the_start_of_a_path() {
        for source in ["coord_api::Op", "use coord_api as _;", "(::coord_api::Op)"] {
            assert!(names_crate(source, "coord-api"), "{source}");
        }
        for source in ["crate::coord_api::Op", "my_coord_api::Op", "use coord_api2;", "coord_api"] {
            assert!(!names_crate(source, "coord-api"), "{source}");
        }
    }
}
