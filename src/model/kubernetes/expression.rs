//! One test of a node's labels, which penstock may add to a pod's affinity.

use get_size2::GetSize;
use std::borrow::Cow;
use std::fmt;

use serde::Serialize;

use super::names;
use crate::json::view::MatchExpression;

/// A node selector requirement. It serializes as one item of `matchExpressions`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, GetSize)]
pub struct Expression {
    pub key: String,
    operator: Cow<'static, str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    values: Vec<String>,
}

impl Expression {
    /// The node must have this label with this value.
    pub fn equals(key: String, value: &str) -> Self {
        Self { key, operator: "In".into(), values: vec![value.into()] }
    }

    /// The node must have this label with one of these values.
    pub fn one_of(key: &str, values: Vec<String>) -> Self {
        Self { key: key.into(), operator: "In".into(), values }
    }

    /// The node must not have this label with any of these values. It need not have the label.
    pub fn none_of(key: &str, values: Vec<String>) -> Self {
        Self { key: key.into(), operator: "NotIn".into(), values }
    }

    /// The node must not have this label.
    pub fn absent(key: &str) -> Self {
        Self { key: key.into(), operator: "DoesNotExist".into(), values: Vec::new() }
    }

    pub fn copy_of(view: &MatchExpression) -> Self {
        let values = view.values.iter().map(ToString::to_string).collect();
        Self { key: view.key.to_string(), operator: view.operator.to_string().into(), values }
    }

    /// Returns whether the API server would take it in a pod. Fluid's CRDs check none of this.
    pub fn is_valid(&self) -> bool {
        let values_suit_operator = match (&*self.operator, &*self.values) {
            ("In" | "NotIn", [_, ..]) | ("Exists" | "DoesNotExist", []) => true,
            ("Gt" | "Lt", [bound]) => bound.parse::<i64>().is_ok(),
            _ => false,
        };
        values_suit_operator
            && names::is_label_key(&self.key)
            && self.values.iter().all(|value| names::is_label_value(value))
    }

    /// Returns about how much it adds to a patch, with the operation around it.
    pub fn patch_bytes(&self) -> usize {
        const OPERATION: usize = 180;
        OPERATION + self.key.len() + self.values.iter().map(|value| value.len() + 3).sum::<usize>()
    }

    /// Returns its key, its operator and then its values.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        [&*self.key, &*self.operator].into_iter().chain(self.values.iter().map(String::as_str))
    }

    /// Tests the value that a node has for the key, as the scheduler does.
    pub fn holds(&self, value: Option<&str>) -> bool {
        let is_listed = value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let number = |text: Option<&str>| text?.parse::<i64>().ok();
        let numbers = number(value).zip(number(self.values.first().map(String::as_str)));
        match &*self.operator {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers.is_some_and(|(own, bound)| own > bound),
            "Lt" => numbers.is_some_and(|(own, bound)| own < bound),
            _ => false,
        }
    }

    /// Returns whether a pod's own expression says just the same.
    pub fn is(&self, view: &MatchExpression) -> bool {
        self.words().eq(view.words())
    }
}

/// Writes the grammar of `kubectl -l`, so that it can be pasted into `kubectl get nodes`.
impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match (&*self.operator, &*self.values) {
            ("In", [value]) => write!(f, "{key}={value}"),
            ("Exists", _) => write!(f, "{key}"),
            ("DoesNotExist", _) => write!(f, "!{key}"),
            ("Gt", [bound]) => write!(f, "{key}>{bound}"),
            ("Lt", [bound]) => write!(f, "{key}<{bound}"),
            (operator, values) => write!(f, "{key} {} ({})", operator.to_lowercase(), values.join(",")),
        }
    }
}
