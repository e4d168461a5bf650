//! What a gated pod or an inactive Workload waits for, and when it is ungated.

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;

use super::datasets::{self, Demand, PodDatasets, Unready};
use super::editor::AffinityEditor;
use crate::config::Config;
use crate::config::affinity::WhenUnbound;
use crate::config::repair::RepairMode;
use crate::config::watch::Coverage;
use crate::json::view::Spec;
use crate::model::edit::SpecEdit;
use crate::model::fluid::load::LoadPhase;
use crate::model::kind::{Key, Kind};
use crate::model::opt_in::OptIn;
use crate::model::text::{self, Message, message};
use crate::model::wants::{MAX_KEPT, Wants};
use crate::model::{kueue, well_known};
use crate::rules::case::{Case, RuleContext, Source};
use crate::rules::facts::Facts;
use crate::rules::reason::Reason;
use crate::rules::verdict::{Note, Verdict};

/// A pod that is applied together with a new DataLoad may be created first. So a deleted DataLoad of that name
/// counts as complete only once the pod is this old.
const NEW_LOAD_GRACE: Duration = Duration::from_secs(30);

/// One thing that is not ready for a pod.
#[derive(Clone)]
pub enum Awaited {
    Dataset(Unready),
    /// A DataLoad that does not exist has no phase.
    Load(Key, Option<LoadPhase>),
    /// This DataLoad was seen to complete, and has since been deleted.
    DeletedLoad(Key),
    /// No node that holds a cache can take the pods, as this says. Only a Workload waits for that.
    CacheNode(Message),
}

impl fmt::Display for Awaited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dataset(unready) => f.write_str(&unready.state),
            Self::CacheNode(cause) => f.write_str(cause),
            Self::Load(key, None) => write!(f, "{key} does not exist yet"),
            Self::Load(key, Some(LoadPhase::Failed)) => write!(f, "{key} has failed"),
            Self::Load(key, Some(_)) => write!(f, "{key} is not complete"),
            Self::DeletedLoad(key) => write!(f, "{key} completed and was deleted, and may be about to be made again"),
        }
    }
}

/// Why a pod that should wait cannot be gated.
#[derive(Debug, thiserror::Error)]
pub enum CannotGate {
    #[error("no repair loop runs to remove its gate")]
    NoLoop,
    #[error("its namespace is not in watch.namespaces")]
    Unwatched,
    #[error("it has a nodeName")]
    NodeName,
    #[error("it has more than {MAX_KEPT} claims or required datasets")]
    TooManyClaims,
    #[error("it has required node affinity of its own, to which a choice of localities could not be added later")]
    OwnTerms,
}

/// What a pod still waits for.
#[derive(Default)]
pub struct Waiting(pub Vec<Awaited>);

/// Why a pod's wait is over before all is ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cutoff {
    LoadFailed,
    TimedOut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GateDecision {
    /// The pod is ungated. With a cutoff, not all is ready.
    Open(Option<Cutoff>),
    /// The pod waits for a change, or for this time.
    ClosedUntil(Timestamp),
    /// The pod's wait is cut off, but it cannot run until a dataset that it requires is bound.
    Overdue(Cutoff),
}

/// Returns whether penstock would place such a pod if it were created now. If not, it has no reason to stay gated.
pub fn applies_to(config: &Config, opt_in: OptIn) -> bool {
    config.places_pods() && config.affinity.accepts(opt_in)
}

/// Returns whether a pod whose data is not ready is to wait, and not be denied.
pub fn may_wait(config: &Config, wants: &Wants) -> bool {
    config.affinity.unbound == WhenUnbound::Wait || !wants.loads.is_empty()
}

/// Returns whether a pod is of a job whose Workload has waited in its place. The job now holds quota.
pub fn has_waited_in_queue(Case { context, subject, .. }: &Case) -> bool {
    let workload = subject.meta.annotation(kueue::WORKLOAD_ANNOTATION);
    workload
        .and_then(|name| context.facts.kueue_workload(subject.namespace, &name))
        .and_then(|job| job.state)
        .is_some_and(|state| state.waited)
}

impl Waiting {
    /// Gathers what several pod sets wait for, each thing once.
    pub fn merge(parts: impl Iterator<Item = Self>) -> Self {
        let mut seen = HashSet::new();
        Self(parts.flat_map(|part| part.0).filter(|awaited| seen.insert(awaited.to_string())).collect())
    }

