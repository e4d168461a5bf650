//! Output for people: coloured on a terminal, plain when piped or under `NO_COLOR`.

use std::{
    fmt::{self, Write as _},
    io::{self, Write as _},
};

use anstyle::{AnsiColor, Style};
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::Error;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();

/// A reader that stops early, such as `head`, is not an error.
pub fn print(text: &str) -> io::Result<()> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

pub fn complain(message: fmt::Arguments) {
    let _ = writeln!(anstream::stderr(), "{message}");
}

pub fn line(out: &mut String, style: Style, text: impl fmt::Display) {
    let _ = writeln!(out, "{style}{text}{style:#}");
}

pub fn yaml(value: &Value) -> Result<String, Error> {
    Ok(serde_saphyr::to_string(value)?)
}

pub fn patched(object: &Value, patch: &[u8]) -> Result<Value, Error> {
    let mut object = object.clone();
    json_patch::patch(&mut object, &serde_json::from_slice::<json_patch::Patch>(patch)?)?;
    Ok(object)
}

/// The changed lines of two objects as YAML, each under the keys that lead to it.
pub fn diff(out: &mut String, before: &Value, after: &Value) -> Result<(), Error> {
    let (before, after) = (yaml(before)?, yaml(after)?);
    let diff = TextDiff::from_lines(&before, &after);
    // The enclosing lines, with their depth and whether they have been printed.
    let mut parents: Vec<(usize, &str, bool)> = Vec::new();
    for change in diff.iter_all_changes() {
        let text = change.value().trim_end();
        let indent = text.len() - text.trim_start().len();
        // A list's items may be level with its key, and an item's first field is level with the rest.
        let depth = 2 * indent + usize::from(text.trim_start().starts_with("- "));
        parents.retain(|(above, ..)| *above < depth);
        let changed = change.tag() != ChangeTag::Equal;
        if changed {
            for (_, parent, shown) in parents.iter_mut().filter(|(.., shown)| !shown) {
                line(out, DIM, format_args!("    {parent}"));
                *shown = true;
            }
            let (style, sign) = if change.tag() == ChangeTag::Insert { (GREEN, '+') } else { (RED, '-') };
            line(out, style, format_args!("  {sign} {text}"));
        }
        parents.push((depth, text, changed));
    }
    Ok(())
}
