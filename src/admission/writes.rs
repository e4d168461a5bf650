//! Hands a write to a runtime, a class or a DataLoad over to `validation`.

use serde_json::value::RawValue;

use super::review::{RawObjects, Review};
use crate::config::checks::EditsMode;
use crate::features::validation::{Audience, Write, excerpt, judge};
use crate::model::index::record::{Record, Stored};
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::selector::Selector;
use crate::rules::case::RuleContext;
use crate::rules::verdict::Verdict;

/// Returns `None` for a request that has nothing to check.
pub(super) fn judge_review(
    RuleContext { config, facts, .. }: &RuleContext,
    review: &Review,
    kind: Kind,
) -> Option<Verdict> {
    if config.edits.mode == EditsMode::Off {
        return None;
    }
    let RawObjects { object, stored } = review.raw_objects()?;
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
    if let Record::Load(load) = &write.record {
        let loaded = Key::new(Kind::Dataset, namespace, &load.dataset);
        facts.with_index(|all| index.copy_from(all, Kind::Dataset, &loaded));
    }
    let audience = if review.request.is_dry_run() { Audience::DryRun } else { Audience::Writer };
    Some(judge(index, config, &write, audience).into_iter().collect())
}
