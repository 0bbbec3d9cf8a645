//! Declaring one test for each store.

/// Runs each `fn(&mut Cluster) -> Result<()>` on etcd, ZooKeeper and PostgreSQL.
macro_rules! on_real_stores {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use integration_tests::{Cluster, Kind};

            #[test]
            fn etcd() {
                Cluster::run(Kind::Etcd, super::$test);
            }

            #[test]
            fn zookeeper() {
                Cluster::run(Kind::ZooKeeper, super::$test);
            }

            #[test]
            fn postgres() {
                Cluster::run(Kind::Postgres, super::$test);
            }
        }
    )+};
}

/// Runs each `fn(&Up) -> Result<()>` on the memory store, and on etcd, ZooKeeper and PostgreSQL.
macro_rules! on_every_store {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use integration_tests::{Kind, Up};

            #[test]
            fn memory() {
                Up::run(None, super::$test);
            }

            #[test]
            fn etcd() {
                Up::run(Some(Kind::Etcd), super::$test);
            }

            #[test]
            fn zookeeper() {
                Up::run(Some(Kind::ZooKeeper), super::$test);
            }

            #[test]
            fn postgres() {
                Up::run(Some(Kind::Postgres), super::$test);
            }
        }
    )+};
}
