//! Says what the pods of a Job or another controller will get. Nothing here is ever patched or denied.

use crate::features::affinity::datasets::{self, PodDatasets};
use crate::features::affinity::waiting::{Awaited, Waiting};
use crate::features::affinity::{self, hints, warnings};
use crate::features::kueue;
use crate::features::kueue::workload::{QueuedJob, Status, Trigger};
use crate::json::view::{Meta, PodTemplate, Spec, TemplateOwner};
use crate::model::kind::Kind;
use crate::model::kueue::{MIN_PARALLELISM_ANNOTATION, PRIORITY_LABEL, QUEUE_LABEL};
use crate::model::text::message;
use crate::model::wants::{self, Wants};
use crate::model::well_known;
use crate::rules::case::{Case, RuleContext, Subject};
use crate::rules::facts::MAX_LOOKUPS;
use crate::rules::reason::{Effect, Reason};
use crate::rules::verdict::{Note, Verdict};

/// The notes about a queued job's Workload begin with this.
pub const WORKLOAD: &str = "its Kueue Workload";

/// Returns whether a kind's pods are known to be made from its templates, and nothing else.
pub fn is_known_kind(group: &str, kind: &str) -> bool {
    matches!(
        (group, kind),
        ("batch", "Job" | "CronJob")
            | ("apps", "Deployment" | "StatefulSet" | "DaemonSet")
            | ("jobset.x-k8s.io", "JobSet")
    )
}

/// Returns warnings of what will go wrong and, for a dry run, remarks on the rest.
pub fn judge(context: &RuleContext, namespace: &str, owner: &TemplateOwner, is_dry_run: bool) -> Verdict {
    let templates = templates_to_judge(context, owner);
    let mut verdict = Verdict::default();
    let queue = queue_of(&templates);
    for template in &templates {
        let whose =
            if template.name.is_empty() { "its pods".into() } else { message!("the pods of {}", template.name) };
        let notes = forecast_pods(context, namespace, template, is_dry_run).notes.into_iter();
        // The Workload does the waiting, so the pods will not.
        let notes = notes.filter(|note| {
            queue.is_none() || ![Reason::Gated, Reason::GatedForRoom, Reason::CannotWait].contains(&note.reason)
        });
        verdict.notes.extend(notes.map(|note| as_forecast(&whose, &note)));
    }
    verdict
        .notes
        .extend(forecast_workload(context, namespace, owner).notes.iter().map(|note| as_forecast(WORKLOAD, note)));
    if context.facts.is_exhausted() {
        let message =
            message!("its pods were not checked: it would take more than {MAX_LOOKUPS} reads to look up their claims");
        return Verdict::only(Reason::TemplateWarning, message);
    }
    let is_warning = |note: &Note| note.reason == Reason::TemplateWarning;
    if is_dry_run { verdict } else { verdict.notes.into_iter().filter(is_warning).collect() }
}

fn templates_to_judge<'t>(context: &RuleContext, owner: &'t TemplateOwner) -> Vec<PodTemplate<'t>> {
    let is_ignored = owner.metadata.as_ref().is_some_and(|meta| meta.is_deleting() || well_known::is_ignored(meta));
    if is_ignored || !context.config.affinity.enabled {
        return Vec::new();
    }
    owner.templates()
}

/// Returns the LocalQueue that the object around some templates names.
pub fn queue_of<'t>(templates: &[PodTemplate<'t>]) -> Option<&'t str> {
    templates.iter().flat_map(|template| &template.outer).find_map(|(_, meta)| meta.label(QUEUE_LABEL))
}

