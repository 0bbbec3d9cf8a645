//! Keeps Kafka's replication throttle in step with the stored plan.
//!
//! Each setting is changed in one transaction with a note of what it was. So whichever takeover finds
//! the plan ended can put everything back, however the last one stopped.

mod wanted;

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use controller_core::{NewPlan, StoreCall, perform};
use coord_api::{Op, Select, Znode};
use futures_util::{TryStreamExt, stream};
use replica_fsm::PlanId;
use tokio::sync::{Mutex, MutexGuard, Notify};
use tokio::time::sleep;
use znodes::{ConfigEntity, ConfigZnode, Folder, Key, PlanPart, PlanZnode, ThrottleZnode};

use self::wanted::Throttle;
use crate::Error;
use crate::claim::ControllerClaim;

const WRITES_AT_ONCE: usize = 32;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct Throttles {
    /// Held while any setting is changed.
    in_force: Mutex<InForce>,
    may_differ: Notify,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum InForce {
    /// Nothing has been looked at yet, or a change has failed halfway.
    #[default]
    Unknown,
    Nothing,
    Plan(PlanId),
}

/// While this is held, a throttle that is set for a plan which is not stored yet stays.
pub(crate) struct Starting<'a> {
    _in_force: MutexGuard<'a, InForce>,
}

impl Throttles {
    /// Runs for the whole term.
    pub(crate) async fn follow_plan(&self, claim: &ControllerClaim) {
        let watch = StoreCall::Watch(Key::Plan.select());
        let watching =
            perform(watch, Arc::clone(&claim.session), |_, _| self.may_differ.notify_one());
        let following = async {
            loop {
                self.may_differ.notified().await;
                if let Err(error) = self.reconcile(claim).await {
                    tracing::warn!("cannot set or clear the throttle, and keep trying: {error}");
                    sleep(RETRY_PAUSE).await;
                    self.may_differ.notify_one();
                }
            }
        };
        tokio::select! {
            () = watching => {}
            () = following => {}
        }
    }

    /// Sets a new plan's throttle ahead of its first move. If the plan is then refused, it is cleared.
    pub(crate) async fn set_for(
        &self,
        claim: &ControllerClaim,
        plan: &NewPlan,
        rate: NonZeroU64,
    ) -> Result<Starting<'_>, Error> {
        let mut in_force = self.in_force.lock().await;
        self.may_differ.notify_one();
        // The core will refuse it, unless it is the very same. Either way its throttle must stay.
        if active_plan(claim).await?.is_none() {
            apply(claim, &mut in_force, Some(&Throttle::of(plan.id, rate, &plan.moves))).await?;
        }
        Ok(Starting { _in_force: in_force })
    }

    /// Sets the throttle of the plan that is under way, and clears any other.
    pub(crate) async fn reconcile(&self, claim: &ControllerClaim) -> Result<(), Error> {
        let mut in_force = self.in_force.lock().await;
        let throttled = active_plan(claim).await?.and_then(|head| Some((head.id, head.throttle?)));
        let Some((plan, rate)) = throttled else { return apply(claim, &mut in_force, None).await };
        if *in_force == InForce::Plan(plan) {
            return Ok(());
        }
        let parts = claim.session.read(&[Folder::PlanParts.children()]).await?;
        let parts: Vec<_> = parts.iter().filter_map(|it| PlanPart::parse(&it.data).ok()).collect();
        let moves = parts.iter().filter(|part| part.plan == plan).flat_map(|part| &part.moves);
        let throttle = Throttle::of(plan, rate, moves.map(|(planned, _)| planned));
        apply(claim, &mut in_force, Some(&throttle)).await
    }

    /// So that whoever hears that a plan has ended finds its throttle gone.
    pub(crate) async fn catch_up(&self, claim: &ControllerClaim) -> Result<(), Error> {
        let is_clear = *self.in_force.lock().await == InForce::Nothing;
        if is_clear { Ok(()) } else { self.reconcile(claim).await }
    }

    /// Kafka's own controller would never clear it.
    pub(crate) async fn clear(&self, claim: &ControllerClaim) -> Result<(), Error> {
        apply(claim, &mut *self.in_force.lock().await, None).await
    }
}

