//! `cargo xtask dist`: the release archive, tried as its user would try it.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use test_servers::{PATIENCE, Process, Scratch, eventually, stdout_of};

use crate::cargo;
use crate::packages::{self, PROGRAM, Package};

/// Each file or folder of the checkout that goes in, and the folder that it goes to.
const COPIED: [(&str, &str); 13] = [
    ("README.md", "."),
    ("CHANGELOG.md", "."),
    ("LICENSE-APACHE", "."),
    ("LICENSE-MIT", "."),
    ("docs", "."),
    ("benchmarks/results.json", "benchmarks"),
    ("benchmarks/results.md", "benchmarks"),
    ("benchmarks/results.svg", "benchmarks"),
    ("monitoring/alerts.yml", "monitoring"),
    ("packaging/kubernetes/regent.yaml", "packaging/kubernetes"),
    ("packaging/regent.env", "etc/regent"),
    ("packaging/regent.properties", "etc/regent"),
    ("packaging/regent.service", "lib/systemd/system"),
];

const COMPLETIONS: [(&str, &str, &str); 3] = [
    ("bash", "share/bash-completion/completions", "regent"),
    ("fish", "share/fish/vendor_completions.d", "regent.fish"),
    ("zsh", "share/zsh/site-functions", "_regent"),
];

const NOTICES: [&str; 4] = ["LICENSE", "LICENCE", "COPYING", "NOTICE"];

pub(crate) fn run(dev: bool) -> Result<String> {
    let (profile, output, suffix) =
        if dev { ("dev", "debug", "-dev") } else { ("release", "release", "") };
    let fixtures = Path::new("tests/fixtures").join(env!("CARGO_PKG_VERSION"));
    let is_guarded = cargo::workspace().join(&fixtures).is_dir();
    ensure!(dev || is_guarded, "{} is missing; run `cargo xtask fixtures`", fixtures.display());
    let build = ["build", "--locked", "--package", PROGRAM, "--profile", profile];
    cargo::finish(cargo::command().args(build))?;

    let target = cargo::target_folder()?;
    let name = format!("{PROGRAM}-{}-{}{suffix}", env!("CARGO_PKG_VERSION"), cargo::host()?);
    let stage = Scratch::new()?;
    lay_out(&target.join(output).join(PROGRAM), &stage.path().join(&name))?;
    let archive = pack(stage.path(), &name)?;
    try_out(&archive, &name)?;

    // Only an archive that works is left where a script would pick it up.
    let (folder, size) = (target.join("dist"), fs::metadata(&archive)?.len() >> 20);
    copy(&archive.with_added_extension("sha256"), &folder)?;
    let archive = copy(&archive, &folder)?;
    Ok(format!("{} ({size} MiB) passed `regent demo`, and ran a node", archive.display()))
}

fn lay_out(program: &Path, root: &Path) -> Result<()> {
    copy(program, &root.join("bin"))?;
    for (source, folder) in COPIED {
        copy(&cargo::workspace().join(source), &root.join(folder))?;
    }
    for (shell, folder, file) in COMPLETIONS {
        let script = stdout_of(Command::new(program).args(["completions", shell]))?;
        fs::create_dir_all(root.join(folder))?;
        fs::write(root.join(folder).join(file), script)?;
    }
    stdout_of(Command::new(program).arg("man").arg(root.join("share/man/man1")))?;
    gather_notices(&root.join("third-party"))
}

/// The program holds its dependencies, whose licences ask that their notices go with it.
fn gather_notices(folder: &Path) -> Result<()> {
    let tree = ["tree", "--package", PROGRAM, "--edges=normal,no-proc-macro", "--prefix=none"];
    let tree = stdout_of(cargo::command().args(tree))?;
    let is_linked = |package: &&Package| {
        let version = format!("v{}", package.text("version"));
        tree.lines().any(|line| line.split(' ').take(2).eq([package.name(), &version]))
    };
    let (packages, mut index) = (packages::with_dependencies()?, String::new());
    for package in packages.iter().filter(|it| !it.text("source").is_empty()).filter(is_linked) {
        let name = format!("{}-{}", package.name(), package.text("version"));
        copy_notices(package.folder(), &folder.join(&name))?;
        let remark = if folder.join(&name).exists() { "" } else { " (it ships no licence file)" };
        let (licence, home) = (package.text("license"), package.text("repository"));
        writeln!(index, "{name}: {licence}{remark} {home}")?;
    }
    Ok(fs::write(folder.join("INDEX"), index)?)
}

