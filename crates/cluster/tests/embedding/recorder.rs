//! Metrics in the service's own recorder.

use std::time::Duration;

use cluster::Roles;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use crate::support::{Lab, join, settings, soon};

const ACTIVE: &str = "kafka_controller_kafkacontroller_activecontrollercount";
const LED: &str = "kafka_server_replicamanager_leadercount";

#[track_caller]
fn shows(recorder: &PrometheusHandle, values: &[(&str, i32, u32)]) -> impl Future<Output = ()> {
    soon(async move {
        let line = |&(name, node, value): &_| format!("\n{name}{{node=\"{node}\"}} {value}\n");
        while !values.iter().all(|it| recorder.render().contains(&line(it))) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
}

#[tokio::test]
async fn each_node_of_a_process_reports_for_itself_and_one_that_stops_reports_zero() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let recorder = recorder.handle();

    let lab = Lab::new().await;
    // It must wait for the session, or there would be no time without a controller to observe.
    let patient = settings(&[("crash.detection.enable", "false")]);
    let _heir = join(lab.cluster.node(9).roles(Roles::Controller).settings(patient)).await;
    let [first, _second] = lab.replicas(&[]).await;
    shows(&recorder, &[(ACTIVE, 0, 1), (ACTIVE, 9, 0), (LED, 1, 1), (LED, 2, 0)]).await;

    // A handle that outlives its node keeps no gauge up.
    let _handle = first.handle().clone();
    lab.crash(first).await;
    shows(&recorder, &[(LED, 1, 0), (LED, 2, 1)]).await;

    let session = lab.session_of(0).await.unwrap();
    drop(lab.controller);
    shows(&recorder, &[(ACTIVE, 0, 0), (ACTIVE, 9, 0)]).await;
    lab.store.expire(session);
    shows(&recorder, &[(ACTIVE, 0, 0), (ACTIVE, 9, 1)]).await;
}

#[tokio::test]
async fn namesakes_in_two_clusters_add_up() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);

    let (one, _other) = (Lab::new().await, Lab::new().await);
    shows(&recorder.handle(), &[(ACTIVE, 0, 2)]).await;
    drop(one);
    shows(&recorder.handle(), &[(ACTIVE, 0, 1)]).await;
}
