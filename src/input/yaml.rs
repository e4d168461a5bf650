//! Reads YAML, within limits that grow with the file.

use serde_json::Value;
use serde_saphyr::{Spanned, UserMessageFormatter, budget::BudgetBreach};

use super::error::{FileError, FileFault, Origin};

/// Aliases may add this much to a file. It is far more than any manifest needs, and a bomb reaches it at once.
const MAX_ALIAS_EVENTS: usize = 500_000;
const MAX_ALIAS_BYTES: usize = 32 << 20;

/// Returns each document with the place where it starts.
pub fn parse(origin: &Origin, text: &str) -> Result<Vec<(Origin, Value)>, FileError> {
    // The parser's default budgets suit only a small configuration file.
    let room = 2 * text.len() + MAX_ALIAS_EVENTS;
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: room,
            max_nodes: room,
            max_documents: room,
            max_aliases: room,
            max_anchors: room,
            max_merge_keys: room,
            max_total_scalar_bytes: 2 * text.len() + MAX_ALIAS_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIAS_EVENTS },
        // kubectl reads `defaultMode: 0644` as octal.
        legacy_octal_numbers: true,
        emit_comments: false,
        with_snippet: false,
    };
    let documents: Vec<Spanned<Value>> = serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| origin.at(error.location().map_or(0, |location| location.line())).error(fault(&error)))?;
    Ok(documents.into_iter().map(|document| (origin.at(document.referenced.line()), document.value)).collect())
}

fn fault(error: &serde_saphyr::Error) -> FileFault {
    use serde_saphyr::Error;
    match error {
        Error::AliasError { error, .. } => fault(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => FileFault::TooDeep,
        // The other budgets grow with the file, so only aliases can exhaust them.
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => FileFault::AliasBomb,
        _ => FileFault::syntax(&error.render_with_formatter(&UserMessageFormatter)),
    }
}
