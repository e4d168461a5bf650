//! The objects that a manifest would bring to admission: itself, its pods, or its components.

use serde_json::{Value, json};

use crate::{
    cluster::{documents::FileError, files::Manifest},
    model::{
        component::Role,
        json::{self, Unreadable},
        keys,
        kind::Kind,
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

/// A pod of the workload `admitted`, and the claims that its controller would create for it first.
pub fn pod(manifest: &Manifest, admitted: &Value) -> Result<Option<(Value, Vec<String>)>, FileError> {
    let path = match (manifest.group(), manifest.kind()) {
        ("batch", "CronJob") => "/spec/jobTemplate/spec/template",
        ("batch", "Job") | ("apps", "ReplicaSet") => "/spec/template",
        (group, kind) if Kind::workload(group, kind).is_some() => "/spec/template",
        _ => return Ok(None),
    };
    let field = path[1..].replace('/', ".");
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
    Ok(Some((pod, claims)))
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
