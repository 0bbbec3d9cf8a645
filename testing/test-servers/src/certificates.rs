//! Certificates that a test makes for itself.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    date_time_ymd,
};
use tempfile::TempDir;

const LOOPBACK: [&str; 2] = ["localhost", "127.0.0.1"];

/// A certificate authority. Its files, and those of all that it issued, go when it is dropped.
#[derive(Debug)]
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    folder: TempDir,
    certificate: PathBuf,
    issued: AtomicUsize,
}

/// The PEM files of one holder, good for a server and for a client.
#[derive(Clone, Debug)]
pub struct Certificate {
    /// The certificate.
    pub certificate: PathBuf,
    /// Its private key, as PKCS #8.
    pub key: PathBuf,
    /// The key and then the certificate, as Kafka and ZooKeeper take them.
    pub keystore: PathBuf,
}

impl Authority {
    /// A new one, which no other trusts.
    pub fn new() -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "test authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let (key, folder) = (KeyPair::generate()?, TempDir::new()?);
        let certificate = folder.path().join("authority.pem");
        fs::write(&certificate, params.self_signed(&key)?.pem())?;
        Ok(Self { issuer: Issuer::new(params, key), folder, certificate, issued: 0.into() })
    }

    /// The PEM file for those who are to trust it.
    pub fn certificate(&self) -> &Path {
        &self.certificate
    }

    /// A certificate with this common name, for `localhost` and `127.0.0.1`.
    pub fn issue(&self, name: &str) -> Result<Certificate> {
        self.issue_for(name, &LOOPBACK)
    }

    /// A certificate with this common name, for these hosts only.
    pub fn issue_for(&self, name: &str, hosts: &[&str]) -> Result<Certificate> {
        self.sign(&holder(name, hosts)?)
    }

    /// As [`issue`](Self::issue), but it ran out long ago.
    pub fn issue_expired(&self, name: &str) -> Result<Certificate> {
        let mut params = holder(name, &LOOPBACK)?;
        params.not_after = date_time_ymd(2001, 1, 1);
        self.sign(&params)
    }

    fn sign(&self, params: &CertificateParams) -> Result<Certificate> {
        let key = KeyPair::generate()?;
        let (certificate, key) = (params.signed_by(&key, &self.issuer)?.pem(), key.serialize_pem());
        let number = self.issued.fetch_add(1, Ordering::Relaxed);
        let save = |kind: &str, text: &str| {
            let path = self.folder.path().join(format!("{number}-{kind}.pem"));
            fs::write(&path, text).map(|()| path)
        };
        Ok(Certificate {
            certificate: save("certificate", &certificate)?,
            key: save("key", &key)?,
            keystore: save("keystore", &format!("{key}{certificate}"))?,
        })
    }
}

fn holder(name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.use_authority_key_identifier_extension = true;
    Ok(params)
}
