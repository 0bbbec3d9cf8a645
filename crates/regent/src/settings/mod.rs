//! A node's settings, from a file, the environment and flags, each winning over the one before.

mod variables;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cluster::{SettingError, Settings};
use regent_formats::ParseError;
use regent_formats::config::Config;
use regent_formats::names::{self, Meaning};
use regent_formats::properties::Property;

use crate::arguments::KeyValue;
use crate::exit::wrong_usage;
use crate::input;
use crate::output::Safe;

#[derive(Debug, clap::Args)]
pub(crate) struct SettingSources {
    /// A Java properties file of settings, such as Kafka's server.properties
    #[arg(long, env = "REGENT_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// A setting. It wins over REGENT_* variables, which win over the file
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<KeyValue>,
}

/// The sources, with the file read.
pub(crate) struct Sources<'a> {
    path: &'a Path,
    file: Config,
    flags: &'a [KeyValue],
}

impl SettingSources {
    /// Reads the file, which may ask for TLS only if the process `has_tls`.
    pub(crate) fn read(&self, has_tls: bool) -> Result<Sources<'_>> {
        let file = self.config.as_deref().map(input::read_config).transpose()?.unwrap_or_default();
        let path = self.config.as_deref().unwrap_or(Path::new(""));
        file.check_tls(has_tls).map_err(|error| input::in_file(path, &error))?;
        Ok(Sources { path, file, flags: &self.set })
    }
}

impl Sources<'_> {
    /// What a `flag` or its variable gives, or else what `take` finds in the file.
    pub(crate) fn or_file<T>(
        &mut self,
        flag: Option<T>,
        take: fn(&mut Config) -> Result<Option<T>, ParseError>,
    ) -> Result<Option<T>> {
        match flag {
            None => take(&mut self.file).map_err(|error| input::in_file(self.path, &error)),
            given => Ok(given),
        }
    }

    /// As [`or_file`](Self::or_file), for the flag that the file calls `name` and that is required.
    pub(crate) fn require<T>(
        &mut self,
        name: &str,
        flag: Option<T>,
        take: fn(&mut Config) -> Result<Option<T>, ParseError>,
    ) -> Result<T> {
        self.or_file(flag, take)?.ok_or_else(|| {
            let (file, flag) = (self.path.display(), names::flag(name).unwrap_or(name));
            wrong_usage(format_args!("{file} has no {name}; add that, or give {flag}"))
        })
    }

    /// Lays every source over `settings`, and logs what is left of the file.
    pub(crate) fn apply(self, settings: Settings) -> Result<Settings> {
        self.apply_except(settings, &[])
    }

    /// As [`apply`](Self::apply), but for the settings that are `taken` from Kafka's brokers.
    ///
    /// The file may be a broker's own, so there they are only listed. Elsewhere one is a mistake.
    pub(crate) fn apply_except(
        mut self,
        mut settings: Settings,
        taken: &[&str],
    ) -> Result<Settings> {
        let mut set = |name: &str, value: &str, source: &dyn Display| {
            let mistake = if taken.contains(&name) {
                Some(format!("{name} is taken from the brokers; change it there"))
            } else {
                settings.set(name, value).err().map(|error| explain(&error))
            };
            mistake.map_or(Ok(()), |it| Err(wrong_usage(format_args!("{source}: {it}"))))
        };
        let file = self.path.display();
        self.file.leave_to_brokers(taken);
        for Property { line, key, value } in self.file.take_settings() {
            set(&key, &value, &format_args!("{file}:{line}"))?;
        }
        for variables::Variable { name, setting, value } in variables::read()? {
            set(setting, &value, &name)?;
        }
        for KeyValue { key, value } in self.flags {
            set(key, value, &"--set")?;
        }
        for warning in self.file.warnings() {
            tracing::warn!(target: "regent", "{}: {warning}", Safe(&file));
        }
        Ok(settings)
    }
}

fn explain(error: &SettingError) -> String {
    let SettingError::Unknown(name) = error else { return error.to_string() };
    match (names::flag(name), names::meaning(name)) {
        (Some(flag), _) => format!("{name} is no setting here; use {flag}"),
        (_, Meaning::Read | Meaning::Kafkas) => {
            format!("{name} is Kafka's, and does not apply here; leave it out")
        }
        (_, Meaning::NearlyRead(meant)) => {
            format!("there is no setting called {name:?}; did you mean {meant}?")
        }
        (_, Meaning::NearlyKafkas(_) | Meaning::Unknown) => error.to_string(),
    }
}
