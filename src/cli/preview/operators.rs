//! The pods that Spark Operator and Volcano make for their kinds, which have no complete pod template.

use std::collections::BTreeMap;
use std::iter;

use serde_json::{Value, json};

use crate::features::affinity::hints;
use crate::input::manifests::Manifest;
use crate::model::fluid::keys;
use crate::model::text;

/// Returns the path of the application's spec, if the manifest has one.
pub fn spark_spec_path(manifest: &Manifest) -> Option<&'static str> {
    match (manifest.group(), manifest.kind_name()) {
        ("sparkoperator.k8s.io", "SparkApplication") => Some("/spec"),
        ("sparkoperator.k8s.io", "ScheduledSparkApplication") => Some("/spec/template"),
        _ => None,
    }
}

/// Builds the template of the `driver` or the `executor`, with the fields that placement reads.
pub fn spark_template(manifest: &Manifest, application: &Value, role: &str) -> Value {
    let own = &application[role];
    let mut template = json!({"metadata": {}, "spec": {"containers": [{"name": format!("spark-kubernetes-{role}")}]}});
    // The operator hands the application's own labels down to its pods.
    let layers = [
        json!({"metadata": {"labels": manifest.value["metadata"]["labels"]}}),
        own["template"].clone(),
        from_settings(application, role),
        json!({"spec": {"nodeSelector": application["nodeSelector"], "schedulerName": application["batchScheduler"]}}),
        json!({"metadata": {"labels": own["labels"], "annotations": own["annotations"]}}),
        json!({"spec": {"nodeSelector": own["nodeSelector"], "schedulerName": own["schedulerName"], "affinity": own["affinity"]}}),
        json!({"metadata": {"labels": {"spark-role": role}}}),
    ];
    for layer in layers.into_iter().filter_map(without_nulls) {
        json_patch::merge(&mut template, &layer);
    }
    let others = || ["sidecars", "initContainers"].into_iter().flat_map(|list| items(&own[list]));
    // The operator adds only the volumes that one of this role's containers mounts.
    let mounts = || iter::once(own).chain(others()).flat_map(|container| items(&container["volumeMounts"]));
    let mounted = items(&application["volumes"]).filter(|volume| mounts().any(|mount| mount["name"] == volume["name"]));
    let volumes = mounted.cloned().chain(claims_in_settings(application, role));
    append(&mut template, "/spec", "volumes", volumes);
    append(&mut template, "/spec/containers/0", "volumeMounts", items(&own["volumeMounts"]).cloned());
    append(&mut template, "/spec", "containers", items(&own["sidecars"]).cloned());
    append(&mut template, "/spec", "initContainers", items(&own["initContainers"]).cloned());
    template
}

/// Warns of the labels that require a dataset for the executors, and that their placeholders will not get.
pub fn unplaced_gang(manifest: &Manifest) -> Option<String> {
    let application =
        manifest.value.pointer(spark_spec_path(manifest)?).filter(|it| it["batchScheduler"] == "yunikorn")?;
    let executor = spark_template(manifest, application, "executor");
    let labels = executor["metadata"]["labels"].as_object()?;
    labels.iter().find(|(key, value)| keys::scheduled_dataset(key).is_some() && *value == "required")?;
    let is_lost = |(key, value): &(&String, &Value)| {
        hints::applies_to_pods(key, value.as_str().unwrap_or_default())
            && application["executor"]["labels"][key] != **value
    };
    let lost = text::first_few(labels.iter().filter(is_lost).map(|(key, _)| key));
    let why = "only those reach the gang's placeholders, which will otherwise reserve nodes that have no cache";
    (!lost.is_empty()).then(|| format!("put {lost} in the executor's own labels: {why}"))
}

/// In a merge, a null would remove what an earlier layer set.
fn without_nulls(value: Value) -> Option<Value> {
    match value {
        Value::Object(fields) => {
            let kept: serde_json::Map<_, _> =
                fields.into_iter().filter_map(|(key, field)| Some((key, without_nulls(field)?))).collect();
            (!kept.is_empty()).then_some(kept.into())
        }
        Value::Null => None,
        other => Some(other),
    }
}

/// Returns the entries of `sparkConf` under `spark.kubernetes.<role>.<section>.`, without that prefix.
fn settings<'a>(application: &'a Value, role: &str, section: &str) -> BTreeMap<&'a str, &'a Value> {
    let prefix = format!("spark.kubernetes.{role}.{section}.");
    let all = application["sparkConf"].as_object().into_iter().flatten();
    all.filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?, value))).collect()
}

fn from_settings(application: &Value, role: &str) -> Value {
    json!({"metadata": {"labels": settings(application, role, "label"), "annotations": settings(application, role, "annotation")}})
}

fn claims_in_settings(application: &Value, role: &str) -> Vec<Value> {
    let options = settings(application, role, "volumes.persistentVolumeClaim").into_iter();
    let claims = options.filter_map(|(key, claim)| Some((key.strip_suffix(".options.claimName")?, claim)));
    // Spark makes a new claim for each pod that names this one.
    let shared = claims.filter(|(_, claim)| *claim != "OnDemand");
    shared.map(|(name, claim)| json!({"name": name, "persistentVolumeClaim": {"claimName": claim}})).collect()
}

pub fn is_volcano_job(manifest: &Manifest) -> bool {
    (manifest.group(), manifest.kind_name()) == ("batch.volcano.sh", "Job")
}

/// Gives a pod the Job's scheduler and volumes. A volume that names no claim gets a new one, which is no dataset's.
pub fn complete_volcano_pod(job: &Value, pod: &mut Value) {
    if pod["spec"]["schedulerName"].is_null() {
        pod["spec"]["schedulerName"] = job["spec"]["schedulerName"].as_str().unwrap_or("volcano").into();
    }
    let named = || items(&job["spec"]["volumes"]).filter(|volume| volume["volumeClaimName"].is_string()).enumerate();
    let name = |index| format!("job-volume-{index}");
    let source = |(index, volume): (_, &Value)| json!({"name": name(index), "persistentVolumeClaim": {"claimName": volume["volumeClaimName"]}});
    append(pod, "/spec", "volumes", named().map(source));
    for container in 0..items(&pod["spec"]["containers"]).count() {
        let mounts = named().map(|(index, volume)| json!({"name": name(index), "mountPath": volume["mountPath"]}));
        append(pod, &format!("/spec/containers/{container}"), "volumeMounts", mounts);
    }
}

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
