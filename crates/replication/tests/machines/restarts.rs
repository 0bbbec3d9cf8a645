//! The paused clock moves only while all wait, so a call's latency here is the timers that it has met.

use std::time::Duration;

use cluster::{BrokerId, Handover, Maintenance};
use replication::Client;
use replication::testing::TestCluster;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{self, Instant};

use crate::support::{Counters, add, until};

/// Gives its longest call.
async fn write(client: Client<Counters>, name: String, stop: watch::Receiver<bool>) -> Duration {
    let (mut total, mut longest) = (0, Duration::ZERO);
    while !*stop.borrow() {
        let began = Instant::now();
        total += 1;
        assert_eq!(client.propose(&name, &add(&name)).await, Ok(total));
        longest = longest.max(began.elapsed());
        time::sleep(Duration::from_millis(10)).await;
    }
    longest
}

#[tokio::test(start_paused = true)]
async fn a_rolling_restart_keeps_no_call_waiting_for_a_long_timer() {
    let mut cluster = TestCluster::<Counters>::start(5, 10).await.unwrap();
    let admin = cluster.cluster().admin().await.unwrap();
    let (stop, mut writers) = (watch::Sender::new(false), JoinSet::new());
    for nth in 0..16 {
        writers.spawn(write(cluster.client(), nth.to_string(), stop.subscribe()));
    }
    for id in (1..=5).map(BrokerId) {
        admin.begin_maintenance(Maintenance::of(id).until_restart()).await.unwrap();
        time::sleep(Duration::from_millis(15)).await;
        let handover = cluster.node(id).unwrap().shut_down(Duration::from_secs(30)).await;
        assert_eq!(handover, Handover::Complete);
        time::sleep(Duration::from_millis(700)).await;
        cluster.restart(id).await.unwrap();
    }
    until(&cluster, BrokerId(5), |it| it.leader == Some(it.assignment.preferred())).await;
    stop.send_replace(true);
    let longest = writers.join_all().await.into_iter().max().unwrap();
    assert!(longest < Duration::from_millis(50), "{longest:?}");
}
