//! A chroot for each case, and shorthand.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use coord_api::{Op, Session, Store, ZPath};
use coord_zookeeper::ZooKeeperStore;
use test_servers::{PATIENCE, Proxy, ZooKeeper};

/// A session timeout that no case reaches, however busy the machine.
pub(crate) const LONG: Duration = Duration::from_mins(1);

static SERVER: LazyLock<ZooKeeper> = LazyLock::new(|| ZooKeeper::start().expect("a ZooKeeper"));

/// An empty chroot on the shared server.
pub(crate) struct Site {
    pub(crate) chroot: ZPath,
}

impl Site {
    pub(crate) fn new() -> Self {
        static CASES: AtomicUsize = AtomicUsize::new(0);
        Self { chroot: path(&format!("/cases/{}", CASES.fetch_add(1, Ordering::Relaxed))) }
    }

    pub(crate) fn store(&self) -> ZooKeeperStore {
        store_at(shared_address(), self.chroot.clone())
    }

    pub(crate) async fn connect(&self) -> Arc<dyn Session> {
        self.store().connect(LONG).await.expect("a session")
    }

    pub(crate) async fn connect_by_proxy(&self, timeout: Duration) -> (Arc<dyn Session>, Proxy) {
        let proxy = Proxy::start(shared_address()).expect("a proxy");
        let store = store_at(proxy.address(), self.chroot.clone());
        (store.connect(timeout).await.expect("a session"), proxy)
    }
}

pub(crate) fn shared_address() -> &'static str {
    SERVER.address()
}

pub(crate) fn store_at(address: &str, chroot: ZPath) -> ZooKeeperStore {
    ZooKeeperStore::new(vec![address.to_owned()], chroot).expect("a valid address")
}

pub(crate) fn path(text: &str) -> ZPath {
    ZPath::new(text).expect("a valid path")
}

pub(crate) fn create(text: &str) -> Op {
    Op::create(path(text), "created")
}

/// Turns a hang into a failure.
pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it hangs")
}
