//! A resize that the kubelet has yet to carry out.

use get_size2::GetSize;
use std::collections::HashMap;

use super::view::{Condition, PodStatusView, kept};
use crate::json::view::Spec;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{MEMORY, Resources, Side};
use crate::model::kubernetes::totals::COMPUTE;

#[derive(Debug, PartialEq, Eq, GetSize)]
pub struct PendingResize {
    /// The kubelet will never carry it out.
    pub infeasible: bool,
    /// The kubelet will carry it out once its node has room.
    pub deferred: bool,
    /// The kubelet's reason and message, if it has given them.
    pub cause: String,
    pub container: usize,
    /// The container still has these.
    pub actual: Resources,
    /// The spec asks for these in their place.
    pub asked: Resources,
}

impl PendingResize {
    pub fn read(status: &PodStatusView, spec: &Spec, generation: Option<i64>) -> Option<Self> {
        // A container that has not been created reports no resources, and will start with its spec's.
        let reported: HashMap<&str, _> = status
            .container_statuses
            .iter()
            .filter_map(|status| Some((&*status.name, status.resources.as_ref()?)))
            .collect();
        for (index, container) in spec.containers.iter().enumerate() {
            let Some(actual) = reported.get(&*container.name).map(|actual| Resources::read(Some(actual))) else {
                continue;
            };
            let wanted = Resources::read(container.resources.as_ref());
            let applied = |name, value: &Quantity| if name == MEMORY { value.rounded_up_to_whole() } else { *value };
            let is_pending = |(side, name, value): &(Side, _, &Quantity)| {
                let has_it =
                    actual[*side].get(*name).is_some_and(|actual| applied(*name, actual) == applied(*name, value));
                COMPUTE.contains(name) && **value > Quantity::ZERO && !has_it
            };
            let asked: Resources =
                wanted.iter().filter(is_pending).map(|(side, name, value)| (side, name, *value)).collect();
            if asked.iter().next().is_none() {
                continue;
            }
            // A condition from before the latest change refers to another resize.
            let is_fresh =
                |condition: &&Condition| condition.observed_generation.is_none_or(|seen| Some(seen) >= generation);
            let pending = status.condition("PodResizePending").filter(is_fresh);
            let cause =
                pending.or(status.condition("PodResizeInProgress")).filter(|condition| !condition.reason.is_empty());
            return Some(Self {
                infeasible: pending.is_some_and(|condition| condition.reason == *"Infeasible"),
                cause: cause
                    .map(|condition| kept(&format!("{}: {}", condition.reason, condition.message)))
                    .unwrap_or_default(),
                deferred: pending.is_some_and(|condition| condition.reason == *"Deferred"),
                container: index,
                actual,
                asked,
            });
        }
        None
    }
}
