//! Kafka clients that we did not write.

use anyhow::Result;
use integration_tests::{Clients, Cluster, JOBS, Up};
use serde_json::{Value, json};
use test_servers::stdout_of;

use crate::deletion::await_deletion;

on_every_store!(kcat_lists_the_cluster, kcat_reads_back_what_it_wrote);
on_real_stores!(kafka_python_manages_a_topic_across_a_controllers_death);

fn create_jobs(clients: &Clients, replicas: &str) -> Result<()> {
    clients.regent(&format!("topic create --topic jobs --replica-assignment {replicas}"))?;
    clients.await_metadata("the topic", |metadata| metadata.roles(JOBS).map(drop))
}

fn kcat_lists_the_cluster(Up { clients, .. }: &Up) -> Result<()> {
    create_jobs(clients, "2:3")?;
    let listing = stdout_of(&mut clients.kcat("-L")?)?;
    for expected in [
        "3 brokers:",
        "(controller)",
        r#"topic "jobs" with 1 partitions:"#,
        "partition 0, leader 2, replicas: 2,3, isrs: 2,3\n",
    ] {
        assert!(listing.contains(expected), "{expected:?} is not in: {listing}");
    }
    Ok(())
}

fn kcat_reads_back_what_it_wrote(Up { clients, .. }: &Up) -> Result<()> {
    const LINES: &str = "one\ntwo\nthree\n";
    create_jobs(clients, "2:3:1")?;
    clients.kcat_produce("-t jobs -X acks=all", LINES)?;
    assert_eq!(stdout_of(&mut clients.kcat("-C -t jobs -o beginning -e")?)?, LINES);
    assert_eq!(stdout_of(&mut clients.kcat("-C -t jobs -o -1 -e")?)?, "three\n");
    Ok(())
}

fn kafka_python_manages_a_topic_across_a_controllers_death(cluster: &mut Cluster) -> Result<()> {
    let admin =
        |cluster: &Cluster, line| stdout_of(&mut cluster.clients().python("admin.py", line)?);
    cluster.form(&[1, 2, 3])?;
    admin(cluster, "create jobs 2 2")?;
    assert_eq!(cluster.tree()?.partitions().count(), 2);

    cluster.kill(1)?;
    cluster.await_controller(2)?;
    cluster.await_agreement()?;
    admin(cluster, "grow jobs 4")?;
    cluster.start(&[1])?;
    let tree = cluster.await_health()?;
    assert_eq!(tree.partitions().count(), 4);

    let described: Value = serde_json::from_str(&admin(cluster, "describe jobs")?)?;
    for partition @ (_, number) in tree.partitions() {
        let (state, replicas) = (tree.state(partition)?, tree.assignment(partition)?.replicas);
        let stored = json!({"leader": state.leader, "replicas": replicas, "isr": state.isr});
        assert_eq!(described[number.to_string()], stored);
    }

    admin(cluster, "delete jobs")?;
    await_deletion(cluster)
}

#[test]
fn a_batch_that_leaves_its_greatest_timestamp_out_is_found_by_time() {
    Up::run(None, |Up { clients, .. }| {
        create_jobs(clients, "2:3")?;
        for (number, codec) in ["none", "gzip", "snappy", "lz4", "zstd"].into_iter().enumerate() {
            let at = 1000 * (number + 1);
            let line = format!("jobs {codec} {at} {} {}", at + 20, at + 10);
            let said = stdout_of(&mut clients.python("old_sarama.py", &line)?)?;
            assert_eq!(said, format!("codec {number}\n"));
            let found = stdout_of(&mut clients.kcat(&format!("-Q -t jobs:0:{at}"))?)?;
            assert_eq!(found, format!("jobs [0] offset {}\n", 3 * number), "with {codec}");
        }
        // A consumer that checks each batch's checksum reads them all.
        let read = "-C -t jobs -o beginning -e -X check.crcs=true -f %o,";
        assert_eq!(stdout_of(&mut clients.kcat(read)?)?.split_terminator(',').count(), 15);
        Ok(())
    });
}

#[test]
fn confluent_kafka_can_follow_the_advice_on_consumer_groups() {
    Up::run(None, |Up { clients, .. }| {
        create_jobs(clients, "2:3")?;
        clients.kcat_produce("-t jobs", "one\ntwo\n")?;
        let advice = stdout_of(&mut clients.python("confluent.py", "jobs subscribe")?)?;
        for words in
            ["assign partitions", "enable.auto.commit=false", "group.id, give any, and ignore"]
        {
            assert!(advice.contains(words), "{advice}");
        }
        assert_eq!(stdout_of(&mut clients.python("confluent.py", "jobs assign")?)?, "one\ntwo\n");
        Ok(())
    });
}
