//! Figures as people read them. All of it is pure.

pub(crate) mod chart;
pub(crate) mod table;
pub(crate) mod targets;
pub(crate) mod words;

use anyhow::{Context, Result};

use crate::figures::Results;

/// The targets, and then the tables, in Markdown.
pub(crate) fn text(results: &Results) -> String {
    format!("{}\n{}", targets::markdown(results), table::markdown(results))
}

/// `page`, with what stands between its markers made anew.
pub(crate) fn refreshed(page: &str, results: &Results) -> Result<String> {
    let page = replace_part(page, "targets", &targets::markdown(results))?;
    replace_part(&page, "figures", &table::markdown(results))
}

fn replace_part(page: &str, name: &str, content: &str) -> Result<String> {
    let (start, end) = (format!("<!-- {name} -->"), format!("<!-- /{name} -->"));
    let around = page.split_once(&start).and_then(|(before, rest)| {
        let (_, after) = rest.split_once(&end)?;
        Some((before, after))
    });
    let (before, after) =
        around.with_context(|| format!("it lacks `{start}` followed by `{end}`; add them"))?;
    Ok(format!("{before}{start}\n{content}{end}{after}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_marked_part_of_a_page_changes() {
        let page = "above\n<!-- a -->\nold\n<!-- /a -->\nbelow\n";
        assert_eq!(replace_part(page, "a", "new\n").unwrap(), page.replace("old", "new"));
        assert!(replace_part(page, "b", "").unwrap_err().to_string().contains("<!-- /b -->"));
    }
}
