//! The contract of [`Store`] and [`Session`](crate::Session), as tests that every store passes.
//!
//! [`conformance_tests!`](crate::conformance_tests) stamps them out. They allow what the contract
//! allows: an implied parent may show as an empty znode, in reads and in notices, and a store may
//! grant another timeout than the one asked for.

#![allow(clippy::unwrap_used, clippy::missing_panics_doc, reason = "a case fails by panicking")]

#[doc(hidden)]
pub mod elections;
#[doc(hidden)]
pub mod reads;
#[doc(hidden)]
pub mod sessions;
mod support;
#[doc(hidden)]
pub mod transactions;
#[doc(hidden)]
pub mod watches;
#[doc(hidden)]
pub mod writes;

use std::time::Duration;

use crate::Store;

/// Turns a hang into a failure. No case comes near it.
const TEST_TIMEOUT: Duration = Duration::from_mins(2);

#[doc(hidden)]
pub async fn run(store: &dyn Store, case: impl AsyncFnOnce(&dyn Store)) {
    tokio::time::timeout(TEST_TIMEOUT, case(store)).await.expect("the case hangs");
}

/// Defines one `#[tokio::test]` for each case of the [conformance suite](crate::conformance).
///
/// The argument is a future, made anew for each case. It yields an empty [`Store`] and a guard,
/// such as a server, that is kept until the case ends. Options for `#[tokio::test]` may follow.
/// The caller needs tokio's `macros` and `rt` features.
///
/// ```text
/// coord_api::conformance_tests!(async {
///     let server = Server::start();
///     (MyStore::new(server.address()), server)
/// });
/// ```
#[macro_export]
macro_rules! conformance_tests {
    ($fresh:expr $(, $($option:tt)*)?) => {
        $crate::conformance_tests! { @groups $fresh, ($($($option)*)?),
            writes: [
                a_persistent_znode_keeps_its_bytes_and_outlives_its_session,
                versions_count_writes_and_restart_with_the_znode,
                revisions_order_transactions,
                each_condition_has_its_refusal,
                one_of_many_rivals_wins_a_conditional_write,
                commits_may_be_in_flight_together,
                parents_are_implied,
                deleting_a_parent_never_takes_its_children,
                deleting_a_tree_spares_its_siblings,
                deleting_a_tree_is_not_bound_by_the_limits,
                sequence_numbers_rise_under_one_parent,
                rivals_get_distinct_sequence_numbers,
            ]
            transactions: [
                a_transaction_applies_every_kind_of_operation,
                a_refused_transaction_changes_nothing,
                a_refusal_names_the_first_failed_operation,
                conditions_see_the_tree_as_it_was,
                checks_alone_change_nothing,
                a_failed_check_protects_a_whole_tree,
                writing_a_path_twice_is_rejected,
                writing_below_a_deleted_tree_is_rejected,
                the_operation_limit_is_exact,
                the_byte_limit_is_exact,
            ]
            reads: [
                an_empty_store_reads_as_nothing,
                children_are_sorted_and_include_implied_parents,
                a_tree_leaves_out_its_siblings,
                patterns_pick_by_name_and_depth,
                one_read_takes_thousands_of_selections,
                a_small_read_is_a_snapshot,
            ]
            watches: [
                a_watch_reports_creation_writing_and_deletion,
                a_watch_reports_only_what_it_selects,
                a_watch_reports_changes_in_order_across_folders,
                a_tree_watch_reports_each_deleted_znode,
                a_watch_reports_sequential_names,
                a_watch_is_silent_on_what_changed_nothing,
                a_watch_reports_the_end_of_an_ephemeral,
                an_unread_watch_loses_nothing,
                dropping_a_watch_leaves_its_twin,
            ]
            sessions: [
                an_ephemeral_keeps_its_owner_when_written,
                closing_deletes_only_what_the_session_still_owns,
                a_held_session_renews_itself,
                a_dropped_session_expires_after_its_timeout,
                every_call_fails_after_the_end,
            ]
            elections: [
                candidates_lead_in_turn_with_rising_tokens,
                a_leadership_ends_with_its_session,
                any_edit_of_an_election_deposes_its_leader,
                a_leader_is_told_which_of_its_own_operations_failed,
                an_abandoned_campaign_or_leadership_blocks_nobody,
                anyone_sees_who_leads,
            ]
        }
    };
    (@groups $fresh:expr, $options:tt, $($group:ident: [$($case:ident,)*])*) => {$($(
        #[::tokio::test $options]
        async fn $case() {
            let (store, _guard) = $fresh.await;
            $crate::conformance::run(&store, $crate::conformance::$group::$case).await;
        }
    )*)*};
}
