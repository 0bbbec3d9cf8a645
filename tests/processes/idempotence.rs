//! An idempotent producer's records are stored once, however often they are sent.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use integration_tests::{Batch, Cluster, JOBS, Kind, Producer, call, same};
use test_servers::eventually;
use wire::ErrorCode;
use wire::messages::InitProducerIdRequest;

#[test]
fn librdkafka_writes_through_leader_kills_with_no_duplicate_and_no_loss() {
    Cluster::run(Kind::Etcd, |cluster| {
        cluster.form_with_disks(&[1, 2, 3])?;
        cluster.create_topic("jobs", &[&[1, 2, 3]])?;
        let producer = Producer::start_idempotent(&cluster.clients(), "jobs")?;
        for _ in 0..3 {
            let leader = cluster.await_health()?.state(JOBS)?.leader;
            let heir = if leader == 1 { 2 } else { 1 };
            let laggard = 6 - leader - heir;
            producer.await_progress(1)?;

            // What the heir copies now is not acknowledged, so the producer will send it again.
            cluster.pause(laggard)?;
            let size =
                |id| Ok::<_, anyhow::Error>(cluster.newest_segment(id, JOBS)?.metadata()?.len());
            eventually("the heir to be ahead", || {
                ensure!(size(heir)? > size(laggard)?, "it is not");
                Ok(())
            })?;
            cluster.kill(leader)?;
            cluster.resume(laggard)?;
            cluster.start(&[leader])?;
        }
        cluster.await_health()?;
        producer.await_progress(1)?;
        let acknowledged = producer.finish()?;
        let read = cluster.clients().await_records("jobs", &acknowledged)?;
        same(&read.difference(&acknowledged).collect::<Vec<_>>(), &Vec::<&_>::new())
    });
}

#[test]
fn a_repeated_batch_gets_its_first_offset_after_a_failover_and_after_a_restart() {
    Cluster::run(Kind::Etcd, |cluster| {
        cluster.set("min.insync.replicas", "1");
        cluster.form_with_disks(&[1, 2])?;
        cluster.create_topic("jobs", &[&[1, 2]])?;
        let (first, second) = (cluster.address(1)?, cluster.address(2)?);
        let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
        let id = call(&first, &request)?.producer_id;
        let batch = |epoch: i16, sequence: i32| {
            let flags = format!("--producer {id} --epoch {epoch} --sequence {sequence}");
            Batch::of(&format!("{epoch}-{sequence}"), &flags)
        };
        let batches = [batch(0, 0)?, batch(0, 1)?, batch(0, 2)?];
        let write_all = |address: &str| -> Result<BTreeSet<_>> {
            batches.iter().map(|batch| batch.write(address, "jobs")).collect()
        };
        let mut records = write_all(&first)?;
        same(&write_all(&first)?, &records)?;

        cluster.kill(1)?;
        cluster.await_state(JOBS, 2, &[2])?;
        same(&write_all(&second)?, &records)?;

        cluster.kill(2)?;
        cluster.start(&[2, 1])?;
        cluster.await_health()?;
        cluster.hand_to_first(&[(JOBS, &[2, 1])])?;
        same(&write_all(&second)?, &records)?;

        same(&batch(0, 4)?.send(&second, "jobs")?, &Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER))?;
        records.insert(batch(1, 0)?.write(&second, "jobs")?);
        same(&batch(0, 3)?.send(&second, "jobs")?, &Err(ErrorCode::INVALID_PRODUCER_EPOCH))?;
        same(&cluster.clients().await_records("jobs", &records)?, &records)
    });
}
