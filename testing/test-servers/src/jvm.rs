//! Java programs from Maven artifacts.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::tools;

/// What a JVM is set up for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tuning {
    /// Starting quickly and using little: a small heap, and no optimizing compiler.
    #[default]
    Frugal,
    /// Being timed: the JVM's own defaults, and the 1 GiB heap of Kafka's start script.
    Stock,
}

/// A class path.
#[derive(Clone, Debug)]
pub struct Jars {
    root: PathBuf,
}

impl Jars {
    /// `artifacts`, each `GROUP:ARTIFACT:VERSION`, and all that they need at run time.
    ///
    /// Maven runs only the first time. The jars then stay in `target/tools/NAME`.
    pub fn resolve(name: &str, artifacts: &[&str]) -> Result<Self> {
        Ok(Self { root: tools::maven_jars(name, artifacts)? })
    }

    /// The value for `-cp`.
    pub fn class_path(&self) -> PathBuf {
        self.root.join("lib/*")
    }

    /// A command for `java` with this class path. Add further options, then the main class.
    pub fn java(&self, tuning: Tuning) -> Result<Command> {
        let mut java = tools::java()?;
        match tuning {
            Tuning::Frugal => java
                .args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"])
                .args(["-Xms128m", "-Xmx512m"]),
            Tuning::Stock => java.args(["-Xms1g", "-Xmx1g"]),
        };
        java.arg("-cp").arg(self.class_path());
        Ok(java)
    }
}
