//! Whom a certificate names. rustls checks certificates, but does not say.

use yasna::models::TaggedDerValue;
use yasna::{ASN1Result, BERReader};

/// After the version, the serial number, the algorithm, the issuer and the dates. rustls accepts
/// only version 3, in which none of those is left out.
const SUBJECT_FIELD: usize = 5;
const COMMON_NAME: [u64; 4] = [2, 5, 4, 3];

/// The subject's common name. With several, an authority may have vouched for only one.
pub(super) fn common_name(certificate: &[u8]) -> Option<String> {
    let signed = field(certificate, 0)?;
    let subject = field(&signed, SUBJECT_FIELD)?;
    let groups = yasna::parse_ber(&subject, |subject| {
        subject.collect_sequence_of(|group| group.collect_set_of(value_if_common_name))
    });
    let mut names = groups.ok()?.into_iter().flatten().flatten();
    let name = names.next().filter(|_| names.next().is_none())?;
    name.as_str().map(str::to_owned)
}

fn field(sequence: &[u8], index: usize) -> Option<Vec<u8>> {
    let fields = yasna::parse_der(sequence, |all| all.collect_sequence_of(whole));
    fields.ok()?.into_iter().nth(index)
}

fn whole(field: BERReader<'_, '_>) -> ASN1Result<Vec<u8>> {
    field.read_der()
}

fn value_if_common_name(attribute: BERReader<'_, '_>) -> ASN1Result<Option<TaggedDerValue>> {
    attribute.read_sequence(|parts| {
        let (kind, value) = (parts.next().read_oid()?, parts.next().read_tagged_der()?);
        Ok((*kind.components() == COMMON_NAME).then_some(value))
    })
}

#[cfg(test)]
mod tests {
    use yasna::DERWriter;
    use yasna::models::ObjectIdentifier;

    use super::*;

    const ORGANISATION: [u64; 4] = [2, 5, 4, 10];

    type Attributes<'a> = &'a [([u64; 4], &'a str)];

    fn write_name(writer: DERWriter<'_>, attributes: Attributes<'_>) {
        writer.write_sequence(|name| {
            for (kind, value) in attributes {
                name.next().write_set(|group| {
                    group.next().write_sequence(|parts| {
                        parts.next().write_oid(&ObjectIdentifier::from_slice(kind));
                        parts.next().write_utf8_string(value);
                    });
                });
            }
        });
    }

    fn name_of(subject: Attributes<'_>) -> Option<String> {
        common_name(&yasna::construct_der(|certificate| {
            certificate.write_sequence(|parts| {
                parts.next().write_sequence(|fields| {
                    for _ in 0..SUBJECT_FIELD {
                        write_name(fields.next(), &[(COMMON_NAME, "the issuer")]);
                    }
                    write_name(fields.next(), subject);
                });
            });
        }))
    }

    #[test]
    fn only_a_single_common_name_of_the_subject_counts() {
        assert_eq!(name_of(&[(ORGANISATION, "x"), (COMMON_NAME, "é")]).as_deref(), Some("é"));
        assert_eq!(name_of(&[(ORGANISATION, "CN=node")]), None);
        assert_eq!(name_of(&[(COMMON_NAME, "node"), (COMMON_NAME, "guest")]), None);
        assert_eq!(common_name(b"no certificate"), None);
    }
}
