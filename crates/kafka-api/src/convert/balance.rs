//! Requests about plans, and their answers.

use std::num::{NonZeroU16, NonZeroU64};

use controller_proto::{BalanceRequest, Balancing, NewPlan, PlanProgress, UnderWay};
use replica_fsm::{Assignment, BrokerId, PlanId, PlanStage, PlannedMove, TopicId, TopicName};
use wire::messages::{self, BalanceResponse, DescribedPlan, PlannedPartition, PlannedTopic};
use wire::{Tags, Uuid};

use super::{Malformed, broker_ids, by_topic, numbers, topic_partition};
use crate::tags;

pub(crate) const DESCRIBE: i8 = 0;
const START: i8 = 1;
const TAKE_BACK: i8 = 2;
const LET_FINISH: i8 = 3;
const UNDRAIN: i8 = 4;
/// An action of its own, so that a controller which knows no throttle does not start without it.
const START_THROTTLED: i8 = 5;

const STAGES: [(i8, PlanStage); 5] = [
    (0, PlanStage::Running),
    (1, PlanStage::Cancelling),
    (2, PlanStage::Finished),
    (3, PlanStage::Cancelled),
    (4, PlanStage::Damaged),
];

pub(crate) fn write_request(request: &BalanceRequest, timeout_ms: i32) -> messages::BalanceRequest {
    let mut message = messages::BalanceRequest { timeout_ms, ..Default::default() };
    match request {
        BalanceRequest::Describe => message.action = DESCRIBE,
        BalanceRequest::Start(plan) => write_plan(&mut message, START, plan),
        BalanceRequest::StartThrottled(plan, rate) => {
            write_plan(&mut message, START_THROTTLED, plan);
            message.tags = write_throttle(Some(*rate));
        }
        BalanceRequest::Cancel(id, UnderWay::TakeBack) => {
            (message.action, message.plan_id) = (TAKE_BACK, id.0);
        }
        BalanceRequest::Cancel(id, UnderWay::LetFinish) => {
            (message.action, message.plan_id) = (LET_FINISH, id.0);
        }
        BalanceRequest::Undrain(id) => (message.action, message.brokers) = (UNDRAIN, vec![id.0]),
    }
    message
}

pub(crate) fn read_request(
    message: &messages::BalanceRequest,
) -> Result<BalanceRequest, Malformed> {
    let id = PlanId(message.plan_id);
    Ok(match (message.action, &message.brokers[..]) {
        (DESCRIBE, _) => BalanceRequest::Describe,
        (START, _) => BalanceRequest::Start(read_new_plan(message)?),
        (START_THROTTLED, _) => {
            let rate = read_throttle(&message.tags)?.ok_or(Malformed::Range("the throttle"))?;
            BalanceRequest::StartThrottled(read_new_plan(message)?, rate)
        }
        (TAKE_BACK, _) => BalanceRequest::Cancel(id, UnderWay::TakeBack),
        (LET_FINISH, _) => BalanceRequest::Cancel(id, UnderWay::LetFinish),
        (UNDRAIN, &[broker]) => BalanceRequest::Undrain(BrokerId(broker)),
        (UNDRAIN, _) => return Err(Malformed::Range("the number of brokers")),
        _ => return Err(Malformed::Range("action")),
    })
}

fn write_plan(message: &mut messages::BalanceRequest, action: i8, plan: &NewPlan) {
    (message.action, message.plan_id) = (action, plan.id.0);
    message.max_moves_per_broker = plan.max_moves_per_broker.get();
    (message.brokers, message.topics) = (numbers(&plan.drains), write_moves(&plan.moves));
}

fn read_new_plan(message: &messages::BalanceRequest) -> Result<NewPlan, Malformed> {
    Ok(NewPlan {
        id: PlanId(message.plan_id),
        max_moves_per_broker: NonZeroU16::new(message.max_moves_per_broker)
            .ok_or(Malformed::Range("max_moves_per_broker"))?,
        drains: broker_ids(&message.brokers).to_vec(),
        moves: read_moves(&message.topics)?,
    })
}

/// Kafka's brokers read a rate as a signed number.
fn read_throttle(extras: &Tags) -> Result<Option<NonZeroU64>, Malformed> {
    let rate = tags::THROTTLE.read(extras)?;
    i64::try_from(rate).map_err(|_| Malformed::Range("the throttle"))?;
    Ok(NonZeroU64::new(rate))
}

fn write_throttle(rate: Option<NonZeroU64>) -> Tags {
    let mut extras = Tags::default();
    tags::THROTTLE.write_optional(&mut extras, rate.map(NonZeroU64::get));
    extras
}

fn write_moves(moves: &[PlannedMove]) -> Vec<PlannedTopic> {
    let entry = |planned: &&PlannedMove| PlannedPartition {
        partition_index: planned.partition.partition.0,
        from: numbers(planned.from.replicas()),
        to: numbers(planned.to.replicas()),
        ..Default::default()
    };
    by_topic(
        moves,
        |planned| (&planned.partition.topic, planned.topic_id),
        |first, all| PlannedTopic {
            name: first.partition.topic.to_string(),
            topic_id: Uuid(first.topic_id.0),
            partitions: all.iter().map(entry).collect(),
            ..Default::default()
        },
    )
}

