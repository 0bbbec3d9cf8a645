use std::num::NonZeroU16;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use balancer::BalancePlan;
use controller_proto::{MetadataChange, RequestError, Response};
use kafka_api::{Admin, ErrorCode};
use wire::ApiKey;

use crate::support::{Script, announce, cluster, node};

#[tokio::test]
async fn a_retry_names_the_same_plan() {
    let [controller] = cluster().await;
    let has_resigned = AtomicBool::new(false);
    controller.decides(move |_| {
        let is_retry = has_resigned.swap(true, Ordering::SeqCst);
        Some(if is_retry { Ok(Response::Done) } else { Err(RequestError::NotController) })
    });
    let admin = Admin::new([controller.endpoint()]);
    admin.start_plan(&BalancePlan::default(), NonZeroU16::MIN).await.unwrap();
    let requests = controller.take_requests();
    assert_eq!(requests.len(), 2);
    assert_eq!(requests[0], requests[1]);
}

/// As Kafka's own controller does not, nor a takeover, which offers what the brokers offer.
#[tokio::test]
async fn a_controller_that_does_not_offer_the_api_is_refused_at_once() {
    let controller = Script::start_without(1, Some(ApiKey::Balance)).await;
    let nodes: Arc<[_]> = [node(1, controller.endpoint().port)].into();
    controller.edit(|metadata| metadata.update(&nodes, &MetadataChange::Complete([].into())));
    announce(std::slice::from_ref(&controller), 1, 1);
    let error = Admin::new([controller.endpoint()]).plan_rebalance().await.unwrap_err();
    assert_eq!((error.code(), error.outcome_unknown()), (ErrorCode::UNSUPPORTED_VERSION, false));
    assert!(error.to_string().contains("regent takeover"), "{error}");
}
