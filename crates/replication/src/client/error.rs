/// Why a call has no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// It was not applied, and repeating it would not help.
    #[error("the call was refused: {0}")]
    Refused(String),
    /// It was not applied, as the shard was leaderless or overloaded until time ran out.
    #[error("the call was not carried out in time, and may be repeated: {0}")]
    Unavailable(String),
    /// The command reached a leader, and may have been applied or may yet be.
    #[error("the command may or may not be applied; read the state before repeating it: {0}")]
    OutcomeUnknown(String),
    /// The command was applied.
    #[error("the command was applied, but its reply is lost: {0}")]
    ReplyLost(String),
}

impl CallError {
    /// Whether repeating the command could apply it twice.
    pub fn may_have_applied(&self) -> bool {
        matches!(self, Self::OutcomeUnknown(_) | Self::ReplyLost(_))
    }
}
