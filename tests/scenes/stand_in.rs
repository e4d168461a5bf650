//! Plays Fluid's controllers for one JuiceFSRuntime. Its pods are shells, with the labels, resources, priorities and
//! volumes that Fluid v1.0.8 gives the real ones.

use std::{sync::Arc, thread, time::Duration};

use serde_json::{Value, json};
use testbed::nodes::{Nodes, is_ready, name_of, node_of};
use testbed::objects::*;
use testbed::{Cluster, Crds, juicefs};

use crate::stage::{DATASET, Fluid, write_data};
use crate::witness::PODS;

pub struct StandIn(Arc<Nodes>);

impl StandIn {
    pub fn start() -> Self {
        let nodes = Arc::new(Nodes::bounded(3));
        nodes.cluster.install_crds(&Crds::from_environment());
        let shared = nodes.clone();
        thread::spawn(move || {
            loop {
                sync(&shared.cluster);
                thread::sleep(Duration::from_millis(300));
            }
        });
        Self(nodes)
    }
}

impl Fluid for StandIn {
    fn nodes(&self) -> &Nodes {
        &self.0
    }

    fn create_cache(&self, runtime: &Value) {
        let cluster = &self.0.cluster;
        let spec = &runtime["spec"];
        let runtime = cluster.create(runtime);
        let alone = json!({"labelSelector": {"matchLabels": {"role": "juicefs-worker"}}, "topologyKey": "kubernetes.io/hostname"});
        let placed = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [alone]}},
            "nodeSelector": spec["worker"]["nodeSelector"]});
        let workers = cache_workload(&runtime, "juicefs-worker", &spec["worker"]["resources"], &placed);
        cluster.create(&workers);

        let tier = json!({"requests": {"memory": spec["tieredstore"]["levels"][0]["quota"]}});
        let resources = with(tier, spec["fuse"].get("resources").unwrap_or(&json!({})));
        let critical = json!({"priorityClassName": "system-node-critical", "tolerations": [{"operator": "Exists"}],
            "nodeSelector": {format!("fluid.io/f-ml-{DATASET}"): "true"}});
        let on_delete =
            json!({"kind": "DaemonSet", "spec": {"updateStrategy": {"type": "OnDelete"}, "podManagementPolicy": null}});
        cluster.create(&with(cache_workload(&runtime, "juicefs-fuse", &resources, &critical), &on_delete));

        let volume = json!({"accessModes": ["ReadOnlyMany"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": write_data()}});
        cluster.create(
            &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": DATASET}, "spec": volume}),
        );
        let [.., claim] = cached(DATASET);
        cluster.create(&owned_by(with(claim, &json!({"spec": {"volumeName": DATASET}})), &runtime, false));
        let [dataset, ..] = juicefs::cache("");
        cluster.create(&dataset);
    }

    fn run_previous_release(&self, worker: &Value) {
        let cluster = &self.0.cluster;
        let progress = json!({"revision": "0123456789abcdef", "phase": "Resizing", "attempts": 1, "until": "2026-01-01T00:00:00Z"});
        let annotations =
            json!({"penstock.dev/asked": "requests.memory=1524Mi", "penstock.dev/repair": progress.to_string()});
        cluster.patch(worker, &json!({"metadata": {"annotations": annotations}}));
        let raise = json!([{"op": "add", "path": "/spec/containers/0/resources/requests/memory", "value": "1524Mi"}]);
        cluster.request("PATCH", &format!("{PODS}/{}/resize", name_of(worker)), Some(("json-patch+json", &raise))).ok();
    }
}

/// The StatefulSet of one component, with `spec` over its pods' own. They have the node's `/dev/shm`.
pub fn cache_workload(runtime: &Value, role: &str, resources: &Value, spec: &Value) -> Value {
    let mut pod = engine_pod(name_of(runtime), role, resources);
    let container =
        json!({"image": "localhost/shell:1", "volumeMounts": [{"name": "cache-dir-0", "mountPath": "/dev/shm"}]});
    merge(&mut pod["spec"]["containers"][0], &container);
    let tier = json!({"name": "cache-dir-0", "hostPath": {"path": "/dev/shm"}});
    merge(
        &mut pod["spec"],
        &with(json!({"volumes": [tier], "hostNetwork": true, "terminationGracePeriodSeconds": 1}), spec),
    );
    with(engine_workload(runtime, &pod), &json!({"spec": {"podManagementPolicy": "Parallel"}}))
}

/// Scales the workers, labels the nodes, completes DataLoads, and cleans up after a runtime that is gone.
/// Scenes delete objects at any moment, so a write that fails is left to the next round.
fn sync(cluster: &Cluster) {
    let runtime = cluster.get(&fluid("JuiceFSRuntime", DATASET, &json!({})));
    let workers = object("apps/v1", "StatefulSet", &format!("{DATASET}-worker"), &json!({}));
    if !runtime.is_null() && cluster.get(&workers)["spec"]["replicas"] != runtime["spec"]["replicas"] {
        cluster.try_patch(&workers, &json!({"spec": {"replicas": runtime["spec"]["replicas"]}}));
    }
    for volume in
        cluster.list("/api/v1/persistentvolumes").iter().filter(|volume| volume["status"]["phase"] == "Released")
    {
        cluster.request("DELETE", &format!("/api/v1/persistentvolumes/{}", name_of(volume)), None);
    }
    for load in cluster.list("/apis/data.fluid.io/v1alpha1/dataloads").iter().filter(|load| load["status"].is_null()) {
        cluster.set_status(load, &data_load("", "Complete")["status"]);
    }

    let pods = cluster.list(PODS);
    let cache_label = format!("fluid.io/s-ml-{DATASET}");
    let fuse_label = format!("fluid.io/f-ml-{DATASET}");
    for stored in cluster.list("/api/v1/nodes") {
        let labels = &stored["metadata"]["labels"];
        let mut here = pods.iter().filter(|pod| node_of(pod) == name_of(&stored));
        let has_worker = here.clone().any(|pod| pod["metadata"]["labels"]["role"] == "juicefs-worker" && is_ready(pod));
        // The CSI plugin asks for a FUSE pod at the first mount, and that stays until the runtime is deleted.
        let is_mounted = here.any(|pod| pod["spec"]["volumes"].to_string().contains("claimName"));
        let has_fuse = !runtime.is_null() && (is_mounted || labels[&fuse_label] == "true");
        let wanted = json!({&cache_label: has_worker.then_some("true"), &fuse_label: has_fuse.then_some("true")});
        if with(labels.clone(), &wanted) != *labels {
            cluster.patch(&node(name_of(&stored), &json!({})), &json!({"metadata": {"labels": wanted}}));
        }
    }
}
