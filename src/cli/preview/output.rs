//! Prints previews as a diff for people, or as data for tools.

use anstyle::Style;
use serde_json::json;

use super::outcome::{Preview, Remark, Weight};
use crate::cli::{
    diff,
    error::CommandError,
    render::{self, BOLD, DIM, PLAIN, Page, RED, YELLOW},
};

/// The values of `preview --output`.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum PreviewFormat {
    Diff,
    Yaml,
    Json,
    Patch,
}

fn look(weight: Weight) -> (Style, &'static str) {
    match weight {
        Weight::Why => (PLAIN, "why"),
        Weight::Note => (DIM, "note"),
        Weight::Warning => (YELLOW, "warning"),
        Weight::Denied => (RED, "denied"),
    }
}

/// In a format for tools, only data goes to standard output, and a denied object is not among it.
pub fn print(previews: &[Preview], format: PreviewFormat) -> Result<(), CommandError> {
    let admitted: Vec<_> =
        previews.iter().filter(|preview| preview.patch.is_some() && !preview.verdict.is_denied()).collect();
    let objects: Vec<_> = admitted.iter().map(|preview| &preview.after).collect();
    let data = match (format, &*objects) {
        (PreviewFormat::Diff, _) => return print_diffs(previews),
        (PreviewFormat::Patch, _) => admitted
            .iter()
            .filter_map(|preview| preview.patch.as_ref())
            .flat_map(|patch| [patch.as_json(), "\n"])
            .collect(),
        (PreviewFormat::Json, [only]) => format!("{only:#}\n"),
        (PreviewFormat::Json, _) => format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": objects})),
        (PreviewFormat::Yaml, _) => {
            objects.iter().map(serde_saphyr::to_string).collect::<Result<Vec<_>, _>>()?.join("---\n")
        }
    };
    for preview in previews {
        for Remark { weight, text } in preview.remarks() {
            let (style, label) = look(weight);
            render::complain(style, format_args!("{}: {label}: {text}", preview.title));
        }
    }
    Ok(render::print(&data)?)
}

fn print_diffs(previews: &[Preview]) -> Result<(), CommandError> {
    let mut page = Page::default();
    for (index, preview) in previews.iter().enumerate() {
        if index > 0 {
            page.blank();
        }
        page.line(BOLD, &preview.title);
        diff::show(&mut page, &preview.before, &preview.after)?;
        if preview.patch.is_some() && preview.before == preview.after && !preview.verdict.is_denied() {
            page.line(DIM, format_args!("  {}", preview.unchanged));
        }
        for Remark { weight, text } in preview.remarks() {
            let (style, label) = look(weight);
            page.line(style, format_args!("  {label}: {text}"));
        }
    }
    Ok(page.print()?)
}
