//! Clients that ask for too much, against nodes that die if they take over a gibibyte of memory.
//!
//! Each test ends in an election, while its clients are still connected. The store plays no part,
//! so these run on one.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, ensure};
use integration_tests::{Cluster, Id, JOBS, Kind, call};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit, setrlimit};
use test_servers::PATIENCE;
use wire::messages::{CreatableTopic, CreateTopicsRequest, ElectLeadersRequest, TopicPartitions};
use wire::{ErrorCode, Limits, MAX_REQUEST_ITEMS, Message};

const CONTROLLER: Id = 1;
const LEADER: Id = 2;
const SUCCESSOR: Id = 3;

/// The hard limit on open files leaves 256 for connections, once a node has raised its soft one.
const CAPS: &[&str] = &["-d 1048576", "-n 512", "-S -n 64"];

/// `abuse` returns the connections that are to stay open through the election.
fn survives(abuse: fn(&mut Cluster) -> Result<Vec<TcpStream>>) {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).expect("it is ours");
    Cluster::run(Kind::Etcd, |cluster| {
        cluster.cap(CAPS);
        cluster.use_disks()?;
        cluster.use_long_sessions();
        cluster.form(&[CONTROLLER, LEADER, SUCCESSOR])?;
        cluster.create_topic("jobs", &[&[LEADER, SUCCESSOR]])?;
        let before = cluster.tree()?;

        let _open = abuse(cluster)?;
        cluster.check_running()?;
        cluster.kill(LEADER)?;
        cluster.await_state(JOBS, SUCCESSOR, &[SUCCESSOR])?;
        let after = cluster.await_agreement()?;
        // The crash was noticed ahead of its session, and no live node was taken for crashed.
        assert_eq!((after.sessions(LEADER), after.controller_epoch()?), (1, 1));
        for id in [CONTROLLER, SUCCESSOR] {
            assert_eq!(after.registration(id)?, before.registration(id)?);
        }
        Ok(())
    });
}

fn connect(cluster: &mut Cluster, id: Id) -> Result<TcpStream> {
    let stream = TcpStream::connect(cluster.address(id)?)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    Ok(stream)
}

fn connect_often(cluster: &mut Cluster, id: Id, count: usize) -> Result<Vec<TcpStream>> {
    (0..count).map(|_| connect(cluster, id)).collect()
}

/// A request in version 1.
fn frame(key: u8, body: &[u8]) -> Vec<u8> {
    let header = [0, key, 0, 1, 0, 0, 0, 7, 0, 0];
    let size = u32::try_from(header.len() + body.len()).expect("it is small").to_be_bytes();
    [&size[..], &header, body].concat()
}

/// Elections that a node refuses, each with a message of a kilobyte.
fn elections(partitions: usize) -> Result<Vec<u8>> {
    let partitions = (0..).take(partitions).collect();
    let topic = TopicPartitions { topic: "\u{1}".repeat(250), partitions, ..Default::default() };
    let request = ElectLeadersRequest { topic_partitions: Some(vec![topic]), ..Default::default() };
    Ok(frame(43, &request.encode(1)?))
}

fn await_close(stream: &mut TcpStream) -> Result<()> {
    let read = stream.read(&mut [0]).map_err(|cause| cause.kind());
    ensure!(matches!(read, Ok(0) | Err(ErrorKind::ConnectionReset)), "reading gave {read:?}");
    Ok(())
}

