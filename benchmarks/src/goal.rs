//! What every live broker must know before a run counts.

use serde::{Deserialize, Serialize};

use crate::layout::REPLICAS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Goal {
    pub(crate) partitions: usize,
    pub(crate) shape: Shape,
}

/// What holds of every partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Shape {
    /// It is led, and not by this broker.
    LedWithout(i32),
    /// Besides, all its replicas but that one are in sync.
    Without(i32),
    /// It is led, is not moving, and all its replicas are in sync.
    Whole,
    /// Besides, its first replica leads.
    Balanced,
}

impl Shape {
    pub(crate) fn fits<Id>(self, leader: Option<Id>, replicas: &[Id], isr: &[Id]) -> bool
    where
        Id: Copy + PartialEq + From<i32>,
    {
        let absent = match self {
            Self::LedWithout(id) | Self::Without(id) => Some(Id::from(id)),
            Self::Whole | Self::Balanced => None,
        };
        let is_led = leader.is_some() && leader != absent;
        let is_in_sync = || {
            replicas.len() <= REPLICAS
                && replicas.iter().all(|id| isr.contains(id) != (Some(*id) == absent))
        };
        match self {
            Self::LedWithout(_) => is_led,
            Self::Without(_) | Self::Whole => is_led && is_in_sync(),
            Self::Balanced => is_led && is_in_sync() && leader.as_ref() == replicas.first(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shape_asks_what_it_says() {
        let shapes = [Shape::LedWithout(0), Shape::Without(0), Shape::Whole, Shape::Balanced];
        let fitting =
            |leader, replicas: &[i32], isr: &[i32]| shapes.map(|it| it.fits(leader, replicas, isr));
        assert_eq!(fitting(Some(0), &[0, 1, 2], &[2, 1, 0]), [false, false, true, true]);
        assert_eq!(fitting(Some(1), &[0, 1, 2], &[0, 1, 2]), [true, false, true, false]);
        assert_eq!(fitting(Some(1), &[0, 1, 2], &[1, 2]), [true, true, false, false]);
        assert_eq!(fitting(Some(1), &[0, 1, 2], &[1]), [true, false, false, false]);
        assert_eq!(fitting(Some(1), &[1, 2, 3, 4], &[1, 2, 3, 4]), [true, false, false, false]);
        assert_eq!(fitting(None, &[0, 1, 2], &[0, 1, 2]), [false; 4]);
    }
}
