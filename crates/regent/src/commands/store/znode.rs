//! `regent store ls`, `get` and `rm`

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use coord_api::{Op, PathError, Select, Session, ZPath, Znode};
use derive_more::Display;
use serde::Serialize;

use crate::exit::wrong_usage;
use crate::output::Safe;
use crate::store_access::StoreAccess;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum ZnodeCommand {
    /// List the names directly below a path
    Ls(Target),
    /// Print a znode's data
    Get(Target),
    /// Remove a znode. Removing /controller starts a new election
    Rm {
        #[command(flatten)]
        target: Target,
        /// Remove everything below it too
        #[arg(long, short)]
        recursive: bool,
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct Target {
    /// The znode, such as /controller or /brokers/ids
    #[arg(value_parser = parse_path)]
    path: ZPath,
    #[command(flatten)]
    access: StoreAccess,
}

/// Forgives the slash that people put after a folder.
fn parse_path(text: &str) -> Result<ZPath, PathError> {
    ZPath::new(text.strip_suffix('/').filter(|rest| rest.len() > 1).unwrap_or(text))
}

impl ZnodeCommand {
    pub(super) async fn run(self) -> Result<()> {
        let (Self::Ls(target) | Self::Get(target) | Self::Rm { target, .. }) = &self;
        if matches!(self, Self::Rm { .. }) && target.path.is_root() {
            return Err(wrong_usage("/ cannot be removed; name a path below it"));
        }
        let act = async |session: &dyn Session| self.act(session, target).await;
        match self {
            Self::Ls(_) | Self::Get(_) => target.access.reading(act).await,
            Self::Rm { .. } => target.access.writing(act).await,
        }
    }

    async fn act(&self, session: &dyn Session, Target { path, access }: &Target) -> Result<()> {
        let format = access.format;
        let znode = session.read(&[Select::Node(path.clone())]).await?.pop();
        // Parents are implied, so a path may have children and yet hold no znode.
        let children = session.children(path).await?;
        if let (None, true, Some(parent)) = (&znode, children.is_empty(), path.parent()) {
            bail!("there is nothing at {path}; `regent store ls {parent}` shows what is there");
        }
        match *self {
            Self::Ls(_) => format.print(&Listing { path: path.as_str(), children }),
            Self::Get(_) => {
                let znode = znode.with_context(|| {
                    format!("{path} holds no data; `regent store ls {path}` shows what is below it")
                })?;
                format.print(&Content::of(&znode))
            }
            Self::Rm { recursive, .. } => {
                ensure!(
                    recursive || children.is_empty(),
                    "{path} has children; add --recursive to remove them too"
                );
                let removal = if recursive {
                    Op::DeleteTree { path: path.clone() }
                } else {
                    Op::Delete { path: path.clone(), version: None }
                };
                session
                    .commit(&[removal])
                    .await
                    .with_context(|| format!("cannot remove {path}"))?;
                format.print(&Removed { removed: path.as_str() })
            }
        }
    }
}

#[derive(Debug, Serialize)]
struct Listing<'a> {
    path: &'a str,
    children: Vec<String>,
}

impl fmt::Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.children.iter().try_for_each(|name| writeln!(f, "{}", Safe(name)))
    }
}

#[derive(Debug, Serialize)]
struct Content<'a> {
    path: &'a str,
    version: i32,
    ephemeral: bool,
    /// The data, if it is UTF-8.
    data: Option<&'a str>,
    /// The data, if it is not.
    data_base64: Option<String>,
    #[serde(skip)]
    bytes: &'a [u8],
}

impl<'a> Content<'a> {
    fn of(Znode { path, data: bytes, stat }: &'a Znode) -> Self {
        let data = str::from_utf8(bytes).ok();
        Self {
            path: path.as_str(),
            version: stat.version.0,
            ephemeral: stat.owner.is_some(),
            data,
            data_base64: data.is_none().then(|| BASE64_STANDARD.encode(bytes)),
            bytes,
        }
    }
}

impl fmt::Display for Content<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.data {
            Some(text) => text.lines().try_for_each(|line| writeln!(f, "{}", Safe(line))),
            None => writeln!(f, "{}", self.bytes.escape_ascii()),
        }
    }
}

#[derive(Debug, Display, Serialize)]
#[display("Removed {}.\n", Safe(removed))]
struct Removed<'a> {
    removed: &'a str,
}
