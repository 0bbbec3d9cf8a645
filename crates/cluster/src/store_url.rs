use std::sync::Arc;

use coord_api::{Store, ZPath};

use crate::{Endpoint, Error};

/// The store that `url` names. Nothing is contacted yet.
pub(crate) fn open(url: &str) -> Result<Arc<dyn Store>, Error> {
    let store = || {
        let (scheme, rest) = url.split_once("://").ok_or("it has no scheme")?;
        match scheme {
            "memory" if rest.is_empty() => memory(),
            "memory" => Err("nothing may follow memory://".to_owned()),
            "etcd" => etcd(Servers::parse(rest)?),
            "zk" => zookeeper(Servers::parse(rest)?),
            _ => Err(format!("there is no store called {scheme:?}")),
        }
    };
    store().map_err(|cause| Error::Url { url: url.to_owned(), cause })
}

type Opened = Result<Arc<dyn Store>, String>;

#[cfg_attr(not(any(feature = "etcd", feature = "zookeeper")), expect(dead_code))]
struct Servers {
    addresses: Vec<String>,
    root: ZPath,
}

impl Servers {
    fn parse(text: &str) -> Result<Self, String> {
        let (list, root) = text.split_once('/').unwrap_or((text, ""));
        let address = |text: &str| match text.trim().parse::<Endpoint>() {
            Ok(endpoint) => Ok(endpoint.to_string()),
            Err(_) => Err(format!("{text:?} is no HOST:PORT")),
        };
        let root = ZPath::new(format!("/{}", root.trim_end_matches('/')));
        Ok(Self {
            addresses: list.split(',').map(address).collect::<Result<_, _>>()?,
            root: root.map_err(|_| "its path is not one that a znode may have")?,
        })
    }
}

#[cfg(feature = "memory")]
#[expect(clippy::unnecessary_wraps, reason = "without the feature it fails")]
fn memory() -> Opened {
    Ok(Arc::new(coord_memory::MemoryStore::new()))
}

#[cfg(feature = "etcd")]
fn etcd(Servers { addresses, root }: Servers) -> Opened {
    Ok(Arc::new(coord_etcd::EtcdStore::new(addresses, root).map_err(|error| error.to_string())?))
}

#[cfg(feature = "zookeeper")]
fn zookeeper(Servers { addresses, root }: Servers) -> Opened {
    let store = coord_zookeeper::ZooKeeperStore::new(addresses, root);
    Ok(Arc::new(store.map_err(|error| error.to_string())?))
}

#[cfg(not(feature = "memory"))]
fn memory() -> Opened {
    Err("this build lacks the `memory` feature of the `cluster` crate".to_owned())
}

#[cfg(not(feature = "etcd"))]
fn etcd(_: Servers) -> Opened {
    Err("this build lacks the `etcd` feature of the `cluster` crate".to_owned())
}

#[cfg(not(feature = "zookeeper"))]
fn zookeeper(_: Servers) -> Opened {
    Err("this build lacks the `zookeeper` feature of the `cluster` crate".to_owned())
}
