use std::sync::Arc;
use std::time::Duration;

use controller_proto::inspect::MaintenanceStatus;
use controller_proto::{
    AutopilotRequest, MetadataChange, Request, RequestError, Response, StopBlocker,
};
use kafka_api::{Admin, ErrorCode, Maintenance};
use replica_fsm::BrokerId;
use wire::ApiKey;
use wire::messages::ManageRequest;

use crate::support::{Script, announce, cluster, node};

const NODE: BrokerId = BrokerId(4);
const WITHDRAWAL: Request = Request::Autopilot(AutopilotRequest::EndMaintenance(NODE));

#[tokio::test]
async fn a_refused_grant_is_withdrawn_unless_it_was_there_before() {
    let [controller] = cluster().await;
    controller.decides(|request| {
        let blocker = Box::new(StopBlocker::LastCandidate);
        let refusal = RequestError::CannotStop { broker: NODE, blocker };
        Some(if *request == WITHDRAWAL { Ok(Response::Done) } else { Err(refusal) })
    });
    let admin = Admin::new([controller.endpoint()]).with_timeout(Duration::from_secs(2));
    let error = admin.begin_maintenance(Maintenance::of(NODE)).await.unwrap_err();
    assert_eq!((error.code(), error.outcome_unknown()), (ErrorCode::NOT_ENOUGH_REPLICAS, false));
    assert_eq!(controller.take_requests().last(), Some(&WITHDRAWAL));

    let grant = MaintenanceStatus {
        broker: NODE,
        until_ms: 1,
        until_restart: false,
        is_up: true,
        leaders: 0,
    };
    controller.autopilot.lock().unwrap().maintenance.push(grant);
    admin.begin_maintenance(Maintenance::of(NODE)).await.unwrap_err();
    assert!(!controller.take_requests().contains(&WITHDRAWAL));
}

#[tokio::test]
async fn a_grant_that_cannot_be_withdrawn_leaves_the_outcome_unknown() {
    let [controller] = cluster().await;
    controller.always(Err(RequestError::UnknownBroker(NODE)));
    let admin = Admin::new([controller.endpoint()]);
    assert!(admin.begin_maintenance(Maintenance::of(NODE)).await.unwrap_err().outcome_unknown());
}

#[tokio::test]
async fn an_earlier_release_is_not_asked_the_new_questions() {
    let controller = Script::start_without(1, Some(ApiKey::Manage)).await;
    let nodes: Arc<[_]> = [node(1, controller.endpoint().port)].into();
    controller.edit(|metadata| metadata.update(&nodes, &MetadataChange::Complete([].into())));
    announce(std::slice::from_ref(&controller), 1, 1);
    let error = Admin::new([controller.endpoint()]).autopilot().await.unwrap_err();
    assert_eq!(error.code(), ErrorCode::UNSUPPORTED_VERSION);
}

#[tokio::test]
async fn a_bad_request_is_refused_with_its_flaw_and_reaches_no_controller() {
    let node = Script::start(1).await;
    let huge = " ".repeat(2 << 20);
    for (request, words) in [("", "unreadable"), (r#"{"reboot":1}"#, "unknown"), (&huge, "over")] {
        let request = ManageRequest { request: request.to_owned().into(), ..Default::default() };
        let response = node.ask(&request, 0).await;
        assert_eq!(response.error_code, ErrorCode::INVALID_REQUEST);
        assert!(response.error_message.unwrap().contains(words), "{words}");
    }
    assert_eq!(node.take_requests(), []);
}
