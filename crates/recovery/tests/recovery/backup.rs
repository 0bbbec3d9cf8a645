//! What a backup keeps.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use recovery::{Backup, BackupError};
use serde_json::json;

use crate::restore::restored;
use crate::support::{DELTA, OTHER_ID, STATE, Site, TOPIC, TOPIC_ID, state, topic, with};

#[test]
fn sessions_requests_notices_and_parents_are_left_out() {
    let mut site = Site::running();
    site.hold("/someone/elses/lock", "held");
    for transient in [
        "/brokers/ids/9",
        "/regent/leaving/1",
        "/regent/plan",
        "/regent/plan_parts/0",
        "/admin/delete_topics/jobs",
        "/admin/reassign_partitions",
        "/admin/preferred-replica-election",
        "/isr_change_notification/isr_change_0000000001",
        "/log_dir_event_notification/log_dir_event_0000000001",
        "/config/changes/config_change_0000000001",
    ] {
        site.put(transient, "{}");
    }
    for parent in ["/", "/admin", "/brokers", "/brokers/ids", "/brokers/topics/jobs/partitions"] {
        site.put(parent, "");
    }
    assert_eq!(site.backup(), Site::stopped().backup());
}

#[test]
fn deltas_go_into_their_znodes_so_that_any_release_can_restore_it() {
    let mut site = Site::stopped();
    site.put("/regent/format", 2);
    let states = json!([[0, 3, 2, 9, 1, [[2, 0]]]]);
    site.put(DELTA, json!({"topic_id": TOPIC_ID, "controller_epoch": 7, "states": states}));
    let moves = json!([[0, [[2, 3], [], []], []]]);
    site.put("/brokers/topics/jobs/deltas/2", json!({"topic_id": TOPIC_ID, "moves": moves}));
    let new = restored(&site.backup());
    assert_eq!(new.json(TOPIC)["partitions"], json!({"0": [2, 3]}));
    assert!(new.json(STATE)["leader_epoch"].as_i64() > Some(9));
    let is_new = |path: &str| path.contains("deltas") || path.contains("format");
    assert!(!new.znodes().iter().any(|znode| is_new(&znode.path.to_string())));
}

#[tokio::test]
async fn a_delta_that_goes_during_the_backup_does_not_undo_its_topics_znode() -> Result<()> {
    let mut site = Site::stopped();
    site.put(DELTA, json!({"topic_id": TOPIC_ID, "moves": [[0, [[3, 1, 2], [3], [1]], []]]}));
    let session = site.meddled(|call, site| {
        if call == 1 {
            site.put(TOPIC, topic(TOPIC_ID, &[3, 2]));
            site.remove(DELTA);
        }
        Ok(())
    });
    let new = restored(&Backup::take(&session).await?);
    assert_eq!(new.json(TOPIC)["partitions"], json!({"0": [3, 2]}));
    Ok(())
}

#[test]
fn a_late_delta_of_a_removed_topic_moves_nothing_of_its_namesake() {
    let mut site = Site::stopped();
    site.remove(TOPIC);
    site.put(TOPIC, json!({"partitions": {"0": [3]}}));
    site.put(DELTA, json!({"topic_id": TOPIC_ID, "moves": [[0, [[1, 2], [], []], []]]}));
    assert_eq!(restored(&site.backup()).json(TOPIC)["partitions"], json!({"0": [3]}));
}

#[test]
fn a_late_state_of_a_removed_topic_does_not_give_its_id_to_a_namesake() {
    let mut site = Site::stopped();
    site.remove(TOPIC);
    site.remove(STATE);
    site.put(TOPIC, json!({"partitions": {"0": [3]}}));
    site.put(STATE, with(state(1, &[1]), json!({"topic_id": TOPIC_ID})));
    assert_eq!(site.backup().contents().discarded, 1);
    assert_ne!(restored(&site.backup()).json(TOPIC)["topic_id"], TOPIC_ID);
}

