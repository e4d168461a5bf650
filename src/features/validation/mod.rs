//! Checks a write to a runtime, a class or a DataLoad. Such an object is never patched.
//!
//! **At admission**, [`judge`] finds the object's [`faults`], what keeps Fluid from its [`setup`], the faults of the [`engines`] that have no class, and the harm
//! to other [`components`]. It then adds a [`forecast`] of what will become of running caches.
//!
//! **In the loop**, this feature does nothing.

pub mod components;
pub mod engines;
pub mod faults;
pub mod forecast;
pub mod setup;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use crate::config::Config;
use crate::config::checks::EditsMode;
use crate::model::index::Index;
use crate::model::index::links::Link;
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::kind::{Key, Kind};
use crate::rules::reason::Reason;
use crate::rules::verdict::Note;
use forecast::Forecast;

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
    let faults_before: HashSet<_> = faults::find(index, config, key).into_iter().map(|note| note.message).collect();
    let before = components::Components::before_edit(index, config, key);
    index.set(key.kind, key, Some(record.clone()));

    let mut notes = faults::find(index, config, key);
    for note in &mut notes {
        let is_fatal = matches!(note.reason, Reason::InvalidSpec | Reason::ValueCannotRun | Reason::SetupRejected);
        // An object that has the fault already must stay editable, if only to remove a finalizer.
        if is_fatal && config.edits.mode == EditsMode::Deny && !faults_before.contains(&note.message) {
            note.reason = Reason::EditRefused;
        }
    }
    notes.extend(engines::edited_tiers(index, stored.as_ref(), key));
    if stored.is_none() {
        notes.extend(faults::without_dataset(index, key));
    }
    notes.extend(before.harmed_by(index, config, key, may_name));
    notes
}

/// Who gets the warnings, which decides how much it says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// The sender of a real write is warned of faults, and of the restarts that will follow.
    Writer,
    /// The sender of a dry run is told all that would follow.
    DryRun,
    /// `penstock preview` reads with its user's own rights, so it may name the caches of a class. The webhook
    /// cannot tell who calls it, and only counts them.
    Preview,
}

/// Copies out of an index what the judgement of one runtime or class reads: its caches with their nodes and
/// quotas, and the largest nodes.
pub fn excerpt(index: &Index, edited: &Key) -> Index {
    let mut excerpt = index.with_largest_nodes();
    if let Some(orphan) = faults::orphans(index, &edited.namespace).min() {
        excerpt.copy_from(index, Kind::Dataset, &orphan);
    }
    let runtimes = match edited.kind {
        Kind::Class => index.links.to(Link::Class(edited.name.clone())).collect(),
        _ => vec![edited],
    };
    for runtime in runtimes {
        let class = index.runtime(runtime).and_then(|runtime| runtime.cache());
        let class = class.map(|cache| Key::new(Kind::Class, "", &cache.class));
        let dataset = runtime.with_kind(Kind::Dataset);
        let controllers = index.pods_of(runtime).filter_map(|(_, pod)| Some(index.controller_of(pod)?.0));
        if runtime.kind != Kind::CACHE_RUNTIME {
            for key in controllers {
                excerpt.copy_from(index, Table::EngineWorkloads(key.kind), key);
            }
        }
        for key in index.workloads_of(runtime).chain([runtime, &dataset]).chain(&class) {
            excerpt.copy_from(index, key.kind, key);
        }
        let table = if runtime.kind == Kind::CACHE_RUNTIME { Table::CachePods } else { Table::EnginePods };
        for (key, pod) in index.pods_of(runtime) {
            excerpt.copy_from(index, table, key);
            excerpt.copy_from(index, Kind::Node, &Key::new(Kind::Node, "", &pod.node));
        }
        if let Some(quota) = index.quota_on_limits(&runtime.namespace) {
            excerpt.copy_from(index, Kind::ResourceQuota, &quota);
        }
    }
    excerpt
}

/// Judges a write against an [`excerpt`] of the cluster, or more of it.
pub fn judge(mut index: Index, config: &Config, write: &Write, audience: Audience) -> Vec<Note> {
    let is_left_alone = matches!(&write.record, Record::Runtime(runtime) if runtime.ignored || runtime.deleting);
    if config.edits.mode == EditsMode::Off || is_left_alone {
        return Vec::new();
    }
    let may_name = audience == Audience::Preview || write.key.kind != Kind::Class;
    let mut notes = validate(&mut index, config, write, may_name);
    if write.key.kind == Kind::DataLoad {
        return notes;
    }
    let forecast = Forecast::new(&index, config, &write.key, may_name);
    notes.extend(if audience == Audience::Writer { forecast.restarts() } else { forecast.in_full() });
    notes
}