    pub fn check(facts: &Facts, namespace: &str, wants: &Wants, usage: &PodDatasets) -> Self {
        let loads = wants.loads.iter().filter_map(|name| {
            let key = Key::new(Kind::DataLoad, namespace, name);
            match facts.load(&key).map(|load| load.phase) {
                Some(LoadPhase::Complete) => None,
                None if facts.with_index(|index| index.finished_loads.contains(namespace, name)) => {
                    Some(Awaited::DeletedLoad(key))
                }
                phase => Some(Awaited::Load(key, phase)),
            }
        });
        Self(usage.unready.iter().cloned().map(Awaited::Dataset).chain(loads).collect())
    }

    /// Works out what a stored, gated pod still waits for.
    pub fn look_up(config: &Config, facts: &Facts, namespace: &str, opt_in: OptIn, wants: &Wants) -> Self {
        if !applies_to(config, opt_in) {
            return Self(Vec::new());
        }
        Self::check(facts, namespace, wants, &datasets::resolve(facts, namespace, wants, &mut Verdict::default()))
    }

    pub fn is_over(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns whether it could not run even if it were ungated.
    pub fn lacks_a_required_cache(&self) -> bool {
        self.0.iter().any(|awaited| {
            matches!(awaited, Awaited::Dataset(Unready { demand: Demand::Required, .. }) | Awaited::CacheNode(_))
        })
    }

    /// Decides about a pod or a Workload that was created at `created`.
    pub fn judge(&self, config: &Config, created: Timestamp, now: Timestamp) -> GateDecision {
        let after = |wait| created.saturating_add(wait).unwrap_or(Timestamp::MAX);
        let deadline = after(config.affinity.wait_timeout);
        if self.is_over() {
            return GateDecision::Open(None);
        }
        if self.0.iter().all(|awaited| matches!(awaited, Awaited::DeletedLoad(_))) {
            let end = after(NEW_LOAD_GRACE).min(deadline);
            return if end <= now { GateDecision::Open(None) } else { GateDecision::ClosedUntil(end) };
        }
        let has_failed = self.0.iter().any(|awaited| matches!(awaited, Awaited::Load(_, Some(LoadPhase::Failed))));
        let cutoff = match (has_failed, deadline <= now) {
            (true, _) => Cutoff::LoadFailed,
            (false, true) => Cutoff::TimedOut,
            (false, false) => return GateDecision::ClosedUntil(deadline),
        };
        if self.lacks_a_required_cache() { GateDecision::Overdue(cutoff) } else { GateDecision::Open(Some(cutoff)) }
    }
}

impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::first_few(&self.0))
    }
}

/// Checks that a loop will see the objects of a kind in a namespace.
pub fn check_loop(
    RuleContext { config, source, .. }: &RuleContext,
    kind: Kind,
    namespace: &str,
) -> Result<(), CannotGate> {
    if *source == Source::Offline || config.repair.mode == RepairMode::Off {
        return Err(CannotGate::NoLoop);
    }
    if config.watch.coverage(kind, namespace) == Coverage::Nothing {
        return Err(CannotGate::Unwatched);
    }
    Ok(())
}

/// Checks that the loop could give the pod its terms, and remove its gate.
pub fn check_gate(
    Case { context, subject, .. }: &Case,
    editor: &AffinityEditor,
    wants: &Wants,
    usage: &PodDatasets,
) -> Result<(), CannotGate> {
    let config = context.config;
    check_loop(context, Kind::Pod, subject.namespace)?;
    if !subject.spec.node_name.is_empty() {
        return Err(CannotGate::NodeName);
    }
    if wants.claims.len().max(wants.required.len()) > MAX_KEPT {
        return Err(CannotGate::TooManyClaims);
    }
    let is_a_choice =
        config.affinity.cache_locality && config.affinity.required.len() > 1 && !wants.required.is_empty();
    if is_a_choice && !usage.unresolved_claims.is_empty() && editor.has_own_required_terms() {
        return Err(CannotGate::OwnTerms);
    }
    Ok(())
}

/// Says why a pod gets the gate.
pub fn gated(reason: Reason, cause: &impl fmt::Display) -> Note {
    Note::new(reason, message!("waits behind the scheduling gate {} ({cause})", well_known::GATE))
}

/// Adds the gate if there is a reason for it, and otherwise removes one that the pod has.
pub fn set_gate(spec: &Spec, why: Option<Note>, verdict: &mut Verdict) {
    match (spec.gate(well_known::GATE), why) {
        (None, Some(why)) => verdict.change(SpecEdit::AddGate, why.reason, why.message),
        (Some(gate), None) => {
            let message =
                message!("the scheduling gate {} is removed (there is nothing for it to wait for)", well_known::GATE);
            verdict.change(SpecEdit::RemoveGate { gate }, Reason::GateRemoved, message);
        }
        _ => {}
    }
}
