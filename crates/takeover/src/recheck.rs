//! Repeats checks during the term, because brokers may join and their settings may change.

use std::sync::Arc;
use std::time::Duration;

use controller_core::{Input, StoreCall, perform};
use replica_fsm::BrokerId;
use tokio::sync::Notify;
use tokio::time::sleep;
use znodes::{ConfigZnode, Key};

use crate::blocker::{self, Blocker};
use crate::broker_settings::{MIN_ISR, UNCLEAN};
use crate::facts::{BrokerFacts, describe_broker};
use crate::term::Shared;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Finds the reasons not to lead a broker that has just registered. It retries until the broker
/// answers or is gone.
pub(crate) async fn check_new_broker(shared: Arc<Shared>, broker: BrokerId) -> Vec<Blocker> {
    loop {
        let Some(listeners) = shared.registrations.borrow().0.get(&broker).cloned() else {
            return Vec::new();
        };
        let described = describe_broker(broker, Some(&listeners), &shared.security.transport).await;
        let mut blockers =
            blocker::of_broker(broker, Some(&listeners), &described, shared.id, &shared.security);
        blockers.retain(|blocker| !matches!(blocker, Blocker::Unresponsive { .. }));
        let unserved =
            listeners.by_name.into_keys().filter(|it| !shared.advertised.contains_key(it));
        blockers.extend(unserved.map(Blocker::ListenerUnserved));
        if shared.takeover_ids.0.contains(&broker) && broker != shared.id {
            blockers.push(Blocker::IdInUse(broker));
        }
        if let Ok(BrokerFacts { settings, .. }) = described {
            shared.broker_settings.send_modify(|all| drop(all.insert(broker, settings)));
            return blockers;
        } else if !blockers.is_empty() {
            return blockers;
        }
        sleep(RETRY_PAUSE).await;
    }
}

/// Tells the core whether the brokers allow unclean elections, and their minimum ISR, whenever those
/// may have changed: by a setting for them all, or by a restart.
pub(crate) async fn follow_defaults(shared: Arc<Shared>) {
    let (session, select) = (&shared.claim.session, Key::BrokerDefaults.select());
    let changed = Notify::new();
    let watching =
        perform(StoreCall::Watch(select.clone()), Arc::clone(session), |_, _| changed.notify_one());
    let reading = async {
        let mut broker_settings = shared.broker_settings.subscribe();
        loop {
            tokio::select! {
                () = changed.notified() => {}
                Ok(()) = broker_settings.changed() => {}
            }
            let Ok(found) = session.read(std::slice::from_ref(&select)).await else {
                sleep(RETRY_PAUSE).await;
                changed.notify_one();
                continue;
            };
            let defaults = ConfigZnode::parse(found.first().map_or(&[], |znode| &znode.data));
            let for_all = |name| Some(defaults.as_ref().ok()?.values.get(name)?.as_str());
            let brokers = broker_settings.borrow();
            // An unreadable setting counts as off, since an unclean election can lose records.
            let allowed =
                defaults.is_ok() && brokers.values().all(|it| it.allows_unclean(for_all(UNCLEAN)));
            shared.core.push(Input::AllowUnclean(allowed));
            // Where brokers differ, any of them may come to lead.
            if let Some(least) =
                brokers.values().filter_map(|it| it.min_isr(for_all(MIN_ISR))).max()
            {
                shared.core.push(Input::DefaultMinIsr(least));
            }
        }
    };
    tokio::select! {
        () = watching => {}
        () = reading => {}
    }
}
