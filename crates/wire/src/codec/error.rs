use crate::{ApiKey, MAX_REQUEST_ITEMS};

/// Why a message could not be encoded or decoded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} {fault}", field.unwrap_or("the message"))]
#[non_exhaustive]
pub struct CodecError {
    /// The innermost field at fault, as `Struct.field`.
    pub field: Option<&'static str>,
    /// What is wrong with it.
    pub fault: Fault,
}

impl CodecError {
    /// Blames `field`, unless one nested in it is blamed already.
    #[cold]
    pub(crate) fn within(self, field: &'static str) -> Self {
        Self { field: self.field.or(Some(field)), ..self }
    }
}

impl From<Fault> for CodecError {
    fn from(fault: Fault) -> Self {
        Self { field: None, fault }
    }
}

/// What is wrong with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The bytes end before the value does, or before a length that it declares.
    #[error("is cut short; check that both sides mean the same API and version")]
    Truncated,
    /// A length is below -1, or a varint does not fit in 32 bits.
    #[error("has a malformed length or tag number")]
    BadNumber,
    /// A string is not UTF-8.
    #[error("is not UTF-8")]
    NotUtf8,
    /// A value is null where this version allows none.
    #[error("is null, which this version does not allow")]
    Null,
    /// Tag numbers do not rise strictly.
    #[error("has tagged fields that repeat or are out of order")]
    TagOrder,
    /// A tagged field holds more than one value of its type.
    #[error("has a tagged field longer than its value; check that both sides mean the same type")]
    TagTooLong,
    /// The decoded message would be out of proportion to its bytes.
    #[error("would take too much memory once decoded; send fewer items at a time")]
    OverBudget,
    /// A request's arrays have more entries than [its API allows](ApiKey::max_items).
    #[error("passes the {MAX_REQUEST_ITEMS} items that one request may have; send fewer at a time")]
    TooManyItems,
    /// A string is over 32,767 bytes, or an array or frame is longer than its length can say.
    #[error("is too long for the protocol to carry; shorten or split it")]
    TooLong,
    /// An [essential](crate::messages) field is set, and this version lacks it.
    #[error("is set, but this version cannot carry it; use a newer one")]
    NotInVersion,
    /// This crate does not speak this version.
    #[error("has version {version}, but {api} is spoken only in {:?}", api.versions())]
    UnsupportedVersion {
        /// The message's API.
        api: ApiKey,
        /// The version asked for.
        version: i16,
    },
    /// A request was decoded as, or answered with, a message of another API.
    #[error("belongs to {actual} but was handled as {assumed}; match on the header's API key")]
    WrongApi {
        /// The API in the request's header.
        actual: ApiKey,
        /// The API of the type that the handler used.
        assumed: ApiKey,
    },
}
