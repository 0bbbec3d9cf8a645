//! Looking at one broker, through its port or at its folder.

use std::fs;
use std::path::PathBuf;

use cluster::PartitionInfo;
use cluster::wire::{Connection, Request};
use test_servers::PATIENCE;

use crate::rig::Rig;

impl Rig {
    pub(crate) fn replica_folders(&self, id: i32) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.folder(id)).unwrap().map(|entry| entry.unwrap().path());
        entries.filter(|path| path.is_dir()).collect()
    }

    pub(crate) async fn until_isr(&self, size: usize) -> PartitionInfo {
        self.until(|it| it.leader.is_some() && it.isr.len() == size).await
    }

    pub(crate) async fn connect(&self, id: i32) -> Connection {
        Connection::open(&self.broker(id).endpoint().to_string(), "test", PATIENCE).await.unwrap()
    }

    pub(crate) async fn call<R: Request>(&self, id: i32, request: &R) -> R::Response {
        let mut connection = self.connect(id).await;
        let version = connection.best_version::<R>().await.unwrap();
        connection.call(request, version).await.unwrap()
    }
}
