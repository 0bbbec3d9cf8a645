//! The numbers that Kafka's requests about settings use.

use controller_proto::ConfigEntry;

// Kinds of resource.
pub(crate) const TOPIC: i8 = 2;
pub(crate) const BROKER: i8 = 4;

// Kinds of edit.
pub(crate) const SET: i8 = 0;
pub(crate) const DELETE: i8 = 1;
pub(crate) const APPEND: i8 = 2;
pub(crate) const SUBTRACT: i8 = 3;

// Where a value comes from.
pub(crate) const FROM_TOPIC: i8 = 1;
pub(crate) const FROM_BROKER: i8 = 2;
pub(crate) const FROM_ALL_BROKERS: i8 = 3;
pub(crate) const FROM_DEFAULT: i8 = 5;

pub(crate) fn source(entry: &ConfigEntry) -> i8 {
    if entry.is_default { FROM_DEFAULT } else { FROM_TOPIC }
}
