//! Apache Kafka's released brokers and tools.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};

use crate::{Jars, PATIENCE, Process, Scratch, Tuning, free_port};

/// Few threads and small buffers, and internal topics that are quick to create.
const SETTINGS: [(&str, &str); 11] = [
    ("log.dirs", "data"),
    ("num.network.threads", "2"),
    ("num.io.threads", "2"),
    ("background.threads", "2"),
    ("log.cleaner.dedupe.buffer.size", "2097152"),
    ("log.index.size.max.bytes", "65536"),
    ("offsets.topic.num.partitions", "4"),
    ("transaction.state.log.num.partitions", "4"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("zookeeper.session.timeout.ms", "6000"),
    ("zookeeper.connection.timeout.ms", "60000"),
];

const CLASS_ARCHIVE: &str = "classes.jsa";

/// One release of Kafka.
#[derive(Clone, Debug)]
pub struct Kafka {
    jars: Jars,
    tuning: Tuning,
    /// The JVM's option that says what brokers log.
    logging: String,
    /// Holds the [`CLASS_ARCHIVE`] of a tool that has [warmed up](Self::warm_up).
    archive_folder: Arc<OnceLock<Scratch>>,
}

impl Kafka {
    /// The last release that runs on ZooKeeper.
    pub const ZOOKEEPER_RELEASE: &str = "3.9.2";

    /// Fetches a release's broker and tools, unless they are here already.
    pub fn release(version: &str) -> Result<Self> {
        let broker = format!("org.apache.kafka:kafka_2.13:{version}");
        let tools = format!("org.apache.kafka:kafka-tools:{version}");
        let artifacts = ["org.slf4j:slf4j-reload4j:1.7.36", &broker, &tools];
        let jars = Jars::resolve(&format!("kafka-{version}"), &artifacts)?;
        Ok(Self {
            jars,
            tuning: Tuning::Frugal,
            logging: logging("broker"),
            archive_folder: Arc::default(),
        })
    }

    /// Changes how its brokers' JVMs are set up.
    #[must_use]
    pub fn tuned(self, tuning: Tuning) -> Self {
        Self { tuning, ..self }
    }

    /// Has its brokers log as this log4j 1 file says. It must let them say that they have started.
    #[must_use]
    pub fn logging_by(self, file: &Path) -> Self {
        Self { logging: format!("-Dlog4j.configuration=file:{}", file.display()), ..self }
    }

    /// A command for a tool's main class, such as `org.apache.kafka.tools.TopicCommand`.
    ///
    /// It logs warnings to standard error.
    pub fn tool(&self, class: &str) -> Result<Command> {
        let mut java = self.jars.java(Tuning::Frugal)?;
        if let Some(folder) = self.archive_folder.get() {
            java.arg(class_archive("SharedArchiveFile", folder));
        }
        java.arg(logging("tool")).arg(class);
        Ok(java)
    }

    /// Runs a tool, the first time only, and keeps the classes that it loads for every later tool.
    /// That halves the cost of a short run.
    pub fn warm_up(&self, class: &str, args: &[&str]) -> Result<()> {
        if self.archive_folder.get().is_none() {
            let (folder, mut java) = (Scratch::new()?, self.jars.java(Tuning::Frugal)?);
            java.arg(class_archive("ArchiveClassesAtExit", &folder));
            // Some JVMs cannot make an archive. Their tools pass over the missing file.
            java.arg(logging("tool")).arg(class).args(args).output()?;
            self.archive_folder.get_or_init(|| folder);
        }
        Ok(())
    }

    /// A broker with a port and an empty disk of its own. It has yet to start.
    ///
    /// `settings` say what it joins, by `zookeeper.connect` or KRaft's, and replace any default.
    pub fn broker(&self, id: i32, settings: &[(&str, &str)]) -> Result<Broker> {
        let (address, home) = (format!("127.0.0.1:{}", free_port()?), Scratch::new()?);
        let mut command = self.jars.java(self.tuning)?;
        command.current_dir(home.path()).arg(&self.logging);
        command.args(["kafka.Kafka", Broker::PROPERTIES]);
        let (number, listeners) = (id.to_string(), format!("PLAINTEXT://{address}"));
        let own = [("broker.id", &*number), ("listeners", &listeners)];
        let settings = (SETTINGS.iter().chain(&own).chain(settings))
            .map(|&(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        let broker = Broker { id, address, settings, command, lives: Vec::new(), home };
        broker.write_settings()?;
        Ok(broker)
    }
}

fn class_archive(option: &str, folder: &Scratch) -> String {
    format!("-XX:{option}={}", folder.path().join(CLASS_ARCHIVE).display())
}

fn logging(name: &str) -> String {
    format!("-Dlog4j.configuration=file:{}/log4j/{name}.properties", env!("CARGO_MANIFEST_DIR"))
}

/// An unmodified Kafka broker, which keeps its address and its disk across restarts.
#[derive(Debug)]
pub struct Broker {
    id: i32,
    address: String,
    settings: BTreeMap<String, String>,
    command: Command,
    /// Each process that it has been. The earlier ones are kept for their logs.
    lives: Vec<Process>,
    // Declared last, so that the process is gone before its files are.
    home: Scratch,
}

impl Broker {
    const PROPERTIES: &str = "server.properties";

    /// Where clients connect: `127.0.0.1:PORT`.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Its working directory. Its partitions are in `data` there.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// The file of its settings.
    pub fn properties(&self) -> PathBuf {
        self.home().join(Self::PROPERTIES)
    }

    /// Changes a setting from its next start on.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        self.settings.insert(name.to_owned(), value.to_owned());
        self.write_settings()
    }

    /// Has it log in to ZooKeeper by SASL from its next start on.
    pub fn log_in_as(&mut self, user: &str, password: &str) -> Result<()> {
        let module = "org.apache.zookeeper.server.auth.DigestLoginModule";
        let login =
            format!(r#"Client {{ {module} required username="{user}" password="{password}"; }};"#);
        self.command.env("JDK_JAVA_OPTIONS", "-Djava.security.auth.login.config=jaas.conf");
        Ok(fs::write(self.home().join("jaas.conf"), login)?)
    }

    /// Starts it, and returns once it serves.
    ///
    /// Kafka exits if its id is still registered, so after a kill wait for its session to end.
    pub fn start(&mut self) -> Result<()> {
        self.spawn()?;
        self.await_service()
    }

    /// Starts it, and does not wait.
    pub fn spawn(&mut self) -> Result<()> {
        ensure!(!self.is_running()?, "broker {} runs already", self.id);
        self.lives.push(Process::spawn(&mut self.command)?);
        Ok(())
    }

    /// Waits until it has logged that it started.
    pub fn await_service(&mut self) -> Result<()> {
        let id = self.id;
        let signs = [&format!("[KafkaServer id={id}] started"), "Kafka Server started"];
        let has_started = |process: &Process| {
            let log = process.log();
            ensure!(signs.iter().any(|sign| log.contains(sign)), "it has not said so");
            Ok(())
        };
        self.process()?
            .await_ready(has_started)
            .with_context(|| format!("cannot start broker {id}"))
    }

    /// Sends SIGTERM, and returns once it has gone through its controlled shutdown and exited.
    pub fn stop(&mut self) -> Result<()> {
        let process = self.process()?;
        process.terminate()?;
        process.wait(PATIENCE).map(drop)
    }

    /// Sends SIGKILL. Its registration stays until its session runs out.
    pub fn kill(&mut self) -> Result<()> {
        self.process()?.kill()
    }

    /// Whether it has started and not ended. A paused broker counts as running.
    pub fn is_running(&mut self) -> Result<bool> {
        self.lives.last_mut().map_or(Ok(false), |it| Ok(it.exit_status()?.is_none()))
    }

    /// Its latest process, to pause and resume it or to read its log.
    pub fn process(&mut self) -> Result<&mut Process> {
        self.lives.last_mut().with_context(|| format!("broker {} never started", self.id))
    }

    /// What it has logged in all its lives.
    pub fn log(&self) -> String {
        self.lives.iter().map(Process::log).collect()
    }

    fn write_settings(&self) -> Result<()> {
        let mut text = String::new();
        for (name, value) in &self.settings {
            writeln!(text, "{name}={value}")?;
        }
        Ok(fs::write(self.properties(), text)?)
    }
}
