//! Which outside tools the tests use, and where each comes from.

mod apt;
mod maven;
mod postgres;
mod shelf;
mod web;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use anyhow::{Context, Result};

pub(crate) use self::postgres::{Installation, pgbouncer};
use self::shelf::{Source, Tool};
pub use self::web::{biome, playwright, tsc};
use crate::stdout_of;

const ETCD: Tool = Tool {
    name: "etcd",
    sources: &[Source::Debian(&["etcd-server", "etcd-client"]), Source::CondaForge("etcd")],
    remedy: "put etcd and etcdctl, 3.4 or later, on PATH",
};

const KCAT: Tool =
    Tool { name: "kcat", sources: &[Source::Debian(&["kcat"])], remedy: "put kcat on PATH" };

const PROMTOOL: Tool = Tool {
    name: "promtool",
    // Debian 13 has split it off.
    sources: &[
        Source::DebianAlone(&["promtool"]),
        Source::DebianAlone(&["prometheus"]),
        Source::CondaForge("prometheus"),
    ],
    remedy: "put promtool, 2.42 or later, on PATH",
};

const GO: Tool = Tool {
    name: "go",
    sources: &[Source::CondaForge("go-nocgo")],
    remedy: "put go and gofmt, 1.21 or later, on PATH",
};

const STRACE: Tool = Tool {
    name: "strace",
    sources: &[Source::Debian(&["strace"]), Source::CondaForge("strace")],
    remedy: "put strace, 5.3 or later, on PATH",
};

const JAVA: Tool = Tool {
    name: "java",
    sources: &[Source::Debian(&["default-jre-headless"]), Source::CondaForge("openjdk")],
    remedy: "put java, 17 or later, on PATH",
};

const MAVEN: Tool = Tool {
    name: "maven",
    sources: &[Source::CondaForge("maven")],
    remedy: "put mvn, 3.6.3 or later, on PATH",
};

const ZOOKEEPER: Tool = Tool {
    name: "zookeeper",
    sources: &[Source::DebianAlone(&[
        "libzookeeper-java",
        "libslf4j-java",
        "libdropwizard-metrics-java",
        "libsnappy-java",
    ])],
    remedy: "unpack a ZooKeeper release, 3.6 or later, and set ZOOKEEPER_HOME to it",
};

const ZOOKEEPER_JARS: &[&str] =
    &["zookeeper", "zookeeper-jute", "slf4j-api", "slf4j-simple", "metrics-core", "snappy-java"];

/// What ZooKeeper serves TLS with.
const NETTY: Tool = Tool {
    name: "netty",
    sources: &[Source::DebianAlone(&["libnetty-java", "libjctools-java"])],
    remedy: ZOOKEEPER.remedy,
};

const NETTY_JARS: &[&str] = &[
    "jctools-core",
    "netty-buffer",
    "netty-codec",
    "netty-common",
    "netty-handler",
    "netty-resolver",
    "netty-transport",
    "netty-transport-native-epoll",
    "netty-transport-native-unix-common",
];

const NSS_LIBRARY: &str = "libnss_wrapper.so";

const NSS_WRAPPER: Tool = Tool {
    name: "nss-wrapper",
    sources: &[Source::DebianAlone(&["libnss-wrapper"])],
    remedy: "install nss_wrapper",
};

/// Two clients, and the codecs that the first needs.
const KAFKA_PYTHON: Tool = Tool {
    name: "kafka-python-2.3.3-confluent-2.16.2",
    sources: &[Source::PyPi(&[
        "kafka-python==2.3.3",
        "confluent-kafka==2.16.2",
        "lz4==4.4.5",
        "python-snappy==0.7.3",
        "zstandard==0.26.0",
    ])],
    remedy: "install python3 with pip",
};

const RUFF: Tool = Tool {
    name: "ruff-0.17.8",
    sources: &[Source::PyPi(&["ruff==0.17.8"])],
    remedy: "install python3 with pip",
};

/// Sets up every tool of the tests now, rather than inside the first test that needs it.
pub fn set_up_tools() -> Result<()> {
    for command in [etcd("etcd"), etcd("etcdctl"), kcat(), java(), kafka_python(), promtool()] {
        command?;
    }
    strace()?;
    Installation::get()?;
    pgbouncer()?;
    nss_wrapper()?;
    zookeeper_class_path().map(drop)
}

/// A command for `kcat`, the command-line client built on librdkafka.
pub fn kcat() -> Result<Command> {
    program(&KCAT, "kcat", "-V")
}

/// A command for `python3` that can import the clients `kafka-python` and `confluent-kafka`.
pub fn kafka_python() -> Result<Command> {
    let root = KAFKA_PYTHON.provide(|root| root.join("kafka").is_dir().then(|| root.to_owned()))?;
    let mut python = Command::new(python_interpreter()?);
    // Without the machine's own packages, some of which kafka-python would load.
    python.arg("-S").env("PYTHONPATH", root);
    Ok(python)
}

/// `python3` may be a version manager's script, which takes longer than a short client does.
fn python_interpreter() -> Result<&'static str> {
    static PATH: OnceLock<String> = OnceLock::new();
    if let Some(path) = PATH.get() {
        return Ok(path);
    }
    let path =
        stdout_of(Command::new("python3").args(["-c", "import sys; print(sys.executable)"]))?;
    Ok(PATH.get_or_init(|| path.trim_end().to_owned()))
}

/// A command for `promtool`, which checks Prometheus's metrics and rules.
pub fn promtool() -> Result<Command> {
    program(&PROMTOOL, "promtool", "--version")
}

/// A command for `go`, which needs no C compiler and fetches no other toolchain.
pub fn go() -> Result<Command> {
    let mut go = program(&GO, "go", "version")?;
    go.env("CGO_ENABLED", "0").env("GOTOOLCHAIN", "local").env("GOFLAGS", "-buildvcs=false");
    Ok(go)
}

