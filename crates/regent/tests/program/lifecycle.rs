//! Starting, health checks and stopping.

use std::io;

use anyhow::ensure;
use test_servers::{Process, eventually, free_port, free_ports};

use crate::support::{Up, await_log, each, exit_code, http_status, regent, run, up, word_after};

fn node(store: &str) -> (Process, String) {
    let arguments = format!("node --id 1 --store {store} --listen 127.0.0.1:0 --http 127.0.0.1:0");
    let node = Process::spawn(&mut regent(&arguments)).unwrap();
    let http = word_after(&node, "http://");
    (node, http)
}

#[test]
fn a_node_gets_ready_and_exits_0_on_either_signal() {
    for signal in [Process::terminate, Process::interrupt] {
        let (mut node, http) = node("memory://");
        eventually("readiness", || {
            ensure!(http_status(&http, "/readyz")? == 200);
            Ok(())
        })
        .unwrap();
        signal(&mut node).unwrap();
        assert_eq!(exit_code(&mut node), Some(0));
        assert!(!node.log().contains('\u{1b}'), "a log file has no colours");
    }
}

#[test]
fn without_its_store_a_node_is_healthy_unready_and_stoppable() {
    let (mut node, http) = node(&format!("etcd://127.0.0.1:{}", free_port().unwrap()));
    await_log(&node, "cannot reach the store");
    assert_eq!(http_status(&http, "/healthz").unwrap(), 200);
    assert_eq!(http_status(&http, "/readyz").unwrap(), 503);
    node.terminate().unwrap();
    assert_eq!(exit_code(&mut node), Some(0));
}

#[test]
fn up_takes_ports_in_a_row_and_stops_without_a_trace() {
    let ports = free_ports(2).unwrap();
    let (Up { process: mut up, temporary }, _) =
        up(&format!("--nodes 2 --port {} --http 127.0.0.1:0", ports.start));
    let addresses: Vec<_> = ports.map(|port| format!("127.0.0.1:{port}")).collect();
    let status = run(regent("status --format json --bootstrap-server").arg(addresses.join(",")));
    assert_eq!(each(&status.json(0)["nodes"], "address"), serde_json::json!(addresses));
    assert_eq!(http_status(&word_after(&up, "http://"), "/readyz").unwrap(), 200);

    assert_eq!(temporary.path().read_dir().unwrap().count(), 1);
    up.interrupt().unwrap();
    assert_eq!(exit_code(&mut up), Some(0));
    assert!(up.log().ends_with("The records are then deleted.\n"), "{}", up.log());
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}

#[test]
fn closed_pipes_change_no_exit_status() {
    let (_up, operator) = up("--port 0");
    for (arguments, expected) in
        [("topic describe", 0), ("--help", 0), ("topic delete --topic x", 1)]
    {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let mut command = operator.command(arguments);
        command.env("REGENT_LOG", "trace").stdout(writer.try_clone().unwrap()).stderr(writer);
        assert_eq!(command.status().unwrap().code(), Some(expected), "{arguments}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_result_that_cannot_be_written_exits_1() {
    for arguments in ["--help", "doctor --store memory://"] {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let ran = run(regent(arguments).stdout(full));
        assert_eq!(ran.status, Some(1), "{ran:#?}");
        assert!(ran.stderr.contains("No space left"), "{ran:#?}");
    }
}
