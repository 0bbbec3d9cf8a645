//! Packages, as `cargo metadata` describes them.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use test_servers::stdout_of;

use crate::cargo;

pub(crate) const PROGRAM: &str = "regent";

/// The libraries that only test the others. Any other is a part of a release.
const TEST_LIBRARIES: [&str; 5] =
    ["doc-snippets", "integration-tests", "parser-checks", "simulator", "test-servers"];

/// Features that only the project's own tests turn on.
const TEST_FEATURES: [&str; 2] = ["fuzzing", "server-tests"];

#[derive(Debug)]
pub(crate) struct Package(pub(crate) Value);

/// The members of the workspace.
pub(crate) fn members() -> Result<Vec<Package>> {
    described("--no-deps")
}

/// The members, and all that they depend on here.
pub(crate) fn with_dependencies() -> Result<Vec<Package>> {
    described(&format!("--filter-platform={}", cargo::host()?))
}

fn described(scope: &str) -> Result<Vec<Package>> {
    let json = stdout_of(cargo::command().args(["metadata", "--format-version=1", scope]))?;
    let packages = json.parse::<Value>()?["packages"].take();
    let packages: Vec<Value> =
        serde_json::from_value(packages).context("cargo lists no packages")?;
    Ok(packages.into_iter().map(Package).collect())
}

impl Package {
    /// One of the manifest's fields, which is empty if it is not set.
    pub(crate) fn text(&self, field: &str) -> &str {
        self.0[field].as_str().unwrap_or_default()
    }

    pub(crate) fn list(&self, field: &str) -> &[Value] {
        self.0[field].as_array().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn name(&self) -> &str {
        self.text("name")
    }

    pub(crate) fn folder(&self) -> &Path {
        Path::new(self.text("manifest_path")).parent().unwrap_or(Path::new("."))
    }

    /// Whether it is a library for others to use.
    pub(crate) fn is_library(&self) -> bool {
        self.list("targets").iter().any(|target| target["kind"][0] == "lib")
            && !TEST_LIBRARIES.contains(&self.name())
    }

    pub(crate) fn is_released(&self) -> bool {
        self.is_library() || self.name() == PROGRAM
    }

    /// The features that are for others to use.
    pub(crate) fn features(&self) -> impl Iterator<Item = &str> {
        let names = self.0["features"].as_object().into_iter().flat_map(|all| all.keys());
        names.map(String::as_str).filter(|name| *name != "default" && !TEST_FEATURES.contains(name))
    }
}
