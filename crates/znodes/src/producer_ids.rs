use replica_fsm::BrokerId;
use serde::Deserialize;
use serde_json::json;

use crate::Unreadable;
use crate::json::{bytes, object};

/// The producer ids that were last given to a broker, as `/latest_producer_id_block` has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProducerIdBlock {
    /// The lowest.
    pub first: i64,
    /// The highest.
    pub last: i64,
}

impl ProducerIdBlock {
    /// How many ids Kafka gives at a time.
    pub const SIZE: i32 = 1000;

    /// The block that follows the one in `data`. No data means that none has been given yet.
    pub fn after(data: &[u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Json {
            block_end: String,
        }
        let given = if data.is_empty() {
            -1
        } else {
            let end = object::<Json>(data)?.block_end.parse::<i64>().ok().filter(|&end| end >= 0);
            end.ok_or_else(|| Unreadable::new("its block_end is no number from 0 up"))?
        };
        let last = given.checked_add(Self::SIZE.into());
        let last = last.ok_or_else(|| Unreadable::new("every producer id has been given out"))?;
        Ok(Self { first: given + 1, last })
    }

    /// Writes the znode.
    pub fn encode(self, broker: BrokerId) -> Vec<u8> {
        let (first, last) = (self.first.to_string(), self.last.to_string());
        bytes(&json!({"version": 1, "broker": broker, "block_start": first, "block_end": last}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_follow_each_other_from_zero() {
        let first = ProducerIdBlock::after(b"").unwrap();
        assert_eq!(first, ProducerIdBlock { first: 0, last: 999 });
        let second = ProducerIdBlock::after(&first.encode(BrokerId(1)));
        assert_eq!(second, Ok(ProducerIdBlock { first: 1000, last: 1999 }));
    }

    #[test]
    fn a_damaged_or_final_block_has_no_successor() {
        let ending = |end: &str| format!(r#"{{"block_end":"{end}"}}"#);
        for data in ["{}".into(), ending("-5"), ending("x"), ending(&(i64::MAX - 999).to_string())]
        {
            assert!(ProducerIdBlock::after(data.as_bytes()).is_err(), "{data}");
        }
    }
}
