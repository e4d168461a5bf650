//! Shows what a patch does to an object.

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::error::CommandError;
use super::render::{DIM, GREEN, Page, RED};

/// A line of YAML that encloses the present one.
struct Parent<'a> {
    depth: usize,
    text: &'a str,
    shown: bool,
}

/// Adds the changed lines of two objects as YAML, each under the keys that lead to it.
pub fn show(page: &mut Page, before: &Value, after: &Value) -> Result<(), CommandError> {
    let before = serde_saphyr::to_string(before)?;
    let after = serde_saphyr::to_string(after)?;
    let diff = TextDiff::from_lines(&before, &after);
    let mut parents: Vec<Parent> = Vec::new();
    for change in diff.iter_all_changes() {
        let text = change.value().trim_end();
        let indent = text.len() - text.trim_start().len();
        // A list's items may be level with its key, and an item's first field is level with the rest.
        let depth = 2 * indent + usize::from(text.trim_start().starts_with("- "));
        parents.retain(|parent| parent.depth < depth);
        let is_changed = change.tag() != ChangeTag::Equal;
        if is_changed {
            for parent in parents.iter_mut().filter(|parent| !parent.shown) {
                page.line(DIM, format_args!("    {}", parent.text));
                parent.shown = true;
            }
            let (style, sign) = if change.tag() == ChangeTag::Insert { (GREEN, '+') } else { (RED, '-') };
            page.line(style, format_args!("  {sign} {text}"));
        }
        parents.push(Parent { depth, text, shown: is_changed });
    }
    Ok(())
}
