//! The objects that a manifest would bring to admission: itself, its pods, or its components.

use serde_json::{Value, json};

use super::operators;
use crate::admission::templates;
use crate::input::error::{FileError, ObjectFault};
use crate::input::manifests::Manifest;
use crate::json;
use crate::json::view::Object;
use crate::model::fluid::keys;
use crate::model::fluid::role::Role;
use crate::model::kind::Kind;
use crate::model::well_known;
use crate::rules::case::Shape;

/// One object as it would reach admission.
pub struct Submission {
    pub title: String,
    pub object: Value,
    /// The object would carry this owner reference, if a controller makes it.
    pub controller: Option<Value>,
    /// The object's controller would create these claims for it first.
    pub claims: Vec<String>,
}

/// Returns whether a rule could act on the manifest itself.
pub fn is_reviewed(manifest: &Manifest) -> bool {
    let has = |label| manifest.value["metadata"]["labels"].get(label).is_some();
    match Shape::from_kind(manifest.group(), manifest.kind_name()) {
        Some(Shape::Pod) => true,
        Some(Shape::Workload(_)) => has(keys::COMPONENT_NAME),
        Some(Shape::Ownable) => has(well_known::OWNER_POD),
        None => manifest.kind() == Some(Kind::KueueWorkload),
    }
}

/// Returns whether it is known what pods a kind makes, if any. An operator may give its own any labels and volumes.
pub fn is_understood(manifest: &Manifest) -> bool {
    ["", "apps", "batch"].contains(&manifest.group())
        || manifest.kind().is_some()
        || templates::is_known_kind(manifest.group(), manifest.kind_name())
        || operators::spark_spec_path(manifest).is_some()
        || operators::is_volcano_job(manifest)
}

pub fn itself(manifest: &Manifest) -> Submission {
    Submission { title: title(manifest), object: manifest.value.clone(), controller: None, claims: Vec::new() }
}

/// Makes a bare workload for one component of a CacheRuntime, which the rules then fill in.
pub fn component(runtime: &Manifest, role: Role, container: &str) -> Submission {
    let kind = if role == Role::Client { Kind::DaemonSet } else { Kind::AdvancedStatefulSet };
    let name = format!("{}-{role}", runtime.name());
    let labels = json!({keys::RUNTIME_NAME: runtime.name(), keys::COMPONENT_NAME: name});
    let object = json!({
        "apiVersion": kind.api_version(),
        "kind": kind.name(),
        "metadata": {"name": name, "namespace": runtime.namespace(), "labels": labels},
        "spec": {"template": {"spec": {"containers": [{"name": container}]}}},
    });
    Submission {
        title: format!("{}: its {role}", title(runtime)),
        object,
        controller: Some(controller(runtime)),
        claims: Vec::new(),
    }
}

/// Makes one pod from each template in `admitted`, which is the manifest as admission leaves it.
pub fn pods(manifest: &Manifest, admitted: &Value) -> Result<Vec<Submission>, FileError> {
    let mut templates = Vec::new();
    if let Some(path) = operators::spark_spec_path(manifest) {
        let application = admitted.pointer(path).unwrap_or(&Value::Null);
        for (role, which) in [("driver", "driver"), ("executor", "executors")] {
            let field = format!("{}.{role}", dotted(path));
            templates.push((which.into(), field, operators::spark_template(manifest, application, role)));
        }
    }
    let paths = template_paths(manifest);
    for path in &paths {
        let field = path.join(".");
        let which = if paths.len() > 1 { format!("pods from {field}") } else { "pods".into() };
        templates.push((which, field, at(admitted, path).clone()));
    }
    let mut pods = Vec::new();
    for (which, field, template) in templates {
        let mut object = pod(manifest, &template, field)?;
        if operators::is_volcano_job(manifest) {
            operators::complete_volcano_pod(admitted, &mut object);
        }
        let claims = add_claim_templates(&mut object, manifest, admitted);
        let title = format!("{}: its {which}", title(manifest));
        pods.push(Submission { title, object, controller: Some(controller(manifest)), claims });
    }
    Ok(pods)
}

