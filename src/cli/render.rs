//! Output for people: coloured on a terminal, and plain when piped or under `NO_COLOR`.

use std::fmt::{self, Write as _};
use std::io::{self, Write as _};
use std::iter;
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::reader::rights::MissingRights;
use crate::features::health::fault::Fault;
use crate::model::text;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();

/// Lines that are gathered and then printed at once.
#[derive(Default)]
pub struct Page(String);

impl Page {
    /// Adds the start of a line. Whatever a tenant wrote in it stays text.
    pub fn part(&mut self, style: Style, text: impl fmt::Display) {
        let text = text.to_string();
        let text = text::printable(&text);
        // Writing to a String cannot fail.
        let _ = write!(self.0, "{style}{text}{style:#}");
    }

    pub fn line(&mut self, style: Style, text: impl fmt::Display) {
        self.part(style, text);
        self.blank();
    }

    pub fn blank(&mut self) {
        self.0.push('\n');
    }

    /// Adds indented lines under a bold heading, unless there are none.
    pub fn section(&mut self, heading: &str, lines: &[String]) {
        if !lines.is_empty() {
            self.line(BOLD, heading);
        }
        for line in lines {
            self.line(PLAIN, format_args!("  {line}"));
        }
    }

    /// Says what is broken, and under that what others have said of it and what to do. A blank line follows.
    pub fn faults<'f>(&mut self, faults: impl IntoIterator<Item = &'f Fault>) {
        for fault in faults {
            self.line(if fault.stops_reads { RED } else { YELLOW }, format_args!("{}.", fault.detail));
            for line in fault.evidence.iter().chain([&fault.remedy]).filter(|line| !line.is_empty()) {
                self.line(PLAIN, format_args!("  {line}."));
            }
            self.blank();
        }
    }

    /// Says how to find the dead mounts among those that a command has not looked at.
    pub fn unchecked_mounts(&mut self, pods: &str, namespace: &str) {
        self.line(PLAIN, format_args!("The mounts of {pods} were not checked. To list those that have died:"));
        self.line(PLAIN, format_args!("  kubectl get events -n {namespace} --field-selector reason=MountDead"));
    }

    /// Adds rows in aligned columns, under a bold heading.
    pub fn table<const N: usize>(&mut self, heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
        let rows: Vec<_> = iter::once(heading.map(String::from)).chain(rows).collect();
        let width = |cell: &String| text::printable(cell).chars().count();
        let widths: [usize; N] =
            std::array::from_fn(|column| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0));
        for (index, row) in rows.iter().enumerate() {
            let padded = row.iter().zip(widths).map(|(cell, full)| cell.clone() + &" ".repeat(full - width(cell)));
            self.line(if index == 0 { BOLD } else { PLAIN }, padded.collect::<Vec<_>>().join("  ").trim_end());
        }
    }

    pub fn print(mut self) -> io::Result<()> {
        if self.0.ends_with("\n\n") {
            self.0.pop();
        }
        write_out(&self.0)
    }
}

/// Prints JSON or YAML. Their own escapes leave out some characters that a terminal acts on.
pub fn print(data: &str) -> io::Result<()> {
    write_out(&text::printable_lines(data))
}

pub fn print_json(data: &impl Serialize) -> io::Result<()> {
    print(&(serde_json::to_string_pretty(data)? + "\n"))
}

/// Writes to standard output. A reader that stops early, such as `head`, is not an error.
pub fn write_out(text: &str) -> io::Result<()> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Writes one line to standard error.
pub fn eprint(style: Style, message: impl fmt::Display) {
    let mut page = Page::default();
    page.line(style, message);
    let _ = anstream::stderr().write_all(page.0.as_bytes());
}

/// Says in one line what the user's rights kept from the command, if anything.
pub fn missing_rights(rights: &MissingRights) {
    if let Some(rights) = rights.in_words() {
        let note = "note: this leaves out what you may not read; these rights would show more";
        eprint(PLAIN, format_args!("{note}: {rights}"));
    }
}

/// Returns the exit code of a check: 1 if it found something.
pub fn exit_code(found_something: bool) -> ExitCode {
    ExitCode::from(u8::from(found_something))
}
