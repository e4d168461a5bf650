//! What should change, and why. Nothing here does I/O or reads a clock.
//!
//! A rule is a function from a [`Case`] to a [`Verdict`]: edits, and a note for each edit and each
//! skip. Rules never see each other's verdicts, so their order cannot matter.
//!
//! # Adding a rule
//!
//! 1. Add its reason to the list in [`reason`], and to `docs/reference/reasons.md`. The code can never change.
//! 2. Write `pub fn decide(case: &Case) -> Verdict` in a file of its own, and list it in [`RULES`]. The API server may
//!    call a webhook twice, so return no edit for an object that is already right.
//! 3. Test it in `tests`, as a table of objects in and edits out. `Fixture::new` takes a cluster and a configuration.
//!
//! | If the rule needs | Then |
//! |---|---|
//! | another object | Call its getter on [`facts::Facts`]. On a miss it is read live, and the rule runs again. |
//! | a field of the object under review | Add it to the view in `json::view`. Other fields are never parsed. |
//! | a field of a watched object | Add it to that kind's record in `model`, which is kept for the whole cluster. |
//! | a new kind of change | Add it to `Edit`, and write it in `patch`. |
//! | what differs between runtime kinds | Add it to that kind's file in `model::fluid::runtimes`. |
//! | objects that are not sent to penstock yet | Add a webhook to the chart, and run `manifests/render`. |

pub mod cache_part;
pub mod case;
pub mod difference;
pub mod facts;
pub mod forecast;
pub mod headroom;
pub mod owners;
pub mod placement;
pub mod priority;
pub mod reason;
pub mod refusal;
pub mod sizing;
pub mod subject;
#[cfg(test)]
mod tests;
pub mod verdict;
pub mod writes;

use crate::model::marks;
use crate::model::text::message;
use cache_part::CachePart;
use case::{Case, Context};
use reason::Reason;
use subject::Subject;
use verdict::Verdict;

type Rule = fn(&Case) -> Verdict;

const RULES: [Rule; 4] = [size_cache, priority::decide, placement::decide, owners::decide];

/// Sizing and headroom both set a container's memory limit, so headroom starts from the plan that sizing makes.
fn size_cache(case: &Case) -> Verdict {
    match sizing::plan(case) {
        Ok(plan) => headroom::add(plan, case).into(),
        Err(skip) => skip.into(),
    }
}

fn run_rules(case: &Case) -> Verdict {
    let mut verdict = Verdict::default();
    for rule in RULES {
        verdict.merge(rule(case));
    }
    verdict
}

/// Runs every rule. The verdict stands only if the context's facts have no need left.
pub fn evaluate(context: &Context, subject: &Subject) -> Verdict {
    if subject.meta.is_deleting() {
        return Verdict::default();
    }
    if marks::is_ignored(subject.meta) {
        return Verdict::only(Reason::Ignored, message!("left alone: it has {}", marks::IGNORE));
    }
    let cache_part = CachePart::of(context.facts, subject);
    if let Some(holder) = cache_part.as_ref().and_then(CachePart::ignored_by) {
        return Verdict::only(Reason::Ignored, message!("left alone: {holder} has {}", marks::IGNORE));
    }
    let case = Case { context, subject, cache_part };
    let mut verdict = refusal::decide_without_refused(&case, run_rules);
    priority::check_preemption(&case, &mut verdict);
    if context.facts.is_exhausted() {
        return placement::give_up(subject);
    }
    if verdict.is_denied() {
        context.facts.distrust_watches();
    }
    verdict
}
