//! Lists, counts and tables.

use std::fmt::{self, Display};

use cluster::health::ReportedCounts;

use super::Safe;

/// Shows items with commas between them, or `-` if there are none.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Joined<I>(pub(crate) I);

impl<I: IntoIterator<Item: Display> + Copy> Display for Joined<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut items = self.0.into_iter();
        let Some(first) = items.next() else { return f.write_str("-") };
        write!(f, "{first}")?;
        items.try_for_each(|item| write!(f, ",{item}"))
    }
}

/// Shows a value, or says that it is not known.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Known<T>(pub(crate) Option<T>);

impl<T: Display> Display for Known<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(value) => value.fmt(f),
            None => f.write_str("unknown"),
        }
    }
}

/// How many partitions are in each condition, as `status` and `doctor` both print it.
pub(crate) fn conditions(counts: &ReportedCounts) -> String {
    let all = counts.faults().into_iter().chain([(counts.moving, "moving")]);
    if all.clone().all(|(count, _)| count.is_none()) {
        return "their state is unknown".to_owned();
    }
    let each = all.map(|(count, state)| match count {
        Some(count) => format!("{count} {state}"),
        None => format!("{state} unknown"),
    });
    each.collect::<Vec<_>>().join(", ")
}

/// Aligned columns under a heading. Every cell is shown [safely](Safe). An empty column takes no room.
#[derive(Debug)]
pub(crate) struct Table<const COLUMNS: usize>(Vec<[String; COLUMNS]>);

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub(crate) fn new(heading: [&str; COLUMNS]) -> Self {
        Self(vec![heading.map(str::to_owned)])
    }

    pub(crate) fn row(&mut self, cells: [&dyn Display; COLUMNS]) {
        self.0.push(cells.map(|cell| Safe(cell).to_string()));
    }
}

impl<const COLUMNS: usize> Display for Table<COLUMNS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
            self.0.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
        });
        for row in &self.0 {
            let mut line = String::new();
            for (cell, width) in row.iter().zip(widths).filter(|&(_, width)| width > 0) {
                line.push_str(cell);
                // Not `{:width$}`, which panics on a very wide column.
                line.extend(std::iter::repeat_n(' ', width - cell.chars().count() + 2));
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

/// A length of time, to one unit.
pub(crate) fn span(millis: u64) -> String {
    match millis / 1000 {
        0 => format!("{millis} ms"),
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_span_takes_the_largest_unit_of_which_it_has_two() {
        let spans = [999, 119_999, 120_000, 7_200_000, 172_800_000].map(super::span);
        assert_eq!(spans, ["999 ms", "119 s", "2 min", "2 h", "2 days"]);
    }
}
