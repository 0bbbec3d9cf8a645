//! The `--store-*` flags: how the program and its store know each other.

use std::env::{self, VarError};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::BoolishValueParser;
use cluster::{Cluster, StoreSecurity};

use crate::exit::wrong_usage;
use crate::input::read_text;

/// No flag stands for it, as `ps` shows flags to everyone.
const PASSWORD_VARIABLE: &str = "REGENT_STORE_PASSWORD";
const HEADING: &str = "Store security";

#[derive(Debug, clap::Args)]
#[expect(clippy::struct_field_names, reason = "they are the names of the flags")]
pub(crate) struct StoreSecurityFlags {
    /// Speak TLS to the store, and trust the authorities in this PEM file
    #[arg(long, env = "REGENT_STORE_CA", value_name = "FILE", help_heading = HEADING)]
    store_ca: Option<PathBuf>,
    /// Show the store this PEM certificate chain
    #[arg(long, env = "REGENT_STORE_CERT", value_name = "FILE", help_heading = HEADING)]
    #[arg(requires_all = ["store_ca", "store_key"])]
    store_cert: Option<PathBuf>,
    /// The PEM key of --store-cert
    #[arg(long, env = "REGENT_STORE_KEY", value_name = "FILE", help_heading = HEADING)]
    #[arg(requires = "store_cert", hide_env_values = true)]
    store_key: Option<PathBuf>,
    /// Log in to the store as this user
    #[arg(long, env = "REGENT_STORE_USER", value_name = "NAME", help_heading = HEADING)]
    #[arg(hide_env_values = true)]
    store_user: Option<String>,
    #[arg(help = format!("The user's password. Without a file it is {PASSWORD_VARIABLE}"))]
    #[arg(long, env = "REGENT_STORE_PASSWORD_FILE", value_name = "FILE", help_heading = HEADING)]
    #[arg(requires = "store_user", hide_env_values = true)]
    store_password_file: Option<PathBuf>,
    /// Log in to ZooKeeper by its digest scheme, in place of SASL DIGEST-MD5
    #[arg(long, env = "REGENT_STORE_DIGEST", help_heading = HEADING)]
    #[arg(value_parser = BoolishValueParser::new())]
    store_digest: bool,
    /// Close new znodes on ZooKeeper to other users, as Kafka's zookeeper.set.acl does
    #[arg(long, env = "REGENT_STORE_SET_ACL", help_heading = HEADING)]
    #[arg(value_parser = BoolishValueParser::new())]
    store_set_acl: bool,
}

impl StoreSecurityFlags {
    /// The cluster at `url`. Once this has succeeded, the URL is known to hold no password.
    pub(crate) async fn connect(&self, url: &str) -> Result<Cluster> {
        Ok(Cluster::connect_with(url, self.read(url)?).await?)
    }

    /// A file may be a pipe, which can be read only once.
    pub(crate) fn read(&self, url: &str) -> Result<StoreSecurity> {
        let plain = StoreSecurity::default();
        let security = match (&self.store_ca, self.store_cert.as_ref().zip(self.store_key.as_ref()))
        {
            (None, _) => plain,
            (Some(ca), None) => plain.tls(read_text(ca)?),
            (Some(ca), Some((certificate, key))) => plain.mutual_tls(
                read_text(ca)?,
                read_text(certificate)?,
                read_secret("--store-key", key)?,
            ),
        };
        let security = match self.login(url)? {
            None => security,
            Some((user, password)) if self.store_digest => security.digest_login(user, password),
            Some((user, password)) => security.login(user, password),
        };
        Ok(if self.store_set_acl { security.set_acls() } else { security })
    }

    fn login(&self, url: &str) -> Result<Option<(&str, String)>> {
        let mistake = match (self.store_user.as_deref(), self.password()?) {
            // `etcdctl --user` takes NAME:PASSWORD, and habits last.
            (Some(user), _) if user.contains(':') => "--store-user takes a name alone",
            (Some(user), Some(password)) => return Ok(Some((user, password))),
            // PostgreSQL may know a role by its certificate or its host, and says so if it does not.
            (Some(user), None)
                if matches!(url.trim().split_once("://"), Some(("postgres" | "postgresql", _))) =>
            {
                return Ok(Some((user, String::new())));
            }
            (None, None) if !self.store_digest => return Ok(None),
            (Some(_), None) => "--store-user has no password",
            (None, _) => "the store's login has no user",
        };
        Err(wrong_usage(format_args!(
            "{mistake}; give --store-user NAME, with --store-password-file or {PASSWORD_VARIABLE}"
        )))
    }

    fn password(&self) -> Result<Option<String>> {
        let password = match (&self.store_password_file, env::var(PASSWORD_VARIABLE)) {
            (Some(file), _) => read_secret("--store-password-file", file)?
                .trim_end_matches(['\r', '\n'])
                .to_owned(),
            (None, Ok(password)) => password,
            (None, Err(VarError::NotPresent)) => return Ok(None),
            (None, Err(VarError::NotUnicode(_))) => {
                return Err(wrong_usage(format_args!("{PASSWORD_VARIABLE} is not UTF-8")));
            }
        };
        Ok(Some(password).filter(|password| !password.is_empty()))
    }
}

/// Names the file by its flag, in case the secret itself was given in place of a path.
fn read_secret(flag: &str, file: &Path) -> Result<String> {
    read_text(file).map_err(|error| {
        wrong_usage(error.to_string().replacen(&file.display().to_string(), flag, 1))
    })
}
