use std::collections::BTreeMap;

use cluster::{Cluster, NewTopic};
use replication::{Client, Failure, Offset, Replicated, Snapshot, Source, StateMachine};
use serde::{Deserialize, Serialize};

pub struct Store(BTreeMap<String, String>);

#[derive(Serialize, Deserialize)]
pub enum Command {
    Put(String, String),
    Delete(String),
}

impl StateMachine for Store {
    type Command = Command;
    type Reply = Option<String>;
    type Query = String;
    type Answer = Option<String>;

    fn apply(&mut self, command: Command, _: Offset) -> Result<Option<String>, Failure> {
        Ok(match command {
            Command::Put(key, value) => self.0.insert(key, value),
            Command::Delete(key) => self.0.remove(&key),
        })
    }

    fn query(&self, key: String) -> Result<Option<String>, Failure> {
        Ok(self.0.get(&key).cloned())
    }

    fn snapshot(&self) -> Result<Snapshot, Failure> {
        Ok(Snapshot::of(self.0.clone()))
    }

    fn restore(from: Source<'_>) -> Result<Self, Failure> {
        from.value().map(Self)
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = std::env::var("STORE").unwrap_or("etcd://127.0.0.1:2379/kv".into());
    let cluster = Cluster::connect(&url).await?;
    let client = || Client::<Store>::connect(&cluster, "kv");
    let args: Vec<String> = std::env::args().skip(1).collect();
    let value = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["node", id, address] => {
            tracing_subscriber::fmt::init();
            let node = cluster.node(id.parse::<i32>()?).listen(address);
            let mut node = Replicated::<Store>::open(format!("data-{id}"), node, "kv").await?;
            println!("node {id} is ready");
            return Ok(node.stopped().await?);
        }
        ["create"] => {
            let topic = NewTopic::spread("kv", 16, 3).keyed();
            cluster.admin().await?.create_topic(topic).await?;
            return Ok(());
        }
        ["put", key, value] => {
            let put = Command::Put(key.into(), value.into());
            client().await?.propose(key, &put).await?
        }
        ["delete", key] => {
            let delete = Command::Delete(key.into());
            client().await?.propose(key, &delete).await?
        }
        ["get", key] => client().await?.read(key, &key.into()).await?,
        _ => {
            anyhow::bail!("usage: node ID ADDRESS | create | put KEY VALUE | get KEY | delete KEY")
        }
    };
    println!("{}", value.as_deref().unwrap_or("(none)"));
    Ok(())
}
