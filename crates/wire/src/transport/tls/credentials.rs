//! From the files' contents to what rustls needs for each direction.

use std::sync::Arc;

use rustls::client::danger::ServerCertVerifier;
use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{ServerName, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, Error, RootCertStore, ServerConfig};

use super::failure::flaw;
use super::pem::{Files, Pem};
use super::subject::common_name;
use crate::{CertificateFlaw, TlsError};

/// No session is ever resumed, as that would skip the check of a certificate's dates.
pub(super) struct Credentials {
    pub(super) client: Arc<ClientConfig>,
    pub(super) server: Option<Arc<ServerConfig>>,
    own: Option<Arc<CertifiedKey>>,
    trust: Option<Trust>,
}

struct Trust {
    servers: Arc<WebPkiServerVerifier>,
    clients: Arc<dyn ClientCertVerifier>,
}

impl Credentials {
    pub(super) fn new(files: &Files, admits_anonymous: bool) -> Result<Self, TlsError> {
        // Named outright, as a service may link a second provider and install neither.
        let provider = Arc::new(aws_lc_rs::default_provider());
        let trust = |authority| Trust::new(authority, admits_anonymous, &provider);
        let trust = files.authority.as_ref().map(trust).transpose()?;
        let own = files.certificate_and_key.as_ref().map(|both| certified_key(both, &provider));
        let own = own.transpose()?;
        let resolver = own.clone().map(|own| Arc::new(SingleCertAndKey::from(own)));
        Ok(Self {
            client: client(&provider, trust.as_ref(), resolver.clone()),
            server: resolver.map(|own| server(&provider, trust.as_ref(), own)),
            own,
            trust,
        })
    }

    /// Puts the own certificate through the checks that peers will make.
    pub(super) fn own_name(&self, host: &str) -> Result<String, String> {
        let chain = self.own.as_ref().and_then(|own| own.cert.split_first());
        let (Some((own, rest)), Some(Trust { servers, clients })) = (chain, &self.trust) else {
            return Err("a node needs an authority, a certificate and a key; give all".to_owned());
        };
        let (refused, now) = (|flaw| format!("the certificate {flaw}"), UnixTime::now());
        let host = server_name(host).map_err(refused)?;
        let as_server = servers.verify_server_cert(own, rest, &host, &[], now);
        let as_both = as_server.and_then(|_| clients.verify_client_cert(own, rest, now));
        as_both.map_err(|cause| refused(flaw(&cause)))?;
        common_name(own).ok_or_else(|| "its subject needs exactly one common name (CN)".to_owned())
    }
}

impl Trust {
    fn new(
        authority: &Pem,
        admits_anonymous: bool,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Self, TlsError> {
        let unfit = |cause: &dyn std::fmt::Display| {
            authority.error(format!("it is no authority's certificate ({cause}); check the path"))
        };
        let mut roots = RootCertStore::empty();
        for certificate in authority.certificates()? {
            roots.add(certificate).map_err(|cause| unfit(&cause))?;
        }
        let roots = Arc::new(roots);
        let servers = WebPkiServerVerifier::builder_with_provider(roots.clone(), provider.clone());
        let clients = WebPkiClientVerifier::builder_with_provider(roots, provider.clone());
        let clients = if admits_anonymous { clients.allow_unauthenticated() } else { clients };
        Ok(Self {
            servers: servers.build().map_err(|cause| unfit(&cause))?,
            clients: clients.build().map_err(|cause| unfit(&cause))?,
        })
    }
}

fn certified_key(
    (certificate, key): &(Pem, Pem),
    provider: &CryptoProvider,
) -> Result<Arc<CertifiedKey>, TlsError> {
    let both = CertifiedKey::from_der(certificate.certificates()?, key.key()?, provider);
    both.map(Arc::new).map_err(|cause| match cause {
        Error::InconsistentKeys(_) => key.error(format!(
            "it is not the key of the first certificate in {}; give the pair that belong together",
            certificate.path.display()
        )),
        Error::InvalidCertificate(_) => {
            certificate.error(format!("the certificate {}", flaw(&cause)))
        }
        _ => key.error("the key is of no known kind; use ECDSA, Ed25519, or RSA of 2048 bits up"),
    })
}

fn client(
    provider: &Arc<CryptoProvider>,
    trust: Option<&Trust>,
    own: Option<Arc<SingleCertAndKey>>,
) -> Arc<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(Arc::clone(provider))
        .with_safe_default_protocol_versions()
        .expect("the default provider has the default versions");
    let builder = match trust {
        Some(trust) => builder.with_webpki_verifier(Arc::clone(&trust.servers)),
        None => builder.with_root_certificates(RootCertStore::empty()),
    };
    let mut config = match own {
        Some(own) => builder.with_client_cert_resolver(own),
        None => builder.with_no_client_auth(),
    };
    config.resumption = Resumption::disabled();
    Arc::new(config)
}

fn server(
    provider: &Arc<CryptoProvider>,
    trust: Option<&Trust>,
    own: Arc<SingleCertAndKey>,
) -> Arc<ServerConfig> {
    let clients = trust.map_or_else(WebPkiClientVerifier::no_client_auth, |it| it.clients.clone());
    let mut config = ServerConfig::builder_with_provider(Arc::clone(provider))
        .with_safe_default_protocol_versions()
        .expect("the default provider has the default versions")
        .with_client_cert_verifier(clients)
        .with_cert_resolver(own);
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Arc::new(config)
}

/// A certificate cannot name the zone of an IPv6 address.
pub(super) fn server_name(host: &str) -> Result<ServerName<'static>, CertificateFlaw> {
    let name = host.split_once('%').map_or(host, |(address, _zone)| address);
    ServerName::try_from(name.to_owned()).map_err(|_| CertificateFlaw::WrongHost(host.to_owned()))
}
