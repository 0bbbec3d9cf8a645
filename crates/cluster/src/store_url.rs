//! From a URL, or Kafka's `zookeeper.connect`, to a store.

use std::sync::Arc;

use coord_api::{Store, ZPath};

use crate::{Endpoint, Error, StoreSecurity};

const POSTGRES_PORT: u16 = 5432;
const ZOOKEEPER_PORT: u16 = 2181;

#[derive(Debug, PartialEq, Eq)]
enum StoreUrl {
    Memory,
    Etcd(Servers),
    /// The root of the servers leaves out the database.
    Postgres(Servers, String),
    ZooKeeper(Servers),
}

#[derive(Debug, PartialEq, Eq)]
struct Servers {
    addresses: Vec<String>,
    root: ZPath,
}

/// The store that `url` names. Nothing is contacted yet.
#[cfg_attr(
    not(any(feature = "etcd", feature = "postgres", feature = "zookeeper")),
    expect(clippy::needless_pass_by_value, reason = "memory has no security")
)]
pub(crate) fn open(url: &str, security: StoreSecurity) -> Result<Arc<dyn Store>, Error> {
    // A password may hold any character, so no part of such a URL is safe to show.
    if url.contains(['@', '?']) || (url.contains("password") && url.contains('=')) {
        let cause =
            "it holds @, ? or a password, and the login and TLS must be given apart from it";
        return Err(Error::Url { url: "…".to_owned(), cause: cause.to_owned() });
    }
    let invalid = |cause: String| Error::Url { url: url.to_owned(), cause };
    #[cfg(not(all(
        feature = "memory",
        feature = "etcd",
        feature = "postgres",
        feature = "zookeeper"
    )))]
    let lacks = |feature: &str| -> Result<Arc<dyn Store>, Error> {
        Err(invalid(format!("this build lacks the `{feature}` feature of the `cluster` crate")))
    };
    match StoreUrl::parse(url.trim()).map_err(invalid)? {
        StoreUrl::Memory
            if security.tls.is_some() || security.login.is_some() || security.sets_acls =>
        {
            let flaw = "memory:// has no TLS, login or ACLs; give another store, or leave them out";
            Err(crate::StoreSecurityError::new(flaw).into())
        }
        #[cfg(feature = "memory")]
        StoreUrl::Memory => Ok(Arc::new(coord_memory::MemoryStore::new())),
        #[cfg(feature = "etcd")]
        StoreUrl::Etcd(Servers { addresses, root }) => {
            let store = coord_etcd::EtcdStore::new(addresses, root);
            Ok(Arc::new(store.map_err(|flaw| invalid(flaw.to_string()))?.secured(security)?))
        }
        #[cfg(feature = "postgres")]
        StoreUrl::Postgres(Servers { addresses, root }, database) => {
            let store = coord_postgres::PostgresStore::new(addresses, &database, root);
            Ok(Arc::new(store.map_err(|flaw| invalid(flaw.to_string()))?.secured(security)?))
        }
        #[cfg(feature = "zookeeper")]
        StoreUrl::ZooKeeper(Servers { addresses, root }) => {
            let store = coord_zookeeper::ZooKeeperStore::new(addresses, root);
            Ok(Arc::new(store.map_err(|flaw| invalid(flaw.to_string()))?.secured(security)?))
        }
        #[cfg(not(feature = "memory"))]
        StoreUrl::Memory => lacks("memory"),
        #[cfg(not(feature = "etcd"))]
        StoreUrl::Etcd(_) => lacks("etcd"),
        #[cfg(not(feature = "postgres"))]
        StoreUrl::Postgres(..) => lacks("postgres"),
        #[cfg(not(feature = "zookeeper"))]
        StoreUrl::ZooKeeper(_) => lacks("zookeeper"),
    }
}

