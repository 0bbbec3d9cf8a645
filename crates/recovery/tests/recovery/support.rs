//! A small cluster's tree, and a session in which a test acts between any two calls.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;
use coord_api::{
    CommitError, Committed, Limits, Op, Select, Session, SessionId, SessionState, StoreError,
    Watch, ZPath, Znode,
};
use coord_memory::Tree;
use recovery::Backup;
use serde_json::{Value, json};
use znodes::Key;

pub(crate) const TOPIC: &str = "/brokers/topics/jobs";
pub(crate) const STATE: &str = "/brokers/topics/jobs/partitions/0/state";
pub(crate) const DELTA: &str = "/brokers/topics/jobs/deltas/1";
pub(crate) const TOPIC_ID: &str = "Xk3pT0aVQ9-m7cRz1LwN5g";
pub(crate) const OTHER_ID: &str = "b87I3Romhde23dTBrF7yoA";

/// A tree, and the session in which it is edited.
#[derive(Clone, Debug)]
pub(crate) struct Site {
    pub(crate) tree: Tree,
    session: SessionId,
}

pub(crate) fn path(text: &str) -> ZPath {
    text.parse().unwrap()
}

pub(crate) fn topic(id: &str, replicas: &[i32]) -> Value {
    json!({"version": 3, "topic_id": id, "partitions": {"0": replicas}})
}

pub(crate) fn state(leader: i32, isr: &[i32]) -> Value {
    json!({"version": 1, "leader": leader, "leader_epoch": 4, "controller_epoch": 7, "isr": isr})
}

/// `znode` with Regent's own fields.
pub(crate) fn with(mut znode: Value, additions: Value) -> Value {
    znode["regent"] = additions;
    znode
}

impl Site {
    /// Its transactions are tiny, so that a restore takes several.
    pub(crate) fn empty() -> Self {
        let mut tree = Tree::with_limits(Limits { ops: 5, bytes: 10_000 });
        Self { session: tree.open_session(), tree }
    }

    pub(crate) fn stopped() -> Self {
        let mut site = Self::empty();
        site.put("/cluster/id", json!({"version": "1", "id": "orders"}));
        site.put("/controller_epoch", 7);
        site.put("/config/topics/jobs", json!({"config": {"min.insync.replicas": "2"}}));
        site.put(TOPIC, topic(TOPIC_ID, &[1, 2]));
        site.put(STATE, state(1, &[1, 2]));
        site
    }

    pub(crate) fn running() -> Self {
        let mut site = Self::stopped();
        site.hold("/controller", json!({"version": 1, "brokerid": 1}));
        site.hold("/brokers/ids/1", json!({"host": "one", "port": 1}));
        site.hold("/brokers/ids/2", json!({"host": "two", "port": 2}));
        site
    }

    pub(crate) fn commit(&mut self, ops: &[Op]) -> Result<Committed, CommitError> {
        self.tree.commit(self.session, ops).map(|applied| applied.committed)
    }

    #[expect(clippy::needless_pass_by_value, reason = "callers make it on the spot")]
    pub(crate) fn put(&mut self, at: &str, data: impl ToString) {
        let version = self.tree.get(&path(at)).map(|znode| znode.stat.version);
        self.commit(&[Op::put(path(at), data.to_string(), version)]).unwrap();
    }

    /// Creates an ephemeral.
    #[expect(clippy::needless_pass_by_value, reason = "callers make it on the spot")]
    pub(crate) fn hold(&mut self, at: &str, data: impl ToString) {
        self.commit(&[Op::create_ephemeral(path(at), data.to_string())]).unwrap();
    }

    /// Node 1 says that it gets no answer from another.
    pub(crate) fn suspect(&mut self, id: i32, is_alone: bool) {
        let registered = self.tree.get(&Key::Broker(id.into()).path()).unwrap().stat.created;
        let suspicion = json!({
            "broker_epoch": registered.0, "observer": 1, "symptom": "silent", "is_alone": is_alone,
        });
        self.hold(&Key::Suspicion(id.into(), self.session).path().to_string(), suspicion);
    }

    pub(crate) fn remove(&mut self, at: &str) {
        self.commit(&[Op::Delete { path: path(at), version: None }]).unwrap();
    }

    pub(crate) fn znodes(&self) -> Vec<Znode> {
        self.tree.read(&[Select::Tree(ZPath::root())])
    }

    pub(crate) fn contents(&self) -> Vec<(ZPath, Bytes)> {
        self.znodes().into_iter().map(|znode| (znode.path, znode.data)).collect()
    }

    pub(crate) fn json(&self, at: &str) -> Value {
        serde_json::from_slice(&self.tree.get(&path(at)).unwrap().data).unwrap()
    }

    pub(crate) fn backup(&self) -> Backup {
        Backup::of(&self.znodes(), UNIX_EPOCH + Duration::from_secs(1_700_000_000)).unwrap()
    }

    pub(crate) fn session(self) -> Meddled {
        self.meddled(|_, _| Ok(()))
    }

    /// `meddle` runs before each call, with its number from 0. An error fails the call.
    pub(crate) fn meddled(
        self,
        meddle: impl Fn(usize, &mut Self) -> Result<(), StoreError> + Send + Sync + 'static,
    ) -> Meddled {
        Meddled { site: Mutex::new((self, 0)), meddle: Arc::new(meddle) }
    }
}

type Meddle = dyn Fn(usize, &mut Site) -> Result<(), StoreError> + Send + Sync;

pub(crate) struct Meddled {
    site: Mutex<(Site, usize)>,
    meddle: Arc<Meddle>,
}

impl Meddled {
    pub(crate) fn site(&self) -> Site {
        self.site.lock().unwrap().0.clone()
    }

    pub(crate) fn calls(&self) -> usize {
        self.site.lock().unwrap().1
    }

    fn call<T>(&self, act: impl FnOnce(&mut Site) -> T) -> Result<T, StoreError> {
        let (site, calls) = &mut *self.site.lock().unwrap();
        *calls += 1;
        (self.meddle)(*calls - 1, site).map(|()| act(site))
    }
}

impl fmt::Debug for Meddled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.site.fmt(f)
    }
}

#[async_trait]
impl Session for Meddled {
    fn id(&self) -> SessionId {
        self.site().session
    }

    fn timeout(&self) -> Duration {
        Duration::MAX
    }

    fn limits(&self) -> Limits {
        self.site().tree.limits()
    }

    fn state(&self) -> tokio::sync::watch::Receiver<SessionState> {
        unreachable!("nothing here outlasts a call")
    }

    async fn read(&self, selects: &[Select]) -> Result<Vec<Znode>, StoreError> {
        self.call(|site| site.tree.read(selects))
    }

    async fn children(&self, parent: &ZPath) -> Result<Vec<String>, StoreError> {
        self.call(|site| site.tree.children(parent))
    }

    async fn commit(&self, ops: &[Op]) -> Result<Committed, CommitError> {
        self.call(|site| site.commit(ops)).map_err(CommitError::Unknown)?
    }

    async fn watch(&self, _: Select) -> Result<Watch, StoreError> {
        unreachable!("nothing here outlasts a call")
    }

    async fn close(&self) {}
}
