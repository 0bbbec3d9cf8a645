//! The controller election.
//!
//! Every node runs a [candidate], which watches `/controller`. When that is vacant, the candidate
//! creates it and raises `/controller_epoch` in one transaction. The store lets only one such
//! transaction land. Its sender has won, and gets the [fence] that every write of its term checks.
//!
//! `/controller` is ephemeral, so it goes with the winner's session. A [monitor] removes it sooner if
//! the controller has crashed or [hangs](controller_proto::suspicions). A [standby] keeps a copy of the store, and gets
//! a head start.

pub(crate) mod candidate;
pub(crate) mod fence;
pub(crate) mod monitor;
pub(crate) mod standby;
pub(crate) mod suspect;
