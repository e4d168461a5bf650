//! From a component's desired state and its pod spec to the smallest patch between them.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::{
    desired::{Desired, Scope, Sources},
    quota, validity,
    verdict::{Difference, Note, Reason},
};
use crate::model::{
    patch::{Patch, Token},
    quantity::Quantity,
    resources::{MEMORY, Resources, Side},
    view::{Requirements, Spec},
};

/// Where the pod spec is, which also says whether the API server has defaulted it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Pod,
    Workload,
}

pub(super) const RESPELLED: &str = "the stored spelling, so that no pod restarts";

pub struct Plan {
    pub patch: Patch,
    pub differences: Vec<(Reason, Difference)>,
    pub notes: Vec<Note>,
    pub(super) root: &'static str,
}

/// A quantity as some object spells it, or as penstock worked it out.
#[derive(Clone, Copy)]
enum Amount<'a> {
    Written(&'a RawValue),
    Derived(Quantity),
}

type Amounts<'a> = Resources<Amount<'a>>;

impl Amount<'_> {
    /// As the API server would store it, or a finer quantity would look drifted for ever.
    fn value(self) -> Option<Quantity> {
        let exact = match self {
            Self::Written(raw) => Quantity::from_json(raw).ok()?,
            Self::Derived(value) => value,
        };
        Some(exact.rounded_up_to_milli())
    }

    fn text(self) -> String {
        match self {
            Self::Written(raw) => spelling(raw),
            Self::Derived(value) => value.to_string(),
        }
    }
}

impl PartialEq for Amount<'_> {
    fn eq(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Written(a), Self::Written(b)) if a.get() == b.get())
    }
}

impl Serialize for Amount<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Written(raw) => raw.serialize(serializer),
            Self::Derived(value) => value.serialize(serializer),
        }
    }
}

pub(super) fn spelling(raw: &RawValue) -> String {
    raw.get().trim_matches('"').into()
}

fn requirements<'a>(spec: &'a Spec, container: Option<usize>) -> Option<&'a Requirements<'a>> {
    spec.containers.get(container?)?.resources.as_ref()
}

fn written<'a>(spec: &'a Spec, container: Option<usize>) -> Amounts<'a> {
    let entries = |side: Side| {
        side.entries(requirements(spec, container)).map(move |(name, raw)| (side, name, Amount::Written(raw)))
    };
    Side::BOTH.into_iter().flat_map(entries).collect()
}

fn values(amounts: &Amounts) -> Resources {
    amounts.iter().filter_map(|(side, name, amount)| Some((side, name, amount.value()?))).collect()
}

/// What the container should hold, given what it `holds`.
fn target<'a>(desired: &Desired, holds: &Amounts<'a>, form: Form) -> Amounts<'a> {
    let Some(wanted) = desired.resources() else { return holds.clone() };
    let exact = form == Form::Workload && desired.scope.others;
    let kept = holds.iter().filter(|(_, name, _)| !exact || !desired.scope.covers(name));
    let mut target: Amounts = kept.map(|(side, name, amount)| (side, name, *amount)).collect();
    for (side, name, &value) in wanted.iter() {
        target[side].insert(name.into(), Amount::Derived(value));
        // A pod's other side is a default, filled in from the value that is being replaced.
        let other = if side == Side::Limit { Side::Request } else { Side::Limit };
        if form == Form::Pod
            && !wanted[other].contains_key(name)
            && let Some(amount) = target[other].get_mut(name)
            && (other == Side::Request || amount.value() < Some(value))
        {
            *amount = Amount::Derived(value);
        }
    }
    respell(&mut target, holds, desired.scope);
    target
}

/// Takes `model`'s spelling wherever the values agree.
fn respell<'a>(target: &mut Amounts<'a>, model: &Amounts<'a>, scope: Scope) {
    for (side, name, spelled) in model.iter().filter(|(_, name, _)| scope.covers(name)) {
        if let Some(amount) = target[side].get_mut(name).filter(|amount| amount.value() == spelled.value()) {
            *amount = *spelled;
        }
    }
}

impl Plan {
    fn new(form: Form) -> Self {
        let root = if form == Form::Pod { "/spec" } else { "/spec/template/spec" };
        Self { patch: Patch::default(), differences: Vec::new(), notes: Vec::new(), root }
    }

