//! Reviews the objects that stand for a job: one of Kueue's Workloads, or something that has a pod template.

use super::review::{Operation, RawObjects, Review};
use super::templates;
use crate::features::kueue;
use crate::features::kueue::workload::{QueuedJob, Trigger};
use crate::json::view::{TemplateOwner, WorkloadView};
use crate::json::{self, Unreadable};
use crate::model::edit::Edit;
use crate::patch::{Outline, Patch, PodSpecAt};
use crate::rules::case::{RuleContext, Sender};
use crate::rules::verdict::Verdict;

pub fn judge_workload(context: &RuleContext, review: &Review) -> Result<Verdict, Unreadable> {
    let request = &review.request;
    let is_update = request.operation() == Operation::Update;
    // The loop knows the time, and has already decided.
    let is_from_loop = is_update && request.sender() == Sender::Penstock;
    if is_from_loop {
        return Ok(Verdict::default());
    }
    let Some(RawObjects { object, stored }) = review.raw_objects() else {
        return Ok(Verdict::default());
    };
    let workload: WorkloadView = json::parse(object.get())?;
    let stored = match stored {
        Some(stored) if is_update => Some(json::parse::<WorkloadView>(stored.get())?),
        _ => None,
    };
    let mut job = QueuedJob::from_view(request.namespace(), &workload);
    // A Workload that has the class already must stay editable, or Kueue could not finish it.
    let had_the_class = stored.as_ref().is_some_and(|stored| {
        kueue::deny_cache_priority_class(context.config, &QueuedJob::from_view(request.namespace(), stored).templates)
            .is_some()
    });
    if !had_the_class && let Some(denial) = kueue::deny_cache_priority_class(context.config, &job.templates) {
        return Ok(denial.into());
    }
    // The API server disregards the status that a request carries.
    let awaits_quota = stored.is_none_or(|stored| stored.awaits_quota());
    job.status.is_frozen = !awaits_quota;
    Ok(kueue::decide(context, &job, if is_update { Trigger::Update } else { Trigger::Creation }).verdict)
}

pub fn patch_workload(review: &Review, edits: &[Edit]) -> Patch {
    // There are edits only if the Workload could be read.
    let workload: WorkloadView =
        review.raw_objects().and_then(|raw| json::parse(raw.object.get()).ok()).unwrap_or_default();
    Patch::new(&Outline::from_review(&workload.metadata, PodSpecAt::PodSets(&workload.spec.pod_sets)), edits)
}

pub fn judge_templates(context: &RuleContext, review: &Review) -> Result<Verdict, Unreadable> {
    let Some(RawObjects { object, .. }) = review.raw_objects() else { return Ok(Verdict::default()) };
    let owner: TemplateOwner = json::parse(object.get())?;
    Ok(templates::judge(context, review.request.namespace(), &owner, review.request.is_dry_run()))
}
