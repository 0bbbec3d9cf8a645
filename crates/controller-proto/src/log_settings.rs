//! The settings of a topic that its nodes act on.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// What a topic sets for its logs. `None` stands for a setting that is unset, is -1, or makes no sense.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct LogSettings {
    /// `retention.ms`
    pub retention_ms: Option<u64>,
    /// `retention.bytes`
    pub retention_bytes: Option<u64>,
    /// `segment.bytes`
    pub segment_bytes: Option<u64>,
    /// `segment.ms`
    pub segment_ms: Option<u64>,
    /// `max.message.bytes`
    pub max_message_bytes: Option<u32>,
    /// `keyed.enable`: whether a key's partition follows from the number of partitions.
    pub is_keyed: bool,
}

/// [`LogSettings`] in the room of a pointer, as every partition carries them. Clones share them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SharedLogSettings(Option<Arc<LogSettings>>);

impl SharedLogSettings {
    /// The settings.
    pub fn get(&self) -> LogSettings {
        self.0.as_deref().copied().unwrap_or_default()
    }
}

impl From<LogSettings> for SharedLogSettings {
    fn from(settings: LogSettings) -> Self {
        Self((settings != LogSettings::default()).then(|| Arc::new(settings)))
    }
}

/// A topic that sets nothing adds nothing to a digest, so a release without these computes the same.
impl Hash for SharedLogSettings {
    fn hash<H: Hasher>(&self, state: &mut H) {
        if let Some(settings) = &self.0 {
            settings.hash(state);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Digest;

    #[test]
    fn only_a_topic_that_sets_something_has_another_digest() {
        let digest = |settings| Digest::of((7, SharedLogSettings::from(settings)));
        let unset = LogSettings::default();
        assert_eq!(digest(unset), Digest::of(7));
        assert_ne!(digest(LogSettings { retention_ms: Some(0), ..unset }), Digest::of(7));
        assert_eq!(size_of::<SharedLogSettings>(), size_of::<usize>());
    }
}
