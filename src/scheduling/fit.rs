//! The scheduler's tests of one node against one pod.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Taint, Toleration};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::json::view::{MatchExpression, Spec};
use crate::model::kubernetes::expression::Expression;
use crate::model::kubernetes::node_filter::NodeFilter;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{MEMORY, Side};
use crate::model::kubernetes::totals;

/// What the scheduler reads of a node.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeFacts {
    metadata: NodeMeta,
    spec: NodeSpec,
    status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeMeta {
    name: String,
    labels: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    unschedulable: bool,
    taints: Option<Vec<Taint>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    allocatable: BTreeMap<String, Box<RawValue>>,
}

/// Amounts by the name of their resource.
pub type Room = BTreeMap<String, Quantity>;

/// Finds a node among some that are in order of name.
pub fn find<'n>(nodes: &'n [NodeFacts], name: &str) -> Option<&'n NodeFacts> {
    nodes.get(nodes.binary_search_by_key(&name, NodeFacts::name).ok()?)
}

/// Returns what a pod asks of a node, including its place among the node's pods.
pub fn requests(spec: &Spec) -> Room {
    let declared = spec.all_containers().map(|container| &container.resources).chain([&spec.resources]);
    let names = declared.flat_map(|own| Side::BOTH.into_iter().flat_map(|side| side.entries(own.as_ref())));
    let mut room: Room = names.map(|(name, _)| (name.into(), totals::pod_request(spec, name))).collect();
    room.extend("1".parse().map(|one| ("pods".into(), one)));
    room.retain(|_, amount| *amount > Quantity::ZERO);
    room
}

impl NodeFacts {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    pub fn meets(&self, expression: &MatchExpression) -> bool {
        Expression::copy_of(expression).holds(self.label(&expression.key))
    }

    pub fn passes(&self, filter: &NodeFilter) -> bool {
        filter.allows(self.name(), |key| self.label(key))
    }

    /// Names a taint that keeps the pod off the node.
    pub fn untolerated(&self, tolerations: &[Toleration]) -> Option<String> {
        let cordon =
            Taint { key: "node.kubernetes.io/unschedulable".into(), effect: "NoSchedule".into(), ..Taint::default() };
        let mut taints = self.spec.taints.iter().flatten().chain(self.spec.unschedulable.then_some(&cordon));
        let Taint { key, value, effect, .. } = taints.find(|taint| {
            taint.effect != "PreferNoSchedule" && !tolerations.iter().any(|toleration| tolerates(toleration, taint))
        })?;
        Some(format!("{key}{}:{effect}", value.as_ref().map(|value| format!("={value}")).unwrap_or_default()))
    }

    /// Says what the node has too little of, beside what is `taken`.
    pub fn shortage(&self, wanted: &Room, taken: &Room) -> Option<String> {
        wanted.iter().find_map(|(name, amount)| {
            let offered =
                self.status.allocatable.get(name).and_then(|raw| Quantity::from_json(raw).ok()).unwrap_or_default();
            let free = (offered - taken.get(name).copied().unwrap_or_default()).max(Quantity::ZERO);
            // A kubelet reports memory in Ki, which is hard to compare with a request.
            let is_ragged = name == MEMORY && !free.is_multiple_of(Quantity::mebibytes(1));
            let shown = if is_ragged { free.capacity_label() } else { free.to_string() };
            (*amount > free).then(|| format!("{shown} of {name} free, and the pod needs {amount}"))
        })
    }
}

fn tolerates(Toleration { key, operator, value, effect, .. }: &Toleration, taint: &Taint) -> bool {
    let is_any_or =
        |own: &Option<String>, theirs: &str| own.as_deref().is_none_or(|own| own.is_empty() || own == theirs);
    let is_same_value = value.as_deref().unwrap_or_default() == taint.value.as_deref().unwrap_or_default();
    is_any_or(key, &taint.key)
        && is_any_or(effect, &taint.effect)
        && (operator.as_deref() == Some("Exists") || is_same_value)
}
