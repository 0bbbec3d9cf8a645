//! etcd, edited with `etcdctl`. Reads use its JSON gateway, as polling must not cost a process.

use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use test_servers::{Etcd, PATIENCE};

use super::store::Access;
use super::tree::{Tree, Znode};

pub(super) struct Prefix<'a> {
    pub(super) server: &'a Etcd,
    pub(super) root: &'a str,
}

#[derive(Deserialize)]
struct Range {
    #[serde(default)]
    kvs: Vec<KeyValue>,
}

/// The gateway writes bytes in base64 and numbers as text, and leaves out what is empty or zero.
#[derive(Deserialize)]
struct KeyValue {
    key: String,
    #[serde(default)]
    value: String,
    create_revision: String,
    mod_revision: String,
    lease: Option<String>,
}

impl Access for Prefix<'_> {
    fn read(&self) -> Result<Tree> {
        let [key, end] = ["/", "0"].map(|next| BASE64_STANDARD.encode([self.root, next].concat()));
        let reply = self.post("/v3/kv/range", &json!({"key": key, "range_end": end}))?;
        let mut tree = Tree::default();
        for found in serde_json::from_str::<Range>(&reply)?.kvs {
            let path = decode(&found.key)?.split_off(self.root.len());
            // The store's own keys are no znodes.
            if !path.starts_with("//") {
                let znode = Znode {
                    data: decode(&found.value)?,
                    created: found.create_revision.parse()?,
                    modified: found.mod_revision.parse()?,
                    is_ephemeral: found.lease.is_some(),
                };
                tree.znodes.insert(path, znode);
            }
        }
        Ok(tree)
    }

    fn put(&self, path: &str, data: &str) -> Result<()> {
        self.server.etcdctl(&["put", "--", &[self.root, path].concat(), data]).map(drop)
    }

    fn delete(&self, path: &str) -> Result<()> {
        let count = self.server.etcdctl(&["del", &[self.root, path].concat()])?;
        ensure!(count.trim() == "1", "there is no {path} to delete");
        Ok(())
    }
}

impl Prefix<'_> {
    fn post(&self, path: &str, body: &Value) -> Result<String> {
        let body = body.to_string();
        let request =
            format!("POST {path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        let mut stream = TcpStream::connect(self.server.address())?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(request.as_bytes())?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply)?;
        let (head, body) = reply.split_once("\r\n\r\n").context("etcd's reply is cut short")?;
        ensure!(head.starts_with("HTTP/1.0 200"), "etcd says: {reply}");
        Ok(body.to_owned())
    }
}

fn decode(base64: &str) -> Result<String> {
    Ok(String::from_utf8(BASE64_STANDARD.decode(base64)?)?)
}
