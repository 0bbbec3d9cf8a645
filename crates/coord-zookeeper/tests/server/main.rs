//! The store on a real ZooKeeper. One test binary, so that its cases share one JVM.

mod faults;
mod quorum;
mod security;
mod support;
mod tree;

mod conformance {
    coord_api::conformance_tests!(async { (crate::support::Site::new().store(), ()) });
}
