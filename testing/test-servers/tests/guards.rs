//! Processes die with their test, and the proxy breaks as told.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::process::{Signal, getpid, kill_process};
use test_servers::{PATIENCE, Process, Proxy, eventually};

#[test]
fn a_resumed_process_can_be_terminated() -> Result<()> {
    let mut process = Process::spawn(Command::new("sleep").arg("600"))?;
    process.pause()?;
    process.resume()?;
    process.terminate()?;
    assert_eq!(process.wait(PATIENCE)?.signal(), Some(Signal::TERM.as_raw()));
    assert!(process.terminate().is_err(), "its id may have been reused");
    Ok(())
}

/// The test runs itself again as a victim, which starts a process and is then killed outright.
#[cfg(target_os = "linux")]
#[test]
fn a_process_dies_with_a_killed_test() -> Result<()> {
    const VICTIM: &str = "TEST_SERVERS_VICTIM";
    if std::env::var_os(VICTIM).is_some() {
        let process = Process::spawn(Command::new("sleep").arg("600"))?;
        eprint!("{}", process.id());
        kill_process(getpid(), Signal::KILL)?;
    }
    let scratch = tempfile::tempdir()?;
    let victim = Command::new(std::env::current_exe()?)
        .args(["a_process_dies_with_a_killed_test", "--no-capture"])
        .env(VICTIM, "1")
        .env("TMPDIR", scratch.path())
        .stdout(Stdio::null())
        .output()?;
    assert_eq!(victim.status.signal(), Some(Signal::KILL.as_raw()));
    let orphan: u32 = String::from_utf8(victim.stderr)?.parse().context("no process id")?;
    eventually("the orphan to die", || {
        // A zombie's command line is empty.
        let command_line = std::fs::read(format!("/proc/{orphan}/cmdline")).unwrap_or_default();
        ensure!(!command_line.starts_with(b"sleep"), "it still runs");
        Ok(())
    })
}

fn connect_through(proxy: &Proxy, listener: &TcpListener) -> Result<(TcpStream, TcpStream)> {
    let client = TcpStream::connect(proxy.address())?;
    let (server, _) = listener.accept()?;
    client.set_read_timeout(Some(PATIENCE))?;
    server.set_read_timeout(Some(PATIENCE))?;
    Ok((client, server))
}

fn next_byte(mut stream: &TcpStream) -> Option<u8> {
    let mut byte = [0];
    stream.read_exact(&mut byte).ok().map(|()| byte[0])
}

#[test]
fn held_bytes_are_lost_to_a_cut_and_delivered_by_healing() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let proxy = Proxy::start(&listener.local_addr()?.to_string())?;

    let (mut client, mut server) = connect_through(&proxy, &listener)?;
    proxy.hold_replies();
    server.write_all(b"r")?;
    client.write_all(b"q")?;
    assert_eq!(next_byte(&server), Some(b'q'));
    proxy.cut();
    assert_eq!(next_byte(&client), None);
    assert_eq!(next_byte(&TcpStream::connect(proxy.address())?), None);

    proxy.black_hole();
    let (mut client, server) = connect_through(&proxy, &listener)?;
    client.write_all(b"q")?;
    proxy.heal();
    assert_eq!(next_byte(&server), Some(b'q'));
    Ok(())
}
