//! One folder for each feature. This file lists their admission rules, their checks and their reconcilers.
//!
//! | Feature | What it does |
//! |---|---|
//! | [`sizing`] | Gives a CacheRuntime's containers their template's resources, plus their memory tiers. |
//! | [`memory`] | Gives a cache's pods headroom, JVM flags and a priority, and more memory after an OOM kill. |
//! | [`rollout`] | Repairs a CacheRuntime's workloads, in place or by a restart, within a budget. |
//! | [`node_labels`] | Repairs the labels by which nodes advertise a CacheRuntime's cache. |
//! | [`health`] | Says whether a dataset can be read from a node, and why not. |
//! | [`owners`] | Sets `ownerReferences`, for garbage collection. |
//! | [`affinity`] | Sends a pod to its cache, and gates it until its data is ready. |
//! | [`kueue`] | Does the same for a job that Kueue queues. |
//! | [`validation`] | Checks a write to a runtime, a class or a DataLoad. |
//!
//! A feature imports only from those above it in this table. In a feature, only `reconciler` does I/O.
//!
//! # Adding a rule
//!
//! A rule is a function from a [`Case`] to a [`Verdict`]. Rules never see each other's verdicts, so their order cannot
//! matter.
//!
//! 1. Add its reason to `rules::reason`, and to `docs/reference/reasons.md`. The code can never change.
//! 2. Write `pub fn decide(case: &Case) -> Verdict` in its feature, and list it in [`RULES`]. The API server may call a
//!    webhook twice, so return no edit for an object that is already right.
//! 3. Test it as a table of objects in and edits out. `Fixture::new` takes a cluster and a configuration.
//!
//! | If the rule needs | Then |
//! |---|---|
//! | another object | Call its getter on `Facts`. On a miss the object is read live, and the rule runs again. |
//! | a field of the object under review | Add it to the view in `json::view`. Other fields are never parsed. |
//! | a field of a watched object | Add it to that kind's record in `model`, which is kept for the whole cluster. |
//! | a new kind of change | Add it to `Edit`, and write it in `patch`. |
//! | what differs between runtime kinds | Add it to that kind's file in `model::fluid::runtimes`. |
//! | objects that are not sent to penstock yet | Add a webhook to the chart, and run `manifests/render`. |

pub mod affinity;
pub mod health;
pub mod kueue;
pub mod memory;
pub mod node_labels;
pub mod owners;
pub mod rollout;
pub mod sizing;
#[cfg(test)]
mod tests;
pub mod validation;

use std::rc::Rc;

use affinity::reconciler::{gates, loads};
use affinity::{fuse, warnings};
use health::reconciler::{failures, mounts, outages};
use memory::priority;
use memory::reconciler::{self, pods};
use node_labels::catalog::Catalog;
use owners::orphans;
use rollout::reconciler::context::{PausedRollouts, RolloutContext};
use rollout::reconciler::{classes, resume, workloads};

use crate::config::Config;
use crate::controller;
use crate::controller::context::{Context, Replica};
use crate::controller::reconciler::Reconciler;
use crate::metrics::Metrics;
use crate::model::index::Index;
use crate::model::stored::ledger::ClassStop;
use crate::model::text::message;
use crate::model::well_known;
use crate::rules::case::{CachePart, Case, RuleContext, Subject};
use crate::rules::finding::Finding;
use crate::rules::reason::Reason;
use crate::rules::verdict::Verdict;
use crate::tasks::Tasks;

/// Finds every workload, right or wrong, and the pods and nodes that are wrong. Only commands look at so much at once.
///
/// Node labels are judged by `catalog`, which may know of caches that narrowed watches hide from `index`.
pub fn survey(index: &Index, catalog: &Catalog, config: &Config, stops: &[ClassStop]) -> Vec<Finding> {
    let mut findings = rollout::check::survey(index, config, stops);
    findings.extend(memory::check::survey(index, config));
    findings.extend(orphans::survey(index, config));
    findings.extend(node_labels::survey(index, catalog, config));
    findings
}

type Rule = fn(&Case) -> Verdict;

/// These are the rules for pods and workloads. `admission` hands other kinds to [`kueue`] and [`validation`] itself.
const RULES: [Rule; 4] = [memory::decide, priority::decide, affinity::decide, owners::decide];

fn run_rules(case: &Case) -> Verdict {
    let mut verdict = Verdict::default();
    for rule in RULES {
        verdict.merge(rule(case));
    }
    verdict
}

/// Runs every rule. The verdict is final only once the context's facts need no more live reads.
pub fn evaluate(context: &RuleContext, subject: &Subject) -> Verdict {
    if subject.meta.is_deleting() {
        return Verdict::default();
    }
    if well_known::is_ignored(subject.meta) {
        return Verdict::only(Reason::Ignored, message!("left alone: it has {}", well_known::IGNORE));
    }
    let cache_part = CachePart::find(context.facts, subject);
    if let Some(holder) = cache_part.as_ref().and_then(CachePart::ignored_by) {
        return Verdict::only(Reason::Ignored, message!("left alone: {holder} has {}", well_known::IGNORE));
    }
    let case = Case { context, subject, cache_part };
    let mut verdict = memory::refusals::decide_without_refused(&case, run_rules);
    warnings::check_preemption(&case, &mut verdict);
    fuse::check_size(&case, &mut verdict);
    if context.facts.is_exhausted() {
        return affinity::give_up(subject);
    }
    if verdict.is_denied() {
        context.facts.distrust_watches();
    }
    verdict
}

fn reconcilers<'a>(context: &'a Context, paused: &PausedRollouts) -> Vec<Box<dyn Reconciler + 'a>> {
    let rollouts = Rc::new(RolloutContext::new(context, paused.clone()));
    let mut all: Vec<Box<dyn Reconciler>> = vec![
        Box::new(workloads::Workloads::new(rollouts.clone())),
        Box::new(classes::Classes::new(rollouts)),
        Box::new(pods::Pods::new(context)),
        Box::new(reconciler::refusals::Refusals::new(context)),
        Box::new(gates::Gates::new(context)),
        Box::new(loads::Loads::new(context)),
        Box::new(kueue::reconciler::KueueWorkloads::new(context)),
        Box::new(owners::reconciler::Placeholders::new(context)),
        Box::new(failures::Failures::new(context)),
        Box::new(outages::Outages::new(context)),
        Box::new(mounts::Mounts::new(context)),
    ];
    if context.config.repair.node_labels {
        all.push(Box::new(node_labels::reconciler::Nodes::new(context)));
    }
    all
}

/// The repair loop of one replica: the controller, with every feature's reconcilers.
pub struct Repairer {
    replica: Rc<Replica>,
    paused: PausedRollouts,
}

impl Repairer {
    /// Starts what runs on every replica, whether or not it leads.
    pub fn start(replica: Replica, metrics: &Metrics, tasks: &mut Tasks) -> Self {
        tasks.spawn("the backstop for gates", affinity::reconciler::backstop::Backstop::new(&replica, metrics).run());
        Self { replica: replica.into(), paused: PausedRollouts::default() }
    }

    /// Runs for ever.
    pub async fn run(&self) {
        controller::run(&self.replica, |context| reconcilers(context, &self.paused)).await;
    }

    /// Resumes the rollouts that this replica paused, and hands the lease back. Call it once [`Self::run`] is dropped.
    pub async fn resign(&self) {
        resume::all(&self.replica, &self.paused).await;
        self.replica.lease.release().await;
    }
}
