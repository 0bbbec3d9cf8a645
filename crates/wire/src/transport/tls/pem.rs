//! Reading PEM files. The parser's own errors quote lines, which may be a key's, so none is shown.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::path::{Path, PathBuf};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::Tls;
use crate::TlsError;

/// Several times the size of a system's whole list of authorities.
const MAX_BYTES: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What the files of a [`Tls`] held at one moment.
#[derive(Hash)]
pub(super) struct Files {
    pub(super) authority: Option<Pem>,
    pub(super) certificate_and_key: Option<(Pem, Pem)>,
}

#[derive(Hash)]
pub(super) struct Pem {
    pub(super) path: PathBuf,
    text: Vec<u8>,
}

impl Files {
    pub(super) fn read(tls: &Tls) -> Result<Self, TlsError> {
        let both = |(one, other): &(PathBuf, PathBuf)| Ok((Pem::read(one)?, Pem::read(other)?));
        Ok(Self {
            authority: tls.authority.as_deref().map(Pem::read).transpose()?,
            certificate_and_key: tls.certificate_and_key.as_ref().map(both).transpose()?,
        })
    }

    /// Tells a change by content, as a renewal may keep a file's time and size.
    pub(super) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish()
    }
}

impl Pem {
    fn read(path: &Path) -> Result<Self, TlsError> {
        if path.to_string_lossy().contains("-----BEGIN") {
            let cause = "it is PEM text; save that in a file, and give the file's path".to_owned();
            return Err(TlsError { path: "what was given".into(), cause });
        }
        let mut pem = Self { path: path.to_owned(), text: Vec::new() };
        let most = MAX_BYTES as u64 + 1;
        match File::open(path).and_then(|file| file.take(most).read_to_end(&mut pem.text)) {
            Ok(..=MAX_BYTES) => Ok(pem),
            Ok(_) => Err(pem.error("it is over 1 MiB; check the path")),
            Err(cause) => Err(pem.error(format!("{cause}; check the path and its permissions"))),
        }
    }

    pub(super) fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        match CertificateDer::pem_slice_iter(self.text()).collect::<Result<Vec<_>, _>>() {
            Ok(all) if !all.is_empty() => Ok(all),
            Ok(_) => Err(self.error("it has no certificate in PEM form; check the path")),
            Err(_) => Err(self.error("its PEM is damaged; copy it again, with its line breaks")),
        }
    }

    pub(super) fn key(&self) -> Result<PrivateKeyDer<'static>, TlsError> {
        PrivateKeyDer::from_pem_slice(self.text()).map_err(|_| {
            self.error(if String::from_utf8_lossy(&self.text).contains("ENCRYPTED") {
                "the key is encrypted; decrypt it with `openssl pkey`"
            } else {
                "it has no private key in PEM form; check the path, and its line breaks"
            })
        })
    }

    pub(super) fn error(&self, cause: impl Into<String>) -> TlsError {
        TlsError { path: self.path.clone(), cause: cause.into() }
    }

    fn text(&self) -> &[u8] {
        self.text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.text)
    }
}
