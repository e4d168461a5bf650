//! What a gated pod waits for, and when it is let go.

use std::fmt;

use jiff::Timestamp;

use super::{
    affinity::Granter,
    datasets::{self, Demand, Unready, Usage},
};
use crate::{
    config::repair::RepairMode,
    json::view::Spec,
    model::{
        edit::SpecEdit,
        fluid::load::LoadPhase,
        kind::{Key, Kind},
        marks, text,
        wants::{MAX_KEPT, Wants},
    },
    rules::{
        case::{Case, Source},
        facts::Facts,
        reason::Reason,
        verdict::Verdict,
    },
};

/// One thing that is not ready for a pod.
#[derive(Clone)]
pub enum Awaited {
    Dataset(Unready),
    /// A DataLoad that does not exist has no phase.
    Load(Key, Option<LoadPhase>),
}

impl fmt::Display for Awaited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dataset(unready) => f.write_str(&unready.state),
            Self::Load(key, None) => write!(f, "{key} does not exist yet"),
            Self::Load(key, Some(LoadPhase::Failed)) => write!(f, "{key} has failed"),
            Self::Load(key, Some(_)) => write!(f, "{key} is not complete"),
        }
    }
}

/// Why a pod that should wait cannot be gated.
#[derive(Debug, thiserror::Error)]
pub enum NoGate {
    #[error("no repair loop runs to let it go")]
    NoLoop,
    #[error("the loop's watch of pods may not show it")]
    Unwatched,
    #[error("it has a nodeName")]
    NodeName,
    #[error("it has more than {MAX_KEPT} claims or required datasets")]
    TooManyClaims,
    #[error("it has required node affinity of its own, to which a choice of localities could not be added later")]
    OwnTerms,
}

/// What a pod still waits for.
pub struct Waiting(pub Vec<Awaited>);

/// Why a pod's wait is over before all is ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cutoff {
    LoadFailed,
    TimedOut,
}

impl Waiting {
    pub fn of(facts: &Facts, namespace: &str, wants: &Wants, usage: &Usage) -> Self {
        let loads = wants.loads.iter().filter_map(|name| {
            let phase = facts.get(Kind::DataLoad, namespace, name);
            (phase != Some(LoadPhase::Complete))
                .then(|| Awaited::Load(Key::new(Kind::DataLoad, namespace, name), phase))
        });
        Self(usage.unready.iter().cloned().map(Awaited::Dataset).chain(loads).collect())
    }

    /// Works it out from a pod's wants alone.
    pub fn look_up(facts: &Facts, namespace: &str, wants: &Wants) -> Self {
        Self::of(facts, namespace, wants, &datasets::resolve(facts, namespace, wants, &mut Verdict::default()))
    }

    pub fn is_over(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns why the pod should wait no longer, if something is still not ready.
    pub fn cutoff(&self, deadline: Timestamp, now: Timestamp) -> Option<Cutoff> {
        if self.0.iter().any(|awaited| matches!(awaited, Awaited::Load(_, Some(LoadPhase::Failed)))) {
            return Some(Cutoff::LoadFailed);
        }
        (!self.is_over() && deadline <= now).then_some(Cutoff::TimedOut)
    }

    /// Returns whether the gate should go. It stays for a required dataset that is not bound, whatever the time.
    pub fn lets_go(&self, deadline: Timestamp, now: Timestamp) -> bool {
        let is_required =
            |awaited: &Awaited| matches!(awaited, Awaited::Dataset(Unready { demand: Demand::Required, .. }));
        self.is_over() || self.cutoff(deadline, now).is_some() && !self.0.iter().any(is_required)
    }
}

impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::first_few(&self.0))
    }
}

/// Checks that the loop could give the pod its terms, and let it go.
pub fn check_gate(
    Case { context, subject, .. }: &Case,
    granter: &Granter,
    wants: &Wants,
    usage: &Usage,
) -> Result<(), NoGate> {
    let config = context.config;
    if context.source == Source::Offline || config.repair.mode == RepairMode::Off {
        return Err(NoGate::NoLoop);
    }
    if !config.watch.covers(subject.namespace) || config.watch.narrows(Kind::Pod) {
        return Err(NoGate::Unwatched);
    }
    if !subject.spec.node_name.is_empty() {
        return Err(NoGate::NodeName);
    }
    if wants.claims.len().max(wants.required.len()) > MAX_KEPT {
        return Err(NoGate::TooManyClaims);
    }
    let is_a_choice =
        config.affinity.cache_locality && config.affinity.required.len() > 1 && !wants.required.is_empty();
    if is_a_choice && !usage.open_claims.is_empty() && granter.has_own_required_terms() {
        return Err(NoGate::OwnTerms);
    }
    Ok(())
}

/// Adds the gate if the pod is to wait, and otherwise removes one that it has.
pub fn set_gate(spec: &Spec, waiting: Option<&Waiting>, verdict: &mut Verdict) {
    match (spec.gate(marks::GATE), waiting) {
        (None, Some(waiting)) => verdict.change(SpecEdit::AddGate, Reason::Gated, marks::GATE, || {
            format!("waits behind the scheduling gate {} ({waiting})", marks::GATE)
        }),
        (Some(gate), None) => verdict.change(SpecEdit::RemoveGate { gate }, Reason::GateRemoved, marks::GATE, || {
            format!("the scheduling gate {} is removed (there is nothing for it to wait for)", marks::GATE)
        }),
        _ => {}
    }
}
