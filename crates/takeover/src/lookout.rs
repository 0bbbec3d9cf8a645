//! What was true of the cluster at the seizure need not stay so.

use std::sync::Arc;
use std::time::Duration;

use controller_core::perform;
use controller_core::{Input, StoreCall};
use replica_fsm::BrokerId;
use tokio::sync::Notify;
use tokio::time::sleep;
use znodes::{ConfigZnode, Key};

use crate::broker_settings::UNCLEAN;
use crate::hazard::{self, Hazard};
use crate::reign::Shared;
use crate::survey::{Interview, interview};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// What speaks against leading a broker that has just registered. It is asked until it answers or
/// has gone.
pub(crate) async fn vet(shared: Arc<Shared>, broker: BrokerId) -> Vec<Hazard> {
    loop {
        let Some(listeners) = shared.roster.borrow().0.get(&broker).cloned() else {
            return Vec::new();
        };
        let interview = interview(broker, Some(&listeners), &shared.security.transport).await;
        let mut hazards = hazard::of_broker(
            broker,
            Some(&listeners),
            &interview,
            shared.id,
            &shared.security,
            shared.sets_acls,
        );
        hazards.retain(|hazard| !matches!(hazard, Hazard::Silent { .. }));
        let unserved =
            listeners.by_name.into_keys().filter(|it| !shared.advertised.contains_key(it));
        hazards.extend(unserved.map(Hazard::ListenerUnserved));
        if shared.ghosts.0.contains(&broker) && broker != shared.id {
            hazards.push(Hazard::IdInUse(broker));
        }
        if let Ok(Interview { settings, .. }) = interview {
            shared.vetted.send_modify(|vetted| drop(vetted.insert(broker, settings)));
            return hazards;
        } else if !hazards.is_empty() {
            return hazards;
        }
        sleep(RETRY_PAUSE).await;
    }
}

/// Tells the core whether the brokers allow unclean elections, whenever that may have changed:
/// by a setting for them all, or by a restart.
pub(crate) async fn follow_unclean_setting(shared: Arc<Shared>) {
    let (session, select) = (&shared.seat.session, Key::BrokerDefaults.select());
    let changed = Notify::new();
    let watching =
        perform(StoreCall::Watch(select.clone()), Arc::clone(session), |_, _| changed.notify_one());
    let reading = async {
        let mut vetted = shared.vetted.subscribe();
        loop {
            tokio::select! {
                () = changed.notified() => {}
                Ok(()) = vetted.changed() => {}
            }
            let Ok(found) = session.read(std::slice::from_ref(&select)).await else {
                sleep(RETRY_PAUSE).await;
                changed.notify_one();
                continue;
            };
            let defaults = ConfigZnode::parse(found.first().map_or(&[], |znode| &znode.data));
            // A guess must not cost records.
            let allowed = defaults.is_ok_and(|defaults| {
                let for_all = defaults.values.get(UNCLEAN).map(String::as_str);
                vetted.borrow().values().all(|broker| broker.allows_unclean(for_all))
            });
            shared.core.push(Input::AllowUnclean(allowed));
        }
    };
    tokio::select! {
        () = watching => {}
        () = reading => {}
    }
}
