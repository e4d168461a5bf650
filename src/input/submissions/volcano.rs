//! What Volcano adds to the pod templates of its Job.

use serde_json::{Value, json};

use super::trees::{append, items};
use crate::input::manifests::Manifest;

pub fn is_job(manifest: &Manifest) -> bool {
    (manifest.group(), manifest.kind_name()) == ("batch.volcano.sh", "Job")
}

/// Gives a pod the Job's scheduler and volumes. A volume that names no claim gets a new one, which is no dataset's.
pub fn complete(job: &Value, pod: &mut Value) {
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
