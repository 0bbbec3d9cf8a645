//! Reads a state exactly as Regent usually writes it, several times quicker than serde would. A new
//! controller reads a million. Any other spelling is left to serde.

use replica_fsm::{BrokerEpoch, BrokerId, ControllerEpoch, LeaderEpoch, TopicId};

use super::{Additions, Json};

struct Cursor<'a>(&'a [u8]);

pub(super) fn read(data: &[u8]) -> Option<Json> {
    let mut at = Cursor(data);
    let leader = at.number(br#"{"version":1,"leader":"#)?;
    let leader_epoch = LeaderEpoch(at.number(br#","leader_epoch":"#)?);
    let controller_epoch = ControllerEpoch(at.number(br#","controller_epoch":"#)?);
    let isr = at.list(br#","isr":["#, |at| at.number(b"").map(BrokerId))?;
    let registrations = at.list(br#","regent":{"registrations":["#, |at| {
        let pair = (BrokerId(at.number(b"[")?), BrokerEpoch(at.number(b",")?));
        at.skip(b"]").then_some(pair)
    })?;
    let topic_id = Some(at.topic_id(br#","topic_id":""#)?);
    let min_isr = if at.skip(br#","min_isr":"#) { at.number(b"")? } else { 0 };
    let regent = Additions { topic_id, registrations, min_isr, ..Additions::default() };
    (at.0 == b"}}").then(|| Json {
        leader,
        leader_epoch,
        controller_epoch,
        isr,
        regent,
        ..Json::default()
    })
}

impl Cursor<'_> {
    fn skip<const N: usize>(&mut self, text: &[u8; N]) -> bool {
        self.0.strip_prefix(text).map(|rest| self.0 = rest).is_some()
    }

    /// One that is not negative.
    fn number<const N: usize, T: TryFrom<u64>>(&mut self, before: &[u8; N]) -> Option<T> {
        let text = self.0.strip_prefix(before)?;
        let (digits, rest) = text.split_at(text.iter().position(|byte| !byte.is_ascii_digit())?);
        if !matches!(digits, b"0" | [b'1'..=b'9', ..]) || digits.len() > 19 {
            return None;
        }
        self.0 = rest;
        digits.iter().fold(0, |sum, digit| 10 * sum + u64::from(digit - b'0')).try_into().ok()
    }

    /// One that is not empty.
    fn list<const N: usize, T, List: Default + Extend<T>>(
        &mut self,
        before: &[u8; N],
        item: impl Fn(&mut Self) -> Option<T>,
    ) -> Option<List> {
        self.0 = self.0.strip_prefix(before)?;
        let mut list = List::default();
        loop {
            list.extend([item(self)?]);
            if !self.skip(b",") {
                return self.skip(b"]").then_some(list);
            }
        }
    }

    fn topic_id<const N: usize>(&mut self, before: &[u8; N]) -> Option<TopicId> {
        let (text, rest) = self.0.strip_prefix(before)?.split_first_chunk()?;
        self.0 = rest.strip_prefix(b"\"")?;
        TopicId::from_ascii(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USUAL: &str = concat!(
        r#"{"version":1,"leader":2,"leader_epoch":0,"controller_epoch":17,"isr":[2,10],"regent":{"#,
        r#""registrations":[[2,9223372036854775807],[10,8]],"topic_id":"b87I3Romhde23dTBrF7yoA","min_isr":2}}"#
    );

    #[test]
    fn what_regent_writes_takes_the_quick_way() {
        let state = crate::StateZnode::parse(USUAL.as_bytes(), |_| BrokerEpoch(0)).unwrap();
        assert_eq!(read(&state.encode()), Some(serde_json::from_str(USUAL).unwrap()));
    }

    #[test]
    fn no_edit_of_one_byte_is_read_otherwise_than_serde_reads_it() {
        for (position, byte) in
            (0..USUAL.len()).flat_map(|at| (0..=u8::MAX).map(move |it| (at, it)))
        {
            let (before, after) = USUAL.as_bytes().split_at(position);
            for edited in [
                [before, &[byte], after],
                [before, &[byte], &after[1..]],
                [before, &[], &after[1..]],
            ] {
                let edited = edited.concat();
                if let Some(quick) = read(&edited) {
                    assert_eq!(Some(quick), serde_json::from_slice(&edited).ok());
                }
            }
        }
    }
}
