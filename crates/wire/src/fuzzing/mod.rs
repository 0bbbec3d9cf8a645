//! What must hold for any bytes, and inputs to start from. A check panics where it does not hold.

mod sample;

use bytes::Bytes;
use futures_util::FutureExt;

pub(crate) use self::sample::{Sample, Source, sample};
use crate::api::SUBJECTS;
use crate::limits::MAX_REQUEST_BYTES;
use crate::{ApiKey, Message, RequestHeader, frame, header};

/// One type of message.
pub(crate) struct Subject {
    key: ApiKey,
    check: fn(&Bytes, i16),
    body: fn(i16) -> Bytes,
    frame: fn(RequestHeader) -> Bytes,
}

impl Subject {
    pub(crate) const fn of<M: Message + Sample>() -> Self {
        Self {
            key: M::KEY,
            check: assert_refused_or_stable::<M>,
            body: |version| sample::<M>(version, 0).encode(version).expect("a sample is valid"),
            frame: |header| header.frame(&M::default()).expect("a default is valid"),
        }
    }
}

/// A byte that picks the type of message, two for the version, and then a body.
pub fn check_message(data: &[u8]) {
    let [nth, high, low, body @ ..] = data else { return };
    if let Some(subject) = SUBJECTS.as_flattened().get(usize::from(*nth)) {
        (subject.check)(&Bytes::copy_from_slice(body), i16::from_be_bytes([*high, *low]));
    }
}

/// Every message in every version, with each field set.
pub fn messages() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (subject, nth) in SUBJECTS.as_flattened().iter().zip(0_u8..) {
        for version in subject.key.versions() {
            seeds.push([&[nth][..], &version.to_be_bytes(), &(subject.body)(version)].concat());
        }
    }
    seeds
}

/// Whatever is accepted must encode again, to bytes that mean the same.
fn assert_refused_or_stable<M: Message>(body: &Bytes, version: i16) {
    if let Ok(message) = M::decode(body, version) {
        let again = message.encode(version).expect("what was read can be written");
        assert_eq!(M::decode(&again, version), Ok(message), "{} v{version}", M::KEY);
    }
}

/// A stream of frames, each read both as a request and as a response.
pub fn check_frames(mut stream: &[u8]) {
    loop {
        let before = stream;
        let read = frame::read(&mut stream, MAX_REQUEST_BYTES, drop).now_or_never();
        let Ok(Some(frame)) = read.expect("a slice is always ready") else { return };
        let size = u32::try_from(frame.len()).expect("it is under the limit").to_be_bytes();
        assert_eq!([&size[..], &frame, stream].concat(), before);

        if let Ok((header, body)) = RequestHeader::split(&frame) {
            assert!(header.api_key.versions().contains(&header.api_version));
            assert!(frame.ends_with(&body));
        }
        // These have a classic and a flexible header.
        for version in [0, ApiKey::Metadata.first_flexible()] {
            if let Ok((_, body)) = header::split_response(&frame, ApiKey::Metadata, version) {
                assert!(frame.ends_with(&body));
            }
        }
    }
}

/// For each API, a request in its oldest version and one in its newest.
pub fn frames() -> Vec<Vec<u8>> {
    let stream = |[request, _]: &[Subject; 2]| {
        let api_key = request.key;
        let frame = |api_version| {
            let client_id = Some("me".to_owned());
            (request.frame)(RequestHeader { api_key, api_version, correlation_id: 1, client_id })
        };
        <[i16; 2]>::from(api_key.versions().into_inner()).map(frame).concat()
    };
    SUBJECTS.iter().map(stream).collect()
}
