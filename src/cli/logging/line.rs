//! One event as one line, of text or JSON.
//!
//! Every review is logged, and tracing-subscriber's formatters would be a seventh of its own work.

use std::fmt;

use jiff::{
    Timestamp,
    fmt::{StdIoWrite, temporal::DateTimePrinter},
};
use tracing::{
    Event,
    field::{Field, Visit},
};

use crate::model::json::write_string;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

struct Line {
    format: Format,
    bytes: Vec<u8>,
}

pub fn write(format: Format, event: &Event) -> Vec<u8> {
    let [start, between, after, end]: [&[u8]; 4] = match format {
        Format::Text => [b"", b" ", b"", b"\n"],
        Format::Json => [br#"{"timestamp":""#, br#"","level":""#, b"\"", b"}\n"],
    };
    let mut bytes = Vec::with_capacity(512);
    bytes.extend_from_slice(start);
    // Writing to memory cannot fail.
    let _ = DateTimePrinter::new().precision(Some(6)).print_timestamp(&Timestamp::now(), StdIoWrite(&mut bytes));
    for part in [between, event.metadata().level().as_str().as_bytes(), after] {
        bytes.extend_from_slice(part);
    }
    let mut line = Line { format, bytes };
    event.record(&mut line);
    line.bytes.extend_from_slice(end);
    line.bytes
}

impl Line {
    /// Names are our own identifiers, so they need no escaping.
    fn key(&mut self, field: &Field) -> &mut Vec<u8> {
        let parts = match (self.format, field.name()) {
            (Format::Text, "message") => [" ", "", ""],
            (Format::Text, name) => [" ", name, "="],
            (Format::Json, name) => [",\"", name, "\":"],
        };
        for part in parts {
            self.bytes.extend_from_slice(part.as_bytes());
        }
        &mut self.bytes
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        write_string(self.key(field), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.key(field).extend_from_slice(if value { b"true" } else { b"false" });
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.key(field).extend_from_slice(value.to_string().as_bytes());
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.key(field).extend_from_slice(value.to_string().as_bytes());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let text = format!("{value:?}");
        // A name that a tenant chose must not start a line of its own.
        if self.format == Format::Json || text.contains(char::is_control) {
            self.record_str(field, &text);
        } else {
            self.key(field).extend_from_slice(text.as_bytes());
        }
    }
}
