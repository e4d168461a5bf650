//! Taints, and the tolerations that let a pod past them.

use std::fmt;

use serde::Deserialize;

use super::totals::Room;
use crate::json::view::Spec;

/// A pod with more tolerations is taken to tolerate everything, so that judging it stays cheap.
const MAX_TOLERATIONS: usize = 64;

/// A taint of a node.
#[derive(Debug, PartialEq, Eq)]
pub struct Taint {
    pub key: Box<str>,
    pub value: Box<str>,
    pub effect: Box<str>,
}

impl Taint {
    pub fn cordon() -> Self {
        Self { key: "node.kubernetes.io/unschedulable".into(), value: "".into(), effect: "NoSchedule".into() }
    }

    /// Returns whether Kubernetes itself has set it, as it does on a node that is cordoned or not ready.
    pub fn is_of_a_condition(&self) -> bool {
        self.key.starts_with("node.kubernetes.io/")
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Toleration {
    key: Option<String>,
    operator: Option<String>,
    value: Option<String>,
    effect: Option<String>,
}

impl Toleration {
    fn of_key(key: &str) -> Self {
        Self { key: Some(key.into()), operator: Some("Exists".into()), ..Self::default() }
    }

    pub fn all_of(pod: &Spec) -> Vec<Self> {
        let all: Vec<Self> = pod.tolerations.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default();
        if all.len() > MAX_TOLERATIONS { vec![Self::of_key("")] } else { all }
    }

    /// Returns what most managed clusters add to a new pod: it tolerates a taint named after a resource that it
    /// requests.
    pub fn of_resources(requests: &Room) -> impl Iterator<Item = Self> {
        requests.keys().filter(|name| name.contains('/')).map(|name| Self::of_key(name))
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        let is_any_or =
            |own: &Option<String>, theirs: &str| own.as_deref().is_none_or(|own| own.is_empty() || own == theirs);
        is_any_or(&self.key, &taint.key)
            && is_any_or(&self.effect, &taint.effect)
            && (self.operator.as_deref() == Some("Exists")
                || self.value.as_deref().unwrap_or_default() == &*taint.value)
    }
}
