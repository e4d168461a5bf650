//! Hands a write to a runtime or a class to the checks on edits.

use serde_json::value::RawValue;

use super::review::{RawObjects, Review};
use crate::{
    config::checks::EditsMode,
    drift::{
        self,
        edits::{Audience, Proposal},
    },
    model::{
        index::record::{Record, Stored},
        kind::{Key, Kind},
        kubernetes::selector::Selector,
    },
    rules::{case::Context, verdict::Verdict},
};

/// Returns `None` for a request that has nothing to check.
pub fn judge(Context { config, facts, .. }: &Context, review: &Review, kind: Kind) -> Option<Verdict> {
    let RawObjects { object, stored } = review.raw_objects().filter(|_| config.edits.mode != EditsMode::Off)?;
    let project = |object: &RawValue| {
        let record = Stored::read(object.get()).and_then(|stored| stored.project(kind.into(), &Selector::default()));
        record.ok().flatten().filter(|record| !record.is_oversized()).unwrap_or(Record::Unreadable)
    };
    let meta = Stored::read(object.get()).ok()?.meta;
    let namespace = if kind.is_namespaced() { review.request.namespace() } else { "" };
    let name = if meta.name.is_empty() { &meta.generate_name } else { &meta.name };
    let proposal =
        Proposal { key: Key::new(kind, namespace, name), record: project(object), stored: stored.map(project) };

    let mut index = facts.with_index(|index| drift::edits::excerpt(index, &proposal.key));
    // A class that was created a moment ago must not be called missing.
    if let Record::Runtime(runtime) = &proposal.record
        && let Some(cache) = runtime.cache()
    {
        index.set(Kind::Class, &Key::new(Kind::Class, "", &cache.class), facts.class(&cache.class).map(Record::Class));
    }
    let audience = if review.request.is_dry_run() { Audience::DryRun } else { Audience::Writer };
    Some(Verdict { edits: Vec::new(), notes: drift::edits::judge(index, config, &proposal, audience) })
}
