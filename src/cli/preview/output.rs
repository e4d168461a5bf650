//! Prints previews as a diff for people, or as data for tools.

use anstyle::Style;

use super::outcome::{Preview, Remark, Severity};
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

fn look(severity: Severity) -> (Style, &'static str) {
    match severity {
        Severity::Why => (PLAIN, "why"),
        Severity::Note | Severity::Doubt => (DIM, "note"),
        Severity::Warning => (YELLOW, "warning"),
        Severity::Denied => (RED, "denied"),
    }
}

/// In a format for tools, only data goes to standard output, and a denied object is not among it.
pub fn print(previews: &[Preview], format: PreviewFormat) -> Result<(), CommandError> {
    if format == PreviewFormat::Diff {
        return previews.iter().enumerate().try_for_each(|(index, preview)| print_diff(index, preview));
    }
    for preview in previews {
        for Remark { severity, text } in preview.remarks() {
            let (style, label) = look(severity);
            render::complain(style, format_args!("{}: {label}: {text}", preview.title));
        }
    }
    let admitted: Vec<_> =
        previews.iter().filter(|preview| preview.patch.is_some() && !preview.verdict.is_denied()).collect();
    let is_list = format == PreviewFormat::Json && admitted.len() != 1;
    if is_list {
        render::print("{\n  \"apiVersion\": \"v1\",\n  \"items\": [")?;
    }
    // Each object is printed as it is made, so that they are never all trees at once.
    for (index, preview) in admitted.iter().enumerate() {
        let (_, object) = preview.before_and_after()?;
        let between = |separator| if index == 0 { "" } else { separator };
        render::print(&match format {
            PreviewFormat::Json if is_list => {
                between(",").to_owned() + &format!("\n{object:#}").replace('\n', "\n    ")
            }
            PreviewFormat::Json => format!("{object:#}\n"),
            PreviewFormat::Yaml => between("---\n").to_owned() + &serde_saphyr::to_string(&object)?,
            _ => preview.patch.iter().flat_map(|patch| [patch.as_json(), "\n"]).collect(),
        })?;
    }
    if is_list {
        render::print("\n  ],\n  \"kind\": \"List\"\n}\n")?;
    }
    Ok(())
}

fn print_diff(index: usize, preview: &Preview) -> Result<(), CommandError> {
    let mut page = Page::default();
    if index > 0 {
        page.blank();
    }
    page.line(BOLD, &preview.title);
    let (before, after) = preview.before_and_after()?;
    // With a doubt or a warning, "no change" would pass for "all is well".
    if before != after {
        diff::show(&mut page, &before, &after)?;
    } else if preview.patch.is_some() && preview.remarks().all(|remark| remark.severity < Severity::Doubt) {
        page.line(DIM, format_args!("  {}", preview.unchanged));
    }
    for Remark { severity, text } in preview.remarks() {
        let (style, label) = look(severity);
        page.line(style, format_args!("  {label}: {text}"));
    }
    Ok(page.print()?)
}
