//! The flags that secure Kafka's protocol.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use cluster::{Access, Plaintext, Tls, Transport};

use crate::exit::wrong_usage;

#[derive(Debug, clap::Args)]
#[expect(clippy::struct_field_names, reason = "they are the flags' names")]
pub(crate) struct Certificates {
    /// Speak TLS, and trust the authorities in this PEM file
    #[arg(long, global = true, env = "REGENT_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// The certificate to show, as PEM
    #[arg(long, global = true, env = "REGENT_TLS_CERT", value_name = "FILE")]
    #[arg(hide_env_values = true)]
    tls_cert: Option<PathBuf>,
    /// Its private key, unless that is in the same file
    #[arg(long, global = true, env = "REGENT_TLS_KEY", value_name = "FILE")]
    #[arg(hide_env_values = true)]
    tls_key: Option<PathBuf>,
}

impl Certificates {
    pub(crate) fn load(&self) -> Result<Transport> {
        load(self.tls()?)
    }

    fn tls(&self) -> Result<Option<Tls>> {
        let Self { tls_ca, tls_cert, tls_key } = self;
        needs("--tls-key", tls_key.is_some(), "--tls-cert", tls_cert.is_some())?;
        needs("--tls-cert", tls_cert.is_some(), "--tls-ca", tls_ca.is_some())?;
        Ok(tls_ca.as_ref().map(|authority| {
            let tls = Tls::new().trusting(authority);
            tls_cert
                .iter()
                .fold(tls, |tls, own| tls.presenting(own, tls_key.as_ref().unwrap_or(own)))
        }))
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Security")]
pub(crate) struct SecurityFlags {
    #[command(flatten)]
    certificates: Certificates,
    /// The common names (CN) in other nodes' certificates, where they differ from this one's
    #[arg(long, env = "REGENT_TLS_NODE", value_name = "NAME[,…]", value_delimiter = ',')]
    tls_node: Vec<CommonName>,
    /// The common names of those who may change the cluster
    #[arg(long, env = "REGENT_TLS_ADMIN", value_name = "NAME[,…]", value_delimiter = ',')]
    tls_admin: Vec<CommonName>,
    /// Let clients without a certificate read and write records
    #[arg(long, env = "REGENT_TLS_ALLOW_ANONYMOUS", value_parser = BoolishValueParser::new())]
    tls_allow_anonymous: bool,
    /// Listen beyond loopback without TLS. Whoever reaches the port may then do anything
    #[arg(long, env = "REGENT_ALLOW_PLAINTEXT", value_parser = BoolishValueParser::new())]
    allow_plaintext: bool,
}

/// How a port for Kafka's protocol is protected.
#[derive(Clone, Debug)]
pub(crate) struct Security {
    pub(crate) transport: Transport,
    pub(crate) access: Access,
    pub(crate) plaintext: Plaintext,
}

impl SecurityFlags {
    pub(crate) fn load(&self) -> Result<Security> {
        let tls = self.certificates.tls()?;
        for (flag, is_given) in [
            ("--tls-ca", tls.is_some()),
            ("--tls-node", !self.tls_node.is_empty()),
            ("--tls-admin", !self.tls_admin.is_empty()),
            ("--tls-allow-anonymous", self.tls_allow_anonymous),
        ] {
            needs(flag, is_given, "--tls-cert", self.certificates.tls_cert.is_some())?;
        }
        let tls = if self.tls_allow_anonymous { tls.map(Tls::admitting_anonymous) } else { tls };
        let access = self.tls_node.iter().fold(Access::new(), |access, it| access.node(&it.0));
        let access = self.tls_admin.iter().fold(access, |access, it| access.admin(&it.0));
        Ok(Security { transport: load(tls)?, access, plaintext: plaintext(self.allow_plaintext) })
    }
}

#[derive(Clone, Debug)]
struct CommonName(String);

impl FromStr for CommonName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Kafka's `super.users` has whole subjects, which would quietly match nobody.
        if text.trim().is_empty() || text.contains('=') {
            return Err("write a common name alone, such as alice for CN=alice,O=Example");
        }
        Ok(Self(text.trim().to_owned()))
    }
}

/// Plaintext, if there is no `tls`.
pub(crate) fn load(tls: Option<Tls>) -> Result<Transport> {
    Ok(tls.map(Tls::load).transpose().map_err(wrong_usage)?.unwrap_or_default())
}

pub(crate) fn plaintext(is_allowed: bool) -> Plaintext {
    if is_allowed { Plaintext::Anywhere } else { Plaintext::LoopbackOnly }
}

/// A flag that had no effect would leave its user thinking that they are protected.
pub(crate) fn needs(flag: &str, is_given: bool, other: &str, has_other: bool) -> Result<()> {
    ensure!(has_other || !is_given, wrong_usage(format_args!("{flag} needs {other}; give both")));
    Ok(())
}
