//! One AdmissionReview, from bytes to bytes, without I/O.

mod reply;
mod review;

pub use reply::{Outcome, Reply};
pub use review::{BadReview, dry_run_review};
use review::{Request, Review};

use crate::{
    config::Mode,
    model::{
        keys,
        view::{Object, Spec},
    },
    rules::{
        self, Context, Shape, Subject,
        verdict::{Reason, Verdict},
    },
};

/// A review with its verdict, which stands only if the context's facts have no need left.
pub struct Evaluation<'a> {
    review: Review<'a>,
    pub verdict: Verdict,
    mode: Mode,
}

/// What a log line may say of a request: names, never contents.
pub struct Identity<'a> {
    pub uid: &'a str,
    pub operation: &'a str,
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub dry_run: bool,
}

pub fn evaluate<'a>(context: &Context, body: &'a [u8]) -> Result<Evaluation<'a>, BadReview> {
    let review = Review::read(body)?;
    let request = &review.request;
    let mut verdict = Verdict::default();
    match (shape(request), &review.unreadable, request.object.as_deref()) {
        (Some(_), Some(field), _) => {
            verdict.note(Reason::Unreadable, format!("left alone: {field} has an unexpected type or size"));
        }
        (Some(shape), _, Some(Object { metadata: Some(meta), spec })) => {
            let empty = Spec::default();
            let old = request.old_object.as_ref().and_then(|old| old.spec.as_ref());
            let old = (request.operation == *"UPDATE").then(|| old.unwrap_or(&empty));
            if spec.is_some() || shape == Shape::Ownable {
                let subject = Subject {
                    shape,
                    dry_run: request.is_dry_run(),
                    namespace: request.namespace(),
                    meta,
                    spec: spec.as_ref().unwrap_or(&empty),
                    old,
                };
                verdict = rules::evaluate(context, &subject);
            }
            if request.is_dry_run() && meta.annotated(keys::PROBE) {
                verdict.note(Reason::Probe, PROBE_ANSWER.into());
            }
        }
        _ => {}
    }
    Ok(Evaluation { review, verdict, mode: context.config.mode })
}

/// The warning by which a dry run can tell that it reached penstock, whatever rules are on.
pub const PROBE_ANSWER: &str = "the probe reached penstock";

/// `None` for a request that no rule acts on.
fn shape(request: &Request) -> Option<Shape> {
    let shape = Shape::of(&request.kind.group, &request.kind.kind).filter(|_| request.sub_resource.is_empty())?;
    matches!((&*request.operation, shape), ("CREATE", _) | ("UPDATE", Shape::Workload(_))).then_some(shape)
}

impl Evaluation<'_> {
    pub fn identity(&self) -> Identity<'_> {
        let request = &self.review.request;
        let generated = request.meta().map(|meta| if meta.name.is_empty() { &meta.generate_name } else { &meta.name });
        Identity {
            uid: &request.uid,
            operation: &request.operation,
            kind: &request.kind.kind,
            namespace: request.namespace(),
            name: generated.filter(|_| request.name.is_empty()).unwrap_or(&request.name),
            dry_run: request.is_dry_run(),
        }
    }

    pub fn reply(&self) -> Reply {
        reply::write(&self.review, &self.verdict, self.mode)
    }
}
