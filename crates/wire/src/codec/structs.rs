/// Declares message structs, with their defaults and wire forms.
///
/// A field reads `name: Type [option, …] = default`, and fields come in wire order. Each option is
/// a method of [`Field`](super::Field). Options and the default may be left out.
macro_rules! structs {
    (@default) => { Default::default() };
    (@default $default:expr) => { $default };

    (@field $name:ident $field:ident $($($option:ident $($argument:literal)?),+)?) => {
        const {
            $crate::codec::Field::named(concat!(stringify!($name), ".", stringify!($field)))
                $($(.$option($($argument)?))+)?
        }
    };

    ($(
        $(#[$struct_doc:meta])+
        struct $name:ident {$(
            $(#[$field_doc:meta])*
            $field:ident: $ty:ty $([$($options:tt)+])? $(= $default:expr)?,
        )*}
    )*) => {$(
        $(#[$struct_doc])+
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name {
            $(
                $(#[$field_doc])*
                #[doc = concat!(
                    "Kafka's `", stringify!($field), "`",
                    $(" (`", stringify!($($options)+), "`)",)?
                    $(", by default `", stringify!($default), "`",)?
                    "."
                )]
                pub $field: $ty,
            )*
            /// Tagged fields other than those above.
            pub tags: $crate::Tags,
        }

        impl Default for $name {
            #[inline]
            fn default() -> Self {
                Self { $($field: structs!(@default $($default)?),)* tags: $crate::Tags::default() }
            }
        }

        impl $crate::codec::Codec for $name {
            fn write(&self, writer: &mut $crate::codec::Writer) -> Result<(), $crate::CodecError> {
                let default = Self::default();
                let mut tags = std::borrow::Cow::Borrowed(&self.tags);
                $(
                    structs!(@field $name $field $($($options)+)?)
                        .write(&self.$field, &default.$field, &mut tags, writer)?;
                )*
                tags.write(writer)
            }

            fn read(reader: &mut $crate::codec::Reader<'_>) -> Result<Self, $crate::CodecError> {
                let mut this = Self::default();
                $(let $field = structs!(@field $name $field $($($options)+)?);)*
                $($field.read(&mut this.$field, reader)?;)*
                this.tags = $crate::Tags::read(reader)?;
                $($field.claim(&mut this.$field, &mut this.tags, reader)?;)*
                Ok(this)
            }
        }

        #[cfg(any(test, feature = "fuzzing"))]
        impl $crate::fuzzing::Sample for $name {
            fn fill(&mut self, source: &mut $crate::fuzzing::Source) {
                $(source.fill(structs!(@field $name $field $($($options)+)?), &mut self.$field);)*
                self.tags.fill(source);
            }
        }
    )*};
}

pub(crate) use structs;