/// Code that a crate bundles has its notices further down.
fn copy_notices(source: &Path, folder: &Path) -> Result<()> {
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let file = entry.file_name().to_string_lossy().to_uppercase();
        if NOTICES.iter().any(|notice| file.starts_with(notice)) {
            copy(&entry.path(), folder)?;
        } else if entry.file_type()?.is_dir() {
            copy_notices(&entry.path(), &folder.join(entry.file_name()))?;
        }
    }
    Ok(())
}

/// Packs the folder `name` in `stage`, and puts the checksum beside the archive.
fn pack(stage: &Path, name: &str) -> Result<PathBuf> {
    let file = format!("{name}.tar.gz");
    let anonymous = ["--owner=0", "--group=0", "--numeric-owner", "--mode=u=rwX,go=rX"];
    let mut tar = Command::new("tar");
    stdout_of(tar.current_dir(stage).args(anonymous).args(["--sort=name", "-czf", &file, name]))?;
    let checksum = stdout_of(Command::new("sha256sum").current_dir(stage).arg(&file))?;
    fs::write(stage.join(format!("{file}.sha256")), checksum)?;
    Ok(stage.join(file))
}

fn try_out(archive: &Path, name: &str) -> Result<()> {
    let elsewhere = Scratch::new()?;
    let checksum = copy(&archive.with_added_extension("sha256"), elsewhere.path())?;
    let archive = copy(archive, elsewhere.path())?;
    stdout_of(Command::new("sha256sum").current_dir(elsewhere.path()).arg("-c").arg(checksum))?;
    stdout_of(Command::new("tar").current_dir(elsewhere.path()).arg("-xzf").arg(archive))?;

    let root = elsewhere.path().join(name);
    let regent = |verb| {
        let mut regent = Command::new(root.join("bin").join(PROGRAM));
        regent.env_clear().current_dir(&root).arg(verb);
        regent
    };
    let status = regent("demo").status().context("cannot start the archive's program")?;
    ensure!(status.success(), "`regent demo` ended with {status}");
    let help = stdout_of(regent("node").arg("--help"))?;
    try_samples(regent("node"), &help, &root)
}

/// Starts and stops `node` as the unit would, but in memory and on free ports.
fn try_samples(mut node: Command, help: &str, root: &Path) -> Result<()> {
    let variables = fs::read_to_string(root.join("etc/regent/regent.env"))?;
    let set = variables.lines().filter(|line| !line.starts_with('#'));
    for (name, value) in set.filter_map(|line| line.split_once('=')) {
        let mut words = help.split(|letter: char| letter != '_' && !letter.is_ascii_uppercase());
        ensure!(words.any(|word| word == name), "regent.env sets {name}, which no flag has");
        // An absolute path becomes one within the unpacked archive.
        node.env(name, value.trim_start_matches('/'));
    }
    node.args(["--store=memory://", "--listen=127.0.0.1:0", "--http=127.0.0.1:0"]);
    let mut node = Process::spawn(&mut node)?;
    eventually("a node with the sample settings to be elected", || {
        ensure!(node.log().contains("elected controller"), "{}", node.log_tail());
        Ok(())
    })?;
    node.terminate()?;
    let status = node.wait(PATIENCE)?;
    ensure!(status.success(), "a node with the sample settings ended with {status}");
    Ok(())
}

/// Copies a file or a folder into `folder`, and gives its new path.
fn copy(source: &Path, folder: &Path) -> Result<PathBuf> {
    let path = folder.join(source.file_name().context("a path has no name")?);
    fs::create_dir_all(folder)?;
    if source.is_dir() {
        for entry in fs::read_dir(source)? {
            copy(&entry?.path(), &path)?;
        }
    } else {
        fs::copy(source, &path).with_context(|| format!("cannot copy {}", source.display()))?;
    }
    Ok(path)
}
