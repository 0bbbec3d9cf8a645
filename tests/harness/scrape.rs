//! A node's metrics, as Prometheus would fetch them.

use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use test_servers::{PATIENCE, eventually};

use crate::{Id, same};

pub struct Scrape(pub String);

impl Scrape {
    /// The flags that have a node serve its metrics, and say where in its log.
    pub const FLAGS: &[&str] = &["--http", "127.0.0.1:0"];

    /// Asks the process that wrote `log`.
    pub fn of(log: &str) -> Result<Self> {
        let response = get(log, "/metrics")?;
        let (head, body) = response.split_once("\r\n\r\n").context("the response has no body")?;
        ensure!(head.contains(" 200 ") && head.contains("text/plain; version=0.0.4"), "{head}");
        Ok(Self(body.to_owned()))
    }

    /// What the dashboard of the process that wrote `log` serves at `path`.
    pub fn json(log: &str, path: &str) -> Result<Value> {
        let response = get(log, path)?;
        let (_, body) = response.split_once("\r\n\r\n").context("the response has no body")?;
        serde_json::from_str(body).context(response.clone())
    }

    /// The status with which the process that wrote `log` answers `/readyz`.
    pub fn readiness(log: &str) -> Result<u16> {
        let response = get(log, "/readyz")?;
        Ok(response.split(' ').nth(1).context("the response has no status")?.parse()?)
    }

    /// The sum of a node's series whose name ends in `ending`. There must be one.
    pub fn value(&self, node: Id, ending: &str) -> Result<u64> {
        let series = format!("_{ending}{{node=\"{node}\"");
        let lines = self.0.lines().filter(|line| line.contains(&series));
        let values = lines.map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse()?));
        let values: Vec<u64> = values.collect::<Result<_>>()?;
        ensure!(!values.is_empty(), "there is no {series}");
        Ok(values.iter().sum())
    }

    /// Waits until one scrape has all of these values.
    pub fn await_values(log: impl Fn() -> String, node: Id, values: &[(&str, u64)]) -> Result<()> {
        eventually(&format!("node {node} to report {values:?}"), || {
            let scrape = Self::of(&log())?;
            values.iter().try_for_each(|&(name, expected)| {
                same(&scrape.value(node, name)?, &expected).context(name.to_owned())
            })
        })
    }
}

fn get(log: &str, path: &str) -> Result<String> {
    let (_, rest) = log.split_once("http://127.0.0.1:").context("it serves no HTTP yet")?;
    let (port, _) = rest.split_once(|it: char| !it.is_ascii_digit()).context("no port yet")?;
    let mut stream = TcpStream::connect(("127.0.0.1", port.parse()?))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    write!(stream, "GET {path} HTTP/1.0\r\nHost: 127.0.0.1:{port}\r\n\r\n")?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    Ok(response)
}
