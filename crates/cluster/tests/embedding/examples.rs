//! Each example checks its own outcome.

#![expect(dead_code, reason = "an example's `main` only reads its argument")]

#[path = "../../examples/custom_selection.rs"]
mod custom_selection;
#[path = "../../examples/job_sharder.rs"]
mod job_sharder;
#[path = "../../examples/key_value/main.rs"]
mod key_value;

use crate::support::soon;

#[tokio::test(flavor = "multi_thread")]
async fn the_key_value_store_survives_its_leader() {
    soon(key_value::run("memory://")).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_job_sharder_never_runs_a_job_twice() {
    soon(job_sharder::run("memory://")).await.unwrap();
}

#[tokio::test]
async fn the_custom_selection_picks_the_leaders() {
    soon(custom_selection::run("memory://")).await.unwrap();
}