    /// Moves `spec` to the desired state, in the spellings of `old` where values agree.
    /// With `resize` off, volumes are left for the repair loop.
    pub fn converge(
        desired: &Desired,
        form: Form,
        spec: &Spec,
        old: Option<&Spec>,
        resize: bool,
    ) -> Result<Self, Note> {
        let Desired { sources, container, .. } = *desired;
        let holds = written(spec, Some(container));
        let mut target = target(desired, &holds, form);
        if let Some(old) = old.filter(|_| desired.resources().is_some()) {
            respell(&mut target, &written(old, sources.container(old)), desired.scope);
        }
        // Also when the writer asks for just these: a schemaless template would be stored with them.
        if desired.resources().is_some() {
            validity::check_container(&values(&target)).map_err(|fault| sources.invalid(&fault))?;
            validity::check_pod_level(spec, container, &values(&target)).map_err(|fault| {
                Note::new(Reason::PodLevelResources, format!("{} resources are not applied: {fault}", sources.role))
            })?;
        }
        let mut plan = Self::new(form);
        plan.notes.clone_from(&desired.notes);
        plan.notes.extend(quota::check_room(desired, target[Side::Limit].get(MEMORY).and_then(|limit| limit.value())));
        plan.write(sources, spec, container, &target, |side, name| {
            desired.explain(side, name).unwrap_or_else(|| {
                let why = match (target[side].contains_key(name), side) {
                    (true, Side::Request) => "follows the limit".into(),
                    (true, Side::Limit) => "raised to the request".into(),
                    (false, _) => desired.explain_absence(),
                };
                (Reason::TemplateResources, why)
            })
        });
        quota::plan_volumes(&mut plan, desired, spec, old, resize);
        Ok(plan)
    }

    /// Gives a workload's container its stored resources back, if they are still valid there.
    pub fn restore(sources: &Sources, scope: Scope, spec: &Spec, old: &Spec, reason: Reason, why: &str) -> Self {
        let mut plan = Self::new(Form::Workload);
        let (Some(container), Some(old_container)) = (sources.container(spec), sources.container(old)) else {
            return plan;
        };
        let (holds, stored) = (written(spec, Some(container)), written(old, Some(old_container)));
        let theirs = holds.iter().filter(|(_, name, _)| !scope.covers(name));
        let ours = stored.iter().filter(|(_, name, _)| scope.covers(name));
        let target: Amounts = theirs.chain(ours).map(|(side, name, amount)| (side, name, *amount)).collect();
        let restored = values(&target);
        if validity::check_container(&restored)
            .and_then(|()| validity::check_pod_level(spec, container, &restored))
            .is_ok()
        {
            plan.write(sources, spec, container, &target, |_, _| (reason, why.into()));
        }
        plan
    }

    /// Whether the container of `spec` holds the desired resources, by value.
    pub fn is_met(desired: &Desired, spec: &Spec) -> bool {
        let holds = written(spec, desired.sources.container(spec));
        target(desired, &holds, Form::Workload) == holds
    }

    /// Whether an update changes the value of any of the container's resources.
    pub fn is_resized(sources: &Sources, spec: &Spec, old: &Spec) -> bool {
        let [new, old] = [spec, old].map(|spec| values(&written(spec, sources.container(spec))));
        new != old
    }

    fn write(
        &mut self,
        sources: &Sources,
        spec: &Spec,
        container: usize,
        target: &Amounts,
        explain: impl Fn(Side, &str) -> (Reason, String),
    ) {
        let holds = written(spec, Some(container));
        let path = format!("{}/containers/{container}/resources", self.root);
        if holds != *target && requirements(spec, Some(container)).is_none() {
            self.patch.add(&path, &serde_json::Map::new());
        }
        for side in Side::BOTH.into_iter().filter(|side| holds[*side] != target[*side]) {
            let (holds, target, path) = (&holds[side], &target[side], format!("{path}/{}", side.field()));
            if target.is_empty() {
                self.patch.remove(&path);
            } else if holds.is_empty() {
                self.patch.add(&path, target);
            }
            for name in holds.keys().chain(target.keys()).collect::<BTreeSet<_>>() {
                let (is, should) = (holds.get(name).copied(), target.get(name).copied());
                if is == should {
                    continue;
                }
                match should {
                    _ if holds.is_empty() || target.is_empty() => {}
                    Some(amount) => self.patch.add(format_args!("{path}/{}", Token(name)), &amount),
                    None => self.patch.remove(format_args!("{path}/{}", Token(name))),
                }
                let field = format!("{} {name} {}", sources.role, side.name());
                let same_value = is.map(Amount::value) == should.map(Amount::value);
                let (is, should) = (is.map(Amount::text), should.map(Amount::text));
                let (reason, why) =
                    if same_value { (Reason::SpellingKept, RESPELLED.into()) } else { explain(side, name) };
                self.differences.push((reason, Difference { field, is, should, why }));
            }
        }
    }
}
