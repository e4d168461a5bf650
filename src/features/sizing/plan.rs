//! From a component's desired state and its pod spec to the fewest changes between them.

use std::collections::BTreeSet;

use super::desired::{self, Desired};
use super::sources::{Scope, Sources};
use super::validity;
use super::volumes::{self, Volumes};
use crate::json::view::Spec;
use crate::model::edit::SpecEdit;
use crate::model::fluid::role::Role;
use crate::model::kubernetes::resources::{Amount, MEMORY, Resources, Side};
use crate::model::text::message;
use crate::rules::difference::Difference;
use crate::rules::reason::Reason;
use crate::rules::verdict::{Note, RESPELLED, SpecChange, Verdict};

/// The changes to one pod spec, and the warnings that go with them.
#[derive(Default)]
pub struct SizingPlan {
    pub changes: Vec<SpecChange>,
    pub notes: Vec<Note>,
}

impl SizingPlan {
    /// Moves `spec` to the desired state.
    pub fn converge(desired: &Desired, form: Form, spec: &Spec) -> Result<Self, Note> {
        Self::converge_update(desired, form, spec, None, Volumes::Resize)
    }

    /// Moves `spec` to the desired state, in the spellings of `stored` where the values agree.
    pub fn converge_update(
        desired: &Desired,
        form: Form,
        spec: &Spec,
        stored: Option<&Spec>,
        volumes: Volumes,
    ) -> Result<Self, Note> {
        let Desired { sources, container, .. } = *desired;
        let mut target = target_amounts(desired, &current_amounts(spec, Some(container)), form);
        if desired.resources().is_some() {
            if let Some(stored) = stored {
                respell(&mut target, &current_amounts(stored, sources.container(stored)), desired.scope);
            }
            // This holds even when the writer asks for just these: a schemaless template would be stored with them.
            let values = values(&target);
            validity::check_container(&values).map_err(|fault| sources.invalid(fault))?;
            validity::check_pod_level(spec, container, &values).map_err(|fault| {
                Note::new(Reason::PodLevelResources, message!("{} resources are not applied: {fault}", sources.role))
            })?;
        }
        let mut notes = desired.notes.clone();
        notes.extend(desired::check_room(
            sources,
            desired.tiers,
            target[Side::Limit].get(MEMORY).and_then(Amount::value),
        ));
        let explain = |side, name: &str| {
            desired
                .explain(side, name)
                .unwrap_or_else(|| (Reason::TemplateResources, explain_other(desired, &target, side, name)))
        };
        let mut changes = resource_changes(sources.role, spec, container, &target, explain);
        changes.extend(volumes::changes(desired, spec, stored, volumes, &mut notes));
        Ok(Self { changes, notes })
    }

    /// Gives a workload's container its stored resources back, if they are still valid there.
    pub fn restore(sources: &Sources, scope: Scope, spec: &Spec, stored: &Spec, reason: Reason, why: &str) -> Self {
        let (Some(container), Some(stored_container)) = (sources.container(spec), sources.container(stored)) else {
            return Self::default();
        };
        let present = current_amounts(spec, Some(container));
        let before = current_amounts(stored, Some(stored_container));
        let writers = only(&present, |name| !scope.covers(name));
        let target: Amounts = writers.chain(only(&before, |name| scope.covers(name))).collect();
        let values = values(&target);
        if validity::check_container(&values).is_err() || validity::check_pod_level(spec, container, &values).is_err() {
            return Self::default();
        }
        let changes = resource_changes(sources.role, spec, container, &target, |_, _| (reason, why.into()));
        Self { changes, notes: Vec::new() }
    }
}

impl From<SizingPlan> for Verdict {
    fn from(SizingPlan { changes, notes }: SizingPlan) -> Self {
        let notes = changes.iter().map(SpecChange::note).chain(notes).collect();
        Self { notes, edits: changes.into_iter().map(|change| change.edit.into()).collect() }
    }
}

