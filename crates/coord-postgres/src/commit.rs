//! A transaction as one call of `regent.commit`.

use coord_api::{
    CommitError, Committed, CreateMode, Limits, Op, Revision, SessionId, StoreError, Version, ZPath,
};
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use crate::connection::{altered, column, only};
use crate::link::Link;

/// The tree is locked for as long as a transaction takes, so this bounds the wait of the next.
pub(crate) const LIMITS: Limits = Limits { ops: 512, bytes: 1_000_000 };

/// One element of each of the procedure's arrays.
struct Step<'a> {
    action: &'static str,
    data: Option<&'a [u8]>,
    must_exist: Option<bool>,
    version: Option<Version>,
}

impl<'a> Step<'a> {
    fn of(op: &'a Op) -> Self {
        let (action, data, must_exist, version) = match op {
            Op::Check { version, .. } => ("check", None, Some(true), Some(*version)),
            Op::Create { data, mode, .. } => match mode {
                CreateMode::Persistent => ("persistent", Some(data), Some(false), None),
                CreateMode::Ephemeral => ("ephemeral", Some(data), Some(false), None),
                CreateMode::Sequential => ("sequential", Some(data), None, None),
            },
            Op::Set { data, version, .. } => ("set", Some(data), Some(true), *version),
            Op::Delete { version, .. } => ("delete", None, Some(true), *version),
            Op::DeleteTree { .. } => ("delete tree", None, None, None),
        };
        Self { action, data: data.map(AsRef::as_ref), must_exist, version }
    }
}

pub(crate) async fn commit(
    link: &Link,
    session: SessionId,
    ops: &[Op],
) -> Result<Committed, CommitError> {
    LIMITS.validate(ops).map_err(CommitError::NotApplied)?;
    let paths: Vec<_> = ops.iter().map(|op| op.path().as_str()).collect();
    let (actions, data, must_exist, versions): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = ops
        .iter()
        .map(Step::of)
        .map(|step| (step.action, step.data, step.must_exist, step.version.map(|it| it.0)))
        .collect();
    let rows = link
        .submit(
            "CALL regent.commit($1, $2, $3, $4, $5, $6, $7, NULL, NULL, NULL, NULL)",
            &[
                (&session.0, Type::INT8),
                (&actions, Type::TEXT_ARRAY),
                (&paths, Type::TEXT_ARRAY),
                (&data, Type::BYTEA_ARRAY),
                (&must_exist, Type::BOOL_ARRAY),
                (&versions, Type::INT4_ARRAY),
            ],
        )
        .await?;
    only(&rows).and_then(|row| outcome(link, ops, row)).map_err(CommitError::Unknown)?
}

/// The outer error means that the answer is unreadable.
fn outcome(
    link: &Link,
    ops: &[Op],
    row: &Row,
) -> Result<Result<Committed, CommitError>, StoreError> {
    let Some(revision) = column(row, 0)? else {
        return Ok(Err(CommitError::NotApplied(StoreError::SessionEnded)));
    };
    link.observe(Revision(revision));
    if let Some(position) = column(row, 1)? {
        let found = column::<Option<i32>>(row, 2)?.map(Version);
        return refusal(ops, position, found).map(Err).ok_or_else(|| altered("a condition holds"));
    }
    let sequential = column::<Vec<String>>(row, 3)?.into_iter().map(ZPath::new);
    Ok(Ok(Committed { sequential: sequential.collect::<Result<_, _>>().map_err(altered)? }))
}

/// SQL counts `position` from 1.
fn refusal(ops: &[Op], position: i32, found: Option<Version>) -> Option<CommitError> {
    let index = usize::try_from(position).ok()?.checked_sub(1)?;
    let op = ops.get(index)?;
    Some(CommitError::Refused { index, path: op.path().clone(), refusal: op.refusal(found)? })
}
