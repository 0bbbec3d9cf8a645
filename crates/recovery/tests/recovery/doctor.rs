//! Each kind of fault, and what must not pass for one.

use std::collections::BTreeSet;

use anyhow::Result;
use recovery::{Diagnosis, FaultKind};
use serde_json::{Value, json};

use crate::support::{DELTA, OTHER_ID, STATE, Site, TOPIC, TOPIC_ID, state, topic, with};

fn faults(diagnosis: &Diagnosis) -> Vec<(FaultKind, &str)> {
    assert_eq!(diagnosis.healthy, diagnosis.faults.is_empty());
    let each = diagnosis.faults.iter();
    each.flat_map(|fault| fault.examples.iter().map(|it| (fault.kind, &*it.path))).collect()
}

const PLAN: &str = "/regent/plan";
const PART: &str = "/regent/plan_parts/0";

/// The head of plan 7, which has two moves in one part.
fn plan(stage: &str) -> Value {
    json!({
        "version": 1, "id": 7, "stage": stage, "max_moves_per_broker": 1, "drains": [],
        "parts": 1, "moves": 2, "done": 0, "skipped": 0,
    })
}

fn part(plan: i64, partitions: &[i32]) -> Value {
    let moves: Vec<_> =
        partitions.iter().map(|it| json!({"partition": it, "from": [1], "to": [2]})).collect();
    let topic = json!({"topic": "jobs", "topic_id": TOPIC_ID, "moves": moves});
    json!({"version": 1, "plan": plan, "topics": [topic]})
}

fn run_plan(site: &mut Site, part: Value) {
    site.put(PLAN, plan("running"));
    site.put(PART, part);
}

