//! Judges a write to a runtime, a class or a DataLoad: what is wrong with it, and what will follow for running caches.

use serde_json::value::RawValue;

use super::review::{RawObjects, Review};
use crate::config::Config;
use crate::config::checks::EditsMode;
use crate::drift::forecast::Forecast;
use crate::model::index::Index;
use crate::model::index::links::Link;
use crate::model::index::record::{Record, Stored};
use crate::model::index::table::Table;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::selector::Selector;
use crate::rules::case::Context;
use crate::rules::verdict::{Note, Verdict};
use crate::rules::writes::{self, Write, faults};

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

/// Returns `None` for a request that has nothing to check.
pub(super) fn judge_review(Context { config, facts, .. }: &Context, review: &Review, kind: Kind) -> Option<Verdict> {
    let RawObjects { object, stored } = review.raw_objects().filter(|_| config.edits.mode != EditsMode::Off)?;
    let project = |object: &RawValue| {
        let record = Stored::read(object.get()).and_then(|stored| stored.project(kind.into(), &Selector::default()));
        record.ok().flatten().filter(|record| !record.is_oversized()).unwrap_or(Record::Unreadable)
    };
    let meta = Stored::read(object.get()).ok()?.meta;
    let namespace = if kind.is_namespaced() { review.request.namespace() } else { "" };
    let name = if meta.name.is_empty() { &meta.generate_name } else { &meta.name };
    let write = Write { key: Key::new(kind, namespace, name), record: project(object), stored: stored.map(project) };

    let mut index = facts.with_index(|index| excerpt(index, &write.key));
    // A class that was created a moment ago must not be called missing.
    if let Record::Runtime(runtime) = &write.record
        && let Some(cache) = runtime.cache()
    {
        index.set(Kind::Class, &Key::new(Kind::Class, "", &cache.class), facts.class(&cache.class).map(Record::Class));
    }
    let dataset = write.key.with_kind(Kind::Dataset);
    if matches!(kind, Kind::Runtime(_)) && write.stored.is_none() {
        index.set(Kind::Dataset, &dataset, facts.dataset(&dataset).map(Record::Dataset));
    }
    let audience = if review.request.is_dry_run() { Audience::DryRun } else { Audience::Writer };
    Some(judge(index, config, &write, audience).into_iter().collect())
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
        for key in controllers.filter(|_| runtime.kind != Kind::CACHE_RUNTIME) {
            excerpt.copy_from(index, Table::EngineWorkloads(key.kind), key);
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
    let mut notes = writes::validate(&mut index, config, write, may_name);
    if write.key.kind == Kind::DataLoad {
        return notes;
    }
    let forecast = Forecast::of(&index, config, &write.key, may_name);
    notes.extend(if audience == Audience::Writer { forecast.restarts() } else { forecast.in_full() });
    notes
}
