//! Judges a write to a runtime or a class: what is wrong with it, and what will follow from it.
//!
//! Admission and `preview` both come here. Neither ever patches such an object.

mod engines;
mod fallout;
mod faults;
mod forecast;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use crate::{
    config::{Config, checks::EditsMode},
    model::{
        index::{Index, links::Link, record::Record, table::Table},
        kind::{Key, Kind},
    },
    rules::{reason::Reason, verdict::Note},
};
pub use engines::needs;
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

/// Copies out of an index what the judgement of one runtime or class reads: its caches, and the largest nodes.
pub fn excerpt(index: &Index, edited: &Key) -> Index {
    let mut excerpt = index.with_largest_nodes();
    let runtimes = match edited.kind {
        Kind::Class => index.links.to(Link::Class(edited.name.clone())).collect(),
        _ => vec![edited],
    };
    for runtime in runtimes {
        let class = index.runtime(runtime).and_then(|runtime| runtime.cache());
        let class = class.map(|cache| Key::new(Kind::Class, "", &cache.class));
        let dataset = runtime.with_kind(Kind::Dataset);
        let controllers = index.pods_of(runtime).filter_map(|(_, pod)| Some(index.controller_of(pod)?.0));
        for key in controllers.filter(|_| runtime.kind != Kind::CACHE_RUNTIME) {
            excerpt.copy_from(index, Table::EngineWorkloads(key.kind), key);
        }
        for key in index.workloads_of(runtime).chain([runtime, &dataset]).chain(&class) {
            excerpt.copy_from(index, key.kind, key);
        }
        let table = if runtime.kind == Kind::CACHE_RUNTIME { Table::CachePods } else { Table::EnginePods };
        index.pods_of(runtime).for_each(|(key, _)| excerpt.copy_from(index, table, key));
    }
    excerpt
}

/// Judges an edit against an [`excerpt`] of the cluster, or more of it.
pub fn judge(mut index: Index, config: &Config, proposal: &Proposal, audience: Audience) -> Vec<Note> {
    let Proposal { key, record, stored } = proposal;
    if config.edits.mode == EditsMode::Off
        || matches!(record, Record::Runtime(runtime) if runtime.ignored || runtime.deleting)
    {
        return Vec::new();
    }
    index.set(key.kind, key, stored.clone());
    let faults_before: HashSet<_> = faults::of(&index, config, key).into_iter().map(|note| note.message).collect();
    let before = fallout::Components::of(&index, config, key);
    index.set(key.kind, key, Some(record.clone()));

    let mut notes = faults::of(&index, config, key);
    for note in &mut notes {
        let is_fatal = matches!(note.reason, Reason::InvalidSpec | Reason::ValueCannotRun | Reason::SetupRejected);
        // An object that has the fault already must stay editable, if only to remove a finalizer.
        if is_fatal && config.edits.mode == EditsMode::Deny && !faults_before.contains(&note.message) {
            note.reason = Reason::EditRefused;
        }
    }
    notes.extend(engines::unapplied_tiers(&index, proposal.stored.as_ref(), key));
    let may_name = audience == Audience::Preview || key.kind != Kind::Class;
    notes.extend(before.harmed_by(&index, config, key, may_name));
    let forecast = Forecast::of(&index, config, key, may_name);
    notes.extend(if audience == Audience::Writer { forecast.restarts() } else { forecast.in_full() });
    notes
}
