//! etcd, edited with `etcdctl`. Reads use its JSON gateway, as polling must not cost a process.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use test_servers::{Etcd, PATIENCE};

use crate::store::Access;
use crate::tree::{Tree, Znode};

pub struct Prefix<'a> {
    pub server: &'a Etcd,
    pub(crate) root: &'a str,
}

/// One of etcd's transactions. It has no changes if it touched no znode under the prefix.
pub struct Revision {
    pub number: i64,
    /// Each path, and what stands there now.
    pub changes: Vec<(String, Option<Znode>)>,
}

#[derive(Deserialize)]
struct Header {
    revision: String,
}

#[derive(Deserialize)]
struct WatchReply {
    result: Watched,
}

#[derive(Deserialize)]
struct Watched {
    #[serde(default)]
    canceled: bool,
    #[serde(default)]
    events: Vec<Event>,
}

#[derive(Deserialize)]
struct Event {
    kv: KeyValue,
}

#[derive(Deserialize)]
struct Range {
    header: Header,
    #[serde(default)]
    kvs: Vec<KeyValue>,
}

/// The gateway writes bytes in base64 and numbers as text, and leaves out what is empty or zero.
#[derive(Deserialize)]
struct KeyValue {
    key: String,
    #[serde(default)]
    value: String,
    /// A key that has just been deleted has none.
    create_revision: Option<String>,
    mod_revision: String,
    lease: Option<String>,
}

impl Access for Prefix<'_> {
    fn read(&self) -> Result<Tree> {
        Ok(self.snapshot()?.0)
    }

    fn put(&self, path: &str, data: &str) -> Result<()> {
        self.server.etcdctl(&["put", "--", &[self.root, path].concat(), data]).map(drop)
    }

    fn delete(&self, path: &str) -> Result<()> {
        let count = self.server.etcdctl(&["del", &[self.root, path].concat()])?;
        ensure!(count.trim() == "1", "there is no {path} to delete");
        Ok(())
    }

    fn delete_all(&self) -> Result<()> {
        self.server.etcdctl(&["del", "--prefix", &[self.root, "/"].concat()]).map(drop)
    }
}

impl Prefix<'_> {
    /// Writes a key as it is spelled, without the prefix.
    pub fn put_key(&self, key: &str, value: &str) -> Result<()> {
        let [key, value] = [key, value].map(|text| BASE64_STANDARD.encode(text));
        self.post("/v3/kv/put", &json!({"key": key, "value": value})).map(drop)
    }

    /// Writes `tree` to a new server, each znode at the revisions that it had, as epochs are these.
    pub fn load(&self, tree: &Tree) -> Result<()> {
        let put = |key: &str, value: &str| {
            let [key, value] = [key, value].map(|text| BASE64_STANDARD.encode(text));
            json!({"request_put": {"key": key, "value": value}})
        };
        let last = tree.znodes.values().map(|znode| znode.modified).max().unwrap_or_default();
        for revision in self.snapshot()?.1 + 1..=last {
            let due =
                tree.znodes.iter().filter(|(_, it)| [it.created, it.modified].contains(&revision));
            let puts = due.map(|(path, znode)| put(&[self.root, path].concat(), &znode.data));
            let puts: Value = puts.chain([put("filler", "")]).collect();
            self.post("/v3/kv/txn", &json!({"success": puts}))?;
        }
        Ok(())
    }

    /// Every revision that came after `last`, and the tree that they should lead to.
    pub fn history_after(&self, last: i64) -> Result<(Vec<Revision>, Tree)> {
        let (tree, newest) = self.snapshot()?;
        // Watching all keys makes every revision an event, so the newest is sure to arrive.
        let all = BASE64_STANDARD.encode("\0");
        let watch = json!({"key": all, "range_end": all, "start_revision": last + 1});
        let mut revisions = BTreeMap::<i64, Vec<_>>::new();
        if newest > last {
            let mut replies = self.post("/v3/watch", &json!({"create_request": watch}))?.lines();
            while !revisions.contains_key(&newest) {
                let reply = replies.next().context("etcd ended the watch")??;
                let WatchReply { result } = serde_json::from_str(&reply)?;
                ensure!(!result.canceled, "etcd says: {reply}");
                for Event { kv } in result.events {
                    revisions
                        .entry(kv.mod_revision.parse()?)
                        .or_default()
                        .extend(self.change(&kv)?);
                }
            }
        }
        let revisions = revisions.into_iter().map(|(number, changes)| Revision { number, changes });
        Ok((revisions.take_while(|revision| revision.number <= newest).collect(), tree))
    }

    /// The tree, and the revision at which it was read.
    fn snapshot(&self) -> Result<(Tree, i64)> {
        let [key, end] = ["/", "0"].map(|next| BASE64_STANDARD.encode([self.root, next].concat()));
        let reply = self.post("/v3/kv/range", &json!({"key": key, "range_end": end}))?;
        let Range { header, kvs } = serde_json::from_reader(reply)?;
        let mut tree = Tree::default();
        for found in &kvs {
            if let Some((path, Some(znode))) = self.change(found)? {
                tree.znodes.insert(path, znode);
            }
        }
        Ok((tree, header.revision.parse()?))
    }

    /// The path that a key stands for, if any, and the znode unless it was deleted.
    fn change(&self, found: &KeyValue) -> Result<Option<(String, Option<Znode>)>> {
        let key = decode(&found.key)?;
        // The store's own keys are no znodes.
        let is_znode = |path: &&str| path.starts_with('/') && !path.starts_with("//");
        let Some(path) = key.strip_prefix(self.root).filter(is_znode) else { return Ok(None) };
        let znode = match &found.create_revision {
            Some(created) => Some(Znode {
                data: decode(&found.value)?,
                created: created.parse()?,
                modified: found.mod_revision.parse()?,
                is_ephemeral: found.lease.is_some(),
            }),
            None => None,
        };
        Ok(Some((path.to_owned(), znode)))
    }

    /// Returns the body of the reply, as it arrives.
    fn post(&self, path: &str, body: &Value) -> Result<impl BufRead + use<>> {
        let body = body.to_string();
        let request =
            format!("POST {path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        let mut stream = TcpStream::connect(self.server.address())?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(request.as_bytes())?;
        let mut reply = BufReader::new(stream);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(reply.read_line(&mut head)? > 0, "etcd's reply is cut short");
        }
        if !head.starts_with("HTTP/1.0 200") {
            bail!("etcd says: {head}{}", io::read_to_string(reply)?);
        }
        Ok(reply)
    }
}

fn decode(base64: &str) -> Result<String> {
    Ok(String::from_utf8(BASE64_STANDARD.decode(base64)?)?)
}
