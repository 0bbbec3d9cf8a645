//! Jars, fetched by the user's own Maven with the user's own settings.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Result, bail, ensure};

const COPY: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";

/// Fills `root/lib`.
pub(super) fn copy_jars(artifacts: &[&str], root: &Path) -> Result<()> {
    let project = project(artifacts)?;
    fs::create_dir_all(root)?;
    fs::write(root.join("pom.xml"), project)?;
    let output = super::mvn()?
        .current_dir(root)
        .args(["--batch-mode", "--quiet", COPY, "-DincludeScope=runtime", "-DoutputDirectory=lib"])
        .output()?;
    // Maven complains on standard output.
    let complaint = [output.stdout, output.stderr].concat();
    let complaint = String::from_utf8_lossy(&complaint);
    ensure!(output.status.success(), "mvn ended with {}: {complaint}", output.status);
    Ok(())
}

/// Whether `root` was filled for these very artifacts.
pub(super) fn has_copied(artifacts: &[&str], root: &Path) -> bool {
    let stored = fs::read_to_string(root.join("pom.xml")).ok();
    root.join("lib").is_dir() && stored.is_some() && stored == project(artifacts).ok()
}

fn project(artifacts: &[&str]) -> Result<String> {
    let mut project = "<project><modelVersion>4.0.0</modelVersion><groupId>regent</groupId>\
                       <artifactId>jars</artifactId><version>0</version><dependencies>\n"
        .to_owned();
    for artifact in artifacts {
        let is_plain = artifact.chars().all(|it| it.is_ascii_alphanumeric() || ":._-".contains(it));
        let parts: Vec<_> = artifact.split(':').collect();
        let (&[group, name, version], true) = (&parts[..], is_plain) else {
            bail!("`{artifact}` names no artifact; write GROUP:ARTIFACT:VERSION");
        };
        writeln!(
            project,
            "<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId>\
             <version>{version}</version></dependency>"
        )?;
    }
    Ok(project + "</dependencies></project>\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_coordinates_reach_the_project() {
        assert!(project(&["a.b:c_2.13:1.0"]).unwrap().contains("<artifactId>c_2.13</artifactId>"));
        for bad in ["a:b", "a:b:c:d", "a:b:<c>"] {
            assert!(project(&[bad]).unwrap_err().to_string().contains("GROUP:ARTIFACT:VERSION"));
        }
    }
}
