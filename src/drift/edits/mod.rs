//! Judges a write to a runtime or a class: what is wrong with it, and what will follow from it.
//!
//! Admission and `preview` both come here. Neither ever patches such an object.

mod fallout;
mod faults;
mod forecast;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use crate::{
    config::{Config, checks::EditsMode},
    model::{
        index::{record::Record, store::Index},
        kind::{Key, Kind},
    },
    rules::{reason::Reason, verdict::Note},
};
use forecast::Forecast;

/// A runtime or a class as someone asks to store it.
pub struct Proposal {
    pub key: Key,
    pub record: Record,
    /// An update also has the object that it would replace.
    pub stored: Option<Record>,
}

/// Who hears the judgement, which decides how much it says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// The sender of a real write hears of faults, and of the restarts that will follow.
    Writer,
    /// The sender of a dry run hears of all that would follow.
    DryRun,
    /// `penstock preview` reads with its user's own rights, so it may name the caches of a class. The webhook
    /// cannot tell who calls it, and only counts them.
    Preview,
}

/// Judges an edit against a snapshot of the cluster, which it changes.
pub fn judge(mut index: Index, config: &Config, proposal: &Proposal, audience: Audience) -> Vec<Note> {
    let Proposal { key, record, stored } = proposal;
    if config.edits.mode == EditsMode::Off
        || matches!(record, Record::Runtime(runtime) if runtime.ignored || runtime.deleting)
    {
        return Vec::new();
    }
    index.set(key.kind, &key.namespace, &key.name, stored.clone());
    let faults_before: HashSet<_> = faults::of(&index, config, key).into_iter().map(|note| note.message).collect();
    let before = fallout::Components::of(&index, config, key);
    index.set(key.kind, &key.namespace, &key.name, Some(record.clone()));

    let mut notes = faults::of(&index, config, key);
    for note in &mut notes {
        let is_fatal = matches!(note.reason, Reason::InvalidSpec | Reason::ValueCannotRun);
        // An object that has the fault already must stay editable, if only to remove a finalizer.
        if is_fatal && config.edits.mode == EditsMode::Deny && !faults_before.contains(&note.message) {
            note.reason = Reason::EditRefused;
        }
    }
    let may_name = audience == Audience::Preview || key.kind != Kind::Class;
    notes.extend(before.harmed_by(&index, config, key, may_name));
    let forecast = Forecast::of(&index, config, key, may_name);
    notes.extend(if audience == Audience::Writer { forecast.restarts() } else { forecast.in_full() });
    notes
}
