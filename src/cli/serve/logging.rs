//! Logs to standard error, from a thread of its own, so that a slow reader never holds up a review.

use std::io;

use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::model::text;

/// Beyond this many unwritten lines, new ones are dropped.
const MAX_PENDING_LINES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Standard error, with the characters escaped that JSON lets through and a terminal acts on.
struct Printable;

impl io::Write for Printable {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        let printable = text::printable_lines(str::from_utf8(lines).map_err(io::Error::other)?);
        io::stderr().write_all(printable.as_bytes()).map(|()| lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

/// Starts logging. Dropping the guard writes what is still pending.
pub fn start(format: LogFormat, level: LevelFilter) -> WorkerGuard {
    let (writer, guard) = NonBlockingBuilder::default().buffered_lines_limit(MAX_PENDING_LINES).finish(Printable);
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    // The libraries' own events stay off at every level, since they quote request and response bodies.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry().with(ours).with(lines).init();
    guard
}
