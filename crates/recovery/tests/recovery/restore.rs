//! What a restore writes, what it refuses, and how it goes on after a break.

use anyhow::Result;
use coord_api::{Op, StoreError};
use recovery::{Backup, Diagnosis, Restore, RestoreError};
use serde_json::json;

use crate::support::{STATE, Site, TOPIC, TOPIC_ID, path, state, topic, with};

const LEAP: u32 = 100;

pub(crate) fn restored(backup: &Backup) -> Site {
    let (mut site, restore) = (Site::empty(), Restore::new(backup, LEAP));
    let limits = site.tree.limits();
    let claim = restore.claim(&[], limits).unwrap();
    site.commit(claim.ops()).unwrap();
    for ops in restore.transactions(&claim, &site.znodes(), limits) {
        site.commit(&ops).unwrap();
    }
    site
}

async fn refusal(site: Site, backup: &Backup) -> RestoreError {
    let (before, session) = (site.znodes(), site.session());
    let error = Restore::new(backup, LEAP).run(&session).await.unwrap_err();
    assert_eq!(session.site().znodes(), before);
    error
}

/// What is left by a restore whose store goes away before call `last`, unless it gets through.
async fn interrupted(backup: &Backup, last: usize) -> Option<Site> {
    let gone = move |call| (call < last).then_some(()).ok_or(StoreError::SessionEnded);
    let session = Site::empty().meddled(move |call, _| gone(call));
    let outcome = Restore::new(backup, LEAP / 2).run(&session).await;
    outcome.err().map(|_| session.site())
}

#[test]
fn epochs_rise_and_nothing_of_the_old_stores_numbers_or_marks_is_left() {
    let mut site = Site::running();
    site.put(TOPIC, with(topic(TOPIC_ID, &[1, 2]), json!({"retiring_replicas": {"0": [3]}})));
    let mut led = with(
        state(1, &[1, 3]),
        json!({"registrations": [[1, 900]], "eligible": [[2, 800]], "releasing": [1, 900],
            "min_isr": 2, "unclean_epoch": 3, "later": true}),
    );
    led["controller_epoch"] = json!(8);
    site.put(STATE, led);
    site.put("/regent/lost_records/1", "");
    site.put("/regent/last_node_id", "1002");
    site.put("/config/users/ada", "\0secret");

    let new = restored(&site.backup());
    assert_eq!(new.json("/controller_epoch"), 108);
    assert_eq!(new.json("/regent/last_node_id"), 1102);
    let expected = json!({
        "version": 1, "leader": -1, "leader_epoch": 104, "controller_epoch": 108, "isr": [1],
        "regent": {"registrations": [[1, 0]], "topic_id": TOPIC_ID, "min_isr": 2,
            "restored": true, "unclean_epoch": 3, "later": true},
    });
    assert_eq!(new.json(STATE), expected);
    assert_eq!(new.json(TOPIC)["regent"], json!({"retiring_replicas": {}, "restored_epoch": 104}));
    for kept in ["/cluster/id", "/config/topics/jobs", "/config/users/ada"].map(path) {
        assert_eq!(new.tree.get(&kept).unwrap().data, site.tree.get(&kept).unwrap().data);
    }
    assert_eq!(new.tree.get(&path("/regent/lost_records/1")).unwrap().data, "restored");
    assert!(Diagnosis::of(&new.znodes()).healthy);
    assert_eq!(restored(&new.backup()).json(TOPIC)["regent"]["restored_epoch"], 204);
}

#[test]
fn a_topic_gets_back_an_id_that_was_edited_out_and_a_high_epoch_keeps_room() {
    let mut site = Site::stopped();
    site.put(TOPIC, json!({"partitions": {"0": [1]}}));
    site.put(STATE, with(state(1, &[1]), json!({"topic_id": TOPIC_ID})));
    site.put("/controller_epoch", i32::MAX - 10);
    site.remove("/cluster/id");
    let new = restored(&site.backup());
    assert_eq!(new.json(TOPIC)["topic_id"], TOPIC_ID);
    assert_eq!(new.json("/controller_epoch"), i32::MAX - 5);
    assert_eq!(new.tree.get(&path("/cluster/id")), None);
}

#[tokio::test]
async fn each_refusal_comes_before_the_first_write() {
    let backup = Site::stopped().backup();
    assert!(matches!(refusal(Site::running(), &backup).await, RestoreError::InUse(_)));
    let mut marked = Site::empty();
    marked.put("/admin/delete_topics/jobs", "");
    assert_eq!(refusal(restored(&backup), &backup).await, RestoreError::Finished);
    for site in [Site::stopped(), marked] {
        assert!(matches!(refusal(site, &backup).await, RestoreError::NotEmpty(_)));
    }

    let mut other = Site::stopped();
    other.put("/large", "x".repeat(9800));
    let too_large = refusal(Site::empty(), &other.backup()).await;
    assert!(matches!(too_large, RestoreError::TooLarge { bytes: 9800, .. }));
    let mut half = interrupted(&backup, 4).await.unwrap();
    assert_eq!(refusal(half.clone(), &other.backup()).await, RestoreError::OtherBackup);
    half.put("/admin/delete_topics/jobs", "");
    assert!(matches!(refusal(half, &backup).await, RestoreError::NotEmpty(_)));
}

#[tokio::test]
async fn transactions_are_split_by_size() -> Result<()> {
    let mut site = Site::stopped();
    for name in ["/a", "/b", "/c"] {
        site.put(name, "x".repeat(4800));
    }
    let session = Site::empty().session();
    Restore::new(&site.backup(), LEAP).run(&session).await?;
    assert_eq!(session.site().znodes().len(), site.znodes().len() + 1);
    Ok(())
}

#[tokio::test]
async fn after_a_break_at_any_call_a_second_run_ends_as_an_unbroken_one() -> Result<()> {
    let mut site = Site::stopped();
    site.put("/regent/lost_records/1", "");
    let backup = site.backup();
    let mut last = 0;
    while let Some(half) = interrupted(&backup, last).await {
        let is_marked = half.tree.get(&path("/regent/restoring")).is_some();
        assert!(is_marked || half.znodes().is_empty());
        let session = half.session();
        Restore::new(&backup, LEAP).run(&session).await?;
        assert_eq!(session.site().contents(), restored(&backup).contents(), "after {last} calls");
        last += 1;
    }
    assert_eq!(last, 6);
    Ok(())
}

#[test]
fn a_late_write_of_an_earlier_run_does_not_land() -> Result<()> {
    let (mut site, restore) = (Site::empty(), Restore::new(&Site::stopped().backup(), LEAP));
    let limits = site.tree.limits();
    let first = restore.claim(&[], limits)?;
    site.commit(first.ops())?;
    let late = restore.transactions(&first, &site.znodes(), limits);
    site.commit(restore.claim(&site.znodes(), limits)?.ops())?;
    assert!(late.iter().all(|ops| site.commit(ops).is_err()));
    Ok(())
}

#[tokio::test]
async fn a_node_or_controller_that_gets_in_first_keeps_the_restore_out() {
    for first_write in ["/cluster/id", "/controller_epoch"] {
        let session = Site::empty().meddled(move |call, site| {
            if call == 1 {
                site.commit(&[Op::create(path(first_write), "1")]).unwrap();
            }
            Ok(())
        });
        let outcome = Restore::new(&Site::stopped().backup(), LEAP).run(&session).await;
        assert_eq!(outcome, Err(RestoreError::NotEmpty(path(first_write))));
        assert_eq!(session.site().znodes().len(), 1);
    }
}
