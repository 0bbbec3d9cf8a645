//! The flags that secure HTTP.

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use cluster::{Plaintext, Tls, Transport};

use super::gate::Gate;
use super::token::Token;
use crate::tls::{self, needs};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Security of HTTP")]
pub(crate) struct HttpFlags {
    /// Serve HTTPS with this certificate, as PEM
    #[arg(long = "http-tls-cert", env = "REGENT_HTTP_TLS_CERT", value_name = "FILE")]
    #[arg(hide_env_values = true)]
    certificate: Option<PathBuf>,
    /// Its private key, unless that is in the same file
    #[arg(long = "http-tls-key", env = "REGENT_HTTP_TLS_KEY", value_name = "FILE")]
    #[arg(hide_env_values = true)]
    key: Option<PathBuf>,
    /// Demand a certificate from one of the authorities in this PEM file, but for the probes
    #[arg(long = "http-tls-ca", env = "REGENT_HTTP_TLS_CA", value_name = "FILE")]
    authority: Option<PathBuf>,
    /// Demand the token in this file, but for the probes. REGENT_HTTP_TOKEN may hold it instead
    #[arg(long = "http-token-file", env = "REGENT_HTTP_TOKEN_FILE", value_name = "FILE")]
    #[expect(clippy::doc_markdown, reason = "this is the text of --help")]
    token_file: Option<PathBuf>,
    /// Serve HTTP beyond loopback without TLS
    #[arg(long, env = "REGENT_HTTP_ALLOW_PLAINTEXT", value_parser = BoolishValueParser::new())]
    http_allow_plaintext: bool,
}

/// How the HTTP port is protected.
#[derive(Debug)]
pub(crate) struct HttpSecurity {
    pub(super) transport: Transport,
    pub(super) plaintext: Plaintext,
    pub(super) gate: Gate,
}

impl HttpFlags {
    pub(crate) fn load(&self) -> Result<HttpSecurity> {
        let Self { certificate, key, authority, token_file, http_allow_plaintext } = self;
        needs("--http-tls-key", key.is_some(), "--http-tls-cert", certificate.is_some())?;
        needs("--http-tls-ca", authority.is_some(), "--http-tls-cert", certificate.is_some())?;
        let tls = certificate.as_ref().map(|own| {
            // Probes have no certificate, so it is for the gate to demand one.
            let tls = Tls::new().presenting(own, key.as_ref().unwrap_or(own)).admitting_anonymous();
            authority.iter().fold(tls, Tls::trusting)
        });
        let token = Token::find(token_file.as_deref())?;
        Ok(HttpSecurity {
            transport: tls::load(tls)?,
            plaintext: tls::plaintext(*http_allow_plaintext),
            gate: Gate { token, demands_certificate: authority.is_some() },
        })
    }
}
