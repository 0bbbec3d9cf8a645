//! A failure is played away from the event thread, and only so many at once.

use std::sync::{Mutex, mpsc};

use cluster::inspect::Failure;
use cluster::{Ballot, BrokerId, NewTopic, Rule, Selection};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::support::{Lab, partition, settings, soon};

/// Holds up each failover until its gate's sender is dropped, and counts those that have come.
#[derive(Debug)]
struct Gate {
    arrivals: watch::Sender<usize>,
    gate: Mutex<mpsc::Receiver<()>>,
}

impl Selection for Gate {
    fn select(&self, ballot: &Ballot<'_>) -> BrokerId {
        if ballot.rule == Rule::Offline {
            self.arrivals.send_modify(|count| *count += 1);
            self.gate.lock().unwrap().recv().unwrap_err();
        }
        ballot.candidates[0]
    }
}

#[tokio::test]
async fn forecasts_that_are_stuck_hold_up_nothing_but_further_forecasts() {
    let ((keeper, gate), (arrivals, mut arrived)) = (mpsc::channel(), watch::channel(0));
    let mut settings = settings(&[]);
    settings.set_selection(Gate { arrivals, gate: Mutex::new(gate) });
    let lab = Lab::with(settings).await;
    let _nodes = lab.replicas::<2>(&[]).await;

    let mut asked = JoinSet::new();
    for admin in std::iter::repeat_n(lab.admin.clone(), 5) {
        asked.spawn(async move { admin.what_if(Failure::default().broker(1)).await });
    }
    soon(arrived.wait_for(|&count| count >= 2)).await.unwrap();
    lab.admin.create_topic(NewTopic::explicit("meanwhile", [[2]])).await.unwrap();
    assert_eq!(lab.admin.explain(partition()).await.unwrap().leader, Some(BrokerId(1)));
    assert_eq!(*arrived.borrow(), 2);

    drop(keeper);
    let forecasts = soon(asked.join_all()).await.into_iter().map(Result::unwrap);
    let mut sizes: Vec<_> = forecasts.map(|it| (it.toll.moved, it.toll.partitions)).collect();
    sizes.sort_unstable();
    // The first two played on copies from before the new topic.
    assert_eq!(sizes, [(1, 1), (1, 1), (1, 2), (1, 2), (1, 2)]);
}
