//! Which objects belong in a table.
//!
//! The API server applies a query to a cluster, and [`Query::selects`] applies it to files, so both
//! give the same index.

use serde_json::Value;

use super::table::Table;
use crate::model::kubernetes::selector::Selector;

/// This field selector leaves out the pods that have finished.
pub const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

#[derive(Clone, Debug)]
pub struct Query {
    pub table: Table,
    /// With none, every namespace is included.
    pub namespace: Option<String>,
    pub label_selector: String,
    pub field_selector: String,
}

impl Query {
    /// Selects every object of the table's kind.
    pub fn new(table: Table) -> Self {
        Self { table, namespace: None, label_selector: String::new(), field_selector: String::new() }
    }

    /// Selects the unfinished pods of a node.
    pub fn pods_on(node: &str) -> Self {
        Self::new(Table::NodePods).with_fields(&format!("spec.nodeName={node}")).with_fields(UNFINISHED)
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// Also requires this label selector.
    pub fn with_labels(self, selector: &str) -> Self {
        Self { label_selector: both(&self.label_selector, selector), ..self }
    }

    /// Also requires this field selector.
    pub fn with_fields(self, selector: &str) -> Self {
        Self { field_selector: both(&self.field_selector, selector), ..self }
    }

    /// Returns whether the query reaches into this namespace.
    pub fn covers(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|own| own == namespace)
    }

    /// Returns whether the API server would list this object.
    pub fn selects(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        let has_labels = |selector: Selector| selector.matches(|key| metadata["labels"][key].as_str());
        self.covers(metadata["namespace"].as_str().unwrap_or_default())
            && self.label_selector.parse().is_ok_and(has_labels)
            && self.field_selector.split_terminator(',').all(|term| has_field(object, term))
    }
}

fn both(first: &str, second: &str) -> String {
    let selectors = [first, second.trim()].into_iter().filter(|selector| !selector.is_empty());
    selectors.collect::<Vec<_>>().join(",")
}

/// Tests one term of a field selector, such as `spec.schedulerName=yunikorn` or `status.phase!=Failed`.
fn has_field(object: &Value, term: &str) -> bool {
    let Some((left, right)) = term.split_once('=') else { return false };
    let (path, wants_equal) = left.strip_suffix('!').map_or((left, true), |path| (path, false));
    let found = match path.split('.').fold(object, |parent, key| &parent[key]) {
        // The API server fills this in, so a manifest without it means the same.
        Value::Null if path == "spec.schedulerName" => "default-scheduler".to_owned(),
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    (found == right.trim_start_matches('=')) == wants_equal
}
