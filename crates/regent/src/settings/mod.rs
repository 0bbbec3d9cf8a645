//! A node's settings, from a file, the environment and flags, each winning over the one before.

mod properties;

use std::env;
use std::fmt::Display;
use std::path::PathBuf;

use anyhow::Result;
use cluster::{SettingError, Settings};

use crate::arguments::KeyValue;
use crate::exit::wrong_usage;
use crate::input;

const VARIABLE_PREFIX: &str = "REGENT_";
/// How alike a name must be to a setting's, from 0 to 1, to pass for a misspelling of it.
const LEAST_LIKENESS: f64 = 0.7;

/// Kafka's settings that are flags here.
const FLAGS: [(&str, &str); 9] = [
    ("advertised.listeners", "--advertise"),
    ("broker.id", "--id"),
    ("broker.rack", "--rack"),
    ("listeners", "--listen"),
    ("log.dir", "--log-dir"),
    ("log.dirs", "--log-dir"),
    ("node.id", "--id"),
    ("process.roles", "--roles"),
    ("zookeeper.connect", "--store"),
];

#[derive(Debug, clap::Args)]
pub(crate) struct SettingSources {
    /// A Java properties file of settings
    #[arg(long, env = "REGENT_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// A setting. It wins over REGENT_* variables, which win over the file
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<KeyValue>,
}

impl SettingSources {
    /// Lays every source over `settings`.
    pub(crate) fn apply(&self, settings: Settings) -> Result<Settings> {
        self.apply_except(settings, &[], "")
    }

    /// As [`apply`](Self::apply), but naming a setting that is `fixed` is a mistake, and `why`
    /// ends the sentence that says so.
    pub(crate) fn apply_except(
        &self,
        mut settings: Settings,
        fixed: &[&str],
        why: &str,
    ) -> Result<Settings> {
        let mut take = |name: &str, value: &str, source: &dyn Display| {
            if fixed.contains(&name) {
                return Err(wrong_usage(format_args!("{source}: {name} {why}")));
            }
            set(&mut settings, name, value, source)
        };
        if let Some(path) = &self.config {
            let file = path.display();
            let properties = properties::parse(&input::read_text(path)?)
                .map_err(|flaw| wrong_usage(format_args!("{file}:{}: {flaw}", flaw.line)))?;
            for properties::Property { line, key, value } in properties {
                take(&key, &value, &format_args!("{file}:{line}"))?;
            }
        }
        apply_variables(&mut take)?;
        for KeyValue { key, value } in &self.set {
            take(key, value, &"--set")?;
        }
        Ok(settings)
    }
}

fn apply_variables(mut take: impl FnMut(&str, &str, &dyn Display) -> Result<()>) -> Result<()> {
    let mut variables: Vec<_> = env::vars_os().collect();
    // Which of a setting's two names wins must not depend on the order of the environment.
    variables.sort();
    for (variable, value) in variables {
        let variable = variable.to_string_lossy();
        let Some(rest) = variable.strip_prefix(VARIABLE_PREFIX) else { continue };
        let name = rest.to_ascii_lowercase().replace('_', ".");
        match closest_setting(&name) {
            Some(known) if known == name => {
                take(known, &value.to_string_lossy(), &variable)?;
            }
            Some(known) => {
                let meant = known.to_ascii_uppercase().replace('.', "_");
                return Err(wrong_usage(format_args!(
                    "{variable} names no setting; did you mean {VARIABLE_PREFIX}{meant}?"
                )));
            }
            // It is a flag's, or a stranger's: Kubernetes sets REGENT_PORT for a service so named.
            None => {}
        }
    }
    Ok(())
}

fn set(settings: &mut Settings, name: &str, value: &str, source: impl Display) -> Result<()> {
    settings.set(name, value).map_err(|error| {
        let flag = FLAGS.iter().find(|(setting, _)| *setting == name);
        let mistake = match (&error, flag, closest_setting(name)) {
            (SettingError::Unknown(_), Some((_, flag)), _) => {
                format!("{name} is no setting here; use {flag}")
            }
            (SettingError::Unknown(_), None, Some(meant)) => {
                format!("there is no setting called {name:?}; did you mean {meant}?")
            }
            _ => error.to_string(),
        };
        wrong_usage(format_args!("{source}: {mistake}"))
    })
}

fn closest_setting(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    Settings::names()
        .map(|known| (strsim::normalized_damerau_levenshtein(&name, known), known))
        .filter(|&(likeness, _)| likeness >= LEAST_LIKENESS)
        .max_by(|one, other| one.0.total_cmp(&other.0))
        .map(|(_, known)| known)
}
