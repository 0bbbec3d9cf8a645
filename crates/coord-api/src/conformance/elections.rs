//! [`Election`] on the store. It uses transactions, snapshots, watches and sessions together.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join, join_all};
use tokio::time::{sleep, timeout};

use super::support::{check, connect, create, delete, delete_tree, get, path, set};
use crate::{
    CommitError, Election, FencedError, Leadership, LeadershipLost, Op, Refusal, Session, Store,
    StoreError,
};

/// How long a case looks for something that must not happen.
const MOMENT: Duration = Duration::from_millis(50);

fn election(session: &Arc<dyn Session>) -> Election {
    Election::new(session.clone(), path("/e"))
}

/// Asks the store, so that it does not matter what the leader has noticed.
async fn assert_fenced_off(session: &dyn Session, fence: &[Op]) {
    let outcome = session.commit(fence).await;
    assert!(matches!(outcome, Err(CommitError::Refused { .. })), "{outcome:?}");
}

async fn assert_leads(leadership: &Leadership) {
    leadership.commit(&[]).await.unwrap();
    assert_eq!(leadership.check(), Ok(()));
}

pub async fn candidates_lead_in_turn_with_rising_tokens(store: &dyn Store) {
    let (shared, own) = (connect(store).await, connect(store).await);
    let tokens = std::sync::Mutex::new(Vec::new());
    let turns = [&shared, &shared, &shared, &own].map(async |session| {
        for _ in 0..3 {
            let leadership = election(session).campaign("same name").await.unwrap();
            tokens.lock().unwrap().push(leadership.token());
            // A second leader would find the znode there, or depose this one.
            leadership.commit(&[create("/held")]).await.unwrap();
            leadership.commit(&[delete("/held", None)]).await.unwrap();
            let fence = leadership.fence().to_vec();
            leadership.resign().await.unwrap();
            assert_fenced_off(&**session, &fence).await;
        }
    });
    join_all(turns).await;
    let tokens = tokens.into_inner().unwrap();
    assert!(tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
    assert!(own.children(&path("/e/terms")).await.unwrap().is_empty());
}

pub async fn a_leadership_ends_with_its_session(store: &dyn Store) {
    let (first, second, third) = (connect(store).await, connect(store).await, connect(store).await);
    let old = election(&first).campaign("first").await.unwrap();
    let close = async {
        assert!(timeout(MOMENT, old.lost()).await.is_err());
        third.close().await;
    };
    let (waited, ()) = join(election(&third).campaign("third"), close).await;
    assert_eq!(waited.err(), Some(StoreError::SessionEnded));

    let (new, ()) = join(election(&second).campaign("second"), first.close()).await;
    assert_eq!(old.lost().await, LeadershipLost::SessionEnded);
    assert_eq!(old.commit(&[create("/a")]).await, Err(LeadershipLost::SessionEnded.into()));
    let new = new.unwrap();
    assert!(new.token() > old.token());
    assert_fenced_off(&*second, old.fence()).await;
    old.resign().await.unwrap();
    assert_leads(&new).await;
}

pub async fn any_edit_of_an_election_deposes_its_leader(store: &dyn Store) {
    let (session, operator) = (connect(store).await, connect(store).await);
    let edits = [
        vec![delete_tree("/e")],
        vec![delete("/e/leader", None), delete("/e/epoch", None)],
        vec![delete("/e/leader", None)],
        vec![set("/e/leader", None)],
        vec![delete("/e/epoch", None)],
        vec![set("/e/epoch", None)],
        vec![delete_tree("/e/terms")],
    ];
    let mut leadership = election(&session).campaign("a").await.unwrap();
    for edit in edits {
        operator.commit(&edit).await.unwrap();
        assert_fenced_off(&*operator, leadership.fence()).await;
        assert_eq!(leadership.lost().await, LeadershipLost::Deposed, "{edit:?}");

        let next = election(&session).campaign("a").await.unwrap();
        assert!(next.token() > leadership.token(), "{edit:?}");
        assert_fenced_off(&*operator, leadership.fence()).await;
        std::mem::replace(&mut leadership, next).resign().await.unwrap();
        assert_leads(&leadership).await;
    }
}

pub async fn a_leader_is_told_which_of_its_own_operations_failed(store: &dyn Store) {
    let session = connect(store).await;
    let leadership = election(&session).campaign("a").await.unwrap();
    let refused = CommitError::Refused { index: 1, path: path("/b"), refusal: Refusal::Missing };
    let outcome = leadership.commit(&[create("/a"), check("/b", 0)]).await;
    assert_eq!(outcome, Err(FencedError::Commit(refused)));
    assert_leads(&leadership).await;

    session.commit(&[delete("/e/leader", None)]).await.unwrap();
    assert_eq!(leadership.commit(&[create("/a")]).await, Err(LeadershipLost::Deposed.into()));
    assert_eq!(get(&*session, "/a").await, None);
}

pub async fn an_abandoned_campaign_or_leadership_blocks_nobody(store: &dyn Store) {
    let (quitter, rival) = (election(&connect(store).await), election(&connect(store).await));
    for _ in 0..3 {
        // Unless the store answers at once, this drops the campaign before it learns of its win.
        let mut campaign = Box::pin(quitter.campaign("quitter"));
        while campaign.as_mut().now_or_never().is_none() {
            sleep(Duration::from_millis(5)).await;
            if rival.leader().await.unwrap().is_some() {
                break;
            }
        }
        drop(campaign);
        rival.campaign("rival").await.unwrap().resign().await.unwrap();
    }
    drop(rival.campaign("rival").await.unwrap());
    assert_leads(&quitter.campaign("quitter").await.unwrap()).await;
}

pub async fn anyone_sees_who_leads(store: &dyn Store) {
    let (candidate, observer) = (election(&connect(store).await), election(&connect(store).await));
    assert_eq!(observer.leader().await, Ok(None));
    let (first, leadership) = join(observer.leader_change(None), candidate.campaign("a:1")).await;
    let first = first.unwrap().unwrap();
    assert_eq!(first.name(), "a:1");
    assert!(timeout(MOMENT, observer.leader_change(Some(&first))).await.is_err());

    leadership.unwrap().resign().await.unwrap();
    let leadership = candidate.campaign("a:1").await.unwrap();
    let second = observer.leader_change(Some(&first)).await.unwrap().unwrap();
    let (none, resigned) = join(observer.leader_change(Some(&second)), leadership.resign()).await;
    assert_eq!((none, resigned), (Ok(None), Ok(())));
}
