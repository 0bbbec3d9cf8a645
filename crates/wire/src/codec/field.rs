use std::borrow::Cow;

use super::{Codec, CodecError, Fault, Reader, Tags, Writer};

/// Where one field travels in each version. Always a constant, so most checks compile away.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    name: &'static str,
    since: i16,
    until: i16,
    nullable_since: i16,
    tag: Option<u32>,
    essential: bool,
}

/// The options of a [`structs!`](super::structs!) declaration. `crate::messages` explains them.
impl Field {
    pub(crate) const fn named(name: &'static str) -> Self {
        Self { name, since: 0, until: i16::MAX, nullable_since: 0, tag: None, essential: false }
    }

    pub(crate) const fn since(self, since: i16) -> Self {
        Self { since, ..self }
    }

    pub(crate) const fn until(self, until: i16) -> Self {
        Self { until, ..self }
    }

    pub(crate) const fn nullable_since(self, nullable_since: i16) -> Self {
        Self { nullable_since, ..self }
    }

    pub(crate) const fn tag(self, tag: u32) -> Self {
        Self { tag: Some(tag), ..self }
    }

    pub(crate) const fn essential(self) -> Self {
        Self { essential: true, ..self }
    }
}

impl Field {
    #[inline]
    pub(crate) fn exists_in(self, version: i16) -> bool {
        self.since <= version && version <= self.until
    }

    #[inline]
    pub(crate) fn nullable_in(self, version: i16) -> bool {
        self.nullable_since <= version
    }

    /// Appends `value`, or adds it to the `tags` that will end the struct.
    #[inline]
    pub(crate) fn write<T: Codec + PartialEq>(
        self,
        value: &T,
        default: &T,
        tags: &mut Cow<'_, Tags>,
        writer: &mut Writer,
    ) -> Result<(), CodecError> {
        let format = writer.format;
        let written = match (self.exists_in(format.version), self.tag) {
            (false, _) if self.essential && value != default => Err(Fault::NotInVersion.into()),
            (true, None) => {
                self.check_null(value, format.version).and_then(|()| value.write(writer))
            }
            (true, Some(tag)) if value != default => {
                Writer::encode(value, format).map(|encoded| tags.to_mut().insert(tag, encoded))
            }
            (false, _) | (true, Some(_)) => Ok(()),
        };
        written.map_err(|error| error.within(self.name))
    }

    /// Fills `slot`, if this version has the field among the untagged ones.
    #[inline]
    pub(crate) fn read<T: Codec>(
        self,
        slot: &mut T,
        reader: &mut Reader<'_>,
    ) -> Result<(), CodecError> {
        let version = reader.format.version;
        if self.tag.is_none() && self.exists_in(version) {
            *slot = T::read(reader).map_err(|error| error.within(self.name))?;
            self.check_null(slot, version)?;
        }
        Ok(())
    }

    /// Fills `slot` from `tags`, if the field is a tagged one and was sent.
    #[inline]
    pub(crate) fn claim<T: Codec>(
        self,
        slot: &mut T,
        tags: &mut Tags,
        reader: &mut Reader<'_>,
    ) -> Result<(), CodecError> {
        if let Some(tag) = self.tag
            && self.exists_in(reader.format.version)
            && let Some(encoded) = tags.remove(tag)
        {
            *slot = reader.tagged(&encoded).map_err(|error| error.within(self.name))?;
        }
        Ok(())
    }

    #[inline]
    fn check_null(self, value: &impl Codec, version: i16) -> Result<(), CodecError> {
        if value.is_null() && !self.nullable_in(version) {
            return Err(CodecError { field: Some(self.name), fault: Fault::Null });
        }
        Ok(())
    }
}
