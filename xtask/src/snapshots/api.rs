//! Each library's features and public items, one on a line.

use std::process::Command;

use anyhow::{Context, Result};
use test_servers::stdout_of;

use super::{Changes, Snapshots};
use crate::cargo;
use crate::packages::{self, Package};

pub(super) fn take() -> Result<Snapshots> {
    let target = cargo::target_folder()?;
    cargo::finish(&mut cargo::outside("xtask/api-lister", "build", &target)?)?;
    let lister = target.join("debug/api-lister");
    // With the packages and features of the lint's own `cargo doc`, nothing is compiled twice.
    cargo::finish(
        cargo::command()
            .args(["doc", "--quiet", "--workspace", "--all-features", "--no-deps", "--lib"])
            .env("RUSTDOC", &lister)
            .env("RUSTDOCFLAGS", "-Zunstable-options --output-format=json"),
    )?;

    let libraries: Vec<_> = packages::members()?.into_iter().filter(Package::is_library).collect();
    let in_rust = |library: &Package| library.name().replace('-', "_");
    let mut snapshots = Snapshots::new();
    for library in &libraries {
        let mut list = Command::new(&lister);
        list.arg("list").arg(target.join("doc").join(in_rust(library)).with_extension("json"));
        list.args(libraries.iter().filter(|other| other.name() != library.name()).map(in_rust));
        let items = stdout_of(&mut list).context(
            "cannot read rustdoc's JSON; a new Rust may need a new public-api in xtask/api-lister",
        )?;
        snapshots.insert(format!("{}.txt", library.name()), features(library) + &items);
    }
    Ok(snapshots)
}

fn features(library: &Package) -> String {
    let defaults = library.0["features"]["default"].as_array().into_iter().flatten();
    let defaults =
        defaults.filter_map(|name| Some(format!("default feature {}\n", name.as_str()?)));
    library.features().map(|name| format!("feature {name}\n")).chain(defaults).collect()
}

/// What cannot grow without a break has all its members on its own line, which growth thus changes.
pub(super) fn compare(old: &str, new: &str) -> Changes {
    Changes::between(&old.lines().collect(), &new.lines().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_line_is_an_addition_and_a_changed_one_a_break() {
        let changes = compare("fn a()\nenum E { A }\n", "enum E { A, B }\nfn a()\nfn b()\n");
        assert_eq!(changes.breaks, ["gone or changed: enum E { A }"]);
        assert_eq!(changes.additions, ["enum E { A, B }", "fn b()"]);
    }
}
