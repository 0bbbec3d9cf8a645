//! `regent store`

mod backup;
mod znode;

use anyhow::Result;

use self::backup::BackupFile;
use self::znode::ZnodeCommand;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Store {
    #[command(flatten)]
    Znode(ZnodeCommand),
    /// Save all that must outlive the store to a file. The cluster may be running
    Backup(BackupFile),
    /// Write a backup to an empty tree, on any kind of store. Run it again if it is interrupted
    Restore(BackupFile),
}

impl Store {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::Znode(command) => command.run().await,
            Self::Backup(file) => file.back_up().await,
            Self::Restore(file) => file.restore().await,
        }
    }
}
