use controller_proto::{ConfigEdit, ConfigEntry, CopySide, Request, Response};
use kafka_api::ErrorCode;
use wire::messages::*;

use crate::support::{announce, cluster, name};

fn describe(resources: &[(i8, &str)]) -> DescribeConfigsRequest {
    let resource = |&(resource_type, name): &(i8, &str)| DescribeConfigsResource {
        resource_type,
        resource_name: name.into(),
        ..Default::default()
    };
    DescribeConfigsRequest {
        resources: resources.iter().map(resource).collect(),
        ..Default::default()
    }
}

#[tokio::test]
async fn any_node_describes_settings_in_every_version() {
    let [controller, other] = cluster().await;
    let entry = |name: &str, is_default| ConfigEntry::new(name.into(), "1".into(), is_default);
    controller.always(Ok(Response::Config(vec![entry("own", false), entry("other", true)])));
    let mut request = describe(&[(4, "2"), (2, "t"), (4, "x"), (8, "2"), (2, "a b")]);
    for version in 0..=4 {
        let results = other.ask(&request, version).await.results;
        let summary: Vec<_> =
            results.iter().map(|it| (it.error_code.0, it.configs.len())).collect();
        assert_eq!(summary, [(0, 2), (0, 2), (42, 0), (42, 0), (17, 0)]);
        let defaults = results[1].configs.iter().map(|it| it.is_default || it.config_source == 5);
        assert_eq!(defaults.collect::<Vec<_>>(), [false, true]);
        assert!(version == 0 || results[0].configs[0].config_source == 2, "it is the broker's own");
    }
    request.resources[1].configuration_keys = Some(vec!["other".into()]);
    assert_eq!(other.ask(&request, 4).await.results[1].configs.len(), 1);
}

#[tokio::test]
async fn a_request_is_relayed_only_once() {
    let nodes = cluster::<3>().await;
    announce(&nodes[1..2], 3, 2);
    announce(&nodes[2..], 2, 2);
    let response = nodes[1].ask(&describe(&[(2, "t")]), 1).await;
    assert_eq!(response.results[0].error_code, ErrorCode::NOT_CONTROLLER);
    assert_eq!(nodes.map(|node| node.take_requests().len()), [0, 1, 1]);
}

#[tokio::test]
async fn with_no_controller_the_error_is_one_that_clients_retry() {
    let [controller, other] = cluster().await;
    controller.kill();
    let results = other.ask(&describe(&[(2, "t"), (4, "")]), 4).await.results;
    assert_eq!(results.iter().map(|it| it.error_code.0).collect::<Vec<_>>(), [41, 41]);
}

#[tokio::test]
async fn edits_are_checked_one_resource_at_a_time() {
    let [controller, other] = cluster().await;
    let resource = |resource_type, name: &str, edits: &[(&str, i8, Option<&str>)]| {
        let edits =
            edits.iter().map(|&(name, config_operation, value)| IncrementalAlterableConfig {
                name: name.into(),
                config_operation,
                value: value.map(Into::into),
                ..Default::default()
            });
        IncrementalAlterConfigsResource {
            resource_type,
            resource_name: name.into(),
            configs: edits.collect(),
            ..Default::default()
        }
    };
    let (throttle, huge) = ("leader.replication.throttled.rate", "x".repeat(32_767));
    let (resources, codes): (Vec<_>, Vec<_>) = [
        (resource(2, "good", &[("a", 2, Some("1"))]), 0),
        (resource(4, "1", &[(throttle, 1, None)]), 0),
        (resource(4, "2", &[(throttle, 0, Some("9"))]), 0),
        (resource(4, "3", &[(throttle, 0, Some("fast"))]), 40),
        (resource(4, "4", &[("num.io.threads", 0, Some("9"))]), 40),
        (resource(2, "twice", &[]), 42),
        (resource(2, "twice", &[]), 42),
        (resource(2, "keys", &[("a", 1, None), ("a", 1, None)]), 42),
        (resource(2, "null", &[(&huge, 0, None)]), 42),
        (resource(2, "operation", &[("a", 7, Some("1"))]), 42),
    ]
    .into_iter()
    .unzip();
    let request = IncrementalAlterConfigsRequest { resources, ..Default::default() };
    let results = other.ask(&request, 0).await.responses;
    assert_eq!(results.iter().map(|it| it.error_code.0).collect::<Vec<_>>(), codes);
    let edits = vec![("a".into(), ConfigEdit::Append("1".into()))];
    let expected =
        Request::AlterConfig { topic: name("good"), edits, replace: false, validate_only: false };
    let throttled = |id: i32, rate| Request::AlterThrottle {
        broker: Some(id.into()),
        edits: vec![(CopySide::Leader, rate)],
    };
    assert_eq!(controller.take_requests(), [expected, throttled(1, None), throttled(2, Some(9))]);
}

#[tokio::test]
async fn replacing_the_brokers_settings_clears_the_other_rate_unless_it_only_validates() {
    let [controller, other] = cluster().await;
    let (name, value) = (CopySide::Leader.setting().into(), Some("7".into()));
    let resources = vec![AlterConfigsResource {
        resource_type: 4,
        configs: vec![AlterableConfig { name, value, ..Default::default() }],
        ..Default::default()
    }];
    let mut request = AlterConfigsRequest { resources, ..Default::default() };
    for validate_only in [true, false] {
        request.validate_only = validate_only;
        assert_eq!(other.ask(&request, 0).await.responses[0].error_code, ErrorCode::NONE);
    }
    let edits =
        vec![(CopySide::Follower, None), (CopySide::Leader, None), (CopySide::Leader, Some(7))];
    assert_eq!(controller.take_requests(), [Request::AlterThrottle { broker: None, edits }]);
}

#[tokio::test]
async fn the_older_request_replaces_all_settings() {
    let [controller, other] = cluster().await;
    let resources = vec![AlterConfigsResource {
        resource_type: 2,
        resource_name: "t".into(),
        configs: vec![AlterableConfig { name: "a".into(), ..Default::default() }],
        ..Default::default()
    }];
    let request = AlterConfigsRequest { resources, validate_only: true, ..Default::default() };
    assert_eq!(other.ask(&request, 0).await.responses[0].error_code, ErrorCode::NONE);
    let edits = vec![("a".into(), ConfigEdit::Set(String::new()))];
    let expected =
        Request::AlterConfig { topic: name("t"), edits, replace: true, validate_only: true };
    assert_eq!(controller.take_requests(), [expected]);
}
