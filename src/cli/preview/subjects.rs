//! The objects that a manifest would bring to admission: itself, its pods, or its components.

use serde_json::{Value, json};

use crate::{
    cluster::{documents::FileError, files::Manifest},
    model::{
        component::Role,
        json::{self, Unreadable},
        keys,
        kind::Kind,
        patch::Token,
        view::Object,
    },
    rules::Shape,
};

fn name(manifest: &Manifest) -> &str {
    if manifest.name().is_empty() { manifest.text("/metadata/generateName") } else { manifest.name() }
}

pub fn title(manifest: &Manifest) -> String {
    format!("{} {}/{}", manifest.kind(), manifest.namespace(), name(manifest))
}

pub fn is_cache_runtime(manifest: &Manifest) -> bool {
    manifest.tables().any(|kind| kind == Kind::CacheRuntime)
}

/// Whether a rule could act on the manifest itself.
pub fn is_reviewed(manifest: &Manifest) -> bool {
    let has = |label| manifest.value["metadata"]["labels"].get(label).is_some();
    match Shape::of(manifest.group(), manifest.kind()) {
        Some(Shape::Pod) => true,
        Some(Shape::Workload(_)) => has(keys::COMPONENT_NAME),
        Some(Shape::Ownable) => has(keys::OWNER_POD),
        None => false,
    }
}

/// The webhook would admit an unreadable object with a warning. In a file it is a mistake to name.
pub fn check(object: &Value) -> Result<(), Unreadable> {
    json::parse::<Object>(&object.to_string()).map(drop)
}

/// The owner reference that the manifest's pods or components would carry.
pub fn controller(manifest: &Manifest) -> Value {
    let (kind, suffix) = match manifest.kind() {
        "Deployment" => ("ReplicaSet", "-hash"),
        "CronJob" => ("Job", ""),
        kind => (kind, ""),
    };
    json!({"apiVersion": manifest.text("/apiVersion"), "kind": kind, "name": format!("{}{suffix}", name(manifest)),
        "uid": manifest.text("/metadata/uid"), "controller": true})
}

/// The paths of a manifest's pod templates.
pub fn templates(manifest: &Manifest) -> Vec<String> {
    fn search(value: &Value, path: &str, found: &mut Vec<String>) {
        match value {
            // By its name too, since a policy's pattern for pods has the same shape.
            _ if value["spec"]["containers"].is_array() && path.to_lowercase().ends_with("template") => {
                found.push(path.into());
            }
            Value::Object(fields) => {
                for (key, field) in fields {
                    search(field, &format!("{path}/{}", Token(key)), found);
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    search(item, &format!("{path}/{index}"), found);
                }
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    match (manifest.group(), manifest.kind()) {
        ("batch", "CronJob") => found.push("/spec/jobTemplate/spec/template".into()),
        ("batch", "Job") | ("apps", "ReplicaSet") => found.push("/spec/template".into()),
        (group, kind) if Kind::workload(group, kind).is_some() => found.push("/spec/template".into()),
        _ if manifest.tables().next().is_some() => {}
        // Operators' kinds, such as PyTorchJob and JobSet, embed theirs wherever they like.
        _ => search(&manifest.value["spec"], "/spec", &mut found),
    }
    found
}

pub fn dotted(path: &str) -> String {
    path.trim_start_matches('/').replace('/', ".")
}

/// A pod of the template at `path` in `admitted`, and the claims that its controller would create for it first.
pub fn pod(manifest: &Manifest, admitted: &Value, path: &str) -> Result<(Value, Vec<String>), FileError> {
    let field = dotted(path);
    let template = admitted.pointer(path).filter(|template| template["spec"].is_object());
    let template = template.ok_or_else(|| manifest.error(format!("it has no {field}.spec")))?;
    check(template).map_err(|error| manifest.error(format!("{field}.{error}")))?;
    let mut pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"], "spec": template["spec"]});
    let identity = json!({"name": null, "generateName": format!("{}-", name(manifest).trim_end_matches('-')), "namespace": manifest.namespace()});
    json_patch::merge(&mut pod["metadata"], &identity);

    let mut claims = Vec::new();
    let templates = admitted["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten();
    for volume in templates.filter_map(|template| template["metadata"]["name"].as_str()) {
        let claim = format!("{volume}-{}-0", name(manifest));
        let mut volumes = pod["spec"]["volumes"].as_array().cloned().unwrap_or_default();
        volumes.retain(|own| own["name"] != volume);
        volumes.push(json!({"name": volume, "persistentVolumeClaim": {"claimName": claim}}));
        pod["spec"]["volumes"] = volumes.into();
        claims.push(claim);
    }
    Ok((pod, claims))
}

/// A bare workload for one component of a CacheRuntime, which the rules then fill in.
pub fn component(runtime: &Manifest, role: Role, container: &str) -> Value {
    let kind = if role == Role::Client { Kind::DaemonSet } else { Kind::AdvancedStatefulSet };
    let own_name = format!("{}-{role}", runtime.name());
    json!({"apiVersion": kind.api_version(), "kind": kind.name(),
        "metadata": {"name": own_name, "namespace": runtime.namespace(),
            "labels": {keys::RUNTIME_NAME: runtime.name(), keys::COMPONENT_NAME: own_name}},
        "spec": {"template": {"spec": {"containers": [{"name": container}]}}}})
}