async fn active_plan(claim: &ControllerClaim) -> Result<Option<PlanZnode>, Error> {
    let found = claim.session.read(&[Key::Plan.select()]).await?;
    let head = found.first().and_then(|znode| PlanZnode::parse(&znode.data).ok());
    Ok(head.filter(|head| head.stage.is_active()))
}

async fn apply(
    claim: &ControllerClaim,
    in_force: &mut InForce,
    wanted: Option<&Throttle>,
) -> Result<(), Error> {
    *in_force = InForce::Unknown;
    let plan = wanted.map(|throttle| throttle.plan);
    let notes = claim.session.read(&[Folder::Throttles.children()]).await?;
    let outdated = notes.iter().filter_map(|znode| match Key::parse(&znode.path)? {
        Key::Throttle(entity) if plan.is_none() || plan_in(znode) != plan => Some(entity),
        _ => None,
    });
    update_each(claim, outdated.collect(), undo).await?;
    if let Some(throttle) = wanted {
        update_each(claim, throttle.entities().collect(), |entity, znodes| {
            set(throttle, entity, znodes)
        })
        .await?;
    }
    *in_force = plan.map_or(InForce::Nothing, InForce::Plan);
    Ok(())
}

async fn update_each(
    claim: &ControllerClaim,
    entities: Vec<ConfigEntity>,
    plan: impl Fn(&ConfigEntity, &Found<'_>) -> Vec<Op>,
) -> Result<(), Error> {
    let plan = &plan;
    let update = |entity: ConfigEntity| async move {
        let mut selects = vec![Select::Node(entity.path()), Key::Throttle(entity.clone()).select()];
        if let ConfigEntity::Topic(name) = &entity {
            selects.push(Key::Topic(name.clone()).select());
        }
        claim
            .update(&selects, |znodes| Ok((plan(&entity, &Found::in_read(&entity, znodes)), ())))
            .await
    };
    stream::iter(entities.into_iter().map(Ok)).try_for_each_concurrent(WRITES_AT_ONCE, update).await
}

/// What the store holds about one entity.
struct Found<'a> {
    config: Option<&'a Znode>,
    note: Option<&'a Znode>,
    exists: bool,
}

impl<'a> Found<'a> {
    fn in_read(entity: &ConfigEntity, znodes: &'a [Znode]) -> Self {
        let (path, note) = (entity.path(), Key::Throttle(entity.clone()).find(znodes));
        let exists = match entity {
            ConfigEntity::Broker(_) => true,
            ConfigEntity::Topic(name) => Key::Topic(name.clone()).find(znodes).is_some(),
        };
        Self { config: znodes.iter().find(|znode| znode.path == path), note, exists }
    }

    /// `None` if they are unreadable. The brokers then cannot read them either, and they are left alone.
    fn settings(&self) -> Option<ConfigZnode> {
        ConfigZnode::parse(self.config.map_or(&[], |znode| &znode.data)).ok()
    }

    fn write(&self, entity: &ConfigEntity, config: &ConfigZnode) -> [Op; 2] {
        let version = self.config.map(|znode| znode.stat.version);
        [Op::put(entity.path(), config.encode(), version), entity.post_change()]
    }
}

fn plan_in(note: &Znode) -> Option<PlanId> {
    Some(ThrottleZnode::parse(&note.data).ok()?.plan)
}

fn set(throttle: &Throttle, entity: &ConfigEntity, found: &Found<'_>) -> Vec<Op> {
    let Some(mut config) = found.settings().filter(|_| found.exists && found.note.is_none()) else {
        return Vec::new();
    };
    let values = throttle.values(entity, &config);
    let note = ThrottleZnode::apply(throttle.plan, &mut config, values);
    let mut ops = Vec::from(found.write(entity, &config));
    ops.push(Op::create(Key::Throttle(entity.clone()).path(), note.encode()));
    ops
}

fn undo(entity: &ConfigEntity, found: &Found<'_>) -> Vec<Op> {
    let Some(znode) = found.note else { return Vec::new() };
    let mut ops = vec![Op::delete(znode.path.clone(), znode.stat.version)];
    if let Some(mut config) = found.settings().filter(|_| found.config.is_some())
        && let Ok(note) = ThrottleZnode::parse(&znode.data)
    {
        note.undo(&mut config);
        ops.extend(found.write(entity, &config));
    }
    ops
}