/// Returns what the Workload that Kueue makes for a job will get, if the job is queued.
pub fn forecast_workload(context: &RuleContext, namespace: &str, owner: &TemplateOwner) -> Verdict {
    let meta = &Meta::default();
    let templates = templates_to_judge(context, owner);
    let Some(queue) = queue_of(&templates) else { return Verdict::default() };
    if let Some(denial) = kueue::deny_cache_priority_class(context.config, &templates) {
        return denial.into();
    }
    let has_own_labels = |template: &PodTemplate| {
        template.pod.metadata.as_ref().is_some_and(|pod| {
            datasets::opted_in_by(context, namespace, pod).is_some_and(|_| {
                !context.facts.namespace_opts_in(namespace) || wants::sched_labels(pod).next().is_some()
            })
        })
    };
    if owner.kind == *Kind::StatefulSet.name() && templates.iter().any(has_own_labels) {
        let message = "Kueue gives it none of a StatefulSet's pod labels, so only its namespace's opt-in counts";
        return Verdict::only(Reason::WorkloadUnplaced, message.into());
    }
    // Only Kueue can tell what priority a class stands for.
    let names_a_class = |template: &PodTemplate| {
        template.outer.iter().any(|(_, meta)| meta.label(PRIORITY_LABEL).is_some())
            || template.pod.spec.as_ref().is_some_and(|spec| !spec.priority_class_name.is_empty())
    };
    let mut outer = templates.iter().flat_map(|template| &template.outer);
    let may_shrink = outer.any(|(_, meta)| meta.annotations.get(MIN_PARALLELISM_ANNOTATION).is_some());
    let priority = if templates.iter().any(names_a_class) { i32::MAX } else { 0 };
    let job = QueuedJob {
        namespace,
        meta,
        queue,
        priority,
        templates,
        may_shrink,
        may_lack_volumes: false,
        status: Status::default(),
    };
    kueue::decide(context, &job, Trigger::Creation).verdict
}

fn forecast_pods(context: &RuleContext, namespace: &str, template: &PodTemplate, is_dry_run: bool) -> Verdict {
    let no_meta = Meta::default();
    let no_spec = Spec::default();
    let meta = template.pod.metadata.as_ref().unwrap_or(&no_meta);
    let spec = template.pod.spec.as_ref().unwrap_or(&no_spec);
    let config = &context.config.affinity;
    let is_opted_in = datasets::opted_in_by(context, namespace, meta).is_some();
    let mut verdict = Verdict::default();
    if is_opted_in {
        let subject = &Subject { is_dry_run, namespace, ..Subject::stored_pod(meta, spec) };
        let case = Case { context, subject, cache_part: None };
        verdict = affinity::decide(&case);
        warnings::check_preemption(&case, &mut verdict);
        affinity::fuse::check_size(&case, &mut verdict);
        // The DataLoad's name may be mistyped, and the pods would then wait until the timeout.
        for awaited in Waiting::check(context.facts, namespace, &Wants::from_pod(meta, spec), &PodDatasets::default()).0
        {
            if matches!(awaited, Awaited::Load(_, None)) {
                verdict.note(Reason::TemplateWarning, message!("{awaited}, so they wait for it"));
            }
        }
    }
    if verdict.is_denied() {
        verdict.notes.retain(|note| note.reason.effect() != Effect::Change);
    }
    let misplaced: Vec<_> = template.outer.iter().flat_map(|(path, outer)| hints::misplaced_in(path, outer)).collect();
    let near_misses = hints::near_misses(config, meta, is_opted_in, &misplaced);
    if is_dry_run && !is_opted_in && near_misses.is_empty() && hints::is_undecided(config, meta) {
        let wants = Wants::from_pod(meta, spec);
        for mounted in datasets::resolve(context.facts, namespace, &wants, &mut Verdict::default()).mounted {
            verdict.note(Reason::TemplateForecast, hints::not_opted_in(&mounted.name));
        }
    }
    verdict.notes.extend(near_misses.into_iter().map(|hint| Note::new(Reason::TemplateWarning, hint)));
    verdict
}

/// Gives a note a reason of its own, so that nothing is counted or matched as having happened.
fn as_forecast(whose: &str, Note { reason, message, .. }: &Note) -> Note {
    match reason.effect() {
        Effect::Change | Effect::Remark => Note::new(Reason::TemplateForecast, message!("{whose}: {message}")),
        Effect::Skip => Note::new(Reason::TemplateWarning, message!("{whose}: {message}")),
        Effect::Deny => Note::new(Reason::TemplateWarning, message!("{whose} will be denied: {message}")),
    }
}
