//! The verdict on each target.

use std::fmt;

/// Prints as one line for each target.
#[derive(Debug, Default)]
pub(crate) struct Report(Vec<Verdict>);

#[derive(Debug)]
struct Verdict {
    name: String,
    is_met: bool,
    figures: String,
}

impl Report {
    pub(crate) fn judge(&mut self, name: impl Into<String>, is_met: bool, figures: String) {
        self.0.push(Verdict { name: name.into(), is_met, figures });
    }

    pub(crate) fn summary(&self) -> String {
        let missed = self.0.iter().filter(|verdict| !verdict.is_met);
        let missed: Vec<_> = missed.map(|verdict| verdict.name.as_str()).collect();
        let count = format!("{} of {} targets met", self.0.len() - missed.len(), self.0.len());
        if missed.is_empty() { count } else { format!("{count}; missed: {}", missed.join("; ")) }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.0.iter().map(|verdict| verdict.name.len()).max().unwrap_or(0);
        self.0.iter().try_for_each(|Verdict { name, is_met, figures }| {
            writeln!(f, "{}  {name:width$}  {figures}", if *is_met { "met   " } else { "MISSED" })
        })
    }
}

#[expect(clippy::cast_precision_loss, reason = "no count here comes near 2^52")]
pub(crate) fn real(count: usize) -> f64 {
    count as f64
}
