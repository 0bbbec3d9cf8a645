//! The log, on standard error.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, IsTerminal};
use std::panic::{self, PanicHookInfo};
use std::{env, thread};

use anyhow::Result;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

use crate::exit::wrong_usage;
use crate::output::{Format, Stderr};

const FILTER_VARIABLE: &str = "REGENT_LOG";

/// Logs what `REGENT_LOG` selects, or else what `default_filter` does.
pub(crate) fn start(default_filter: &str, format: Format) -> Result<()> {
    let chosen = env::var_os(FILTER_VARIABLE).filter(|filter| !filter.is_empty());
    let filter = chosen.as_ref().map_or(default_filter.into(), |filter| filter.to_string_lossy());
    let targets: Targets = filter.parse().map_err(|cause| {
        wrong_usage(format_args!(
            "{FILTER_VARIABLE} cannot be {filter:?}: {cause}; write, say, info,state_change=debug"
        ))
    })?;
    // At any level, a line must say which node it is from.
    let filter = filter_fn(move |site| {
        (site.is_span() && site.name() == "node")
            || targets.would_enable(site.target(), site.level())
    });
    let wants_colour = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(|| Stderr)
        // It would write them to standard error itself, which may block or panic.
        .log_internal_errors(false);
    let lines = match format {
        Format::Text => lines.with_ansi(wants_colour && io::stderr().is_terminal()).boxed(),
        Format::Json => lines.json().flatten_event(true).with_current_span(false).boxed(),
    };
    panic::set_hook(Box::new(report_panic));
    Ok(tracing_subscriber::registry().with(filter).with(lines).try_init()?)
}

/// The default hook may wait for standard error for ever, and no other thread would learn of the panic.
fn report_panic(panic: &PanicHookInfo<'_>) {
    let (thread, trace) = (thread::current(), Backtrace::capture());
    let name = thread.name().unwrap_or("<unnamed>");
    Stderr::write_line(format!("thread '{name}' {panic}\n").as_bytes());
    if trace.status() == BacktraceStatus::Captured {
        Stderr::write_line(trace.to_string().as_bytes());
    }
    // The process may be about to end.
    Stderr::drain();
}