/// Returns the paths of the fields whose labels and annotations end up on pods.
pub fn reaching_pods(manifest: &Manifest) -> Vec<String> {
    if let Some(path) = operators::spark_spec_path(manifest).map(dotted) {
        let of_role =
            |role| ["labels", "annotations", "template.metadata"].map(|field| format!("{path}.{role}.{field}"));
        return [&of_role("driver")[..], &of_role("executor"), &["metadata.labels".into()]].concat();
    }
    if matches!(manifest.kind(), Some(Kind::Pod | Kind::Namespace)) {
        return vec!["metadata".into()];
    }
    template_paths(manifest).iter().map(|path| path.join(".") + ".metadata").collect()
}

fn dotted(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace('/', ".")
}

fn name(manifest: &Manifest) -> &str {
    if manifest.name().is_empty() { manifest.text("/metadata/generateName") } else { manifest.name() }
}

pub fn title(manifest: &Manifest) -> String {
    let slash = if manifest.namespace().is_empty() { "" } else { "/" };
    format!("{} {}{slash}{}", manifest.kind_name(), manifest.namespace(), name(manifest))
}

fn controller(manifest: &Manifest) -> Value {
    let (kind, suffix) = match manifest.kind_name() {
        "Deployment" => ("ReplicaSet", "-hash"),
        "CronJob" => ("Job", ""),
        kind => (kind, ""),
    };
    json!({
        "apiVersion": manifest.text("/apiVersion"),
        "kind": kind,
        "name": format!("{}{suffix}", name(manifest)),
        "uid": manifest.text("/metadata/uid"),
        "controller": true,
    })
}

/// The keys and list indexes that lead to a field.
type FieldPath = Vec<String>;

fn template_paths(manifest: &Manifest) -> Vec<FieldPath> {
    let only = |dotted: &str| vec![dotted.split('.').map(String::from).collect()];
    match (manifest.group(), manifest.kind_name(), manifest.kind()) {
        ("batch", "CronJob", _) => only("spec.jobTemplate.spec.template"),
        _ if operators::spark_spec_path(manifest).is_some() => Vec::new(),
        ("batch", "Job", _) | ("apps", "ReplicaSet", _) | ("", "ReplicationController", _) => only("spec.template"),
        (.., Some(kind)) if kind.is_workload() => only("spec.template"),
        (.., Some(_)) => Vec::new(),
        // Operators' kinds, such as PyTorchJob and JobSet, embed theirs wherever they like.
        (.., None) => search(&manifest.value["spec"], &["spec".into()]),
    }
}

fn search(value: &Value, path: &[String]) -> Vec<FieldPath> {
    // The name counts too, since a policy's pattern for pods has the same shape.
    let is_named_template = path.last().is_some_and(|key| key.to_lowercase().ends_with("template"));
    if is_named_template && value["spec"]["containers"].is_array() {
        return vec![path.into()];
    }
    let below = |step: String, child| search(child, &[path, &[step]].concat());
    match value {
        Value::Object(fields) => fields.iter().flat_map(|(key, field)| below(key.clone(), field)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(index, item)| below(index.to_string(), item)).collect()
        }
        _ => Vec::new(),
    }
}

fn at<'v>(root: &'v Value, path: &[String]) -> &'v Value {
    path.iter().fold(root, |parent, step| match step.parse::<usize>() {
        Ok(index) if parent.is_array() => &parent[index],
        _ => &parent[step],
    })
}

fn pod(manifest: &Manifest, template: &Value, field: String) -> Result<Value, FileError> {
    if !template["spec"].is_object() {
        return Err(manifest.error(ObjectFault::Lacks(format!("{field}.spec"))));
    }
    json::parse::<Object>(&template.to_string())
        .map_err(|cause| manifest.error(ObjectFault::UnreadableTemplate { field, cause }))?;
    let mut pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"], "spec": template["spec"]});
    let prefix = format!("{}-", name(manifest).trim_end_matches('-'));
    json_patch::merge(
        &mut pod["metadata"],
        &json!({"name": null, "generateName": prefix, "namespace": manifest.namespace()}),
    );
    Ok(pod)
}

/// Gives the pod a volume for each of a StatefulSet's claim templates. Returns the claims' names.
fn add_claim_templates(pod: &mut Value, manifest: &Manifest, admitted: &Value) -> Vec<String> {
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
    claims
}
