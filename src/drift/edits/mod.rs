//! Judges a write to a runtime or a class: what is wrong with it, and what will follow from it.
//!
//! Admission and `preview` both come here. Neither ever patches such an object.

mod faults;
mod forecast;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use crate::{
    config::{Config, checks::EditsMode},
    model::{
        index::{record::Record, store::Index},
        kind::Key,
    },
    rules::{reason::Reason, verdict::Note},
};

/// A runtime or a class as someone asks to store it.
pub struct Proposal {
    pub key: Key,
    pub record: Record,
    /// An update also has the object that it would replace.
    pub stored: Option<Record>,
}

/// How much of what follows from an edit is worked out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Faults,
    /// A dry run also hears which caches the edit reaches.
    Forecast,
}

/// Judges an edit against a snapshot of the cluster, which it changes.
pub fn judge(mut index: Index, config: &Config, proposal: &Proposal, depth: Depth) -> Vec<Note> {
    let Proposal { key, record, stored } = proposal;
    if config.edits.mode == EditsMode::Off
        || matches!(record, Record::Runtime(runtime) if runtime.ignored || runtime.deleting)
    {
        return Vec::new();
    }
    index.set(key.kind, &key.namespace, &key.name, stored.clone());
    let faults_before: HashSet<_> = faults::of(&index, config, key).into_iter().map(|note| note.message).collect();
    let limited_before = faults::limited_components(&index, config, key);
    index.set(key.kind, &key.namespace, &key.name, Some(record.clone()));

    let mut notes = faults::of(&index, config, key);
    for note in &mut notes {
        let is_fatal = matches!(note.reason, Reason::InvalidSpec | Reason::ValueCannotRun);
        // An object that has the fault already must stay editable, if only to remove a finalizer.
        if is_fatal && config.edits.mode == EditsMode::Deny && !faults_before.contains(&note.message) {
            note.reason = Reason::EditRefused;
        }
    }
    notes.extend(faults::lost_limits(&index, config, key, &limited_before));
    if depth == Depth::Forecast {
        notes.extend(forecast::of(&index, config, key));
    }
    notes
}
