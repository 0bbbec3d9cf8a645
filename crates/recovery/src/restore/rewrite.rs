//! What must differ from the backup, as the nodes may have moved on and the store's numbers restart.

use std::collections::BTreeMap;

use bytes::Bytes;
use coord_api::ZPath;
use replica_fsm::{Assignment, BrokerEpoch, ControllerEpoch, LeaderAndIsr, Member, TopicName};
use znodes::{
    Key, RESTORED_MARK, StateZnode, TopicZnode, parse_controller_epoch, parse_last_node_id,
};

use crate::topics::parse_state;

/// The controller epoch, and every other znode.
pub(super) fn for_new_store(
    backup: &BTreeMap<ZPath, Bytes>,
    leap: u32,
) -> (ControllerEpoch, BTreeMap<ZPath, Bytes>) {
    let (mut znodes, mut states) = (BTreeMap::new(), Vec::new());
    let mut topics = BTreeMap::<TopicName, TopicZnode>::new();
    let mut controller_epoch = ControllerEpoch(0);
    for (path, data) in backup {
        let mut data = data.clone();
        match Key::parse(path) {
            Some(Key::ControllerEpoch) => {
                let stored = parse_controller_epoch(&data).unwrap_or_default();
                controller_epoch = controller_epoch.max(stored);
                continue;
            }
            Some(Key::State(partition)) => {
                states.extend(parse_state(&data).map(|state| (partition, state)));
                continue;
            }
            Some(Key::Topic(name)) => topics.extend(TopicZnode::parse(&data).map(|it| (name, it))),
            Some(Key::LostRecords(_)) => data = RESTORED_MARK.into(),
            // Nodes that were given ids since may still be running.
            Some(Key::LastNodeId) if let Some(last) = parse_last_node_id(&data) => {
                data = last.0.saturating_add_unsigned(leap).to_string().into();
            }
            _ => {}
        }
        znodes.insert(path.clone(), data);
    }

    // The backup may have read a state after an election, and the epoch before it.
    let writers = states.iter().map(|(_, state)| state.controller_epoch);
    let controller_epoch = writers.fold(controller_epoch, Ord::max).leap(leap);
    for (partition, mut znode) in states {
        let mut assignment = None;
        if let Some(topic) = topics.get_mut(&partition.topic) {
            // An id that was edited out of the topic's znode is still in its states.
            topic.id = topic.id.or(znode.topic_id);
            znode.topic_id = topic.id;
            topic.restored_epoch = topic.restored_epoch.max(Some(znode.state.leader_epoch));
            let position = usize::try_from(partition.partition.0).ok();
            assignment = position.and_then(|position| topic.partitions.get(position));
        }
        znode.state = leaderless(&znode, assignment, leap);
        (znode.controller_epoch, znode.epoch_offset) = (controller_epoch, 0);
        znodes.insert(Key::State(partition).path(), znode.encode().into());
    }
    for (name, mut topic) in topics {
        // Such a broker may have been given the partition again, and hold the only copy.
        topic.retiring.clear();
        topic.deleting = false;
        let highest = topic.restored_epoch.unwrap_or_default();
        topic.restored_epoch = Some(highest.leap(leap));
        znodes.insert(Key::Topic(name).path(), topic.encode().into());
    }
    (controller_epoch, znodes)
}

/// No registration of the old store is left in it. The ISR stays only for Kafka's own controller.
fn leaderless(old: &StateZnode, assignment: Option<&Assignment>, leap: u32) -> LeaderAndIsr {
    let mut isr = old.state.isr_ids();
    if let Some(assignment) = assignment {
        isr.retain(|id| assignment.contains(*id));
        if isr.is_empty() {
            isr.extend_from_slice(assignment.replicas());
        }
    }
    let mut state = old.state.clone();
    state.isr = isr.into_iter().map(|id| Member { id, epoch: BrokerEpoch(0) }).collect();
    // Those replicas may have followed since, and all are asked anyway.
    state.set_unheard(Vec::new());
    state.into_restored(leap)
}
