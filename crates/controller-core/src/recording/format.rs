//! What a recording's file holds.
//!
//! A recording starts with its controller, as a core can only be rebuilt from its first input on.
//! The serde form of [`Input`], and of all that it holds, is thus a stored format: variants are
//! only ever added at the end, and any other change needs a new [`FORMAT`] version. Variants and
//! settings can be added because a replay refuses the recording of a later release.

use std::borrow::Cow;

use controller_proto::{Input, Order, Output, Role, StoreCall};
use coord_api::Op;
use frame_file::Format;
use replica_fsm::{BrokerId, Moment, TopicPartition};
use serde::{Deserialize, Serialize};

use crate::election::fence::ControllerFence;

pub(super) const FORMAT: Format = Format::new("recording", 1);
pub(super) const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// The first frame: what the controller was made from.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Origin {
    pub(super) release: String,
    pub(super) id: BrokerId,
    /// As JSON, so that there can be more of them later.
    pub(super) settings: String,
    pub(super) seed: u64,
    pub(super) claim: Option<ControllerFence>,
}

/// Every other frame.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Frame<'a> {
    /// Written before the step, so that one which brings the controller down is there too.
    Input(Moment, Cow<'a, Input>),
    /// The [`fingerprint`] of that step's outputs.
    Outputs(u32),
    /// The recording has used up its space.
    Full,
}

/// Sums up what a step stores, and which replicas it starts, stops or deletes.
pub(super) fn fingerprint(outputs: &[Output]) -> u32 {
    let mut sum = 0;
    let mut add = |bytes: &[u8]| sum = crc32c::crc32c_append(sum, bytes);
    for output in outputs {
        match output {
            Output::Store { ticket, call } => {
                add(&ticket.serial.to_le_bytes());
                let StoreCall::Commit(ops) = call else { continue };
                for op in ops {
                    add(op.path().as_str().as_bytes());
                    let (kind, version, data) = match op {
                        Op::Check { version, .. } => (0, Some(*version), None),
                        Op::Create { data, .. } => (1, None, Some(data)),
                        Op::Set { data, version, .. } => (2, *version, Some(data)),
                        Op::Delete { version, .. } => (3, *version, None),
                        Op::DeleteTree { .. } => (4, None, None),
                    };
                    add(&[kind]);
                    add(&version.map_or(-1, |version| version.0).to_le_bytes());
                    add(data.map_or(&[], |data| data));
                }
            }
            Output::Send { to, envelope, .. } => {
                add(&to.0.to_le_bytes());
                add(&envelope.sequence.to_le_bytes());
                let mut add_replica = |at: &TopicPartition, detail: i32| {
                    add(at.topic.as_str().as_bytes());
                    add([at.partition.0, detail].map(i32::to_le_bytes).as_flattened());
                };
                match &envelope.order {
                    Order::LeaderAndIsr(roles) => {
                        for Role { info, .. } in roles {
                            add_replica(&info.partition, info.leader_epoch.0);
                        }
                    }
                    Order::StopReplica(stops) => {
                        for stop in stops {
                            add_replica(&stop.partition, stop.delete.into());
                        }
                    }
                    // It repeats what was stored, once for every broker.
                    Order::UpdateMetadata { .. } => {}
                }
            }
            Output::Reply { outcomes, .. } => {
                for outcome in outcomes {
                    add(&[outcome.is_ok().into()]);
                }
            }
            // These follow from the others, or only put them in words.
            Output::Monitor { .. }
            | Output::Unwatch(_)
            | Output::Disconnect(_)
            | Output::Event(_) => {}
        }
    }
    sum
}
