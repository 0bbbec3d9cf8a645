//! Requests and responses, laid out as in Kafka 3.9.
//!
//! A struct holds the fields of all its versions. Decoding leaves those that a version lacks at
//! their defaults, and encoding leaves them out, so a server can fill in one response for any
//! client. Where a newer field replaces an older one, fill in both, and read the one that the
//! version has.
//!
//! Each field's documentation shows how it travels:
//!
//! | Option | Meaning |
//! |---|---|
//! | `since 3`, `until 5` | The first and last version with the field. |
//! | `nullable_since 1` | Older versions refuse `None`. |
//! | `tag 0` | A tagged field, sent only when it differs from its default. |
//! | `essential` | It changes what is asked, so versions without it take only the default. |
//!
//! Defaults are Kafka's, under which many optional fields start as `Some` of an empty value.
//!
//! A new version brings new fields, so end each literal with `..Default::default()`.

mod api_versions;
mod balance;
mod configs;
mod control;
mod coordinator;
mod fetch;
mod holdings;
mod leadership;
mod metadata;
mod offsets;
mod produce;
mod reassignments;
mod regent;
mod replication;
#[cfg(test)]
mod tests;
mod topics;

pub use api_versions::*;
pub use balance::*;
pub use configs::*;
pub use control::*;
pub use coordinator::*;
pub use fetch::*;
pub use holdings::*;
pub use leadership::*;
pub use metadata::*;
pub use offsets::*;
pub use produce::*;
pub use reassignments::*;
pub use regent::*;
pub use replication::*;
pub use topics::*;
