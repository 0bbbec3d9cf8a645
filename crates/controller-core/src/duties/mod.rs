//! The controller's duties, one module each.
//!
//! To add one, write a module with a type that derives `Clone`, `Debug` and `Default` and implements
//! [`Duty`], and give it a line in the list below. `leaving_marks.rs` is the shortest example, and
//! `leader_rebalance.rs` has a timer.
//!
//! A duty with a znode of its own also adds a [`Key`](znodes::Key), and watches it in
//! `rounds/watches.rs`. `Term::handle_znode` then does not compile until it hands that key on.

mod absences;
pub(crate) mod autopilot;
mod checkpoints;
pub(crate) mod duty;
mod election_znodes;
mod format;
mod leader_rebalance;
mod leaving_marks;
mod notices;
pub(crate) mod reassignments;
mod reclaims;

use self::duty::Duty;

/// Makes the struct, and the two ways to go through its fields.
macro_rules! duties {
    ($($name:ident: $type:ty,)*) => {
        #[derive(Clone, Debug, Default)]
        pub(crate) struct Duties {
            $(pub(crate) $name: $type,)*
        }

        impl Duties {
            pub(crate) fn iter(&self) -> impl Iterator<Item = &dyn Duty> {
                [$(&self.$name as &dyn Duty),*].into_iter()
            }

            pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut dyn Duty> {
                [$(&mut self.$name as &mut dyn Duty),*].into_iter()
            }
        }
    };
}

// They plan in this order, so when a round is full the later ones wait.
duties! {
    reclaims: reclaims::Reclaims,
    election_znodes: election_znodes::ElectionZnodes,
    reassignments: reassignments::Reassignments,
    absences: absences::Absences,
    autopilot: autopilot::Autopilot,
    leaving_marks: leaving_marks::LeavingMarks,
    notices: notices::Notices,
    leader_rebalance: leader_rebalance::LeaderRebalance,
    format: format::FormatUpgrade,
    checkpoints: checkpoints::Checkpoints,
}
