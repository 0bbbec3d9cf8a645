//! Lists and counts within sentences.

use replica_fsm::BrokerId;

/// A sentence names no more brokers than this.
const MOST_NAMED: usize = 10;

/// `1,2,3`
pub fn commas(ids: &[BrokerId]) -> String {
    ids.iter().map(BrokerId::to_string).collect::<Vec<_>>().join(",")
}

/// `broker 1`, `brokers 1, 2 and 3`
pub fn all_of(ids: &[BrokerId]) -> String {
    let noun = if ids.len() == 1 { "broker" } else { "brokers" };
    format!("{noun} {}", named(ids, "and"))
}

/// `broker 1`, `broker 1, 2 or 3`
pub fn any_of(ids: &[BrokerId]) -> String {
    format!("broker {}", named(ids, "or"))
}

fn named(ids: &[BrokerId], conjunction: &str) -> String {
    let mut names: Vec<_> = ids.iter().take(MOST_NAMED).map(BrokerId::to_string).collect();
    if ids.len() > MOST_NAMED {
        names.push(format!("{} more", ids.len() - MOST_NAMED));
    }
    series(&names, conjunction)
}

/// `a, b and c`
pub fn series(items: &[String], conjunction: &str) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [most @ .., last] => format!("{} {conjunction} {last}", most.join(", ")),
    }
}

/// `1 partition`, `2 partitions`
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `1`, `none`
pub fn or_none(id: Option<BrokerId>) -> String {
    id.map_or("none".to_owned(), |id| id.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_cut_short() {
        let ids: Vec<_> = (1..=12).map(BrokerId).collect();
        assert_eq!(all_of(&ids[..1]), "broker 1");
        assert_eq!(any_of(&ids[..3]), "broker 1, 2 or 3");
        assert_eq!(all_of(&ids), "brokers 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 and 2 more");
    }
}
