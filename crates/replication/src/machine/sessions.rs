//! Which commands a shard has applied, so that a retry is not applied again.
//!
//! What it admits follows from the log alone, so every replica decides alike. It needs no clock: a
//! command names an offset that was committed before it was first sent, so the shard can tell when
//! an earlier try might lie among what it has forgotten.

use std::collections::{BTreeMap, VecDeque};

use bytes::{Buf, BufMut, Bytes};
use cluster::Offset;
use serde::{Deserialize, Serialize};

use crate::calls::WINDOW;

const MOST_CLIENTS: usize = 4096;
const MOST_REPLY_BYTES: usize = 32 << 20;

/// What precedes a command in its record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CommandId {
    pub(crate) client: u128,
    pub(crate) sequence: u64,
    /// The client is done with all that lie more than this many before it.
    pub(crate) still_open: u16,
    pub(crate) seen: Offset,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    /// Apply it, and then [record](Sessions::record) that.
    New,
    /// It was applied before, and this was its reply, if that is still known.
    Applied(Option<Bytes>),
    /// Its client has given it up.
    Withdrawn,
    /// An earlier try may have been applied.
    Forgotten,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sessions {
    /// Boxed, as a B-tree node has room for eleven entries, and most shards have few clients.
    by_client: BTreeMap<u128, Box<Session>>,
    /// Commands before this offset may have been forgotten.
    horizon: Offset,
    reply_bytes: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Session {
    /// The horizon when it began.
    horizon: Offset,
    last_used: Offset,
    oldest: u64,
    /// By rising number.
    replies: VecDeque<(u64, Option<Bytes>)>,
}

impl Session {
    fn position(&self, sequence: u64) -> Result<usize, usize> {
        self.replies.binary_search_by_key(&sequence, |&(sequence, _)| sequence)
    }
}

impl CommandId {
    pub(crate) const BYTES: usize = 34;

    pub(crate) fn encode(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        let mut fields = &mut bytes[..];
        fields.put_u128(self.client);
        fields.put_u64(self.sequence);
        fields.put_u16(self.still_open);
        fields.put_i64(self.seen.0);
        bytes
    }

    /// Parts a record's value into the id and the command.
    pub(crate) fn split(value: &[u8]) -> Option<(Self, &[u8])> {
        let (mut fields, command) = value.split_at_checked(Self::BYTES)?;
        let (client, sequence, still_open) =
            (fields.get_u128(), fields.get_u64(), fields.get_u16());
        let id = Self { client, sequence, still_open, seen: Offset(fields.get_i64()) };
        (still_open < WINDOW).then_some((id, command))
    }
}

impl Sessions {
    /// Decides on the command at offset `at`.
    pub(crate) fn admit(&mut self, id: CommandId, at: Offset) -> Admission {
        if !self.by_client.contains_key(&id.client) {
            if id.seen < self.horizon {
                return Admission::Forgotten;
            }
            self.make_room_for_a_client();
        }
        let horizon = self.horizon;
        let session = self
            .by_client
            .entry(id.client)
            .or_insert_with(|| Box::new(Session { horizon, ..Session::default() }));
        session.last_used = at;
        session.oldest = session.oldest.max(id.sequence.saturating_sub(id.still_open.into()));
        while let Some((_, reply)) = session.replies.pop_front_if(|(it, _)| *it < session.oldest) {
            self.reply_bytes = self.reply_bytes.saturating_sub(reply.map_or(0, |it| it.len()));
        }
        match session.position(id.sequence) {
            Ok(position) => Admission::Applied(session.replies[position].1.clone()),
            Err(_) if id.sequence < session.oldest => Admission::Withdrawn,
            Err(_) if id.seen < session.horizon => Admission::Forgotten,
            Err(_) => Admission::New,
        }
    }

    /// Notes that a new command was applied.
    pub(crate) fn record(&mut self, id: CommandId, reply: Option<Bytes>) {
        let bytes = reply.as_ref().map_or(0, Bytes::len);
        if self.reply_bytes.saturating_add(bytes) > MOST_REPLY_BYTES {
            for (_, reply) in self.by_client.values_mut().flat_map(|it| &mut it.replies) {
                *reply = None;
            }
            self.reply_bytes = 0;
        }
        if let Some(session) = self.by_client.get_mut(&id.client)
            && let Err(position) = session.position(id.sequence)
        {
            session.replies.insert(position, (id.sequence, reply));
            self.reply_bytes += bytes;
        }
    }

    /// Forgets the quieter half of the clients, if there are too many.
    fn make_room_for_a_client(&mut self) {
        if self.by_client.len() < MOST_CLIENTS {
            return;
        }
        let mut uses: Vec<_> = self.by_client.values().map(|session| session.last_used).collect();
        self.horizon = *uses.select_nth_unstable(MOST_CLIENTS / 2).1;
        self.by_client.retain(|_, session| session.last_used >= self.horizon);
        let replies = self.by_client.values().flat_map(|session| &session.replies);
        self.reply_bytes = replies.filter_map(|(_, reply)| reply.as_ref()).map(Bytes::len).sum();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(client: u128, sequence: u64, still_open: u16, seen: i64) -> CommandId {
        CommandId { client, sequence, still_open, seen: Offset(seen) }
    }

    fn apply(sessions: &mut Sessions, id: CommandId, at: i64) -> Admission {
        let admission = sessions.admit(id, Offset(at));
        if admission == Admission::New {
            sessions.record(id, Some(at.to_string().into()));
        }
        admission
    }

    #[test]
    fn a_retry_gets_the_first_reply_in_any_order_until_its_client_is_done_with_it() {
        let mut sessions = Sessions::default();
        assert_eq!(apply(&mut sessions, id(7, 1, 1, 0), 0), Admission::New);
        assert_eq!(apply(&mut sessions, id(7, 0, 0, 0), 1), Admission::New);
        assert_eq!(apply(&mut sessions, id(7, 1, 1, 0), 2), Admission::Applied(Some("0".into())));
        assert_eq!(apply(&mut sessions, id(8, 1, 1, 0), 3), Admission::New);
        assert_eq!(apply(&mut sessions, id(7, 3, 0, 0), 4), Admission::New);
        for late in [1, 2] {
            assert_eq!(apply(&mut sessions, id(7, late, 1, 0), 5), Admission::Withdrawn);
        }
        assert_eq!(sessions.reply_bytes, 2);
    }

    #[test]
    fn a_retry_from_a_forgotten_client_is_never_applied_again() {
        let mut sessions = Sessions::default();
        for at in 0..=4096 {
            let id = id(at.try_into().unwrap(), 0, 0, at);
            assert_eq!(apply(&mut sessions, id, at), Admission::New);
        }
        assert_eq!(sessions.by_client.len(), 2049);
        assert_eq!(apply(&mut sessions, id(5, 0, 0, 5), 5000), Admission::Forgotten);
        assert_eq!(apply(&mut sessions, id(5, 1, 1, 5001), 5001), Admission::New);
        assert_eq!(apply(&mut sessions, id(5, 0, 0, 5), 5002), Admission::Forgotten);
    }

    #[test]
    fn replies_are_bounded_and_a_command_without_its_reply_still_counts_as_applied() {
        let mut sessions = Sessions::default();
        for sequence in 0..3 {
            let id = id(7, sequence.into(), sequence, 0);
            assert_eq!(sessions.admit(id, Offset(sequence.into())), Admission::New);
            sessions.record(id, Some(vec![0; 15 << 20].into()));
        }
        assert_eq!(sessions.reply_bytes, 15 << 20);
        assert_eq!(sessions.admit(id(7, 0, 0, 0), Offset(3)), Admission::Applied(None));
    }
}