/// An edit of a sound, running cluster, and the one fault that it makes.
type Case = (FaultKind, &'static str, fn(&mut Site));

const CASES: &[Case] = {
    use FaultKind::*;
    const EPOCH: &str = "/controller_epoch";
    const REASSIGN: &str = "/admin/reassign_partitions";
    const STRAYS: &str = "/regent/strays/2";
    const THROTTLE: &str = "/regent/throttles/broker-1";
    const SECOND_STATE: &str = "/brokers/topics/jobs/partitions/1/state";
    &[
        (NoCluster, "/cluster/id", |it| *it = Site::empty()),
        (UnknownFormat, "/regent/format", |it| {
            it.put("/regent/format", 3);
            it.put(STATE, "of a shape yet to come");
        }),
        (RestoreUnfinished, "/regent/restoring", |it| {
            it.put("/regent/restoring", "a backup");
            it.remove(STATE);
        }),
        (UnreadableDelta, DELTA, |it| it.put(DELTA, "junk")),
        (UnreadableClusterId, "/cluster/id", |it| it.put("/cluster/id", "orders")),
        (UnreadableClusterId, "/cluster/id", |it| it.remove("/cluster/id")),
        (BadControllerEpoch, EPOCH, |it| it.put(EPOCH, 6)),
        (BadControllerEpoch, EPOCH, |it| it.put(EPOCH, "seven")),
        (BadControllerEpoch, EPOCH, |it| it.remove(EPOCH)),
        (EpochExhausted, EPOCH, |it| it.put(EPOCH, i32::MAX)),
        (EpochExhausted, STATE, |it| {
            let mut state = state(1, &[1, 2]);
            state["leader_epoch"] = json!(i32::MAX);
            it.put(STATE, state);
        }),
        (FalseController, "/controller", |it| it.put("/controller", json!({"brokerid": -1}))),
        (FalseController, "/controller", |it| it.put("/controller", "{")),
        (FalseController, "/controller", |it| {
            it.remove("/controller");
            it.put("/controller", json!({"brokerid": 1}));
        }),
        (NoController, "/controller", |it| it.remove("/controller")),
        (UnownedRegistration, "/brokers/ids/3", |it| it.put("/brokers/ids/3", "{}")),
        (UnreadableRegistration, "/brokers/ids/2", |it| it.put("/brokers/ids/2", "{}")),
        (InvalidName, "/brokers/topics/a b", |it| it.put("/brokers/topics/a b", "{}")),
        (UnreadableTopic, TOPIC, |it| it.put(TOPIC, topic(TOPIC_ID, &[1, 1]))),
        (DuplicateTopicId, "/brokers/topics/a", |it| {
            it.put("/brokers/topics/a", topic(TOPIC_ID, &[1]));
        }),
        (UnreadableSettings, "/config/topics/jobs", |it| it.put("/config/topics/jobs", "[]")),
        (InvalidSetting, "/config/topics/jobs", |it| {
            it.put("/config/topics/jobs", json!({"config": {"min.insync.replicas": "two"}}));
        }),
        (UnreadableRequest, REASSIGN, |it| it.put(REASSIGN, "{}")),
        (DamagedPlan, PLAN, |it| it.put(PLAN, "{}")),
        (DamagedPlan, PART, |it| it.put(PLAN, plan("cancelling"))),
        (DamagedPlan, PART, |it| run_plan(it, json!({}))),
        (DamagedPlan, PART, |it| run_plan(it, part(8, &[0, 1]))),
        (DamagedPlan, PLAN, |it| run_plan(it, part(7, &[0]))),
        (DamagedPlan, PLAN, |it| run_plan(it, part(7, &[1, 0]))),
        (OrphanState, STATE, |it| it.remove(TOPIC)),
        (OrphanState, SECOND_STATE, |it| it.put(SECOND_STATE, state(1, &[1]))),
        (OrphanState, STATE, |it| {
            it.put(STATE, with(state(1, &[1]), json!({"topic_id": OTHER_ID})));
        }),
        (OrphanState, STATE, |it| {
            it.remove(TOPIC);
            it.put(TOPIC, topic(OTHER_ID, &[1, 2]));
        }),
        (UnreadableState, STATE, |it| it.put(STATE, "")),
        (EmptyIsr, STATE, |it| it.put(STATE, state(-1, &[]))),
        (LeaderOutsideIsr, STATE, |it| it.put(STATE, state(1, &[2]))),
        (IsrOutsideReplicas, STATE, |it| it.put(STATE, state(1, &[1, 3]))),
        (AbsentBroker, "/brokers/ids/2", |it| it.remove("/brokers/ids/2")),
        (MissingState, STATE, |it| it.remove(STATE)),
        (AwaitingReports, STATE, |it| {
            it.put(STATE, with(state(-1, &[1]), json!({"restored": true})));
        }),
        (Leaderless, STATE, |it| it.put(STATE, state(-1, &[1]))),
        (UnderReplicated, STATE, |it| it.put(STATE, state(1, &[1]))),
        (UnderMinIsr, STATE, |it| it.put(STATE, with(state(1, &[1]), json!({"min_isr": 2})))),
        (HungNode, "/brokers/ids/2", |it| it.suspect(2, true)),
        (SuspectedNode, "/brokers/ids/2", |it| it.suspect(2, false)),
        (Strays, STRAYS, |it| it.put(STRAYS, json!({"count": 1, "examples": ["old-0"]}))),
        (StuckDeletion, TOPIC, |it| {
            it.put("/admin/delete_topics/jobs", "");
            it.remove("/brokers/ids/2");
        }),
        (TakeoverReplica, STATE, |it| {
            it.put("/regent/takeovers/2", "");
            it.remove("/brokers/ids/2");
        }),
        (LeftoverThrottle, THROTTLE, |it| it.put(THROTTLE, json!({"plan": 7, "settings": {}}))),
    ]
};

#[tokio::test(start_paused = true)]
async fn each_kind_of_fault_is_named_and_nothing_else() -> Result<()> {
    for &(kind, path, edit) in CASES {
        let mut site = Site::running();
        edit(&mut site);
        let (before, session) = (site.znodes(), site.session());
        assert_eq!(faults(&Diagnosis::make(&session).await?), [(kind, path)]);
        assert_eq!(session.site().znodes(), before);
    }
    // The first never comes alone. The second takes a real store that is full.
    let others = [FaultKind::DeadLeader, FaultKind::NoWrites];
    let covered: BTreeSet<_> = CASES.iter().map(|case| &case.0).chain(&others).collect();
    assert!(covered.into_iter().eq(FaultKind::ALL));
    Ok(())
}

#[test]
fn a_dead_leader_is_named_beside_its_absent_broker() {
    let mut site = Site::running();
    site.remove("/brokers/ids/1");
    let expected = [(FaultKind::AbsentBroker, "/brokers/ids/1"), (FaultKind::DeadLeader, STATE)];
    assert_eq!(faults(&Diagnosis::of(&site.znodes())), expected);
}

#[tokio::test]
async fn a_sound_tree_is_read_once() -> Result<()> {
    let session = Site::running().session();
    let found = Diagnosis::make(&session).await?;
    assert!(found.healthy);
    assert_eq!((found.controller, found.nodes, found.partitions), (Some(1.into()), 2, 1));
    assert_eq!(session.calls(), 1);
    Ok(())
}

#[test]
fn a_stopped_cluster_needs_no_leaders_but_must_be_sound() {
    let mut site = Site::stopped();
    site.put(STATE, state(-1, &[1]));
    assert!(Diagnosis::of(&site.znodes()).healthy);
    site.put(STATE, state(1, &[2]));
    assert_eq!(faults(&Diagnosis::of(&site.znodes())), [(FaultKind::LeaderOutsideIsr, STATE)]);
}

#[test]
fn what_kafka_leaves_in_a_tree_is_no_fault() {
    let mut site = Site::running();
    for folder in ["/brokers/seqid", "/latest_producer_id_block", "/config/topics/old", "/admin"] {
        site.put(folder, "");
    }
    site.put("/brokers/topics/jobs/partitions/0", "");
    site.put("/feature", json!({"version": 2, "status": 1, "features": {}}));
    site.put("/brokers/topics/old", json!({"version": 1, "partitions": {"0": [2], "1": [1]}}));
    site.put("/brokers/topics/old/partitions/0/state", state(-1, &[2]));
    site.put("/admin/delete_topics/old", "");
    site.remove("/controller");
    site.put("/controller", json!({"version": 2, "brokerid": 3000, "kraftControllerEpoch": 1}));
    assert_eq!(faults(&Diagnosis::of(&site.znodes())), []);
}

#[test]
fn a_plan_needs_its_parts_only_while_it_is_active() {
    let mut site = Site::running();
    for stage in ["storing", "finished", "cancelled", "damaged"] {
        site.put(PLAN, plan(stage));
        assert_eq!(faults(&Diagnosis::of(&site.znodes())), [], "{stage}");
    }
    run_plan(&mut site, part(7, &[0, 1]));
    assert_eq!(faults(&Diagnosis::of(&site.znodes())), []);
}

#[test]
fn counts_are_whole_and_examples_are_few() {
    let mut site = Site::stopped();
    for index in 0..500 {
        site.put(&format!("/brokers/topics/gone/partitions/{index}/state"), state(1, &[1]));
    }
    let found = Diagnosis::of(&site.znodes()).faults;
    assert_eq!((found.len(), found[0].count, found[0].examples.len()), (1, 500, 10));
}

#[tokio::test(start_paused = true)]
async fn torn_reads_raise_no_alarm() -> Result<()> {
    // Twice running, an ISR from after a move is seen with the replicas from before it.
    let session = Site::running().meddled(|call, site| {
        site.put(STATE, state(1, if call < 2 { &[1, 3] } else { &[1, 2] }));
        Ok(())
    });
    assert!(Diagnosis::make(&session).await?.healthy);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_fault_cannot_hide_by_being_rewritten_or_by_turning_into_another() -> Result<()> {
    let session = Site::running().meddled(|call, site| {
        site.put(STATE, if call == 0 { state(1, &[2]) } else { state(-1, &[2]) });
        Ok(())
    });
    assert_eq!(faults(&Diagnosis::make(&session).await?), [(FaultKind::Leaderless, STATE)]);
    Ok(())
}

#[test]
fn a_state_that_is_only_in_a_delta_is_not_missing() {
    let mut site = Site::running();
    site.remove(STATE);
    assert!(!Diagnosis::of(&site.znodes()).healthy);
    let states = json!([[0, 3, 1, 5, 1, [[1, 0], [2, 0]]]]);
    site.put(DELTA, json!({"topic_id": TOPIC_ID, "controller_epoch": 7, "states": states}));
    assert_eq!(faults(&Diagnosis::of(&site.znodes())), []);
}
