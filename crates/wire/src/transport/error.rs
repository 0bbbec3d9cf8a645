use std::io;
use std::path::PathBuf;

/// Why a port was not opened.
#[derive(Debug, thiserror::Error)]
pub enum BindError {
    /// It has no TLS, is not on loopback, and [`Plaintext`](crate::Plaintext) forbids that.
    #[error("other machines could reach it, and it has no TLS")]
    Exposed,
    /// The system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Why a certificate, a key or an authority is of no use. It never quotes a file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot use {} for TLS: {cause}", path.display())]
#[non_exhaustive]
pub struct TlsError {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it, and the remedy.
    pub cause: String,
}

/// Why two ends did not get through a TLS handshake. "It" is the other end.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TlsFailure {
    /// This end spoke plaintext to a port with TLS.
    #[error("it expects TLS; turn that on at this end too")]
    Expected,
    /// The other end spoke something else.
    #[error("it does not speak TLS; turn that on at both ends, or at neither")]
    NotSpoken,
    /// The other end went away, which is also what a port without TLS does.
    #[error("it hung up during the TLS handshake; check that it has TLS on")]
    HungUp,
    /// This end refused the other's certificate.
    #[error("its certificate {0}")]
    TheirCertificate(CertificateFlaw),
    /// The other end refused this one's.
    #[error("it says that our certificate {0}")]
    OurCertificate(CertificateFlaw),
    /// Anything else, in the TLS library's words.
    #[error("the TLS handshake failed: {0}")]
    Other(String),
}

/// Why a certificate was refused. The message continues "The certificate …".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CertificateFlaw {
    /// None was shown.
    #[error("is missing; give the client a certificate and its key")]
    Missing,
    /// No trusted authority has signed it.
    #[error("is not signed by a trusted authority; give both ends the same authority's file")]
    Untrusted,
    /// It is outside its dates.
    #[error("has expired or is not valid yet; renew it, or check the clocks")]
    Expired,
    /// It does not name the host that was asked for.
    #[error("is not for the host {0}; use an address that it names, or add to its subjectAltName")]
    WrongHost(String),
    /// It is for clients only, or for servers only.
    #[error("is not for this use; a node's extendedKeyUsage needs serverAuth and clientAuth")]
    WrongPurpose,
    /// The other end refused it, and gave no reason.
    #[error("is not acceptable; check its authority, dates and hosts, or see the other end's log")]
    Unexplained,
    /// Anything else, in the TLS library's words.
    #[error("is not acceptable ({0}); it must be of X.509 version 3, and no authority's own")]
    Other(String),
}
