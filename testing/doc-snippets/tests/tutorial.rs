//! The tutorial's steps, on real processes and real stores.

use std::process::Command;

use anyhow::{Result, ensure};
use test_servers::{Etcd, Postgres, Process, Scratch, eventually, free_ports, stdout_of};

#[test]
fn the_service_runs_on_etcd() -> Result<()> {
    let etcd = Etcd::start()?;
    survive_the_kill_of_each_node_and_of_all(&format!("etcd://{}/kv", etcd.address()))
}

#[test]
fn the_service_runs_on_postgres() -> Result<()> {
    let postgres = Postgres::start()?;
    let url = format!("postgres://{}/{}", postgres.address(), Postgres::DATABASE);
    survive_the_kill_of_each_node_and_of_all(&url)
}

fn survive_the_kill_of_each_node_and_of_all(store: &str) -> Result<()> {
    let (folder, ports) = (Scratch::new()?, free_ports(3)?);
    let kv = |arguments: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kv"));
        command.env("STORE", store);
        command.current_dir(folder.path()).args(arguments.split(' '));
        command
    };
    let run = |arguments: &str| stdout_of(&mut kv(arguments)).map(|it| it.trim().to_owned());
    let start =
        |id: u16| Process::spawn(&mut kv(&format!("node {id} 127.0.0.1:{}", ports.start + id - 1)));
    let await_ready = |node: &Process| {
        eventually("a node to be ready", || {
            ensure!(node.log().contains("is ready"), node.log());
            Ok(())
        })
    };

    let mut nodes = [start(1)?, start(2)?, start(3)?];
    nodes.iter().try_for_each(await_ready)?;
    run("create")?;
    assert_eq!(run("put tea 0")?, "(none)");
    for (id, node) in (1..).zip(&mut nodes) {
        node.kill()?;
        assert_eq!(run(&format!("put tea {id}"))?, (id - 1).to_string());
        *node = start(id)?;
        await_ready(node)?;
    }
    nodes.iter_mut().try_for_each(Process::kill)?;
    let nodes = [start(1)?, start(2)?, start(3)?];
    nodes.iter().try_for_each(await_ready)?;
    assert_eq!(run("delete tea")?, "3");
    assert_eq!(run("get tea")?, "(none)");
    Ok(())
}
