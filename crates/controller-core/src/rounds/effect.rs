//! What to do to the context once a write has landed.

use std::collections::BTreeMap;

use controller_proto::Verdicts;
use controller_proto::inspect::Cause;
use replica_fsm::{BrokerId, PartitionIndex, Reason, Wait};
use znodes::{DeltaNumber, Key, Move, StateZnode, TopicZnode};

use crate::catalog::keys::{PartitionKey, TopicKey};
use crate::job::Promise;

#[derive(Clone, Debug)]
