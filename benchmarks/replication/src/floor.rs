//! What this machine takes for a sync and for a round trip, with no library in between.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{array, fmt, thread};

use anyhow::{Result, anyhow};
use test_servers::{Scratch, eventually, free_port};

use crate::Child;

/// About as long as one command, in a log or on the wire.
const RECORD: [u8; 100] = [1; 100];
const SYNCS: usize = 300;
const ROUND_TRIPS: usize = 5000;

/// Each is a median.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Floor {
    pub(crate) sync: Duration,
    /// Until the last of three that began together has ended. Here the replicas share one disk.
    pub(crate) three_syncs: Duration,
    /// Until the second of them has.
    two_of_three: Duration,
    pub(crate) round_trip: Duration,
}

impl Floor {
    pub(crate) fn measure() -> Result<Self> {
        let ([sync], [_, two_of_three, three_syncs]) = (syncs()?, syncs()?);
        Ok(Self { sync, three_syncs, two_of_three, round_trip: round_trip()? })
    }
}

impl fmt::Display for Floor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sync, three_syncs, two_of_three, round_trip } = self;
        write!(
            f,
            "sync {sync:.2?}, three at once {three_syncs:.2?} (two of them {two_of_three:.2?}), \
             round trip {round_trip:.2?}"
        )
    }
}

/// Appends to a file for each writer, on the disk that the nodes use. Gives the time until the first
/// has ended, the second, and so on.
fn syncs<const WRITERS: usize>() -> Result<[Duration; WRITERS]> {
    let (folder, together) = (Scratch::new()?, &Barrier::new(WRITERS));
    let files = (0..WRITERS).map(|writer| File::create(folder.path().join(writer.to_string())));
    let files = files.collect::<io::Result<Vec<_>>>()?;
    let append = |mut file: &File| {
        together.wait();
        let began = Instant::now();
        file.write_all(&RECORD).and_then(|()| file.sync_data()).map(|()| (began, Instant::now()))
    };
    let mut rounds = vec![Vec::new(); SYNCS];
    thread::scope(|scope| {
        // A writer goes on after an error, or the others would wait for it for ever.
        let spawn =
            |file| scope.spawn(move || (0..SYNCS).map(|_| append(file)).collect::<Vec<_>>());
        for writer in files.iter().map(spawn).collect::<Vec<_>>() {
            let times = writer.join().map_err(|_| anyhow!("a writer panicked"))?;
            for (round, time) in rounds.iter_mut().zip(times) {
                round.push(time?);
            }
        }
        anyhow::Ok(())
    })?;
    for round in &mut rounds {
        round.sort_by_key(|&(_, ended)| ended);
    }
    let until = |round: &[(Instant, Instant)], nth: usize| {
        round.iter().map(|&(began, _)| round[nth].1 - began).max().unwrap_or_default()
    };
    Ok(array::from_fn(|nth| median(rounds.iter().map(|round| until(round, nth)).collect())))
}

fn round_trip() -> Result<Duration> {
    let port = free_port()?;
    let _echo = Child::Echo { port }.spawn()?;
    let mut line = eventually("the echo", || Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port))?))?;
    line.set_nodelay(true)?;
    let mut record = RECORD;
    let times = (0..ROUND_TRIPS).map(|_| {
        let began = Instant::now();
        line.write_all(&record)?;
        line.read_exact(&mut record)?;
        Ok(began.elapsed())
    });
    Ok(median(times.collect::<Result<_>>()?))
}

/// The other end of the round trips.
pub(crate) fn echo(port: u16) -> Result<()> {
    let (mut line, _) = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?.accept()?;
    line.set_nodelay(true)?;
    let mut record = RECORD;
    while line.read_exact(&mut record).is_ok() {
        line.write_all(&record)?;
    }
    Ok(())
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times[times.len() / 2]
}
