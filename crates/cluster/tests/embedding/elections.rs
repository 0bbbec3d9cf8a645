//! Who leads once every in-sync replica is gone.

use cluster::{BrokerId, Offset, Records};

use crate::support::{Lab, join, numbers, offer, report_log, settings};

/// Broker 1 is left alone in the ISR and then dies too.
async fn lose_every_replica<const N: usize>(lab: &Lab, config: &[(&str, &str)]) {
    for (node, left) in lab.replicas::<N>(config).await.into_iter().rev().zip((0..N).rev()) {
        lab.crash(node).await;
        lab.state_where(|state| state.leader.map_or(0, |_| state.isr.len()) == left).await;
    }
}

#[tokio::test]
async fn the_longest_log_wins_an_unclean_election() {
    let lab = Lab::new().await;
    let leader = join(lab.broker(1)).await;
    lab.create([1, 2, 3, 4], &[("unclean.leader.election.enable", "true")]).await;
    let mut stale_epoch = join(lab.broker(2)).await;
    let mut longest = join(lab.broker(3)).await;
    let mut shorter = join(lab.broker(4)).await;

    lab.crash(leader).await;
    report_log(&mut stale_epoch, None, 900).await;
    report_log(&mut longest, Some(0), 8).await;
    report_log(&mut shorter, Some(0), 7).await;
    let leadership = offer(&mut longest).await.ready(8);

    let state = lab.state_where(|it| it.leader == Some(BrokerId(3)) && !it.recovering).await;
    let election = state.last_unclean.unwrap();
    assert_eq!((election.leader_epoch, election.log_end), (leadership.epoch(), Some(Offset(8))));
}

#[tokio::test]
async fn an_eligible_replica_is_elected_cleanly_and_a_stale_one_is_not() {
    let lab = Lab::with(settings(&[("unclean.leader.election.report.timeout.ms", "0")])).await;
    lose_every_replica::<3>(&lab, &[("min.insync.replicas", "2")]).await;
    let _stale = join(lab.broker(3)).await;
    let waiting = lab.state_where(|_| true).await;
    assert_eq!((waiting.leader, numbers(&waiting.eligible)), (None, vec![2]));

    let mut eligible = join(lab.broker(2)).await;
    report_log(&mut eligible, None, 0).await;
    let state = lab.state_where(|state| state.leader.is_some()).await;
    assert_eq!((state.leader, state.last_unclean), (Some(BrokerId(2)), None));
}

#[tokio::test]
async fn the_last_in_sync_replica_returns_empty_and_the_other_logs_survive() {
    let lab = Lab::new().await;
    lose_every_replica::<2>(&lab, &[]).await;
    let emptied = join(lab.broker(1).records(Records::MayBeLost)).await;
    // The loss is remembered through a later restart that is intact.
    lab.crash(emptied).await;
    let mut emptied = join(lab.broker(1)).await;
    let mut other = join(lab.broker(2)).await;

    report_log(&mut emptied, None, 0).await;
    report_log(&mut other, Some(0), 5).await;
    let state = lab.state_where(|state| state.leader.is_some()).await;
    assert_eq!(state.leader, Some(BrokerId(2)));
    assert_eq!(state.last_unclean.unwrap().log_end, Some(Offset(5)));
}

#[test]
fn the_settings_of_the_brake_and_of_returns_reach_the_controller() {
    let given = [
        ("brake.hold.ms", "0"),
        ("leader.return.batch.size", "7"),
        ("leader.return.interval.ms", "200"),
        ("leader.return.flapping.hold.ms", "3000"),
    ];
    let taken = controller_core::Settings::from(settings(&given));
    assert_eq!((taken.brake_hold.map(|it| it.as_millis()), taken.return_batch), (Some(0), 7));
    assert_eq!((taken.return_interval.as_millis(), taken.flap_hold.as_millis()), (200, 3000));
    assert!(settings(&[]).set("leader.return.batch.size", "0").is_err());
}
