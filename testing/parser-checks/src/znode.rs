//! Znodes and their paths. Any bytes give an error that fits in a log, or a value that
//! survives a rewrite.

use std::fmt::Debug;

use coord_api::ZPath;
use replica_fsm::{BrokerEpoch, TopicName};
use znodes::{
    AutopilotZnode, ClusterId, ConfigZnode, ControllerZnode, CopyRatesZnode, Delta, DiskFailure,
    Key, Leaving, Listeners, PartitionList, PlanPart, PlanZnode, ProducerIdBlock, Registration,
    StateZnode, StraysZnode, Suspicion, ThrottleZnode, TopicZnode, Unreadable,
    parse_controller_epoch,
};

const LONGEST_CAUSE: usize = 300;

fn assert_brief<T>(result: Result<T, Unreadable>) -> Option<T> {
    result.inspect_err(|cause| assert!(cause.to_string().chars().count() <= LONGEST_CAUSE)).ok()
}

fn assert_stable<T: Debug + PartialEq>(
    data: &[u8],
    parse: fn(&[u8]) -> Result<T, Unreadable>,
    encode: fn(&T) -> Vec<u8>,
) {
    if let Some(read) = assert_brief(parse(data)) {
        assert_eq!(parse(&encode(&read)), Ok(read));
    }
}

pub(crate) fn check_content(data: &[u8]) {
    assert_stable(data, |data| StateZnode::parse(data, |_| BrokerEpoch(77)), StateZnode::encode);
    assert_stable(data, TopicZnode::parse, TopicZnode::encode);
    assert_stable(data, Registration::parse, |it| it.encode(0));
    assert_stable(data, ConfigZnode::parse, ConfigZnode::encode);
    assert_stable(data, PartitionList::parse, PartitionList::encode);
    assert_stable(data, ClusterId::parse, ClusterId::encode);
    assert_stable(data, Leaving::parse, |it| it.encode());
    assert_stable(data, Suspicion::parse, |it| it.encode());
    assert_stable(data, PlanZnode::parse, PlanZnode::encode);
    assert_stable(data, PlanPart::parse, PlanPart::encode);
    assert_stable(data, StraysZnode::parse, StraysZnode::encode);
    assert_stable(data, CopyRatesZnode::parse, CopyRatesZnode::encode);
    assert_stable(data, AutopilotZnode::parse, AutopilotZnode::encode);
    assert_stable(data, ThrottleZnode::parse, ThrottleZnode::encode);
    assert_brief(Delta::parse(data));
    assert_brief(Listeners::parse(data));
    assert_brief(ProducerIdBlock::after(data));
    assert_brief(ControllerZnode::parse(data));
    assert_brief(DiskFailure::parse(data));
    assert_brief(parse_controller_epoch(data));
    for entry in PartitionList::parse(data).unwrap_or_default().entries {
        assert_brief(entry.replicas());
        if let Some(named) = assert_brief(entry.partition()) {
            assert!(named.topic.as_str().parse::<TopicName>().is_ok());
        }
    }
}

