//! From a component's desired state and its pod spec to the fewest changes between them.

use std::collections::BTreeSet;

use super::{
    change::{Change, RESPELLED},
    desired::Desired,
    sources::{Scope, Sources},
    target::{self, Amounts, Form},
    tiers, validity,
    volumes::{self, Volumes},
};
use crate::{
    json::view::Spec,
    model::{
        edit::SpecEdit,
        fluid::role::Role,
        kubernetes::resources::{Amount, MEMORY, Side},
        text::message,
    },
    rules::{
        difference::Difference,
        reason::Reason,
        verdict::{Note, Verdict},
    },
};

/// The changes to one pod spec, and the warnings that go with them.
#[derive(Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    pub notes: Vec<Note>,
}

impl Plan {
    /// Moves `spec` to the desired state.
    pub fn converge(desired: &Desired, form: Form, spec: &Spec) -> Result<Self, Note> {
        Self::converge_update(desired, form, spec, None, Volumes::Resize)
    }

    /// Moves `spec` to the desired state, in the spellings of `stored` where the values agree.
    pub(super) fn converge_update(
        desired: &Desired,
        form: Form,
        spec: &Spec,
        stored: Option<&Spec>,
        volumes: Volumes,
    ) -> Result<Self, Note> {
        let Desired { sources, container, .. } = *desired;
        let mut target = target::of(desired, &target::current(spec, Some(container)), form);
        if desired.resources().is_some() {
            if let Some(stored) = stored {
                target::respell(&mut target, &target::current(stored, sources.container(stored)), desired.scope);
            }
            // This holds even when the writer asks for just these: a schemaless template would be stored with them.
            let values = target::values(&target);
            validity::check_container(&values).map_err(|fault| sources.invalid(fault))?;
            validity::check_pod_level(spec, container, &values).map_err(|fault| {
                Note::new(Reason::PodLevelResources, message!("{} resources are not applied: {fault}", sources.role))
            })?;
        }
        let mut notes = desired.notes.clone();
        notes.extend(tiers::check_room(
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
    pub(super) fn restore(
        sources: &Sources,
        scope: Scope,
        spec: &Spec,
        stored: &Spec,
        reason: Reason,
        why: &str,
    ) -> Self {
        let (Some(container), Some(stored_container)) = (sources.container(spec), sources.container(stored)) else {
            return Self::default();
        };
        let (present, before) =
            (target::current(spec, Some(container)), target::current(stored, Some(stored_container)));
        let writers = target::only(&present, |name| !scope.covers(name));
        let target: Amounts = writers.chain(target::only(&before, |name| scope.covers(name))).collect();
        let values = target::values(&target);
        if validity::check_container(&values).is_err() || validity::check_pod_level(spec, container, &values).is_err() {
            return Self::default();
        }
        let changes = resource_changes(sources.role, spec, container, &target, |_, _| (reason, why.into()));
        Self { changes, notes: Vec::new() }
    }
}

impl From<Plan> for Verdict {
    fn from(Plan { changes, notes }: Plan) -> Self {
        let notes = changes.iter().map(Change::note).chain(notes).collect();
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
) -> Vec<Change> {
    let present = target::current(spec, Some(container));
    let mut changes = Vec::new();
    for side in Side::BOTH {
        for name in present[side].keys().chain(target[side].keys()).collect::<BTreeSet<_>>() {
            let (is, should) = (present[side].get(name), target[side].get(name));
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
            changes.push(Change { edit, reason, difference });
        }
    }
    changes
}