#[test]
fn a_topic_that_has_lost_its_id_takes_its_own_deltas_and_not_an_earlier_namesakes() {
    let mut site = Site::stopped();
    site.remove(TOPIC);
    let states = json!([[0, 3, 3, 90_000_000, 1, [[3, 0]]]]);
    site.put(DELTA, json!({"topic_id": OTHER_ID, "controller_epoch": 7, "states": states}));
    site.put(TOPIC, topic(TOPIC_ID, &[1, 2, 3]));
    site.remove(STATE);
    site.put(STATE, state(1, &[1]));
    let moves = json!([[0, [[1, 3], [], []], []]]);
    site.put("/brokers/topics/jobs/deltas/2", json!({"topic_id": TOPIC_ID, "moves": moves}));
    site.put(TOPIC, json!({"partitions": {"0": [1, 2, 3]}}));
    let new = restored(&site.backup());
    assert_eq!(new.json(TOPIC)["partitions"], json!({"0": [1, 3]}));
    assert!(new.json(STATE)["leader_epoch"].as_i64() < Some(90_000_000));
}

#[test]
fn an_unreadable_delta_is_discarded_and_counted() {
    let mut site = Site::stopped();
    site.put(DELTA, "junk");
    assert_eq!(site.backup().contents().discarded, 1);
    assert!(restored(&site.backup()).tree.get(&DELTA.parse().unwrap()).is_none());
}

#[test]
fn a_broker_stays_drained() {
    let mut site = Site::stopped();
    site.put("/regent/drained/1", json!({"version": 1}));
    assert_eq!(restored(&site.backup()).json("/regent/drained/1"), json!({"version": 1}));
}

#[test]
fn orphans_copies_and_topics_that_are_being_deleted_are_discarded_and_counted() {
    let mut site = Site::stopped();
    site.put("/brokers/topics/gone/partitions/0/state", state(1, &[1]));
    site.put("/brokers/topics/parent", "");
    site.put("/brokers/topics/parent/partitions/0/state", state(1, &[1]));
    site.put("/brokers/topics/copy", topic(TOPIC_ID, &[1]));
    site.put("/config/topics/doomed", "{}");
    site.put("/brokers/topics/doomed", with(topic(OTHER_ID, &[1]), json!({"deleting": true})));
    site.put("/brokers/topics/doomed/partitions/0/state", state(1, &[1]));
    assert_eq!(site.backup().contents().discarded, 6);
    let kept = |site: &Site| {
        let mut new = restored(&site.backup());
        new.remove("/regent/restored");
        new.contents()
    };
    assert_eq!(kept(&site), kept(&Site::stopped()));
}

#[test]
fn an_empty_or_half_restored_tree_gives_no_backup() {
    let refusal = |site: &Site| Backup::of(&site.znodes(), UNIX_EPOCH).unwrap_err();
    let mut site = Site::empty();
    site.put("/brokers/ids", "");
    assert_eq!(refusal(&site), BackupError::NoCluster);
    site.put("/regent/restoring", "a backup");
    assert_eq!(refusal(&site), BackupError::RestoreUnfinished);
}

#[tokio::test]
async fn a_topic_never_comes_without_its_settings() -> Result<()> {
    // What a read shows that lists the settings just before a topic's creation, or its deletion.
    let mut torn = Site::running();
    torn.put("/brokers/topics/new", json!({"partitions": {"0": [1]}}));
    torn.remove("/config/topics/jobs");
    let session = torn.meddled(|call, site| {
        if call == 1 {
            site.put("/config/topics/new", json!({"config": {"a": "b"}}));
            site.remove(TOPIC);
        }
        Ok(())
    });
    let backup = Backup::take(&session).await?;
    assert_eq!(backup.contents().topics, 1);
    assert_eq!(restored(&backup).json("/config/topics/new")["config"]["a"], "b");
    Ok(())
}

#[test]
fn the_leap_grows_with_age_and_no_clock_makes_it_absurd() {
    let backup = Site::stopped().backup();
    let leap = |seconds| backup.leap_at(UNIX_EPOCH + Duration::from_secs(seconds));
    assert_eq!([leap(0), leap(1_700_000_060), leap(1 << 40)], [1_000_000, 1_000_060, 100_000_000]);
}
