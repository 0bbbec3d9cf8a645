//! Which nodes hang, going by the znodes below `/regent/suspicions`.
//!
//! The controller, every candidate and the doctor work this out from the same znodes, so they agree,
//! and a new controller knows at once what its predecessor knew.

use std::collections::BTreeMap;

use coord_api::{Revision, SessionId, Znode};
use replica_fsm::{BrokerId, Member};
use znodes::{Key, SessionZnode, Suspicion};

use crate::inspect::Suspect;
use crate::{Hang, Symptom};

/// A [`Suspicion`] as the store holds it. Its observer withdraws it, or it goes with that session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vote {
    /// The registration that it is cast against.
    pub suspect: Member,
    /// Who has observed what.
    pub suspicion: Suspicion,
    cast: Revision,
}

impl Vote {
    /// `None` for any other znode, and for one that no observer would ever withdraw.
    pub fn read(znode: &Znode) -> Option<Self> {
        let Some(Key::Suspicion(id, session)) = Key::parse(&znode.path) else { return None };
        let suspicion = Suspicion::parse(&znode.data).ok()?;
        let suspect = Member { id, epoch: suspicion.broker_epoch };
        let vote = Self { suspect, suspicion, cast: znode.stat.created };
        (znode.stat.owner == Some(session)).then_some(vote)
    }
}

/// The nodes on which two observers agree, or one that is alone, the earliest first. None is demoted yet.
///
/// A node that is found silent has no say about those that come after it, as it may be the one that is
/// cut off. So two nodes that cannot reach each other do not depose each other for ever.
pub fn count(votes: impl IntoIterator<Item = Vote>) -> Vec<(Member, Hang)> {
    let mut votes = Vec::from_iter(votes);
    votes.sort_by_key(|vote| vote.cast);
    let mut by_suspect = BTreeMap::<_, Vec<Suspicion>>::new();
    let mut found: Vec<(Member, Hang)> = Vec::new();
    for Vote { suspect, suspicion, .. } in votes {
        let has_say = |observer: BrokerId| {
            let is_it = |(node, hang): &(Member, Hang)| {
                node.id == observer && hang.symptom == Symptom::Silent
            };
            observer == suspect.id || !found.iter().any(is_it)
        };
        let against = by_suspect.entry((suspect.id, suspect.epoch)).or_default();
        against.push(suspicion);
        against.retain(|it| has_say(it.observer));
        let Some(hang) = agreed(against) else { continue };
        match found.iter_mut().find(|(node, _)| *node == suspect) {
            Some((_, known)) => *known = hang,
            None => found.push((suspect, hang)),
        }
    }
    // A node that others agree with about a silent one is not the one that is cut off.
    let silent = found.iter().filter(|(_, hang)| hang.symptom == Symptom::Silent);
    let confirmed: Vec<_> = silent.flat_map(|(_, hang)| hang.observers.clone()).collect();
    found.retain(|(node, hang)| hang.symptom != Symptom::CutOff || !confirmed.contains(&node.id));
    found
}

/// The suspicions that no second observer confirms. That of a node which `hangs` counts for nothing.
pub fn unconfirmed(
    votes: impl IntoIterator<Item = Vote>,
    hangs: impl Fn(BrokerId) -> bool,
) -> Vec<Suspect> {
    let suspect = |vote: Vote| Suspect { node: vote.suspect.id, observer: vote.suspicion.observer };
    let suspects = votes.into_iter().map(suspect);
    suspects.filter(|it| it.node != it.observer && !hangs(it.node) && !hangs(it.observer)).collect()
}

/// Why a node cannot serve as controller, if it cannot.
///
/// `znodes` holds the suspicions, and the node's [`Key::Session`].
pub fn unfit_to_control(znodes: &[Znode], id: BrokerId, session: SessionId) -> Option<Hang> {
    let epoch = SessionZnode::broker_epoch(Key::Session(id, session).find(znodes)?);
    let found = count(znodes.iter().filter_map(Vote::read));
    let (_, hang) = found.into_iter().find(|&(node, _)| node == Member { id, epoch })?;
    hang.is_unfit_to_control().then_some(hang)
}

/// The gravest symptom that has enough observers.
fn agreed(suspicions: &[Suspicion]) -> Option<Hang> {
    let hang_of = |one: &Suspicion| {
        let alike = suspicions.iter().filter(|other| other.symptom == one.symptom);
        let mut observers: Vec<_> = alike.map(|it| it.observer).collect();
        observers.sort_unstable();
        observers.dedup();
        let is_enough = one.is_alone || observers.len() > 1;
        is_enough.then_some(Hang { symptom: one.symptom, observers, demoted: false })
    };
    suspicions.iter().filter_map(hang_of).min_by_key(|hang| hang.symptom)
}
