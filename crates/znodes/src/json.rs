use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

const ADDITIONS: &str = "regent";
const MAX_CAUSE_LENGTH: usize = 300;

/// Why a znode, or one entry of it, makes no sense.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(String);

impl Unreadable {
    pub(crate) fn new(cause: impl std::fmt::Display) -> Self {
        // A parser may quote its whole input, and the cause ends up in a log.
        Self(cause.to_string().chars().take(MAX_CAUSE_LENGTH).collect())
    }
}

/// The fields of a znode that this version does not know, kept for its next rewrite.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unknown(Option<Box<Map<String, Value>>>);

impl Unknown {
    /// What is left of `fields` without the `known` ones.
    pub(crate) fn besides(mut fields: Map<String, Value>, known: &[&str]) -> Self {
        fields.retain(|name, _| !known.contains(&name.as_str()));
        Self((!fields.is_empty()).then(|| Box::new(fields)))
    }

    /// Also keeps what a later Regent has put among Regent's own additions.
    pub(crate) fn and_additions(mut self, additions: Map<String, Value>) -> Self {
        if !additions.is_empty() {
            self.0.get_or_insert_default().insert(ADDITIONS.to_owned(), Value::Object(additions));
        }
        self
    }

    fn additions(&self) -> Option<&Map<String, Value>> {
        self.0.as_ref()?.get(ADDITIONS)?.as_object()
    }

    /// Ends the object of Regent's additions, which already has a field.
    pub(crate) fn close_additions(&self, json: &mut Vec<u8>) {
        close_with(json, self.additions().into_iter().flatten());
    }

    /// Ends the znode's object, which already has a field. `wrote_additions` says whether Regent's
    /// additions are among them.
    pub(crate) fn close(&self, json: &mut Vec<u8>, wrote_additions: bool) {
        let fields = self.0.iter().flat_map(|fields| fields.iter());
        close_with(json, fields.filter(|(name, _)| !(wrote_additions && *name == ADDITIONS)));
    }
}

fn close_with<'a>(json: &mut Vec<u8>, fields: impl Iterator<Item = (&'a String, &'a Value)>) {
    for (name, value) in fields {
        json.extend(format!(",{}:{value}", Value::from(name.as_str())).bytes());
    }
    json.push(b'}');
}

/// Parses a JSON object. Serde alone would also fill a struct from an array.
pub(crate) fn object<T: DeserializeOwned>(data: &[u8]) -> Result<T, Unreadable> {
    if data.trim_ascii_start().first() != Some(&b'{') {
        return Err(Unreadable::new("it is no JSON object"));
    }
    serde_json::from_slice(data).map_err(Unreadable::new)
}

pub(crate) fn bytes(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("numbers, names and lists make valid JSON")
}

// States and assignments are written by the hundred thousand, so they skip serde.

pub(crate) fn put_number(json: &mut Vec<u8>, before: &str, number: impl itoa::Integer) {
    json.extend_from_slice(before.as_bytes());
    json.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// Writes `before`, then the items with commas between them, then `after`.
pub(crate) fn put_all<T>(
    json: &mut Vec<u8>,
    [before, after]: [&str; 2],
    items: impl IntoIterator<Item = T>,
    mut put: impl FnMut(&mut Vec<u8>, T),
) {
    json.extend_from_slice(before.as_bytes());
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            json.push(b',');
        }
        put(json, item);
    }
    json.extend_from_slice(after.as_bytes());
}
