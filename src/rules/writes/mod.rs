//! What is wrong with a write to a runtime or a class. Such an object is never patched.

pub mod engines;
mod fallout;
pub mod faults;

use std::collections::HashSet;

use super::{reason::Reason, verdict::Note};
use crate::{
    config::{Config, checks::EditsMode},
    model::{
        index::{Index, record::Record},
        kind::Key,
    },
};

/// A runtime or a class as someone asks to store it.
pub struct Write {
    pub key: Key,
    pub record: Record,
    /// An update also has the object that it would replace.
    pub stored: Option<Record>,
}

/// Returns the faults of a write, and leaves it applied to `index`. With `may_name`, they name a class's runtimes.
pub fn validate(index: &mut Index, config: &Config, write: &Write, may_name: bool) -> Vec<Note> {
    let Write { key, record, stored } = write;
    index.set(key.kind, key, stored.clone());
    let faults_before: HashSet<_> = faults::of(index, config, key).into_iter().map(|note| note.message).collect();
    let before = fallout::Components::of(index, config, key);
    index.set(key.kind, key, Some(record.clone()));

    let mut notes = faults::of(index, config, key);
    for note in &mut notes {
        let is_fatal = matches!(note.reason, Reason::InvalidSpec | Reason::ValueCannotRun | Reason::SetupRejected);
        // An object that has the fault already must stay editable, if only to remove a finalizer.
        if is_fatal && config.edits.mode == EditsMode::Deny && !faults_before.contains(&note.message) {
            note.reason = Reason::EditRefused;
        }
    }
    notes.extend(engines::edited_tiers(index, stored.as_ref(), key));
    notes.extend(faults::without_dataset(index, key).filter(|_| stored.is_none()));
    notes.extend(before.harmed_by(index, config, key, may_name));
    notes
}
