//! A node's properties file, which may well be a Kafka broker's.
//!
//! Such a file holds passwords. So no message quotes a value that Regent does not read, nor a line
//! that is no setting.

use std::collections::BTreeMap;
use std::path::PathBuf;

use cluster::{BrokerId, Endpoint, Roles};

use crate::ParseError;
use crate::listeners::{ADVERTISED, LISTENERS, Listeners, QUALIFIERS};
use crate::names::{self, Meaning, SAFEGUARDS};
use crate::properties::{self, Property, items};

/// Kafka has some 400. Each unknown name is compared with them all.
const MOST_PROPERTIES: usize = 2000;
/// Of a value that Regent reads. Each listener is compared with the whole protocol map.
const MOST_VALUE_BYTES: usize = 16 << 10;

/// What a file says. Each `take_` uses a part of it up, and [`warnings`](Self::warnings) has the rest.
#[derive(Debug, Default)]
pub struct Config {
    /// What Regent can read, by its canonical name, trimmed.
    read: BTreeMap<String, Property>,
    kafkas: Vec<String>,
    unknown: Vec<String>,
    notes: Vec<String>,
    tls_line: Option<usize>,
}

impl Config {
    /// Reads the file's text, and refuses what is ambiguous or asks for security that Regent lacks.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let properties = properties::parse(text)?;
        if let Some(Property { line, .. }) = properties.get(MOST_PROPERTIES) {
            let cause = format!("there are over {MOST_PROPERTIES} settings; check the path");
            return Err(ParseError::at(*line, cause));
        }
        let mut config = Self::default();
        for property in properties {
            config.classify(property)?;
        }
        // Kafka takes an empty value for none, unless it wants a number or a switch.
        config.read.retain(|name, property| !property.value.is_empty() || is_setting(name));
        config.check_safeguards()?;
        config.tls_line = Listeners(&config.read).tls_line()?;
        Ok(config)
    }

    /// Refuses a file that asks for TLS on a process that has none.
    pub fn check_tls(&self, has_tls: bool) -> Result<(), ParseError> {
        match self.tls_line {
            Some(line) if !has_tls => Err(ParseError::at(
                line,
                "this asks for SSL, and Regent reads no Java keystore; give the --tls-* flags, or \
                 change it to PLAINTEXT",
            )),
            _ => Ok(()),
        }
    }

    /// Drops the settings that a takeover asks the brokers for, with a warning.
    pub fn leave_to_brokers(&mut self, taken: &[&str]) {
        let dropped = self.read.extract_if(.., |name, _| taken.contains(&&**name));
        let names = dropped.map(|(name, _)| name).collect::<Vec<_>>().join(", ");
        if !names.is_empty() {
            let note = "these settings are taken from the brokers, not from this file";
            self.notes.push(format!("{note}: {names}"));
        }
    }

    /// Regent's own settings, in the file's order.
    pub fn take_settings(&mut self) -> Vec<Property> {
        let settings = self.read.extract_if(.., |name, _| is_setting(name));
        let mut settings: Vec<_> = settings.map(|(_, property)| property).collect();
        settings.sort_by_key(|property| property.line);
        settings
    }

    /// `broker.id`
    pub fn take_id(&mut self) -> Result<Option<i32>, ParseError> {
        self.take(names::ID, |text| {
            let id = text.parse().ok().and_then(BrokerId::from_kafka);
            id.map(|id| id.0)
                .ok_or("give a whole number from 0 up, as Regent makes up no id".into())
        })
    }

    /// `zookeeper.connect`
    pub fn take_store(&mut self) -> Result<Option<String>, ParseError> {
        self.take(names::STORE, |text| Ok(text.to_owned()))
    }

    /// `broker.rack`
    pub fn take_rack(&mut self) -> Result<Option<String>, ParseError> {
        self.take(names::RACK, |text| Ok(text.to_owned()))
    }

    /// `process.roles`
    pub fn take_roles(&mut self) -> Result<Option<Roles>, ParseError> {
        self.take(names::ROLES, |text| {
            let text = text.to_ascii_lowercase();
            match items(&text).collect::<Vec<_>>()[..] {
                ["broker"] => Ok(Roles::Broker),
                ["controller"] => Ok(Roles::Controller),
                ["broker", "controller"] | ["controller", "broker"] => Ok(Roles::Both),
                _ => Err("give broker, controller or both".into()),
            }
        })
    }

    /// `log.dirs`
    pub fn take_log_dir(&mut self) -> Result<Option<PathBuf>, ParseError> {
        self.take(names::LOG_DIRS, |text| match items(text).collect::<Vec<_>>()[..] {
            [folder] => Ok(folder.into()),
            _ => Err("a node keeps its records in one folder; give one".into()),
        })
    }

    /// The node's entry in `listeners`.
    pub fn take_listener(&mut self) -> Result<Option<Endpoint>, ParseError> {
        self.take_endpoint(LISTENERS)
    }

    /// The node's entry in `advertised.listeners`.
    pub fn take_advertised(&mut self) -> Result<Option<Endpoint>, ParseError> {
        self.take_endpoint(ADVERTISED)
    }

    /// A sentence for each kind of thing in the file that has no effect.
    pub fn warnings(self) -> Vec<String> {
        let Self { read, mut kafkas, unknown, mut notes, .. } = self;
        let left = read.into_values().map(|property| property.key);
        kafkas.extend(left.filter(|name| !QUALIFIERS.contains(&&**name)));
        kafkas.sort();
        kafkas.dedup();
        if !kafkas.is_empty() {
            let names = kafkas.join(", ");
            notes.push(format!("these settings of Kafka's do not apply here: {names}"));
        }
        if !unknown.is_empty() {
            notes.push(format!("these settings are unknown, and ignored: {}", unknown.join(", ")));
        }
        notes
    }

    fn classify(&mut self, property: Property) -> Result<(), ParseError> {
        let Property { line, key, value } = &property;
        // A word alone may be a password that has lost its separator, or the rest of one.
        let name = if value.is_empty() { "an empty one" } else { key };
        match names::meaning(key) {
            Meaning::Read => return self.keep(property),
            Meaning::NearlyRead(meant) => {
                let cause = format!("there is no setting called {key:?}; did you mean {meant}?");
                return Err(ParseError::at(*line, cause));
            }
            Meaning::Kafkas if is_plain(key) => self.kafkas.push(property.key),
            Meaning::NearlyKafkas(meant) if is_plain(key) => {
                self.unknown.push(format!("{name} (line {line}; did you mean Kafka's {meant}?)"));
            }
            // Plug-ins bring settings of their own.
            Meaning::Unknown if is_plain(key) && key.contains('.') => {
                self.unknown.push(format!("{name} (line {line})"));
            }
            _ => {
                return Err(ParseError::at(
                    *line,
                    r"this is no setting; write NAME=VALUE, or end the line above with \ if it goes on",
                ));
            }
        }
        Ok(())
    }

    fn keep(&mut self, Property { line, key, value }: Property) -> Result<(), ParseError> {
        let (name, value) = (names::canonical_name(&key).to_owned(), value.trim().to_owned());
        if let Some(mistake) = mistake_in(&name, &value) {
            return Err(ParseError::at(line, format_args!("the value of {key} {mistake}")));
        }
        match self.read.get(&name) {
            Some(earlier) if !is_same_value(&earlier.value, &value) => Err(ParseError::at(
                line,
                format_args!(
                    "{key} differs from {} at line {}; keep one of the two",
                    earlier.key, earlier.line
                ),
            )),
            Some(_) => Ok(()),
            None => {
                self.read.insert(name, Property { line, key, value });
                Ok(())
            }
        }
    }

    fn check_safeguards(&self) -> Result<(), ParseError> {
        for (name, flag) in SAFEGUARDS {
            if let Some(Property { line, value, .. }) = self.read.get(name)
                && !value.eq_ignore_ascii_case("false")
            {
                let cause = format!("{name} would protect nothing here; remove it, and use {flag}");
                return Err(ParseError::at(*line, cause));
            }
        }
        Ok(())
    }

    fn take_endpoint(&mut self, name: &str) -> Result<Option<Endpoint>, ParseError> {
        let chosen = Listeners(&self.read).choose(name);
        let Some((endpoint, has_others)) = self.take(name, |_| chosen)? else { return Ok(None) };
        if has_others {
            self.notes.push(format!("a node has one port, so of {name} only {endpoint} is used"));
        }
        Ok(Some(endpoint))
    }

    fn take<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, ParseError> {
        let Some(Property { line, key, value }) = self.read.remove(name) else { return Ok(None) };
        let unsuitable =
            |remedy| ParseError::at(line, format_args!("{key} cannot be {value:?}: {remedy}"));
        read(&value).map(Some).map_err(unsuitable)
    }
}

