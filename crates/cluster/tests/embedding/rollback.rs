//! A rollback that the store itself reports.

use cluster::{Records, Roles};
use coord_api::{Op, Revision, Session, Store, ZPath, Znode};
use znodes::Key;

use crate::line::Line;
use crate::support::{Lab, PATIENCE, join, settings};

async fn read(session: &dyn Session, path: ZPath) -> Znode {
    session.read(&[coord_api::Select::Node(path)]).await.unwrap().remove(0)
}

/// A revision that is later than all before the call.
async fn new_revision(session: &dyn Session) -> Revision {
    let op = Op::create_sequential(ZPath::new("/now").unwrap(), "");
    read(session, session.commit(&[op]).await.unwrap().sequential.remove(0)).await.stat.created
}

#[tokio::test]
async fn each_rollback_is_marked_once_however_many_nodes_report_it() {
    for records in [Records::Intact, Records::None] {
        let lab = Lab::new().await;
        let session = &*lab.store.connect(PATIENCE).await.unwrap();
        let (mut nodes, mut marks) = (Vec::new(), Vec::new());
        for ids in [[1, 2], [3, 4]] {
            let mut line = Line::to(&lab.store);
            line.last_rollback = Some(new_revision(session).await);
            for id in ids {
                let node = line.cluster().node(id).roles(Roles::Broker).records(records);
                nodes.push(join(node.settings(settings(&[]))).await);
                marks.push(read(session, Key::Restored.path()).await.stat.version.0);
            }
        }
        assert_eq!(marks, [0, 0, 1, 1], "{records:?}");
    }
}
