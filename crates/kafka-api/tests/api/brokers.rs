use controller_proto::{Request, RequestError, Response, TopicRef};
use kafka_api::{CallError, ErrorCode, IsrAccepted, alter_isr, controlled_shutdown};
use replica_fsm::{
    BrokerEpoch, BrokerId, IsrProposal, IsrRefusal, Member, PartitionIndex, TopicId,
};
use wire::messages::*;

use crate::support::{at, cluster, ids, name, partition};

const SENDER: Member = Member { id: BrokerId(2), epoch: BrokerEpoch(102) };

fn proposal(epoch: i32) -> IsrProposal {
    IsrProposal {
        leader_epoch: epoch.into(),
        partition_epoch: 9.into(),
        isr: vec![(BrokerId(2), Some(BrokerEpoch(102))), (BrokerId(3), None)],
        recovering: true,
    }
}

#[tokio::test]
async fn proposals_get_their_results_in_the_order_given() {
    let [controller, other] = cluster().await;
    controller.decides(|request| match request {
        Request::AlterIsr { sender: SENDER, proposal: asked, .. } => {
            let epoch = asked.leader_epoch.0;
            assert_eq!(*asked, proposal(epoch));
            let stored = Response::Isr(partition("t", 0, 2, epoch).into());
            Some(if epoch == 0 { Err(IsrRefusal::Fenced.into()) } else { Ok(stored) })
        }
        other => panic!("unexpected {other:?}"),
    });
    let proposals = [(9, 5), (3, 0), (9, 6)]
        .map(|(id, epoch)| (TopicId([id; 16]), PartitionIndex(0), proposal(epoch)));
    let accepted = |epoch: i32| {
        Ok(IsrAccepted {
            leader_epoch: epoch.into(),
            partition_epoch: epoch.into(),
            isr: ids(&[1, 2, 3]),
            recovering: false,
        })
    };

    let results = alter_isr(&mut controller.connect().await, SENDER, &proposals).await.unwrap();
    assert_eq!(results, [accepted(5), Err(ErrorCode::FENCED_LEADER_EPOCH), accepted(6)]);
    let results = alter_isr(&mut other.connect().await, SENDER, &proposals).await.unwrap();
    assert_eq!(results, vec![Err(ErrorCode::NOT_CONTROLLER); 3]);
}

#[tokio::test]
async fn an_old_leader_names_its_topic_and_gets_the_codes_that_it_knows() {
    let [node] = cluster().await;
    let topics = vec![AlterPartitionRequestTopic {
        topic_name: "t".into(),
        partitions: vec![AlterPartitionRequestPartition { new_isr: vec![3], ..Default::default() }],
        ..Default::default()
    }];
    let request = AlterPartitionRequest { topics, ..Default::default() };

    node.always(Err(IsrRefusal::Ineligible(BrokerId(3)).into()));
    let result = &node.ask(&request, 1).await.topics[0].partitions[0];
    assert_eq!(result.error_code, ErrorCode::OPERATION_NOT_ATTEMPTED);
    let [Request::AlterIsr { topic, proposal, .. }] = &node.take_requests()[..] else { panic!() };
    assert_eq!((topic, &*proposal.isr), (&TopicRef::Name(name("t")), &[(BrokerId(3), None)][..]));

    node.always(Err(RequestError::UnknownBroker(BrokerId(0))));
    assert_eq!(node.ask(&request, 1).await.error_code, ErrorCode::STALE_BROKER_EPOCH);
}

#[tokio::test]
async fn a_controlled_shutdown_lists_what_is_still_led() {
    let [controller, other] = cluster().await;
    let Member { id: broker, epoch } = SENDER;
    controller.always(Ok(Response::StillLeading(vec![at("t", 4)])));
    let led = controlled_shutdown(&mut controller.connect().await, None, SENDER).await;
    assert_eq!(led.unwrap(), [at("t", 4)]);

    controller.ask(&ControlledShutdownRequest { broker_id: 2, ..Default::default() }, 0).await;
    let expected = [Some(epoch), None].map(|epoch| Request::ControlledShutdown { broker, epoch });
    assert_eq!(controller.take_requests(), expected);

    let refused = controlled_shutdown(&mut other.connect().await, None, SENDER).await;
    assert!(matches!(refused, Err(CallError::Refused(ErrorCode::STALE_CONTROLLER_EPOCH))));
}

#[tokio::test]
async fn a_controlled_shutdown_of_another_clusters_broker_reaches_no_controller() {
    let [controller, _] = cluster().await;
    let foreign = znodes::ClusterId::new("another");
    let refused =
        controlled_shutdown(&mut controller.connect().await, Some(&foreign), SENDER).await;
    assert!(matches!(refused, Err(CallError::Refused(ErrorCode::INCONSISTENT_CLUSTER_ID))));
    assert_eq!(controller.take_requests(), []);
}
