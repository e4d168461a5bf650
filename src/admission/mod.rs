//! One AdmissionReview, from bytes to bytes, without I/O.

mod jobs;
pub mod reply;
pub mod review;
pub mod templates;
#[cfg(test)]
mod tests;
pub mod writes;

use crate::config::Mode;
use crate::features;
use crate::json::view::{self, Meta, Spec};
use crate::model::text::{MAX_NAME_BYTES, message};
use crate::model::well_known;
use crate::patch::{Outline, Patch, PodSpecAt};
use crate::rules::case::{RuleContext, Shape, Subject};
use crate::rules::reason::Reason;
use crate::rules::verdict::Verdict;
use reply::Outcome;
use review::{BadReview, Operation, Review};

/// A dry run gets this warning to show that it reached penstock, whatever rules are on.
pub const PROBE_ANSWER: &str = "the probe reached penstock";

/// A review with its verdict, which is final only once the context's facts need no more live reads.
pub struct Evaluation<'a> {
    pub review: Review<'a>,
    pub verdict: Verdict,
    mode: Mode,
}

/// Reads a review and runs the rules on it.
pub fn evaluate<'a>(context: &RuleContext, body: &'a [u8]) -> Result<Evaluation<'a>, BadReview> {
    let review = Review::read(body)?;
    let verdict = judge(context, &review);
    Ok(Evaluation { review, verdict, mode: context.config.mode })
}

fn judge(context: &RuleContext, review: &Review) -> Verdict {
    let Review { request, unreadable, .. } = review;
    let left_alone =
        |field: &str| Verdict::only(Reason::Unreadable, message!("left alone: {field} has an unexpected type or size"));
    // Every lookup copies the namespace.
    if request.namespace().len() > MAX_NAME_BYTES {
        return left_alone("metadata.namespace");
    }
    if let Some(kind) = request.edited_kind() {
        return writes::judge_review(context, review, kind).unwrap_or_default();
    }
    if request.writes_kueue_workload() {
        return jobs::judge_workload(context, review).unwrap_or_else(|error| left_alone(error.field()));
    }
    if request.writes_templates() {
        return jobs::judge_templates(context, review).unwrap_or_else(|error| left_alone(error.field()));
    }
    let Some(shape) = request.shape() else { return Verdict::default() };
    if let Some(field) = unreadable {
        return left_alone(field);
    }
    let Some(meta) = request.meta() else { return Verdict::default() };
    let empty = Spec::default();
    let spec = request.spec().or((shape == Shape::Ownable).then_some(&empty));
    let stored = (request.operation() == Operation::Update).then(|| request.stored_spec().unwrap_or(&empty));
    let dry_run = request.is_dry_run();
    let namespace = request.namespace();
    let subject = spec.map(|spec| Subject {
        shape,
        sender: request.sender(),
        is_dry_run: dry_run,
        namespace,
        meta,
        spec,
        stored,
    });
    let mut verdict = subject.map(|subject| features::evaluate(context, &subject)).unwrap_or_default();
    if dry_run && meta.annotation_is_true(well_known::PROBE) {
        verdict.note(Reason::Probe, PROBE_ANSWER.into());
    }
    verdict
}

impl Evaluation<'_> {
    pub fn outcome(&self) -> Outcome {
        Outcome::from_verdict(&self.verdict, self.mode)
    }

    /// Returns the patch that makes the verdict's edits.
    pub fn patch(&self) -> Patch {
        let request = &self.review.request;
        if request.writes_kueue_workload() {
            return jobs::patch_workload(&self.review, &self.verdict.edits);
        }
        let no_meta = Meta::default();
        let no_spec = Spec::default();
        let spec = request.spec().unwrap_or(&no_spec);
        let template;
        let pod_spec = match request.shape() {
            Some(Shape::Pod) => PodSpecAt::Pod(spec),
            Some(Shape::Workload(_)) => {
                // The rules make no edit to a template that cannot be read.
                template = spec.template.and_then(|text| view::template_spec(text).ok()).unwrap_or_default();
                PodSpecAt::Template(&template)
            }
            Some(Shape::Ownable) | None => PodSpecAt::Nowhere,
        };
        Patch::new(&Outline::from_review(request.meta().unwrap_or(&no_meta), pod_spec), &self.verdict.edits)
    }

    /// Returns the body of the reply.
    pub fn reply(&self) -> Vec<u8> {
        let outcome = self.outcome();
        let patch = (outcome == Outcome::Patched).then(|| self.patch());
        reply::write(&self.review, &self.verdict, outcome, patch.as_ref())
    }
}
