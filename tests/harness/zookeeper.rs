//! ZooKeeper, through the `zookeeper-client` crate. Each call has a session of its own.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use spawns_core::{Spawn, Task};
use test_servers::{PATIENCE, ZooKeeper, eventually};
use zookeeper_client::{Acls, Client, CreateMode, Error, MultiReadResult};

use crate::RUNTIME;
use crate::store::Access;
use crate::tree::{Tree, Znode};

pub(crate) struct Chroot<'a> {
    pub(crate) server: &'a ZooKeeper,
    pub(crate) root: &'a str,
}

impl Access for Chroot<'_> {
    /// One multi-read is a snapshot, so this repeats it until it has asked for all that it lists.
    fn read(&self) -> Result<Tree> {
        self.with_client(async |client| {
            let mut asked = BTreeSet::new();
            loop {
                let (tree, listed) = self.read_at_once(client, &asked).await?;
                if listed.is_subset(&asked) {
                    return Ok(tree);
                }
                asked = listed;
            }
        })
    }

    fn put(&self, path: &str, data: &str) -> Result<()> {
        let path = [self.root, path].concat();
        let persistent = CreateMode::Persistent.with_acls(Acls::anyone_all());
        self.with_client(async |client| {
            match client.set_data(&path, data.as_bytes(), None).await {
                Err(Error::NoNode) => {}
                outcome => return Ok(outcome.map(drop)?),
            }
            if let Some((parent, _)) = path.rsplit_once('/').filter(|it| !it.0.is_empty()) {
                client.mkdir(parent, &persistent).await?;
            }
            client.create(&path, data.as_bytes(), &persistent).await?;
            Ok(())
        })
    }

    fn delete(&self, path: &str) -> Result<()> {
        self.with_client(async |client| {
            Ok(client.delete(&[self.root, path].concat(), None).await?)
        })
    }

    /// The transaction fails if a znode has come or gone since the read, and is then made anew.
    fn delete_all(&self) -> Result<()> {
        eventually("every znode to be deleted", || {
            let tree = self.read()?;
            let children_first = tree.znodes.keys().rev();
            self.with_client(async |client| {
                let mut writer = client.new_multi_writer();
                for path in children_first.filter(|path| !path.starts_with("/zookeeper")) {
                    writer.add_delete(&[self.root, path].concat(), None)?;
                }
                Ok(writer.commit().await.map(drop)?)
            })
        })
    }
}

impl Chroot<'_> {
    fn with_client<T>(&self, calls: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        let _scope = spawns_core::enter(&Spawner);
        RUNTIME.block_on(async {
            let connector = Client::connector().with_session_timeout(PATIENCE);
            calls(&connector.connect(self.server.address()).await?).await
        })
    }

    /// The znodes at `paths`, and the paths of their children and of the root's.
    async fn read_at_once(
        &self,
        client: &Client,
        paths: &BTreeSet<String>,
    ) -> Result<(Tree, BTreeSet<String>)> {
        let paths: Vec<&str> = [""].into_iter().chain(paths.iter().map(String::as_str)).collect();
        let mut reader = client.new_multi_reader();
        for path in &paths {
            let full = [self.root, path].concat();
            let full = if full.is_empty() { "/" } else { &full };
            reader.add_get_data(full)?;
            reader.add_get_children(full)?;
        }
        let (mut tree, mut listed) = (Tree::default(), BTreeSet::new());
        let twice = paths.iter().flat_map(|&path| [path, path]);
        for (path, result) in twice.zip(reader.commit().await?) {
            match result {
                MultiReadResult::Data { data, stat } => {
                    let znode = Znode {
                        data: String::from_utf8(data)?,
                        created: stat.czxid,
                        modified: stat.mzxid,
                        is_ephemeral: stat.ephemeral_owner != 0,
                    };
                    tree.znodes.insert(path.to_owned(), znode);
                }
                MultiReadResult::Children { children } => {
                    listed.extend(children.iter().map(|child| format!("{path}/{child}")));
                }
                MultiReadResult::Error { err: Error::NoNode } => {}
                other => bail!("cannot read {path}: {other:?}"),
            }
        }
        tree.znodes.remove("");
        Ok((tree, listed))
    }
}

/// The client's `tokio` feature would do this, but would also reach the program under test.
struct Spawner;

impl Spawn for Spawner {
    fn spawn(&self, task: Task) {
        RUNTIME.spawn(Box::into_pin(task.future));
    }
}