pub(crate) const CONTENTS: &[&str] = &[
    r#"{"version":1,"repair":false,"absent":{"3":1700000000000},"maintenance":{"2":{"until_ms":1700000600000,"only_for":7}},"decommissioned":[3]}"#,
    "7",
    r#"{"version":2,"brokerid":1,"timestamp":"1700000000000","kraftControllerEpoch":-1}"#,
    r#"{"version":5,"host":"b1","port":9092,"endpoints":["PLAINTEXT://b1:9092"],"rack":"a",
        "listener_security_protocol_map":{"PLAINTEXT":"PLAINTEXT"},"jmx_port":-1,"features":{},
        "regent":{"addresses":{"app":"b1:1"},"lost_records":false,"intact_since":4,
        "probes":true,"continues":3}}"#,
    r#"{"version":3,"topic_id":"Xk3pT0aVQ9-m7cRz1LwN5g","partitions":{"0":[3,1,2]},
        "adding_replicas":{"0":[3]},"removing_replicas":{"0":[2]},
        "regent":{"retiring_replicas":{"0":[7,8]},"deleting":true,"restored_epoch":9}}"#,
    r#"{"version":1,"leader":1,"leader_epoch":4,"controller_epoch":7,"isr":[2,1],
        "regent":{"registrations":[[1,5]],"eligible":[[3,6]],"min_isr":2,"releasing":[1,5],
        "restored":true,"unclean_epoch":2,"unclean_log_end":9}}"#,
    r#"{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[3,1]}],
        "later":9.452706955539222e-39}"#,
    r#"{"version":1,"config":{"unclean.leader.election.enable":"true"}}"#,
    r#"{"version":"1","id":"mB7uY2dKTx6Hq0sVe4Jp_A"}"#,
    r#"{"version":1,"broker":2,"event":1}"#,
    r#"{"version":1,"broker_epoch":5,"observer":2,"symptom":"event_thread","is_alone":true}"#,
    r#"{"version":1,"id":7,"stage":"running","max_moves_per_broker":5,"drains":[3],"parts":1,
        "moves":2,"done":0,"skipped":0}"#,
    r#"{"version":1,"plan":7,"topics":[{"topic":"t","topic_id":"Xk3pT0aVQ9-m7cRz1LwN5g","moves":[
        {"partition":0,"from":[3,1],"to":[2,1]},{"partition":1,"from":[3],"to":[1],"ending":"done"}]}]}"#,
    r#"{"version":1,"broker":2,"block_start":"1000","block_end":"1999"}"#,
    r#"{"version":1,"topic_id":"Xk3pT0aVQ9-m7cRz1LwN5g","controller_epoch":7,
        "states":[[0,3,1,4,2,[[1,5],[2,6]]]],
        "whole_states":[[1,2,{"leader":1,"leader_epoch":4,"controller_epoch":7,"isr":[1]}]]}"#,
    r#"{"version":1,"topic_id":"Xk3pT0aVQ9-m7cRz1LwN5g","moves":[[0,[[3,1,2],[3],[2]],[7]]]}"#,
    r#"{"version":1,"count":12,"examples":["t-0"]}"#,
    r#"{"version":1,"plan":7,"settings":{"a.rate":{"before":null,"after":"1000"}}}"#,
];

pub(crate) fn check_path(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let path = ZPath::new(&*text);
    assert_eq!(path.is_ok(), is_path(&text));
    let Ok(path) = path else { return };
    if let Some(parent) = path.parent() {
        assert_eq!(parent.join(path.name()).as_ref(), Ok(&path));
        assert_eq!(path.below(&parent), Some(path.name()));
    }
    if let Some(key) = Key::parse(&path) {
        assert_eq!(key.path(), path, "a key has one spelling");
    }
}

/// The rule without the short cut that [`ZPath`] takes for speed.
fn is_path(text: &str) -> bool {
    let is_name = |name| !matches!(name, "" | "." | "..");
    let is_reserved =
        |c| matches!(c, ..' ' | '\u{7f}'..='\u{9f}' | '\u{e000}'..='\u{f8ff}' | '\u{fff0}'..);
    let has_names = text.strip_prefix('/').is_some_and(|rest| rest.split('/').all(is_name));
    text == "/" || has_names && !text.contains(is_reserved)
}

pub(crate) const PATHS: &[&str] = &[
    "/controller_epoch",
    "/brokers/ids/10",
    "/brokers/topics/a.b/partitions/12/state",
    "/brokers/topics/a.b/deltas/3",
    "/config/topics/t",
    "/regent/strays/2",
    "/admin/delete_topics/t",
    "/admin/preferred-replica-election",
    "/isr_change_notification/isr_change_0000000001",
    "/regent/leaving/0",
    "/regent/suspicions/3-7",
    "/é/.a/...",
];
