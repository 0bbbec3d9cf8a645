//! PostgreSQL, read and edited with plain SQL on the table of znodes.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use coord_api::{Store, ZPath};
use coord_postgres::PostgresStore;
use test_servers::{PATIENCE, Postgres};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, NoTls, Row};

use crate::RUNTIME;
use crate::store::Access;
use crate::tree::{Tree, Znode};

/// One cluster's rows.
pub struct Rows<'a> {
    pub server: &'a Postgres,
    pub(crate) root: &'a str,
    pub(crate) connection: &'a Connection,
}

/// Opened when first needed, and kept, as each new one costs the server a process.
#[derive(Default)]
pub(crate) struct Connection(Mutex<Option<Arc<Client>>>);

impl Access for Rows<'_> {
    fn read(&self) -> Result<Tree> {
        let select = "SELECT path, data, created, modified, owner IS NOT NULL \
                      FROM regent.znodes WHERE prefix = $1";
        let mut tree = Tree::default();
        for row in self.query(select, &[])?.unwrap_or_default() {
            let znode = Znode {
                data: String::from_utf8(row.try_get(1)?)?,
                created: row.try_get(2)?,
                modified: row.try_get(3)?,
                is_ephemeral: row.try_get(4)?,
            };
            tree.znodes.insert(row.try_get(0)?, znode);
        }
        Ok(tree)
    }

    fn put(&self, path: &str, data: &str) -> Result<()> {
        let upsert = "INSERT INTO regent.znodes (prefix, path, data) \
                      VALUES ($1, $2, convert_to($3, 'UTF8')) \
                      ON CONFLICT (prefix, path) DO UPDATE SET data = excluded.data";
        if self.query(upsert, &[path, data])?.is_none() {
            make_tables(self.server)?;
            self.query(upsert, &[path, data])?.context("the session has made no tables")?;
        }
        Ok(())
    }

    fn delete(&self, path: &str) -> Result<()> {
        let delete = "DELETE FROM regent.znodes WHERE prefix = $1 AND path = $2 RETURNING path";
        let deleted = self.query(delete, &[path])?.unwrap_or_default();
        ensure!(deleted.len() == 1, "there is no {path} to delete");
        Ok(())
    }

    fn delete_all(&self) -> Result<()> {
        self.query("DELETE FROM regent.znodes WHERE prefix = $1", &[]).map(drop)
    }
}

impl Rows<'_> {
    /// Makes an unused tree whose revisions start at a fixed number, and not at the clock's.
    pub fn pin_revisions(&self) -> Result<()> {
        make_tables(self.server)?;
        let insert = "INSERT INTO regent.trees (prefix, revision) VALUES ($1, 1::bigint << 52)";
        self.query(insert, &[])?.map(drop).context("the session has made no tables")
    }

    /// Only a client removes the sessions that have expired. If all have, this opens one.
    pub(crate) fn clear_abandoned_sessions(&self) -> Result<()> {
        let select = "SELECT FROM regent.sessions WHERE prefix = $1 \
                      HAVING max(expires_at) < clock_timestamp()";
        if self.query(select, &[])?.is_some_and(|rows| !rows.is_empty()) {
            open_a_session(self.server, self.root)?;
        }
        Ok(())
    }

    /// How many connections the nodes hold.
    pub fn connection_count(&self) -> Result<u64> {
        let select = format!(
            "SELECT count(*) FROM pg_stat_activity WHERE usename = '{}'",
            Postgres::owner()?
        );
        Ok(self.server.psql(&select)?.trim().parse()?)
    }

    /// `$1` is the prefix, and `texts` follow it. Gives `None` if there are no tables yet.
    fn query(&self, sql: &str, texts: &[&str]) -> Result<Option<Vec<Row>>> {
        let prefix = if self.root.is_empty() { "/" } else { self.root };
        let texts = [&[prefix], texts].concat();
        let values: Vec<_> =
            texts.iter().map(|text| (text as &(dyn ToSql + Sync), Type::TEXT)).collect();
        let client = self.connection.to(self.server)?;
        match patiently(client.query_typed(sql, &values))? {
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => Ok(None),
            outcome => Ok(Some(outcome?)),
        }
    }
}

impl Connection {
    fn to(&self, server: &Postgres) -> Result<Arc<Client>> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = kept.as_ref().filter(|client| !client.is_closed()) {
            return Ok(Arc::clone(client));
        }
        let (user, address) = (Postgres::superuser()?, server.address());
        let url = url(&format!("{user}@{address}"), "");
        let (client, driver) = patiently(tokio_postgres::connect(&url, NoTls))??;
        RUNTIME.spawn(driver);
        Ok(Arc::clone(kept.insert(Arc::new(client))))
    }
}

pub(crate) fn make_tables(server: &Postgres) -> Result<()> {
    open_a_session(server, "/another")
}

/// That makes the tables, and removes the expired sessions of the tree at `root`.
fn open_a_session(server: &Postgres, root: &str) -> Result<()> {
    let prefix = if root.is_empty() { ZPath::root() } else { ZPath::new(root)? };
    let store = PostgresStore::new(vec![server.address().into()], Postgres::DATABASE, prefix)?;
    patiently(async {
        store.connect(PATIENCE).await?.close().await;
        Ok(())
    })?
}

pub(crate) fn url(addresses: &str, root: &str) -> String {
    format!("postgres://{addresses}/{}{root}", Postgres::DATABASE)
}

fn patiently<T>(work: impl Future<Output = T>) -> Result<T> {
    RUNTIME
        .block_on(async { tokio::time::timeout(PATIENCE, work).await })
        .context("PostgreSQL does not answer")
}
