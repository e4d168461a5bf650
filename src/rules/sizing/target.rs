//! What a container's `resources` should hold, spelling included, given what it holds now.

use super::{desired::Desired, sources::Scope};
use crate::{
    json::view::Spec,
    model::kubernetes::resources::{Amount, Resources, Side},
};

/// A container's requests and limits, with their spellings.
pub type Amounts = Resources<Amount>;

/// Where a pod spec is, which also says whether the API server has filled in its defaults.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Pod,
    Template,
}

/// Returns what the container at this index holds.
pub fn current(spec: &Spec, container: Option<usize>) -> Amounts {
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
pub fn of(desired: &Desired, present: &Amounts, form: Form) -> Amounts {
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
