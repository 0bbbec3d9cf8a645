//! What rustls's errors mean to an operator.

use std::io;

use rustls::{AlertDescription as Alert, CertificateError, Error, InvalidMessage};

use crate::{CertificateFlaw, TlsFailure};

pub(in crate::transport) fn failure(cause: &io::Error) -> TlsFailure {
    let Some(error) = cause.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) else {
        return TlsFailure::HungUp;
    };
    match error {
        Error::InvalidMessage(
            InvalidMessage::InvalidContentType | InvalidMessage::UnknownProtocolVersion,
        ) => TlsFailure::NotSpoken,
        Error::InvalidCertificate(_) | Error::NoCertificatesPresented => {
            TlsFailure::TheirCertificate(flaw(error))
        }
        Error::AlertReceived(alert) => TlsFailure::OurCertificate(match alert {
            Alert::CertificateRequired => CertificateFlaw::Missing,
            Alert::UnknownCA | Alert::DecryptError => CertificateFlaw::Untrusted,
            Alert::CertificateExpired => CertificateFlaw::Expired,
            Alert::UnsupportedCertificate => CertificateFlaw::WrongPurpose,
            // These are all that some peers say, whatever they found.
            Alert::BadCertificate | Alert::CertificateUnknown => CertificateFlaw::Unexplained,
            _ => return TlsFailure::Other(error.to_string()),
        }),
        _ => TlsFailure::Other(error.to_string()),
    }
}

pub(super) fn flaw(error: &Error) -> CertificateFlaw {
    use CertificateError as E;
    match error {
        Error::NoCertificatesPresented => CertificateFlaw::Missing,
        // The second is what comes of two authorities with one name.
        Error::InvalidCertificate(E::UnknownIssuer | E::BadSignature) => CertificateFlaw::Untrusted,
        Error::InvalidCertificate(
            E::Expired | E::ExpiredContext { .. } | E::NotValidYet | E::NotValidYetContext { .. },
        ) => CertificateFlaw::Expired,
        Error::InvalidCertificate(E::NotValidForNameContext { expected, .. }) => {
            CertificateFlaw::WrongHost(expected.to_str().into_owned())
        }
        Error::InvalidCertificate(E::InvalidPurposeContext { .. }) => CertificateFlaw::WrongPurpose,
        Error::InvalidCertificate(other) => CertificateFlaw::Other(other.to_string()),
        other => CertificateFlaw::Other(other.to_string()),
    }
}
