//! A disk that fills up. The limit binds the whole process, so this test has one to itself.

mod rig;
#[path = "rig/steps.rs"]
mod steps;

use cluster::Records;
use replica_log::ProduceError;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use self::rig::Rig;

#[tokio::test]
async fn a_write_that_does_not_fit_is_undone_and_nothing_acknowledged_is_lost() {
    let mut rig = Rig::with_topic(1, &[]).await;
    rig.produce(&["a"]).await;

    // Unless it is caught, passing the limit ends the process.
    let _caught = signal(SignalKind::from_raw(Signal::XFSZ.as_raw())).unwrap();
    let usual = getrlimit(Resource::Fsize);
    setrlimit(Resource::Fsize, Rlimit { current: Some(100_000), ..usual }).unwrap();
    let outcome = rig.client().await.produce(0, &["x".repeat(200_000)]).await;
    setrlimit(Resource::Fsize, usual).unwrap();

    let Err(ProduceError::OutcomeUnknown(cause)) = outcome else { panic!("{outcome:?}") };
    assert!(cause.contains("KAFKA_STORAGE_ERROR"), "{cause}");
    rig.until(|it| it.leader.is_none() && it.failed.len() == 1).await;

    rig.crash(1).await;
    assert_eq!(rig.start(1).await, Records::Intact);
    assert_eq!(rig.produce(&["b"]).await, 1);
    assert_eq!(rig.values().await, ["a", "b"]);
}
