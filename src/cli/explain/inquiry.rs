//! What every part of an explanation works from.

use std::sync::Arc;

use serde::Deserialize;

use super::fit::NodeFacts;
use crate::{
    cli::{error::CommandError, snapshot::Snapshot},
    config::Config,
    json,
    model::kind::Kind,
    rules::{
        case::{Context, Source},
        placement::waiting::Waiting,
        reason::Reason,
        verdict::Note,
    },
};

/// One run of `explain`.
pub struct Inquiry {
    pub snapshot: Snapshot,
    pub config: Arc<Config>,
    /// The configuration was given or read, and is not just the defaults.
    pub is_config_known: bool,
    pub namespace: String,
    /// There are none if they may not be listed.
    pub nodes: Option<Vec<NodeFacts>>,
}

impl Inquiry {
    /// Asks the rules something.
    pub async fn decide<T>(&self, decide: impl Fn(&Context) -> T) -> Result<T, CommandError> {
        let config = &self.config;
        self.snapshot.resolve(config, |facts| decide(&Context { config, facts, source: Source::Preview })).await
    }

    /// Returns whether the rules know here what they knew in the webhook, so that a term can be called wrong.
    pub fn is_certain(&self) -> bool {
        let shapes_terms = |kind| matches!(kind, Kind::Claim | Kind::Dataset | Kind::Runtime(_));
        self.is_config_known && !self.snapshot.was_refused(shapes_terms)
    }

    /// Words a wait, which is a guess if its DataLoads or Datasets may not be read.
    pub fn describe(&self, waiting: &Waiting) -> String {
        let mut note = Note::new(Reason::Gated, waiting.to_string());
        self.qualify(&mut note);
        note.message
    }

    pub fn qualify(&self, note: &mut Note) {
        self.snapshot.reader.iter().for_each(|reader| reader.qualify(note));
    }
}

/// Reads an object's text. `title` names it in the error.
pub fn parse<'a, T: Deserialize<'a>>(title: &str, text: &'a str) -> Result<T, CommandError> {
    json::parse(text).map_err(|source| CommandError::Unreadable { title: title.into(), source })
}
