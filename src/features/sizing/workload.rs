//! When a cache's workload is patched at admission, and to what.
//!
//! Any change to a workload's template restarts the cache, and Fluid resends its overwrite at
//! every sync. So on an update the first aim is to leave the stored template as it is.

use super::desired::Desired;
use super::plan::{self, Amounts, Form, SizingPlan};
use super::sources::Sources;
use super::volumes::Volumes;
use crate::config::repair::RepairMode;
use crate::json::view::{self, Spec};
use crate::model::index::workload::RolloutStrategy;
use crate::model::kind::{Key, Kind};
use crate::model::text::message;
use crate::rules::case::{RuleContext, Sender, Source, Subject};
use crate::rules::reason::Reason;
use crate::rules::verdict::Note;

pub fn plan(context: &RuleContext, subject: &Subject, kind: Kind, sources: &Sources) -> Result<SizingPlan, Note> {
    let spec = match subject.spec.template.map(view::template_spec).transpose() {
        Ok(spec) => spec.unwrap_or_default(),
        Err(error) => {
            let message = message!("resources are left alone: cannot read {} in spec.template", error.field());
            return Err(Note::new(Reason::Unreadable, message));
        }
    };
    let desired = Desired::derive(context.config, sources, &spec);
    let Some(stored) = subject.stored.and_then(|stored| view::template_spec(stored.template?).ok()) else {
        return SizingPlan::converge(&desired?, Form::Template, &spec);
    };
    let planned = desired.and_then(|desired| {
        if !is_resize_beside_a_loop(context, subject, &desired) {
            SizingPlan::converge_update(&desired, Form::Template, &spec, Some(&stored), Volumes::Resize)
        } else if subject.sender == Sender::Controller {
            keep_stored(&desired, &spec, &stored)
        } else if loop_would_repair(context, subject, kind, sources) {
            plan_resource_update(&desired, &spec, &stored)
        } else {
            SizingPlan::converge_update(&desired, Form::Template, &spec, Some(&stored), Volumes::Resize)
        }
    });
    // A typo in the runtime must not let the overwrite through.
    Ok(planned.unwrap_or_else(|skip| {
        let scope = sources.scope(context.config, &spec);
        let why = "the stored value, since the desired one cannot be applied";
        SizingPlan {
            notes: vec![skip],
            ..SizingPlan::restore(sources, scope, &spec, &stored, Reason::ResourcesKept, why)
        }
    }))
}

/// Returns whether someone other than a running loop changes only the container's resources.
fn is_resize_beside_a_loop(context: &RuleContext, subject: &Subject, desired: &Desired) -> bool {
    context.source == Source::Cluster
        && context.config.repair.mode != RepairMode::Off
        && subject.sender != Sender::Penstock
        && subject.keeps_template_except(&["spec", "containers", &desired.container.to_string(), "resources"])
}

/// Some Fluid builds send exactly the desired value after a class edit, which would restart every cache at once.
fn keep_stored(desired: &Desired, spec: &Spec, stored: &Spec) -> Result<SizingPlan, Note> {
    let before = plan::current_amounts(stored, desired.sources.container(stored));
    if desired.resources().is_some() && plan::target_amounts(desired, &before, Form::Template) == before {
        return SizingPlan::converge_update(desired, Form::Template, spec, Some(stored), Volumes::KeepSizes);
    }
    let why = "the stored value; only the repair loop or a person may start a rollout";
    Ok(SizingPlan::restore(desired.sources, desired.scope, spec, stored, Reason::RolloutDeferred, why))
}

fn loop_would_repair(
    RuleContext { config, facts, .. }: &RuleContext,
    subject: &Subject,
    kind: Kind,
    sources: &Sources,
) -> bool {
    let strategy = RolloutStrategy::from_update_strategy(subject.spec.update_strategy.as_ref());
    // The loop cannot make a move for what a narrowed watch hides from it.
    let is_seen = |kind, namespace, name| {
        config.watch.is_complete(kind, namespace) || facts.is_watched(&Key::new(kind, namespace, name))
    };
    is_seen(kind, subject.namespace, &subject.meta.name)
        && is_seen(Kind::CACHE_RUNTIME, subject.namespace, &sources.runtime.name)
        && is_seen(Kind::Class, "", sources.class)
        && config.only_reports_workload(subject.namespace, sources.role, strategy).is_none()
}

/// Leaves any rollout to the loop and its budget, unless the person asks for the desired resources.
fn plan_resource_update(desired: &Desired, spec: &Spec, stored: &Spec) -> Result<SizingPlan, Note> {
    let present = |spec| plan::current_amounts(spec, desired.sources.container(spec));
    let is_desired = |amounts: &Amounts| plan::target_amounts(desired, amounts, Form::Template) == *amounts;
    let asked = present(spec);
    let before = present(stored);
    let rolls_anyway = is_desired(&asked) && plan::values(&asked) != plan::values(&before);
    let volumes = if rolls_anyway { Volumes::Resize } else { Volumes::KeepSizes };
    let plan = SizingPlan::converge_update(desired, Form::Template, spec, Some(stored), volumes)?;
    if is_desired(&asked) || is_desired(&before) {
        return Ok(plan);
    }
    let why = "the stored value; the repair loop will make the move within its rollout budget";
    Ok(SizingPlan::restore(desired.sources, desired.scope, spec, stored, Reason::RolloutDeferred, why))
}
