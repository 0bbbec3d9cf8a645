//! Settings in the environment.

use std::env;

use anyhow::Result;
use cluster::Settings;
use regent_formats::config::is_same_value;
use regent_formats::names::{canonical_name, closest};

use crate::exit::wrong_usage;

const PREFIX: &str = "REGENT_";

pub(super) struct Variable {
    pub(super) name: String,
    pub(super) setting: &'static str,
    pub(super) value: String,
}

/// The variables that name a setting. One that nearly does is a mistake.
pub(super) fn read() -> Result<Vec<Variable>> {
    let mut variables: Vec<Variable> = Vec::new();
    for (name, value) in env::vars_os() {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let Some(rest) = name.strip_prefix(PREFIX) else { continue };
        let spelt = rest.to_ascii_lowercase().replace('_', ".");
        // It is a flag's, or a stranger's: Kubernetes sets REGENT_PORT for a service so named.
        let Some(setting) = closest(&spelt, Settings::names()) else { continue };
        if setting != spelt {
            let meant = setting.to_ascii_uppercase().replace('.', "_");
            return Err(wrong_usage(format_args!(
                "{name} names no setting; did you mean {PREFIX}{meant}?"
            )));
        }
        let twin =
            variables.iter().find(|it| canonical_name(it.setting) == canonical_name(setting));
        if let Some(twin) = twin.filter(|twin| !is_same_value(twin.value.trim(), value.trim())) {
            return Err(wrong_usage(format_args!(
                "{name} differs from {}, which is the same setting; keep one of the two",
                twin.name
            )));
        }
        variables.push(Variable { name: name.into(), setting, value: value.into() });
    }
    Ok(variables)
}