/// A command for `gofmt`.
pub fn gofmt() -> Result<Command> {
    program(&GO, "gofmt", "-l")
}

/// A command for `ruff`, the Python linter. Never the machine's own, as its rules change.
pub fn ruff() -> Result<Command> {
    RUFF.provide(|root| Some(root.join("bin/ruff")).filter(|it| it.is_file()).map(Command::new))
}

/// Has `command` look names up in the file `hosts`, which is read again whenever it is replaced.
pub fn resolve_names_by(hosts: &Path, command: &mut Command) -> Result<()> {
    // The loader splits LD_PRELOAD at spaces, so the folder is named apart.
    command.env("LD_PRELOAD", NSS_LIBRARY).env("LD_LIBRARY_PATH", nss_wrapper()?);
    command.env("NSS_WRAPPER_HOSTS", hosts);
    Ok(())
}

/// The folder that holds [`NSS_LIBRARY`].
fn nss_wrapper() -> Result<PathBuf> {
    let find = |root: &Path| {
        [&format!("usr/lib/{}-linux-gnu", env::consts::ARCH), "usr/lib64", "usr/lib"]
            .iter()
            .map(|dir| root.join(dir))
            .find(|folder| folder.join(NSS_LIBRARY).is_file())
    };
    find(Path::new("/")).map_or_else(|| NSS_WRAPPER.provide(find), Ok)
}

pub(crate) fn etcd(name: &str) -> Result<Command> {
    program(&ETCD, name, "--help")
}

pub(crate) fn strace() -> Result<Command> {
    program(&STRACE, "strace", "-V")
}

/// Has `strace` run the program of `command`, with its variables and its arguments.
pub(crate) fn trace(strace: &mut Command, command: &Command) {
    for (name, value) in command.get_envs() {
        let mut setting = name.to_owned();
        setting.extend(value.iter().flat_map(|value| ["=".as_ref(), *value]));
        strace.arg("-E").arg(setting);
    }
    strace.arg(command.get_program()).args(command.get_args());
}

/// A developer's variables that start with `prefix` are meant for some other server.
pub(crate) fn without_variables(prefix: &str, mut command: Command) -> Command {
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(prefix.as_bytes()) {
            command.env_remove(name);
        }
    }
    command
}

pub(crate) fn java() -> Result<Command> {
    program(&JAVA, "java", "-version")
}

/// The folder `name` on the shelf, holding `artifacts` and all that they need at run time.
pub(crate) fn maven_jars(name: &str, artifacts: &[&str]) -> Result<PathBuf> {
    let tool = Tool {
        name,
        sources: &[Source::Maven(artifacts)],
        remedy: "check that `mvn` can reach a repository that has these artifacts",
    };
    tool.provide(|root| maven::has_copied(artifacts, root).then(|| root.to_owned()))
}

fn mvn() -> Result<Command> {
    if stdout_of(Command::new("mvn").arg("--version")).is_ok() {
        return Ok(Command::new("mvn"));
    }
    MAVEN.provide(|root| {
        let mut mvn = Command::new(Some(root.join("bin/mvn")).filter(|it| it.is_file())?);
        mvn.env("JAVA_HOME", root.join("lib/jvm"));
        Some(mvn)
    })
}

pub(crate) fn zookeeper_class_path() -> Result<OsString> {
    if let Some(home) = env::var_os("ZOOKEEPER_HOME") {
        return Ok(Path::new(&home).join("lib/*").into());
    }
    let jars = [debian_jars(&ZOOKEEPER, ZOOKEEPER_JARS)?, debian_jars(&NETTY, NETTY_JARS)?];
    env::join_paths(jars.concat()).context("cannot build ZooKeeper's class path")
}

/// The machine's own jars of these names, or else `tool`'s.
fn debian_jars(tool: &Tool, names: &[&str]) -> Result<Vec<PathBuf>> {
    let find = |root: &Path| {
        let jars = names.iter().map(|name| root.join(format!("usr/share/java/{name}.jar")));
        jars.map(|jar| jar.is_file().then_some(jar)).collect::<Option<Vec<_>>>()
    };
    find(Path::new("/")).map_or_else(|| tool.provide(find), Ok)
}

/// The machine's own `name`, or else `tool`'s. Either counts only if it runs with `harmless_flag`.
fn program(tool: &Tool, name: &str, harmless_flag: &str) -> Result<Command> {
    let runs = |mut command: Command| stdout_of(command.arg(harmless_flag)).is_ok();
    if runs(Command::new(name)) {
        return Ok(Command::new(name));
    }
    tool.provide(|root| {
        ["usr/bin", "usr/sbin", "bin", "usr/lib/jvm/default-java/bin"]
            .iter()
            .map(|dir| root.join(dir).join(name))
            .find(|path| runs(unpacked(path, root)))
            .map(|path| unpacked(&path, root))
    })
}

/// A command for `program` that finds the shared libraries unpacked with it under `root`.
fn unpacked(program: &Path, root: &Path) -> Command {
    let multiarch: Vec<_> = ["usr/lib", "lib"]
        .iter()
        .flat_map(|dir| fs::read_dir(root.join(dir)).into_iter().flatten().flatten())
        .filter(|entry| entry.file_name().to_string_lossy().contains("-linux-"))
        // PulseAudio, which Chromium links, names its own folder by an absolute path.
        .flat_map(|entry| [entry.path(), entry.path().join("pulseaudio")])
        .collect();
    let mut command = Command::new(program);
    if let Ok(libraries) = env::join_paths(multiarch) {
        command.env("LD_LIBRARY_PATH", libraries);
    }
    command
}
