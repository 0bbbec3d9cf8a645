//! The data plane of a node without a log: it answers every change at once.

use std::collections::HashMap;

use cluster::{Change, Error, Node};

/// Answers the node's changes until it stops. An error says why, if nobody asked it to.
pub(crate) async fn serve(mut node: Node) -> Result<(), Error> {
    // To drop a leadership that still stands would take its replica offline.
    let mut leaderships = HashMap::new();
    while let Some(change) = node.next().await {
        leaderships.remove(change.replica());
        match change {
            Change::Lead(offer) => {
                leaderships.insert(offer.replica().clone(), offer.ready(0));
            }
            Change::Follow(_) | Change::Pause(_) => {}
            Change::ReportLog(question) => question.answer(None, 0),
            Change::Remove(removal) => removal.done(),
        }
    }
    node.handle().stopped().await
}
