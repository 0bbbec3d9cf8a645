use balancer::ClusterLayout;
use balancer::auto::Shard;
use replica_fsm::{Assignment, BrokerId, Placement, TopicId, TopicPartition};

use crate::support::{BAND, Cluster, EXACT, host, shard};

/// Topics of 20 partitions as the controller places them, and then evened out.
fn placed(hosts: i32, racks: i32, factor: usize, topics: u32, seed: u64) -> Cluster {
    let (mut cluster, mut random) =
        (Cluster::new(hosts, racks, []), fastrand::Rng::with_seed(seed));
    let brokers = cluster.hosts.iter().map(|host| (host.id, host.rack.as_deref()));
    let placement = Placement::new(brokers, factor).unwrap();
    for topic in 0..topics {
        for list in placement.place(20, random.usize(..), random.usize(..)) {
            let replicas = list.replicas().iter().copied().collect();
            cluster.shards.push(Shard { topic, replicas, ..shard(&[]) });
        }
    }
    cluster.run(Some(EXACT));
    cluster
}

/// What the optimal planner copies to make the hosts even, and to empty any lost broker.
fn fewest_copies(cluster: &Cluster) -> usize {
    let mut layout = ClusterLayout::default();
    for host in &cluster.hosts {
        layout.add_broker(host.id, host.rack.as_deref());
    }
    for (number, shard) in (0..).zip(&cluster.shards) {
        let partition = TopicPartition::new("t".parse().unwrap(), number);
        let replicas = Assignment::new(shard.replicas.iter().copied()).unwrap();
        layout.add_partition(partition, TopicId([1; 16]), &replicas, true);
        shard.lost.iter().for_each(|&id: &BrokerId| layout.mark_drained(id));
    }
    layout.rebalance().unwrap().copies
}

#[test]
fn a_host_lost_or_added_costs_within_5_percent_of_the_fewest_copies() {
    let mut worst = 0;
    for hosts in [3, 4, 5, 7, 10, 13, 20] {
        for (racks, factor) in [0, 2, 3, 5].into_iter().flat_map(|it| [(it, 1), (it, 2), (it, 3)]) {
            let mut added = placed(hosts, racks, factor, 15, 1);
            let mut lost = added.clone();
            added.hosts.push(host(hosts, racks));
            lost.lose(0);
            for mut cluster in [added, lost].into_iter().filter(|it| it.hosts.len() >= factor) {
                let least = fewest_copies(&cluster);
                let copies = cluster.run(None) + cluster.run(Some(BAND));
                assert!(
                    copies * 100 <= least * 105,
                    "{hosts} hosts, {racks} racks, factor {factor}: {copies} for {least}"
                );
                worst = worst.max(copies * 1000 / least.max(1));
            }
        }
    }
    println!("at most {worst} per mille of the fewest copies");
}

/// Zipf loads on 10 hosts, capped so that no shard is above a host's share.
fn zipf(factor: usize, topics: u32, seed: u64) -> Cluster {
    let mut cluster = placed(10, 0, factor, topics, seed);
    let mut loads: Vec<_> = (1..=u64::from(topics) * 20).map(|rank| 1_000_000 / rank).collect();
    while loads[0] * 10 > loads.iter().sum() {
        let share = loads.iter().sum::<u64>() / 10;
        loads = loads.iter().map(|&load| load.min(share)).collect();
    }
    fastrand::Rng::with_seed(seed).shuffle(&mut loads);
    for (shard, load) in cluster.shards.iter_mut().zip(loads) {
        shard.load = Some(load);
    }
    cluster
}

/// How many of 200 plans move anything, with each load off by up to `percent`.
fn restless_plans(cluster: &Cluster, percent: u64) -> usize {
    let (mut noisy, mut random) = (cluster.clone(), fastrand::Rng::with_seed(percent));
    let moves_anything = |_: &u32| {
        for (shard, calm) in noisy.shards.iter_mut().zip(&cluster.shards) {
            let per_mille = random.u64(1000 - percent * 10..=1000 + percent * 10);
            shard.load = calm.load.map(|load| load * per_mille / 1000);
        }
        !noisy.plan(Some(BAND)).moves.is_empty()
    };
    (0..200).filter(moves_anything).count()
}

#[test]
fn zipf_loads_end_near_the_mean_and_noise_moves_nothing() {
    for (factor, topics) in [(1, 5), (1, 15), (1, 50), (3, 5), (3, 15), (3, 50)] {
        for seed in 0..4 {
            let mut cluster = zipf(factor, topics, seed);
            let copies = cluster.run(Some(BAND));
            let loads = cluster.loads();
            let busiest = loads.iter().max().unwrap() * 10_000 / loads.iter().sum::<u64>();
            let restless = [5, 10].map(|percent| restless_plans(&cluster, percent));
            println!(
                "factor {factor}, {topics} topics: {busiest} per mille, {copies} copies, {restless:?}"
            );
            assert!(busiest <= 1100 && restless[0] == 0);
        }
    }
}

#[test]
fn each_topic_of_jobs_stays_even_as_hosts_come_and_go() {
    let mut spreads = [[0; 5]; 2];
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (hosts, topics) = (random.i32(2..10), random.u32(2..6));
        let of_jobs = (0..topics).flat_map(|topic| std::iter::repeat_n(topic, random.usize(1..40)));
        let jobs = of_jobs.zip(0..).map(|(topic, nth)| Shard { topic, ..shard(&[nth % hosts]) });
        let mut added = Cluster::new(hosts, 0, jobs);
        let mut lost = added.clone();
        added.hosts.push(host(hosts, 0));
        lost.lose(random.i32(0..hosts));
        for (mut cluster, spreads) in [added, lost].into_iter().zip(&mut spreads) {
            cluster.run(Some(EXACT));
            for topic in 0..topics {
                let counts =
                    cluster.sum(|it, id| (it.topic == topic && it.replicas[0] == id).into());
                let spread = counts.iter().max().unwrap() - counts.iter().min().unwrap();
                spreads[usize::try_from(spread.min(4)).unwrap()] += 1;
            }
        }
    }
    println!("topics by how far their counts differ, with a host added and lost: {spreads:?}");
    assert!(spreads.iter().all(|it| it[3..] == [0, 0]));
}
