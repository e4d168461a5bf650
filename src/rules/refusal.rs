//! A cache's pod goes without the changes that a policy refuses. The loop finds out which those are.

use super::cache_part::CachePart;
use super::case::Case;
use super::headroom::jvm;
use super::headroom::need::CacheComponent;
use super::priority;
use super::reason::Reason;
use super::verdict::Verdict;
use crate::config::Config;
use crate::config::checks::HeadroomMode;
use crate::model::edit::Edit;
use crate::model::index::workload::Workload;
use crate::model::marks;
use crate::model::stored::refusal::{self, PodChange, PodChanges};
use crate::model::text::{self, message};

/// The changes that admission may make to the pods of one workload.
pub struct PossibleChanges {
    pub changes: PodChanges,
    /// A hash of the workload's template, and of the values that the changes set.
    pub revision: String,
}

impl PossibleChanges {
    pub fn new(config: &Config, cache: CacheComponent, workload: &Workload) -> Self {
        let template = workload.pod_spec();
        let mut values = Vec::new();
        if config.priority.enabled && priority::applies_to(cache.component) {
            values.push((PodChange::Priority, config.priority.class_name.clone()));
        }
        let need = cache.need_of_pod(config, &template);
        if let Some(need) = need.as_ref().filter(|_| cache.runtime.cache().is_some() && config.sizes_caches()) {
            values.push((PodChange::Sizing, need.sized_to.unwrap_or_default().to_string()));
        }
        if let Some(need) = need.filter(|_| config.headroom.mode == HeadroomMode::Enforce) {
            values.extend(need.limit.map(|limit| (PodChange::Limit, limit.value.to_string())));
            if config.headroom.reserve {
                values.extend(need.request.map(|request| (PodChange::Request, request.value.to_string())));
            }
            if jvm::needs_flags(&config.headroom, cache.runtime, cache.component.role) {
                values.push((PodChange::JvmFlags, String::new()));
            }
        }
        let hashed = serde_json::json!([workload.template_hash, template, values]).to_string();
        Self { revision: text::fingerprint(&hashed), changes: values.into_iter().map(|(change, _)| change).collect() }
    }
}

/// Decides about an object with `rules`. If it is a pod that must go without some changes, it is annotated with those,
/// so that the loop does not make them in place.
pub fn decide_without_refused(case: &Case, rules: impl Fn(&Case) -> Verdict) -> Verdict {
    let unrestricted = rules(case);
    let Some(part) = &case.cache_part else { return unrestricted };
    let Some(withheld) = refused_changes(case, part) else { return unrestricted };

    let cache_part = Some(CachePart { withheld: withheld.clone(), ..part.clone() });
    let mut verdict = rules(&Case { cache_part, ..*case });
    if verdict.edits != unrestricted.edits && refusal::withheld_from(case.subject.meta) != withheld {
        let edit = Edit::SetAnnotation { key: marks::REFUSED, value: serde_json::json!(withheld).to_string() };
        let message = message!("goes without {}, since a changed pod was refused", refusal::in_words(&withheld));
        verdict.change(edit, Reason::AsWritten, message);
    }
    verdict
}

fn refused_changes(case: &Case, part: &CachePart) -> Option<PodChanges> {
    let (_, workload) = part.workload.as_ref()?;
    let refusal = workload.refusal.as_ref()?;
    let runtime = part.runtime.as_ref()?;
    let class = runtime.cache().and_then(|cache| case.context.facts.class(&cache.class));
    let cache = CacheComponent::at_admission(case, part, runtime, class.as_deref());
    let is_current = PossibleChanges::new(case.context.config, cache, workload).revision == refusal.revision;
    is_current.then(|| refusal.trial.as_ref().unwrap_or(&refusal.withheld).clone())
}
