//! Small edits of the JSON trees from which pods are derived.

use serde_json::Value;

/// Returns the items of a list, or none if it is not one.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Adds items to the list `key` of the object at the pointer `parent`.
pub fn append(tree: &mut Value, parent: &str, key: &str, more: impl IntoIterator<Item = Value>) {
    let Some(parent) = tree.pointer_mut(parent).and_then(Value::as_object_mut) else { return };
    let all: Vec<_> = parent.get(key).into_iter().flat_map(items).cloned().chain(more).collect();
    if !all.is_empty() {
        parent.insert(key.into(), all.into());
    }
}
