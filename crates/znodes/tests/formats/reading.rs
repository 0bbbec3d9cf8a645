//! Whatever Kafka's readers accept is read, and what makes no sense is refused.

use replica_fsm::{BrokerId, ControllerEpoch, LeaderEpoch};
use serde_json::json;
use znodes::{
    ClusterId, ConfigZnode, ControllerZnode, DiskFailure, PartitionList, Registration, TopicZnode,
    parse_controller_epoch,
};

use crate::support::{
    ASSUMED, BROKER, CLUSTER, CONFIG, CONTROLLER, DISK_FAILURE, MOVES, STATE, TOPIC, numbers,
    parse_state, value, with,
};

#[test]
fn the_controller_is_read_in_both_versions_and_minus_one_is_nobody() {
    for (text, holder, is_kraft) in [
        (r#"{"version":1,"brokerid":0,"timestamp":"1608173427409"}"#, Some(0), false),
        (CONTROLLER, Some(1), false),
        (r#"{"brokerid":4,"later":[]}"#, Some(4), false),
        (r#"{"version":1,"brokerid":-1}"#, None, false),
        (r#"{"version":2,"brokerid":3000,"kraftControllerEpoch":5}"#, Some(3000), true),
    ] {
        let controller = ControllerZnode::parse(text.as_bytes()).unwrap();
        assert_eq!(
            (controller.holder, controller.is_kraft),
            (holder.map(BrokerId), is_kraft),
            "{text}"
        );
    }
    for text in ["", "1", "[1,2]", "{}", r#"{"brokerid":"1"}"#] {
        assert!(ControllerZnode::parse(text.as_bytes()).is_err(), "{text}");
    }
}

#[test]
fn the_controller_epoch_is_decimal_text() {
    assert_eq!(parse_controller_epoch(b"7"), Ok(ControllerEpoch(7)));
    for text in ["", "-1", "7.0", "seven", "2147483648"] {
        assert!(parse_controller_epoch(text.as_bytes()).is_err(), "{text}");
    }
}

#[test]
fn a_broker_is_read_in_versions_one_to_five() {
    let plain = ["PLAINTEXT://b1:9092"];
    for (mut json, rack) in [
        (json!({"version": 1, "host": "b1", "port": 9092}), None),
        (json!({"version": 2, "host": "ignored", "port": 1, "endpoints": plain}), None),
        (json!({"version": 3, "endpoints": plain, "rack": null}), None),
        (json!({"version": 3, "endpoints": ["SSL://b1:9093", plain[0]], "rack": "a"}), Some("a")),
        (
            json!({"version": 4, "host": null, "port": -1, "endpoints": ["INNER://b1:9092"],
                "listener_security_protocol_map": {"INNER": "SSL"}}),
            None,
        ),
        (
            json!({"version": 4, "host": "b1", "port": 9092,
                "endpoints": ["OUTER://b1:9093", "INNER://b1:9092"],
                "listener_security_protocol_map": {"OUTER": "SSL", "INNER": "PLAINTEXT"}}),
            None,
        ),
        (value(BROKER), Some("a")),
        (
            json!({"version": 6, "endpoints": plain, "later": true,
                "features": {"f": {"min_version": 1, "max_version": 2}}}),
            None,
        ),
    ] {
        json["jmx_port"] = json!(-1);
        let mut expected = Registration::new("b1:9092".parse().unwrap());
        expected.rack = rack.map(str::to_owned);
        expected.has_tls = json["port"] == -1;
        assert_eq!(Registration::parse(json.to_string().as_bytes()), Ok(expected), "{json}");
    }
}

#[test]
fn an_endpoint_may_be_ipv6_but_must_be_reachable() {
    let read = |endpoint| Registration::parse(&with(BROKER, "endpoints", json!([endpoint])));
    assert_eq!(read("PLAINTEXT://[::1]:9092").unwrap().endpoint.host, "::1");
    for endpoint in ["", "PLAINTEXT://b1", "PLAINTEXT://b1:65536", "PLAINTEXT://b 1:9092"] {
        assert!(read(endpoint).is_err(), "{endpoint}");
    }
}

#[test]
fn a_node_advertises_at_most_32_addresses() {
    let mut registration = Registration::new("b1:9092".parse().unwrap());
    for count in 1..=33 {
        registration.addresses.insert(count.to_string(), "db:7000".to_owned());
        assert_eq!(Registration::parse(&registration.encode(0)).is_ok(), count <= 32);
    }
}

#[test]
fn a_state_lists_no_more_brokers_than_a_node_would_take() {
    for (count, is_read) in [(2048, true), (2049, false)] {
        let eligible = json!({"eligible": vec![[1, 1]; count]});
        assert_eq!(parse_state(with(STATE, "regent", eligible)).is_ok(), is_read);
        assert_eq!(parse_state(with(STATE, "isr", json!(vec![1; count]))).is_ok(), is_read);
    }
}

#[test]
fn json_is_nested_at_most_127_deep() {
    for (depth, is_read) in [(127, true), (128, false), (400_000, false)] {
        let text = format!(r#"{{"x":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
        assert_eq!(ConfigZnode::parse(text.as_bytes()).is_ok(), is_read, "{depth}");
    }
}

#[test]
fn a_topic_is_read_in_versions_one_to_three() {
    for text in [
        r#"{"version":1,"partitions":{"1":[2,3],"0":[3,1]}}"#,
        r#"{"version":2,"partitions":{"0":[3,1],"1":[2,3]},"adding_replicas":{},
            "removing_replicas":{}}"#,
        r#"{"topic_id":"AAAAAAAAAAAAAAAAAAAAAA","partitions":{"0":[3,1],"1":[2,3]}}"#,
    ] {
        let topic = TopicZnode::parse(text.as_bytes()).unwrap();
        let lists: Vec<_> = topic.partitions.iter().map(|it| numbers(it.replicas())).collect();
        assert_eq!((topic.id, lists), (None, vec![vec![3, 1], vec![2, 3]]), "{text}");
    }
    let topic = TopicZnode::parse(TOPIC.as_bytes()).unwrap();
    assert_eq!(topic.id.unwrap().to_string(), "Xk3pT0aVQ9-m7cRz1LwN5g");
    let moving = &topic.partitions[0];
    assert_eq!((numbers(moving.adding()), numbers(moving.removing())), (vec![3], vec![2]));
}

#[test]
fn a_topic_that_makes_no_sense_is_never_read_as_empty() {
    assert!(TopicZnode::parse(b"not json").is_err());
    for lists in [json!({}), json!({"1": [1]}), json!({"0": []}), json!({"0": [1, 1]}), json!([])] {
        let text = json!({"version": 1, "partitions": lists}).to_string();
        assert!(TopicZnode::parse(text.as_bytes()).is_err(), "{text}");
    }
}

#[test]
fn kafkas_state_is_read_with_assumed_registrations() {
    let znode = parse_state(STATE).unwrap();
    let state = &znode.state;
    assert_eq!((state.leader, state.leader_epoch), (Some(BrokerId(1)), LeaderEpoch(4)));
    assert_eq!((numbers(&state.isr_ids()), state.isr[0].epoch), (vec![2, 1], ASSUMED));
    assert_eq!((state.recovering, state.min_isr), (false, 1));
    assert_eq!(znode.controller_epoch, ControllerEpoch(7));

    let edited = |name, field| parse_state(with(STATE, name, field)).unwrap().state;
    assert_eq!(edited("leader", json!(-1)).leader, None);
    assert!(edited("isr", json!([])).isr.is_empty());
    assert!(edited("leader_recovery_state", json!(1)).recovering);
    assert!(!edited("leader_recovery_state", json!(0)).recovering);
}

#[test]
fn a_state_needs_every_field_but_its_version() {
    for name in ["version", "leader", "leader_epoch", "controller_epoch", "isr"] {
        let mut json = value(STATE);
        json.as_object_mut().unwrap().remove(name);
        assert_eq!(parse_state(json.to_string()).is_ok(), name == "version", "{name}");
    }
}

#[test]
fn a_bad_entry_of_a_list_harms_only_itself() {
    let good = &value(MOVES)["partitions"][0];
    let entries = json!([7, {"topic": "a b", "partition": 0, "replicas": []}, good]);
    let list = PartitionList::parse(&with(MOVES, "partitions", entries)).unwrap();
    let [not_an_object, nonsense, good] = &list.entries[..] else { panic!("{list:?}") };
    for bad in [not_an_object, nonsense] {
        assert!(bad.partition().is_err() && bad.replicas().is_err(), "{bad:?}");
    }
    assert_eq!(good.partition().unwrap().to_string(), "t-0");
    assert_eq!(numbers(good.replicas().unwrap().replicas()), [3, 1]);
}

#[test]
fn a_config_with_no_data_or_no_map_has_no_overrides() {
    for text in ["", r#"{"version":1}"#, r#"{"version":1,"config":{}}"#] {
        assert_eq!(ConfigZnode::parse(text.as_bytes()), Ok(ConfigZnode::default()), "{text}");
    }
    let config = ConfigZnode::parse(CONFIG.as_bytes()).unwrap();
    assert_eq!(config.values["unclean.leader.election.enable"], "true");
    let bare = ConfigZnode::parse(&with(CONFIG, "config", json!({"switch": false}))).unwrap();
    assert_eq!(bare.values["switch"], "false");
}

#[test]
fn the_cluster_id_and_a_disk_failure_are_read() {
    assert_eq!(ClusterId::parse(CLUSTER.as_bytes()).unwrap().as_str(), "mB7uY2dKTx6Hq0sVe4Jp_A");
    assert_eq!(DiskFailure::parse(DISK_FAILURE.as_bytes()).unwrap().broker, BrokerId(2));
}
