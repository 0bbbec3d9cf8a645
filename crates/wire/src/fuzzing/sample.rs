//! Messages in which no field could be mistaken for another.

use bytes::Bytes;
use fastrand::Rng;

use crate::codec::Field;
use crate::{ErrorCode, List, Message, Tags, Uuid};

/// A value that can be moved off its default.
pub(crate) trait Sample: Default {
    fn fill(&mut self, source: &mut Source);
}

/// Hands out values that differ from each other and from every default.
pub(crate) struct Source {
    version: i16,
    flexible: bool,
    nullable: bool,
    last: i16,
    /// Flags cannot all differ in one message, so further messages vary them, and the nulls.
    coin: Option<Rng>,
}

/// Seed 0 sets every field that `version` has. Other seeds leave some flags and nulls alone.
pub(crate) fn sample<M: Message + Sample>(version: i16, seed: u64) -> M {
    let mut message = M::default();
    message.fill(&mut Source {
        version,
        flexible: version >= M::KEY.first_flexible(),
        nullable: false,
        last: 0,
        coin: (seed != 0).then(|| Rng::with_seed(seed)),
    });
    message
}

impl Source {
    pub(crate) fn fill(&mut self, field: Field, slot: &mut impl Sample) {
        if field.exists_in(self.version) {
            self.nullable = field.nullable_in(self.version);
            slot.fill(self);
        }
    }

    fn number(&mut self) -> i16 {
        self.last += 1;
        1000 + self.last
    }

    fn abstains(&mut self) -> bool {
        self.coin.as_mut().is_some_and(Rng::bool)
    }
}

macro_rules! from_number {
    ($($ty:ty: $convert:expr;)*) => {$(
        impl Sample for $ty {
            fn fill(&mut self, source: &mut Source) {
                *self = $convert(source.number());
            }
        }
    )*};
}

from_number! {
    i8: |number: i16| i8::try_from(number % 125 + 2).expect("it is under 127");
    i16: i16::from;
    i32: |number| i32::from(number) * 100_003;
    i64: |number| i64::from(number) * 10_000_000_019;
    u16: i16::cast_unsigned;
    u32: |number: i16| u32::from(number.cast_unsigned()) * 65_521;
    ErrorCode: ErrorCode;
    String: |number| format!("é{number}");
    Bytes: |number| Bytes::from(format!("\0{number}"));
    Uuid: |number| Uuid((i128::from(number) * 0x0102_0304_0506_0708_090a_0b0c_0d0e).to_be_bytes());
}

impl Sample for bool {
    fn fill(&mut self, source: &mut Source) {
        *self ^= !source.abstains();
    }
}

impl<T: Sample> Sample for Option<T> {
    fn fill(&mut self, source: &mut Source) {
        if source.nullable && source.abstains() {
            *self = None;
        } else {
            self.insert(T::default()).fill(source);
        }
    }
}

impl<T: Sample> Sample for Vec<T> {
    fn fill(&mut self, source: &mut Source) {
        self.resize_with(2, T::default);
        for item in self {
            item.fill(source);
        }
    }
}

impl<T: Sample> Sample for List<T> {
    fn fill(&mut self, source: &mut Source) {
        let mut items = Vec::new();
        Sample::fill(&mut items, source);
        *self = items.into();
    }
}

impl Sample for Tags {
    fn fill(&mut self, source: &mut Source) {
        if source.flexible {
            self.set(10_000, &source.number());
            self.set(70, &source.number());
        }
    }
}
