//! The lines that wait for standard error, and a count of those that found no room.

use std::collections::VecDeque;

/// About 20,000 lines.
const MAX_BYTES: usize = 4 << 20;

#[derive(Debug)]
pub(super) struct Backlog {
    entries: VecDeque<Entry>,
    bytes: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Entry {
    Line(Vec<u8>),
    /// This many lines are missing here.
    Dropped(usize),
}

impl Backlog {
    pub(super) const fn new() -> Self {
        Self { entries: VecDeque::new(), bytes: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn push(&mut self, line: &[u8]) {
        if self.bytes < MAX_BYTES {
            self.bytes += line.len();
            self.entries.push_back(Entry::Line(line.to_vec()));
        } else if let Some(Entry::Dropped(count)) = self.entries.back_mut() {
            *count += 1;
        } else {
            self.entries.push_back(Entry::Dropped(1));
        }
    }

    pub(super) fn pop(&mut self) -> Option<Entry> {
        let entry = self.entries.pop_front()?;
        if let Entry::Line(line) = &entry {
            self.bytes -= line.len();
        }
        Some(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_find_no_room_are_counted_in_their_place() {
        let mut backlog = Backlog::new();
        for line in [&vec![0; MAX_BYTES][..], b"lost", b"lost too"] {
            backlog.push(line);
        }
        assert!(matches!(backlog.pop(), Some(Entry::Line(_))));
        backlog.push(b"kept");
        let rest = [(); 3].map(|()| backlog.pop());
        assert_eq!(rest, [Some(Entry::Dropped(2)), Some(Entry::Line(b"kept".into())), None]);
    }
}