/// Explains the change of a value that neither the runtime nor its class declares.
fn explain_other(desired: &Desired, target: &Amounts, side: Side, name: &str) -> String {
    match side {
        _ if !target[side].contains_key(name) => desired.explain_absence(),
        Side::Request => "follows the limit".into(),
        Side::Limit => "raised to the request".into(),
    }
}

fn resource_changes(
    role: Role,
    spec: &Spec,
    container: usize,
    target: &Amounts,
    explain: impl Fn(Side, &str) -> (Reason, String),
) -> Vec<SpecChange> {
    let present = current_amounts(spec, Some(container));
    let mut changes = Vec::new();
    for side in Side::BOTH {
        for name in present[side].keys().chain(target[side].keys()).collect::<BTreeSet<_>>() {
            let is = present[side].get(name);
            let should = target[side].get(name);
            if is == should {
                continue;
            }
            let is_respelling = is.map(Amount::value) == should.map(Amount::value);
            let (reason, why) =
                if is_respelling { (Reason::SpellingKept, RESPELLED.into()) } else { explain(side, name) };
            let difference = Difference {
                field: format!("{role} {name} {}", side.name()),
                is: is.map(ToString::to_string),
                should: should.map(ToString::to_string),
                why,
            };
            let edit = SpecEdit::SetResource { container, side, name: name.clone(), amount: should.cloned() };
            changes.push(SpecChange { edit, reason, difference });
        }
    }
    changes
}

/// A container's requests and limits, with their spellings.
pub type Amounts = Resources<Amount>;

/// Where a pod spec is, which also says whether the API server has filled in its defaults.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Pod,
    Template,
}

/// Returns what the container at this index holds.
pub fn current_amounts(spec: &Spec, container: Option<usize>) -> Amounts {
    let requirements = container.and_then(|index| spec.containers.get(index)?.resources.as_ref());
    let entries = |side: Side| side.entries(requirements).map(move |(name, raw)| (side, name, Amount::written(raw)));
    Side::BOTH.into_iter().flat_map(entries).collect()
}

pub fn values(amounts: &Amounts) -> Resources {
    amounts.iter().filter_map(|(side, name, amount)| Some((side, name, amount.value()?))).collect()
}

/// Returns the amounts whose names pass a test.
pub fn only(amounts: &Amounts, keep: impl Fn(&str) -> bool) -> impl Iterator<Item = (Side, &str, Amount)> {
    let kept = amounts.iter().filter(move |(_, name, _)| keep(name));
    kept.map(|(side, name, amount)| (side, name, amount.clone()))
}

/// Returns what the container should hold.
pub fn target_amounts(desired: &Desired, present: &Amounts, form: Form) -> Amounts {
    let Some(wanted) = desired.resources() else { return present.clone() };
    // A pod's extra entries may be a LimitRange's defaults, so only a template loses them.
    let drops_extras = form == Form::Template && desired.scope.others;
    let mut target: Amounts = only(present, |name| !(drops_extras && desired.scope.covers(name))).collect();
    for (side, name, &value) in wanted.iter() {
        target[side].insert(name.into(), Amount::Derived(value));
        // On a pod the other side is a default, filled in from the value that is being replaced.
        let other = side.other();
        if form == Form::Pod
            && !wanted[other].contains_key(name)
            && let Some(default) = target[other].get_mut(name)
            && (other == Side::Request || default.value() < Some(value))
        {
            *default = Amount::Derived(value);
        }
    }
    respell(&mut target, present, desired.scope);
    target
}

/// Takes `model`'s spelling wherever the values agree.
pub fn respell(target: &mut Amounts, model: &Amounts, scope: Scope) {
    for (side, name, spelled) in only(model, |name| scope.covers(name)) {
        if let Some(amount) = target[side].get_mut(name).filter(|amount| amount.value() == spelled.value()) {
            *amount = spelled;
        }
    }
}
