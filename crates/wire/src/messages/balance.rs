//! Regent's own request about plans of moves and drained brokers.

use crate::codec::structs;
use crate::{ErrorCode, Uuid};

structs! {
    /// Starts, cancels or describes a plan, or lets a drained broker back in.
    struct BalanceRequest {
        timeout_ms: i32 = 60_000,
        /// 0 describes, 1 starts, 2 cancels, 3 cancels but lets started moves finish, 4 undrains,
        /// 5 starts with the throttle that a tag gives.
        action: i8,
        plan_id: i64,
        max_moves_per_broker: u16,
        /// The brokers to drain, by rising id; or the one to let back in.
        brokers: Vec<i32>,
        /// By rising name.
        topics: Vec<PlannedTopic>,
    }

    /// A plan's moves in one topic.
    struct PlannedTopic {
        name: String,
        topic_id: Uuid,
        /// By rising number.
        partitions: Vec<PlannedPartition>,
    }

    /// One planned move.
    struct PlannedPartition {
        partition_index: i32,
        from: Vec<i32>,
        to: Vec<i32>,
    }

    /// The answer to a [`BalanceRequest`]. Only one that describes gets more than the error.
    struct BalanceResponse {
        error_code: ErrorCode,
        error_message: Option<String>,
        drained: Vec<i32>,
        /// The latest plan, if there is one.
        plans: Vec<DescribedPlan>,
    }

    /// How far a plan has come.
    struct DescribedPlan {
        plan_id: i64,
        /// 0 running, 1 being cancelled, 2 finished, 3 cancelled, 4 damaged.
        stage: i8,
        drains: Vec<i32>,
        max_moves_per_broker: u16,
        total: u32,
        done: u32,
        skipped: u32,
        in_flight: u32,
        waits_for: Vec<i32>,
        is_braked: bool,
    }
}
