//! What should change, and why. Nothing here does I/O or reads a clock.

pub mod affinity;
pub mod component;
mod datasets;
pub mod desired;
pub mod diagnosis;
pub mod drift;
pub mod facts;
pub mod node_labels;
pub mod owners;
pub mod plan;
mod quota;
mod resources;
mod terms;
mod validity;
pub mod verdict;

use crate::{
    config::{Config, Mode},
    model::{
        keys,
        kind::Kind,
        view::{Meta, Spec},
    },
};
use component::Cache;
use facts::Facts;
use verdict::{Reason, Verdict};

/// The kinds of object that some rule acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Pod,
    Workload(Kind),
    /// Only the `owner-pod` label applies to it.
    Ownable,
}

impl Shape {
    pub fn of(group: &str, kind: &str) -> Option<Self> {
        match (group, kind) {
            ("", "Pod") => Some(Self::Pod),
            ("", "ConfigMap" | "Secret" | "Service" | "PersistentVolumeClaim") => Some(Self::Ownable),
            _ => Kind::workload(group, kind).map(Self::Workload),
        }
    }
}

/// The object under review.
pub struct Subject<'a> {
    pub shape: Shape,
    pub dry_run: bool,
    pub namespace: &'a str,
    pub meta: &'a Meta<'a>,
    pub spec: &'a Spec<'a>,
    /// The stored spec, on an UPDATE.
    pub old: Option<&'a Spec<'a>>,
}

/// Everything that a rule may look at.
pub struct Context<'a> {
    pub config: &'a Config,
    pub facts: &'a Facts<'a>,
    /// Whether a repair loop runs, to which a rollout can be left.
    pub has_loop: bool,
}

type Rule = fn(&Context, &Subject, Option<&Cache>, &mut Verdict);

/// Rules 1 and 2 are one step, since both decide a container's memory.
const RULES: [Rule; 3] = [component::apply, affinity::apply, owners::apply];

pub fn evaluate(context: &Context, subject: &Subject) -> Verdict {
    let terse = !subject.dry_run && context.config.mode == Mode::Enforce;
    let mut verdict = Verdict { terse, notes: Vec::with_capacity(16), ..Verdict::default() };
    if subject.meta.deleting() {
        return verdict;
    }
    if subject.meta.ignored() {
        verdict.note(Reason::Ignored, format!("left alone: it has {}", keys::IGNORE));
        return verdict;
    }
    let cache = Cache::of(context.facts, subject);
    if let Some(holder) = cache.as_ref().and_then(Cache::ignored_by) {
        verdict.note(Reason::Ignored, format!("left alone: {holder} has {}", keys::IGNORE));
        return verdict;
    }
    for rule in RULES {
        rule(context, subject, cache.as_ref(), &mut verdict);
    }
    if verdict.denial().is_some() {
        context.facts.distrust_cache();
    }
    verdict
}