fn read_moves(topics: &[PlannedTopic]) -> Result<Vec<PlannedMove>, Malformed> {
    let mut moves = Vec::new();
    for topic in topics {
        let name: TopicName = topic.name.parse()?;
        for entry in &topic.partitions {
            moves.push(PlannedMove {
                partition: topic_partition(name.clone(), entry.partition_index)?,
                topic_id: TopicId(topic.topic_id.0),
                from: Assignment::new(broker_ids(&entry.from))?,
                to: Assignment::new(broker_ids(&entry.to))?,
            });
        }
    }
    Ok(moves)
}

pub(crate) fn write_response(balancing: &Balancing) -> BalanceResponse {
    let count = |count: usize| count.try_into().unwrap_or(u32::MAX);
    let extras = |plan: &PlanProgress| {
        let mut extras = write_throttle(plan.throttle);
        tags::WAITS_FOR_SPACE.write(&mut extras, plan.waits_for_space);
        extras
    };
    let describe = |plan: &PlanProgress| DescribedPlan {
        plan_id: plan.id.0,
        stage: STAGES.iter().find(|(_, it)| *it == plan.stage).map_or(-1, |&(code, _)| code),
        drains: numbers(&plan.drains),
        max_moves_per_broker: plan.max_moves_per_broker,
        total: count(plan.total),
        done: count(plan.done),
        skipped: count(plan.skipped),
        in_flight: count(plan.in_flight),
        waits_for: numbers(&plan.waits_for),
        is_braked: plan.is_braked,
        tags: extras(plan),
    };
    let plans = balancing.plan.iter().map(describe).collect();
    BalanceResponse { drained: numbers(&balancing.drained), plans, ..Default::default() }
}

pub(crate) fn read_response(response: &BalanceResponse) -> Result<Balancing, Malformed> {
    let plan = response.plans.first().map(read_plan).transpose()?;
    Ok(Balancing { drained: broker_ids(&response.drained).to_vec(), plan })
}

fn read_plan(described: &DescribedPlan) -> Result<PlanProgress, Malformed> {
    let stage = STAGES.iter().find(|(code, _)| *code == described.stage);
    let &(_, stage) = stage.ok_or(Malformed::Range("stage"))?;
    let mut plan = PlanProgress::new(PlanId(described.plan_id), stage);
    plan.drains = broker_ids(&described.drains).to_vec();
    plan.max_moves_per_broker = described.max_moves_per_broker;
    [plan.total, plan.done, plan.skipped, plan.in_flight] =
        [described.total, described.done, described.skipped, described.in_flight]
            .map(|count| count as usize);
    plan.waits_for = broker_ids(&described.waits_for).to_vec();
    plan.is_braked = described.is_braked;
    plan.throttle = read_throttle(&described.tags)?;
    plan.waits_for_space = tags::WAITS_FOR_SPACE.read(&described.tags)?;
    Ok(plan)
}

#[cfg(test)]
mod tests {
    use replica_fsm::TopicPartition;

    use super::*;

    #[test]
    fn every_request_reads_back() {
        let planned = |topic: &str, index| PlannedMove {
            partition: TopicPartition::new(topic.parse().unwrap(), index),
            topic_id: TopicId([topic.as_bytes()[0]; 16]),
            from: Assignment::new([1, 2].map(BrokerId)).unwrap(),
            to: Assignment::new([3, 2].map(BrokerId)).unwrap(),
        };
        let plan = NewPlan {
            id: PlanId(7),
            max_moves_per_broker: NonZeroU16::MAX,
            drains: vec![BrokerId(1)],
            moves: vec![planned("a", 0), planned("a", 4), planned("b", 1)],
        };
        for request in [
            BalanceRequest::Describe,
            BalanceRequest::Start(plan.clone()),
            BalanceRequest::StartThrottled(plan, NonZeroU64::MIN),
            BalanceRequest::Cancel(PlanId(8), UnderWay::TakeBack),
            BalanceRequest::Cancel(PlanId(9), UnderWay::LetFinish),
            BalanceRequest::Undrain(BrokerId(4)),
        ] {
            assert_eq!(read_request(&write_request(&request, 1)).unwrap(), request);
        }
    }

    #[test]
    fn numbers_out_of_range_are_refused() {
        for action in [-1, START, UNDRAIN, START_THROTTLED, 6] {
            let message = messages::BalanceRequest { action, ..Default::default() };
            assert!(matches!(read_request(&message), Err(Malformed::Range(_))), "{action}");
        }
    }

    #[test]
    fn progress_reads_back_at_every_stage() {
        for (_, stage) in STAGES {
            let mut plan = PlanProgress::new(PlanId(7), stage);
            [plan.total, plan.done, plan.skipped, plan.in_flight] = [9, 4, 2, 1];
            (plan.drains, plan.waits_for) = (vec![BrokerId(1)], vec![BrokerId(2)]);
            (plan.max_moves_per_broker, plan.is_braked) = (5, true);
            (plan.throttle, plan.waits_for_space) = (NonZeroU64::new(1000), true);
            let mut balancing = Balancing::default();
            (balancing.drained, balancing.plan) = (vec![BrokerId(3)], Some(plan));
            assert_eq!(read_response(&write_response(&balancing)).unwrap(), balancing);
        }
    }
}
