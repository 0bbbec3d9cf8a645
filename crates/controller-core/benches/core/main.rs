//! The time that the core spends in `step`: deciding, encoding its writes, applying them and
//! building every order. The store's and the brokers' own time is left out.

mod rig;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::time::Duration;

use controller_core::inspect::Failure;
use controller_core::{Request, TopicRef};
use coord_api::Op;
use criterion::{BenchmarkId, Criterion, SamplingMode};
use replica_fsm::{
    Assignment, BrokerEpoch, BrokerId, IsrProposal, Moment, PartitionEpoch, TopicPartition,
};
use znodes::{Key, ListEntry, PartitionList, StateZnode, TopicZnode};

use crate::rig::{BROKERS, PARTITIONS_PER_TOPIC, Rig, Tally};

/// Followers catch up a few at a time, so moves end in many small steps.
const CATCHING_UP_TOGETHER: usize = 250;

type Move = (TopicPartition, Assignment);

fn time(rig: &Rig, runs: u64, part: fn(Tally) -> Duration, work: impl Fn(&mut Rig)) -> Duration {
    let run = |_| {
        let mut rig = rig.fork();
        work(&mut rig);
        part(rig.tally)
    };
    (0..runs).map(run).sum()
}

fn broker_death(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("one of 30 brokers dies");
    group.sampling_mode(SamplingMode::Flat);
    for topics in [10, 100] {
        let rig = Rig::new(topics);
        let partitions = topics * 1000;
        let kill = |rig: &mut Rig| {
            rig.kill(BrokerId(7));
            // A tenth of all partitions have a replica on it.
            assert!(rig.tally.decisions.abs_diff(partitions / 10) < partitions / 200);
        };
        group.bench_function(BenchmarkId::new("planning", partitions), |bencher| {
            bencher.iter_custom(|runs| time(&rig, runs, |tally| tally.planning, kill));
        });
        group.bench_function(BenchmarkId::new("all steps", partitions), |bencher| {
            bencher.iter_custom(|runs| time(&rig, runs, |tally| tally.in_steps, kill));
        });
    }
}

/// The copy is all that the event thread does. The play runs on another.
fn what_if(criterion: &mut Criterion) {
    let rig = Rig::new(100);
    let mut group = criterion.benchmark_group("what-if at 100000 partitions");
    group.sampling_mode(SamplingMode::Flat);
    for count in [1, 10, BROKERS] {
        let failure = (0..count).fold(Failure::default(), Failure::broker);
        let copy = |rig: &Rig| {
            rig.controller.what_if(Moment::START, &failure).expect("registered brokers")
        };
        group.bench_function(
            BenchmarkId::new("event thread held, failed of 30", count),
            |bencher| {
                bencher.iter_with_large_drop(|| copy(&rig));
            },
        );
        group.bench_function(BenchmarkId::new("whole answer, failed of 30", count), |bencher| {
            bencher.iter(|| assert!(copy(&rig).run().toll.touched > 9000));
        });
    }
    // The worst case: a failover changes every topic while a copy still shares it.
    group.bench_function("all steps of a death, with a copy out", |bencher| {
        let kill = |rig: &mut Rig| {
            let _copy = rig.controller.what_if(Moment::START, &Failure::default().broker(0));
            rig.kill(BrokerId(7));
        };
        bencher.iter_custom(|runs| time(&rig, runs, |tally| tally.in_steps, kill));
    });
    let mut rig = rig;
    // That fills the history.
    (0..20).for_each(|id| rig.kill(BrokerId(id)));
    group.bench_function("explain, event thread held", |bencher| {
        let partition = TopicPartition::new("topic-0".parse().expect("a topic name"), 0);
        bencher.iter(|| {
            rig.controller.explain(Moment::START, &rig.journal, &partition).expect("it exists")
        });
    });
}

