//! The dashboard's linters, and the browser that its tests drive.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::shelf::{Source, Tool};
use super::unpacked;
use crate::stdout_of;

const NEEDS_NODE: &str = "put node, 20 or later, and npm on PATH";

const BIOME: Tool = Tool {
    name: "biome-2.6.11",
    sources: &[Source::Npm("@biomejs/biome@2.6.11")],
    remedy: NEEDS_NODE,
};

const TYPESCRIPT: Tool = Tool {
    name: "typescript-7.1.2",
    sources: &[Source::Npm("typescript@7.1.2")],
    remedy: NEEDS_NODE,
};

const PLAYWRIGHT: Tool = Tool {
    name: "playwright-core-1.66.1",
    sources: &[Source::Npm("playwright-core@1.66.1")],
    remedy: NEEDS_NODE,
};

const CHROMIUM: Tool = Tool {
    name: "chromium",
    sources: &[Source::Debian(&["chromium", "fonts-dejavu-core"])],
    remedy: "put chromium or google-chrome on PATH",
};

const BROWSERS: [&str; 3] = ["chromium", "chromium-browser", "google-chrome"];

/// A command for `biome`, which lints and formats JavaScript and CSS.
pub fn biome() -> Result<Command> {
    npm_program(&BIOME, "biome")
}

/// A command for `tsc`, which checks the types in JavaScript's comments.
pub fn tsc() -> Result<Command> {
    npm_program(&TYPESCRIPT, "tsc")
}

/// A command for `node` in which `require("playwright-core")` works, and `TEST_BROWSER` is the path
/// of a Chromium.
pub fn playwright() -> Result<Command> {
    let modules = PLAYWRIGHT.provide(|root| {
        Some(root.join("node_modules")).filter(|it| it.join("playwright-core").is_dir())
    })?;
    let browser = chromium()?;
    let mut node = Command::new("node");
    node.env("NODE_PATH", modules).env("TEST_BROWSER", browser.get_program());
    node.envs(browser.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Ok(node)
}

fn npm_program(tool: &Tool, name: &str) -> Result<Command> {
    tool.provide(|root| {
        let path = root.join("node_modules/.bin").join(name);
        runs(Command::new(&path)).then(|| Command::new(path))
    })
}

fn chromium() -> Result<Command> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut own = std::env::split_paths(&path).flat_map(|dir| BROWSERS.map(|name| dir.join(name)));
    if let Some(browser) = own.find(|browser| runs(Command::new(browser))) {
        return Ok(Command::new(browser));
    }
    CHROMIUM.provide(|root| runs(unpacked_chromium(root)).then(|| unpacked_chromium(root)))
}

/// Not `usr/bin/chromium`, a script that looks for the browser where it would be installed.
fn unpacked_chromium(root: &Path) -> Command {
    let mut browser = unpacked(&root.join("usr/lib/chromium/chromium"), root);
    // Fontconfig looks for fonts below the first, and for its settings in the second too.
    browser.env("XDG_DATA_HOME", root.join("usr/share"));
    browser.env("FONTCONFIG_PATH", root.join("etc/fonts"));
    browser
}

fn runs(mut command: Command) -> bool {
    stdout_of(command.arg("--version")).is_ok()
}