impl StoreUrl {
    fn parse(url: &str) -> Result<Self, String> {
        match url.split_once("://") {
            Some(("memory", "")) => Ok(Self::Memory),
            Some(("memory", _)) => Err("nothing may follow memory://".to_owned()),
            Some(("etcd", rest)) => Servers::parse(rest, None).map(Self::Etcd),
            Some(("postgres" | "postgresql", rest)) => {
                let (list, path) = rest.split_once('/').unwrap_or((rest, ""));
                let (database, prefix) = path.split_once('/').unwrap_or((path, ""));
                if database.is_empty() {
                    return Err("it names no database".to_owned());
                }
                let servers = Servers::parse(&format!("{list}/{prefix}"), Some(POSTGRES_PORT))?;
                Ok(Self::Postgres(servers, database.to_owned()))
            }
            Some(("zk", rest)) => Servers::parse(rest, Some(ZOOKEEPER_PORT)).map(Self::ZooKeeper),
            Some((scheme, _)) => Err(format!("there is no store called {scheme:?}")),
            // Far likelier a slip than the name of a ZooKeeper server.
            None if matches!(
                url.split([':', '/', ',']).next(),
                Some("memory" | "etcd" | "postgres")
            ) =>
            {
                Err("it has no scheme".to_owned())
            }
            None => Servers::parse(url, Some(ZOOKEEPER_PORT)).map(Self::ZooKeeper),
        }
    }
}

impl Servers {
    fn parse(text: &str, default_port: Option<u16>) -> Result<Self, String> {
        let (list, root) = text.split_once('/').unwrap_or((text, ""));
        let address = |text: &str| {
            // A port alone is no host.
            let default_port = default_port.filter(|_| text.parse::<u16>().is_err());
            let with_default = || format!("{text}:{}", default_port?).parse().ok();
            let endpoint: Option<Endpoint> = text.parse().ok().or_else(with_default);
            endpoint.map(|it| it.to_string()).ok_or_else(|| format!("{text:?} is no HOST:PORT"))
        };
        // ZooKeeper's own client passes over an empty entry too.
        let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let addresses: Vec<_> = entries.map(address).collect::<Result<_, _>>()?;
        if addresses.is_empty() {
            return Err("it names no server".to_owned());
        }
        let root = ZPath::new(format!("/{}", root.trim_end_matches('/')));
        Ok(Self { addresses, root: root.map_err(|_| "its path is not one that a znode may have")? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_postgres_url_names_its_database_before_its_prefix() {
        for (text, addresses, root) in [
            ("postgres://h1:1, h2/shop/a/b/", "h1:1 h2:5432", "/a/b"),
            ("postgresql://[::1]/shop", "[::1]:5432", "/"),
        ] {
            let addresses = addresses.split(' ').map(str::to_owned).collect();
            let servers = Servers { addresses, root: root.parse().unwrap() };
            assert_eq!(StoreUrl::parse(text), Ok(StoreUrl::Postgres(servers, "shop".to_owned())));
        }
        for text in ["postgres://h:1", "postgres://h:1/", "postgres://h:1//a"] {
            assert_eq!(StoreUrl::parse(text), Err("it names no database".to_owned()));
        }
    }

    #[test]
    fn kafkas_connect_string_names_a_zookeeper() {
        for (text, addresses, root) in [
            ("h1:2181,h2:2182/kafka/a", "h1:2181 h2:2182", "/kafka/a"),
            ("h1:2181, h2:2182 ,/kafka/", "h1:2181 h2:2182", "/kafka"),
            ("zookeeper", "zookeeper:2181", "/"),
            ("zk:1,[::1],[::2]:2/", "zk:1 [::1]:2181 [::2]:2", "/"),
        ] {
            let addresses = addresses.split(' ').map(str::to_owned).collect();
            let place = Ok(StoreUrl::ZooKeeper(Servers { addresses, root: root.parse().unwrap() }));
            assert_eq!(StoreUrl::parse(text), place);
            assert_eq!(StoreUrl::parse(&format!("zk://{text}")), place);
        }
    }
}