#[test]
fn two_billion_partitions_are_refused_however_they_are_asked_for() {
    survives(|cluster| {
        let clients = cluster.clients();
        for verb in ["create --replication-factor 1 --topic huge", "alter --topic jobs"] {
            let refusal = clients.refusal(&format!("topic {verb} --partitions 2000000000"))?;
            assert!(refusal.contains("cannot have 2000000000 partitions"), "{refusal}");
        }

        let topic = |nth| CreatableTopic {
            name: format!("part-{nth}"),
            num_partitions: 200_000,
            replication_factor: 1,
            ..Default::default()
        };
        let topics = (0..10_000).map(topic).collect();
        let request = CreateTopicsRequest { topics, ..Default::default() };
        let results = call(&cluster.address(CONTROLLER)?, &request)?.topics;
        assert!(results.iter().all(|it| it.error_code == ErrorCode::POLICY_VIOLATION));

        cluster.store.put("/brokers/topics/sparse", r#"{"partitions":{"1999999999":[1]}}"#)?;
        cluster.await_log(CONTROLLER, &["/brokers/topics/sparse", "lacks partition 0"])?;
        cluster.store.delete("/brokers/topics/sparse")?;
        assert_eq!(cluster.tree()?.partitions().count(), 1);
        Ok(Vec::new())
    });
}

#[test]
fn a_thousand_idle_connections_lock_nobody_out_and_leave_the_log_its_files() {
    survives(|cluster| {
        let mut idle = Vec::new();
        for id in [CONTROLLER, SUCCESSOR] {
            idle.extend(connect_often(cluster, id, 1000)?);
            cluster.await_log(id, &["over 256 connections are open"])?;
        }
        await_close(&mut idle[0])?;
        cluster.create_topic("later", &[&[SUCCESSOR, CONTROLLER]])?;
        cluster.clients().kcat_produce("-t later -X acks=all", "a record\n")?;
        Ok(idle)
    });
}

#[test]
fn a_node_that_is_out_of_descriptors_still_takes_orders() {
    survives(|cluster| {
        let pid = Pid::from_raw(cluster.pid(SUCCESSOR)?.cast_signed()).context("no process id")?;
        prlimit(Some(pid), Resource::Nofile, Rlimit { current: Some(100), maximum: Some(100) })?;
        let idle = connect_often(cluster, SUCCESSOR, 200)?;
        cluster.await_log(SUCCESSOR, &["cannot accept a connection"])?;
        Ok(idle)
    });
}

#[test]
fn clients_that_never_read_are_closed_before_they_fill_the_memory() {
    survives(|cluster| {
        let mut deaf = connect_often(cluster, CONTROLLER, 40)?;
        let requests = elections(16 << 10)?.repeat(2);
        deaf.iter_mut().try_for_each(|stream| stream.write_all(&requests))?;
        // Once a connection has a response or has ended, the node has been through its request.
        for stream in &deaf {
            drop(stream.peek(&mut [0]));
        }
        cluster.await_log(CONTROLLER, &["unread responses hold over"])?;
        Ok(deaf)
    });
}

#[test]
fn frames_that_never_end_are_closed_before_they_fill_the_memory() {
    survives(|cluster| {
        let unfinished = [&(100_u32 << 20).to_be_bytes()[..], &vec![0; 33 << 20]].concat();
        let mut slow = connect_often(cluster, SUCCESSOR, 20)?;
        slow.iter_mut().try_for_each(|stream| stream.write_all(&unfinished))?;
        await_close(&mut slow[0])?;
        Ok(slow)
    });
}

#[test]
fn oversize_frames_and_lying_lengths_close_their_own_connections() {
    survives(|cluster| {
        for (bytes, reason) in [
            (i32::MAX.to_be_bytes().to_vec(), "declares 2147483647 bytes"),
            (b"\xff\xff\xff\xff".to_vec(), "declares -1 bytes"),
            (frame(3, &i32::MAX.to_be_bytes()), "MetadataRequest.topics passes the 500000 items"),
            (frame(3, &499_999_i32.to_be_bytes()), "MetadataRequest.topics is cut short"),
            (elections(2_000_000)?, "TopicPartitions.partitions passes the 500000 items"),
        ] {
            let mut stream = connect(cluster, CONTROLLER)?;
            stream.write_all(&bytes)?;
            await_close(&mut stream)?;
            cluster.await_log(CONTROLLER, &["closed a connection", reason])?;
        }
        let mut largest = connect(cluster, CONTROLLER)?;
        largest.write_all(&elections(MAX_REQUEST_ITEMS - 1)?)?;
        largest.read_exact(&mut [0; 4])?;
        Ok(vec![largest])
    });
}

#[test]
fn the_manual_states_the_ports_limits() {
    let limits = Limits::default();
    for (row, value) in [
        ("Request", format!("{} MiB", limits.max_frame_bytes >> 20)),
        ("Items in a request", format!("{},000", MAX_REQUEST_ITEMS / 1000)),
        ("Memory of a port", format!("{} MiB", limits.max_held_bytes >> 20)),
        ("Requests in flight", limits.max_in_flight.to_string()),
        ("Idle time", format!("{} minutes", limits.idle_timeout.as_secs() / 60)),
        ("Time to take a response", format!("{} s", limits.write_timeout.as_secs())),
    ] {
        let line = format!("\n| {row} | {value} ");
        assert!(include_str!("../../docs/settings.md").contains(&line), "it lacks {line}");
    }
}
