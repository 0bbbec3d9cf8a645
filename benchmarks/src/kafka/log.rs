//! What a line of a Kafka node's log tells of a run.

use std::time::{Duration, SystemTime};

use crate::stopwatch::Stamp;

const DAY: u64 = 24 * 60 * 60 * 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sign {
    /// A broker leads a partition that it did not.
    Led,
    /// A broker has applied some other news of partitions.
    Applied,
    /// KRaft's controller has found a broker's session to be over.
    Fenced,
    /// A KRaft controller has won an election.
    Active,
}

/// Reads a line that node `id` logged within a day before `now`.
pub(super) fn read(line: &str, id: i32, now: Stamp) -> Option<(Stamp, Sign)> {
    let [time, "INFO", logger, text] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let sign = if logger == "state.change.logger" {
        if !text.starts_with("[Broker id=") || text.contains("Add 0 partitions and deleted 0") {
            return None;
        }
        // A new leader epoch is logged in the same words, whoever led before.
        let has_led = ["Previous leader Some", "Previous leader Optional"].iter().any(|words| {
            text.contains(&format!("{words}({id})")) || text.contains(&format!("{words}[{id}]"))
        });
        let leads = text.contains("] Leader ") && text.contains("starts at leader epoch");
        if leads && !has_led { Sign::Led } else { Sign::Applied }
    } else {
        let signs =
            [("Fencing broker", Sign::Fenced), ("Becoming the active controller", Sign::Active)];
        signs.into_iter().find(|(words, _)| text.contains(words))?.1
    };
    Some((stamp(time, now)?, sign))
}

/// From `HH:mm:ss:SSS` in UTC.
fn stamp(time: &str, now: Stamp) -> Option<Stamp> {
    let mut fields = time.split(':').zip([1, 60, 60, 1000]);
    let of_day =
        fields.try_fold(0, |sum, (field, base)| Some(sum * base + field.parse::<u64>().ok()?))?;
    let now = u64::try_from(now.since(Stamp(SystemTime::UNIX_EPOCH)).as_millis()).ok()?;
    let age = (now + DAY - of_day) % DAY;
    Some(Stamp(SystemTime::UNIX_EPOCH + Duration::from_millis(now - age)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: u64) -> Stamp {
        Stamp(SystemTime::UNIX_EPOCH + Duration::from_millis(millis))
    }

    #[test]
    fn a_time_just_before_midnight_is_yesterdays() {
        assert_eq!(stamp("23:59:59:990", at(9 * DAY + 5)), Some(at(9 * DAY - 10)));
        assert_eq!(stamp("00:01:02:003", at(9 * DAY + 70_000)), Some(at(9 * DAY + 62_003)));
    }

    #[test]
    fn only_a_change_of_leader_counts_as_led() {
        let sign = |text: &str| {
            let line = format!("00:00:01:000 INFO state.change.logger {text}");
            read(&line, 2, at(DAY + 1000)).map(|(_, sign)| sign)
        };
        let leads = "[Broker id=2] Leader t-0 starts at leader epoch 4. Previous leader";
        assert_eq!(sign(&format!("{leads} Some(0) and")), Some(Sign::Led));
        assert_eq!(sign(&format!("{leads} Some(2) and")), Some(Sign::Applied));
        assert_eq!(sign("[Broker id=2] Add 0 partitions and deleted 0 partitions"), None);
        assert_eq!(sign("[Controller id=2 epoch=1] Changed partition t-0"), None);
    }
}