/// Whether `one` and `other` say the same. A switch does so in any letter case.
pub fn is_same_value(one: &str, other: &str) -> bool {
    let is_switch = ["true", "false"].iter().any(|word| one.eq_ignore_ascii_case(word));
    if is_switch { one.eq_ignore_ascii_case(other) } else { one == other }
}

/// What is wrong with a value that Java would take as it stands, though nobody means it so.
fn mistake_in(name: &str, value: &str) -> Option<&'static str> {
    let holds_a_setting = value.split_once('=').is_some_and(|(before, _)| before.contains('.'));
    Some(if value.len() > MOST_VALUE_BYTES {
        "is over 16 KiB; shorten it"
    } else if holds_a_setting {
        r"runs on into another setting; remove the \ that ends its line"
    } else if value.starts_with(['"', '\'']) {
        "is in quotes; remove them"
    } else if value.contains(" #") || value.contains("\t#") {
        "has a comment after it; give that a line of its own"
    } else if value.contains('\u{a0}') {
        // Two racks would look the same, and not be.
        "holds a no-break space; type it again"
    } else if name == names::STORE && value.ends_with(',') {
        // The chroot comes last, and without it a node would found a new cluster at the root.
        r"ends in a comma; remove that, or end the line with \ if it goes on"
    } else {
        return None;
    })
}

fn is_setting(name: &str) -> bool {
    cluster::Settings::names().any(|known| known == name)
}

fn is_plain(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