/// For each of the first `count` partitions, its last replica swapped for another broker.
fn moves(rig: &Rig, count: usize) -> Vec<Move> {
    let of_topic = |number| {
        let name: replica_fsm::TopicName = format!("topic-{number}").parse().expect("a topic name");
        let znode = rig.store.tree.get(&Key::Topic(name.clone()).path()).expect("the topic");
        let topic = TopicZnode::parse(&znode.data).expect("a readable topic");
        (0..PARTITIONS_PER_TOPIC).zip(topic.partitions).map(move |(index, now)| {
            let newcomer = (0..BROKERS)
                .map(|step| BrokerId((index + step) % BROKERS))
                .find(|&id| !now.contains(id));
            let target = Assignment::new(now.replicas()[..2].iter().copied().chain(newcomer));
            (TopicPartition::new(name.clone(), index), target.expect("three brokers"))
        })
    };
    (0..).flat_map(of_topic).take(count).collect()
}

/// Has each leader add its newcomer to the ISR, and checks that this ends every move.
fn catch_up(rig: &mut Rig, moves: &[Move]) {
    let state_of = |rig: &Rig, partition: &TopicPartition| {
        let znode = rig.store.tree.get(&Key::State(partition.clone()).path()).expect("a state");
        let read = StateZnode::parse(&znode.data, |_| BrokerEpoch(0)).expect("a readable state");
        (read.state, PartitionEpoch(znode.stat.version.0))
    };
    for some in moves.chunks(CATCHING_UP_TOGETHER) {
        let propose = |(partition, target): &Move| {
            let (state, partition_epoch) = state_of(rig, partition);
            let isr = state
                .isr_ids()
                .into_iter()
                .chain([target.replicas()[2]])
                .map(|id| (id, None))
                .collect();
            Request::AlterIsr {
                sender: rig.member(target.preferred()),
                topic: TopicRef::Name(partition.topic.clone()),
                partition: partition.partition,
                proposal: IsrProposal {
                    leader_epoch: state.leader_epoch,
                    partition_epoch,
                    isr,
                    recovering: false,
                },
            }
        };
        rig.call(some.iter().map(propose).collect());
    }
    assert!(
        moves
            .iter()
            .all(|(partition, target)| state_of(rig, partition).0.isr_ids()[..]
                == *target.replicas())
    );
    assert_eq!(rig.store.tree.get(&Key::Reassign.path()), None);
}

fn by_request(rig: &mut Rig, moves: &[Move]) {
    let request = |(partition, target): &Move| Request::Reassign {
        partition: partition.clone(),
        target: Some(target.clone()),
    };
    rig.call(moves.iter().map(request).collect());
}

fn by_znode(rig: &mut Rig, moves: &[Move]) {
    let list: PartitionList = moves
        .iter()
        .map(|(partition, target)| ListEntry::moving(partition, target.replicas()))
        .collect();
    rig.edit(Op::create(Key::Reassign.path(), list.encode()));
}

fn reassignment(criterion: &mut Criterion) {
    let rig = Rig::new(50);
    let mut group = criterion.benchmark_group("one reassignment, from its start to its end");
    group.sampling_mode(SamplingMode::Flat);
    let mut measure = |name: &str, start: fn(&mut Rig, &[Move]), count: usize| {
        let moves = moves(&rig, count);
        let work = |rig: &mut Rig| {
            start(rig, &moves);
            catch_up(rig, &moves);
        };
        let mut once = rig.clone();
        work(&mut once);
        println!("{name}/{count} writes {} bytes", once.tally.bytes_written);
        group.bench_function(BenchmarkId::new(name, count), |bencher| {
            bencher.iter_custom(|runs| time(&rig, runs, |tally| tally.in_steps, work));
        });
    };
    measure("by request", by_request, 5_000);
    measure("by request", by_request, 50_000);
    // A znode holds a megabyte.
    measure("by znode", by_znode, 1_500);
    measure("by znode", by_znode, 15_000);
}

fn main() {
    // Each run clones a whole cluster, outside the measured time, so few are made.
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(20))
        .measurement_time(Duration::from_millis(300))
        .configure_from_args();
    broker_death(&mut criterion);
    what_if(&mut criterion);
    reassignment(&mut criterion);
    criterion.final_summary();
}
