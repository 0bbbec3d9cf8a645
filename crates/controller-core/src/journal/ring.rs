use std::collections::VecDeque;

/// The latest `CAPACITY` items. It takes room only as it fills.
#[derive(Clone, Debug)]
pub(super) struct Ring<T, const CAPACITY: usize> {
    pub(super) items: VecDeque<T>,
    /// The latest item that had to make room.
    pub(super) last_lost: Option<T>,
}

impl<T, const CAPACITY: usize> Default for Ring<T, CAPACITY> {
    fn default() -> Self {
        Self { items: VecDeque::new(), last_lost: None }
    }
}

impl<T, const CAPACITY: usize> Ring<T, CAPACITY> {
    pub(super) fn push(&mut self, item: T) {
        if self.items.len() == CAPACITY {
            self.last_lost = self.items.pop_front();
        }
        self.items.push_back(item);
    }
}
