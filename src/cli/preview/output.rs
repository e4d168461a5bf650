//! Previews as a diff for people, or as data for tools.

use serde_json::json;

use super::{Output, Preview, Remark};
use crate::cli::{
    Error,
    render::{self, BOLD, DIM, RED, YELLOW},
};

impl Remark {
    fn look(self) -> (anstyle::Style, &'static str) {
        match self {
            Self::Why => (anstyle::Style::new(), "why"),
            Self::Note => (DIM, "note"),
            Self::Warning => (YELLOW, "warning"),
            Self::Denied => (RED, "denied"),
        }
    }
}

pub fn diff(previews: &[Preview]) -> Result<String, Error> {
    let mut sections = Vec::new();
    for preview @ Preview { title, before, after, verdict, unchanged, .. } in previews {
        let mut out = String::new();
        render::line(&mut out, BOLD, title);
        render::diff(&mut out, before, after)?;
        if before == after && verdict.denial().is_none() {
            render::line(&mut out, DIM, format_args!("  {unchanged}"));
        }
        for (remark, text) in preview.remarks() {
            let (style, label) = remark.look();
            render::line(&mut out, style, format_args!("  {label}: {text}"));
        }
        sections.push(out);
    }
    Ok(sections.join("\n"))
}

/// Only data goes to standard output, and a denied object is not among it.
pub fn data(previews: &[Preview], output: Output) -> Result<String, Error> {
    for preview in previews {
        for (remark, text) in preview.remarks() {
            let (style, label) = remark.look();
            render::complain(format_args!("{style}{}: {label}: {text}{style:#}", preview.title));
        }
    }
    let admitted: Vec<_> = previews.iter().filter(|preview| preview.verdict.denial().is_none()).collect();
    let objects: Vec<_> = admitted.iter().map(|preview| &preview.after).collect();
    Ok(match (output, &*objects) {
        (Output::Patch, _) => {
            admitted.iter().map(|preview| String::from_utf8_lossy(preview.verdict.patch.as_json()) + "\n").collect()
        }
        (Output::Json, [only]) => format!("{only:#}\n"),
        (Output::Json, _) => format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": objects})),
        _ => objects.into_iter().map(render::yaml).collect::<Result<Vec<_>, _>>()?.join("---\n"),
    })
}
