//! Making the schema, and checking its version.

use coord_api::StoreError;

use crate::connection::{CALL_TIMEOUT, Connection, column, only};
use crate::failure::Kind;

const VERSION: i32 = 1;

const SCHEMA: &str = concat!(
    include_str!("../schema/tables.sql"),
    include_str!("../schema/runs.sql"),
    include_str!("../schema/writes.sql"),
    include_str!("../schema/sessions.sql"),
    include_str!("../schema/reads.sql"),
    include_str!("../schema/hand_edits.sql"),
);

pub(crate) async fn ensure(connection: &Connection, may_make: bool) -> Result<(), StoreError> {
    let mut found = version(connection).await?;
    if found.is_none() && may_make {
        // Of those who race to make it, all but one fail, once that one has committed.
        let made = connection.script(SCHEMA).await;
        found = version(connection).await?;
        if found.is_none() {
            made?;
        }
    }
    match found {
        Some(VERSION) => Ok(()),
        None => Err(StoreError::Unavailable(format!(
            "the database at {} has no tables of Regent's; start a node, correct the URL, or let \
             any restore finish",
            connection.address
        ))),
        Some(found) => Err(StoreError::Denied(format!(
            "the schema `regent` at {} has version {found}, and this release knows only {VERSION}; \
             run the release that made it, or a later one",
            connection.address
        ))),
    }
}

/// `None` if there is no schema, or only the empty tables of a restore.
async fn version(connection: &Connection) -> Result<Option<i32>, StoreError> {
    let sql = "SELECT max(version) FROM regent.schema_version";
    match connection.query(sql, &[], CALL_TIMEOUT).await {
        Ok(rows) => column(only(&rows)?, 0),
        Err(failure) if failure.kind == Kind::Unfit => Ok(None),
        Err(failure) => Err(failure.error),
    }
}
