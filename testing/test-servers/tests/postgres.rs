//! PostgreSQL can be set up, and fails as told.

use std::net::TcpStream;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use rustix::process::{Signal, getpid, kill_process};
use test_servers::{Authority, Postgres, Scratch, eventually, stdout_of};

const WHO: &str = "--command=SELECT current_user, current_setting('is_superuser')";

#[test]
fn only_the_owner_and_the_superuser_need_no_password() -> Result<()> {
    let server = Postgres::start()?;
    let owner = Postgres::owner()?;
    let (_pooler, pooled) = server.start_pgbouncer("transaction")?;
    for address in [server.address(), &pooled] {
        let url = format!("--dbname=postgres://{owner}@{address}/regent");
        assert_eq!(stdout_of(server.psql_command()?.args([&url, WHO]))?, format!("{owner}|off\n"));
    }

    server.add_user("ann", "it's")?;
    let log_in = |password| {
        stdout_of(server.psql_command()?.env("PGPASSWORD", password).args(["--username=ann", WHO]))
    };
    assert_eq!(log_in("it's")?, "ann|off\n");
    assert!(log_in("wrong").is_err());
    Ok(())
}

#[test]
fn a_certificate_logs_its_holder_in() -> Result<()> {
    let authority = Authority::new()?;
    let server = Postgres::start_with_tls(&authority.issue("server")?, Some(&authority))?;
    server.add_user("ann", "unused")?;
    let ann = authority.issue("ann")?;
    stdout_of(Command::new("chmod").arg("600").arg(&ann.key))?;
    let mut psql = server.psql_command()?;
    psql.env("PGSSLMODE", "verify-full").env("PGSSLROOTCERT", authority.certificate());
    psql.args(["--username=ann", WHO]);
    assert!(stdout_of(&mut psql).is_err());
    psql.env("PGSSLCERT", &ann.certificate).env("PGSSLKEY", &ann.key);
    assert_eq!(stdout_of(&mut psql)?, "ann|off\n");
    Ok(())
}

#[test]
fn data_outlives_a_restart_and_goes_back_to_a_backup() -> Result<()> {
    let (mut server, backup) = (Postgres::start()?, Scratch::new()?);
    server.psql("CREATE TABLE t AS SELECT 1 AS n")?;
    server.back_up(backup.path())?;
    server.psql("UPDATE t SET n = 2")?;
    server.pause()?;
    server.resume()?;
    server.pause()?;
    server.restart()?;
    assert_eq!(server.psql("TABLE t")?, "2\n");
    server.restore(backup.path())?;
    assert_eq!(server.psql("TABLE t")?, "1\n");
    server.wipe()?;
    assert!(server.psql("TABLE t").is_err());
    Ok(())
}

#[test]
fn a_lagging_standby_is_promoted_without_what_it_missed() -> Result<()> {
    let mut first = Postgres::start()?;
    let mut second = first.start_standby()?;
    first.psql("CREATE TABLE t AS SELECT 1 AS n")?;
    second.await_replay_of(&first)?;
    second.stop_following()?;
    first.psql("UPDATE t SET n = 2")?;
    first.kill()?;
    assert!(TcpStream::connect(first.address()).is_err());

    second.promote()?;
    second.psql("UPDATE t SET n = n + 10")?;
    first.rejoin(&second)?;
    assert_eq!(first.psql("SELECT n, pg_is_in_recovery() FROM t")?, "11|t\n");
    Ok(())
}

#[test]
fn no_table_grows_on_a_full_disk() -> Result<()> {
    const GROW: &str = "INSERT INTO t SELECT generate_series(1, 1000)";
    let mut server = Postgres::start_fillable()?;
    server.psql("CREATE TABLE t (n integer)")?;
    server.fill_disk()?;
    let error = server.psql(GROW).unwrap_err().to_string();
    assert!(error.contains("No space left on device"), "{error}");
    server.free_disk()?;
    server.psql(GROW)?;
    server.restart()?;
    assert_eq!(server.psql("SELECT count(*) FROM t")?, "1000\n");
    Ok(())
}

/// The test runs itself again as a victim, which pauses a server and is then killed outright.
#[test]
fn a_paused_server_dies_with_a_killed_test() -> Result<()> {
    const VICTIM: &str = "TEST_SERVERS_VICTIM";
    if env::var_os(VICTIM).is_some() {
        let mut server = Postgres::start()?;
        print!("\n{}", server.psql("SELECT 'child ' || pid FROM pg_stat_activity")?);
        server.pause()?;
        kill_process(getpid(), Signal::KILL)?;
    }
    let victim = Command::new(env::current_exe()?)
        .args(["a_paused_server_dies_with_a_killed_test", "--no-capture"])
        .env(VICTIM, "1")
        .output()?;
    assert_eq!(victim.status.signal(), Some(Signal::KILL.as_raw()));
    let said = String::from_utf8(victim.stdout)?;
    let children: Vec<_> = said.lines().filter_map(|line| line.strip_prefix("child ")).collect();
    assert!(!children.is_empty(), "{said}");
    eventually("the server's children to die", || {
        // A zombie's command line is empty.
        let runs = |pid| fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|it| !it.is_empty());
        ensure!(!children.iter().any(runs), "one still runs");
        Ok(())
    })
}
