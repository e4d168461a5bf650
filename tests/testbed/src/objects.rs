//! Objects in the namespace `ml`, valid under Fluid's real CRDs.

use serde_json::{Value, json};

pub const RESOURCES: &str = "/spec/template/spec/containers/0/resources";

pub fn merge(object: &mut Value, patch: &Value) {
    json_patch::merge(object, patch);
}

pub fn with(mut object: Value, patch: &Value) -> Value {
    merge(&mut object, patch);
    object
}

pub fn labelled(object: Value, key: &str, value: &str) -> Value {
    with(object, &json!({"metadata": {"labels": {key: value}}}))
}

pub fn in_namespace(object: Value, namespace: &str) -> Value {
    with(object, &json!({"metadata": {"namespace": namespace}}))
}

pub fn object(api_version: &str, kind: &str, name: &str, rest: &Value) -> Value {
    with(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "ml"}}), rest)
}

pub fn fluid(kind: &str, name: &str, rest: &Value) -> Value {
    object("data.fluid.io/v1alpha1", kind, name, rest)
}

/// A class whose three components each have a memory limit.
pub fn class(name: &str, limit: &str) -> Value {
    let template = |role| json!({"template": {"spec": {"containers": [{"name": role, "image": "cache", "resources": limits(limit)}]}}});
    fluid(
        "CacheRuntimeClass",
        name,
        &json!({"metadata": {"namespace": null}, "fileSystemType": "testfs",
        "topology": {"master": template("master"), "worker": template("worker"), "client": template("client")}}),
    )
}

pub fn limits(memory: &str) -> Value {
    json!({"limits": {"memory": memory}})
}

/// A CacheRuntime of the class `capped`.
pub fn cache_runtime(name: &str, worker: &Value) -> Value {
    fluid("CacheRuntime", name, &json!({"spec": {"runtimeClassName": "capped", "worker": worker}}))
}

/// A worker's spec with a limit of its own and one memory tier.
pub fn tiered(limit: &str, quota: &str) -> Value {
    json!({"resources": limits(limit), "tieredStore": {"levels": [{"processMemory": {"quota": quota}}]}})
}

pub fn component_labels(runtime: &str, role: &str) -> Value {
    json!({"cacheruntime.fluid.io/name": runtime, "cacheruntime.fluid.io/component-name": format!("{runtime}-{role}")})
}

pub fn workload(kind: &str, runtime: &str, role: &str, resources: &Value) -> Value {
    let labels = component_labels(runtime, role);
    let version = if kind == "AdvancedStatefulSet" { "workload.fluid.io/v1alpha1" } else { "apps/v1" };
    let spec = json!({"containers": [{"name": role, "image": "cache", "resources": resources}]});
    object(
        version,
        kind,
        &format!("{runtime}-{role}"),
        &json!({"metadata": {"labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}}}),
    )
}

/// A worker as Fluid makes it.
pub fn worker(runtime: &str, limit: &str) -> Value {
    workload("AdvancedStatefulSet", runtime, "worker", &limits(limit))
}

/// Adds the tmpfs of a `processMemory` level to a workload.
pub fn with_tmpfs(mut workload: Value, size: &str) -> Value {
    let name = "tiered-store-level-0-memory";
    let spec = &mut workload["spec"]["template"]["spec"];
    spec["volumes"] = json!([{"name": name, "emptyDir": {"medium": "Memory", "sizeLimit": size}}]);
    spec["containers"][0]["volumeMounts"] = json!([{"name": name, "mountPath": "/dev/shm"}]);
    workload
}

/// The patch that Fluid's sync amounts to.
pub fn overwrite(resources: &Value) -> Value {
    json!([{"op": "add", "path": RESOURCES, "value": resources}])
}

pub fn memory_limit(workload: &Value) -> &str {
    workload.pointer(RESOURCES).and_then(|resources| resources["limits"]["memory"].as_str()).unwrap_or("none")
}

pub fn owner_reference(owner: &Value, controller: bool) -> Value {
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"], "controller": controller})
}

pub fn owned_by(object: Value, owner: &Value, controller: bool) -> Value {
    with(object, &json!({"metadata": {"ownerReferences": [owner_reference(owner, controller)]}}))
}

/// The pod that a stored workload's controller would make.
pub fn pod_of(workload: &Value, name: &str) -> Value {
    owned_by(object("v1", "Pod", name, &workload["spec"]["template"]), workload, true)
}

/// A Dataset bound to a runtime of this type.
pub fn dataset(name: &str, runtime_type: &str) -> Value {
    fluid(
        "Dataset",
        name,
        &json!({"spec": {"mounts": [{"name": "data", "mountPoint": "s3://bucket"}]},
        "status": {"phase": "Bound", "conditions": [], "runtimes": [{"name": name, "namespace": "ml", "type": runtime_type}]}}),
    )
}

pub fn claim(name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadOnlyMany"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", name, &json!({"spec": spec}))
}

/// A bound Alluxio dataset: its Dataset, runtime and claim.
pub fn cached(name: &str) -> [Value; 3] {
    let claim = labelled(claim(name), &format!("fluid.io/s-ml-{name}"), "true");
    [dataset(name, "alluxio"), fluid("AlluxioRuntime", name, &json!({"spec": {}})), claim]
}

/// A bound Dataset that mounts another, with the runtime and claim that Fluid makes for it.
pub fn reference(name: &str, mount_point: &str) -> [Value; 3] {
    let mounts = json!({"spec": {"mounts": [{"name": "data", "mountPoint": mount_point}]}});
    let [.., claim] = cached(name);
    [with(dataset(name, "thin"), &mounts), fluid("ThinRuntime", name, &json!({"spec": {}})), claim]
}

/// A runtime of a released kind, with one memory tier.
pub fn engine(kind: &str, name: &str, quota: &str) -> Value {
    let level = json!({"mediumtype": "MEM", "path": "/dev/shm", "quota": quota});
    fluid(kind, name, &json!({"spec": {"replicas": 1, "tieredstore": {"levels": [level]}}}))
}

/// A pod of such a runtime. `role` is a label such as `alluxio-worker`.
pub fn engine_pod(runtime: &str, role: &str, resources: &Value) -> Value {
    let labels = json!({"fluid.io/managed-by": "fluid", "release": runtime, "role": role});
    let config = json!([{"configMapRef": {"name": format!("{runtime}-config"), "optional": true}}]);
    let spec = json!({"containers": [{"name": role, "image": "cache", "resources": resources, "envFrom": config}]});
    object("v1", "Pod", &format!("{runtime}-{role}-0"), &json!({"metadata": {"labels": labels}, "spec": spec}))
}

/// A worker of a dataset that [`cached`] makes, ready on a node.
pub fn ready_worker(dataset: &str, node: &str) -> Value {
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    let placed =
        json!({"metadata": {"name": format!("{dataset}-worker-{node}")}, "spec": {"nodeName": node}, "status": status});
    with(engine_pod(dataset, "alluxio-worker", &json!({})), &placed)
}

/// The status of a ready pod whose first container has run since this hour.
pub fn up_since(pod: &Value, hour: u32) -> Value {
    let mut status = running_status(pod, 0);
    status["containerStatuses"][0]["state"] = json!({"running": {"startedAt": format!("2026-01-01T{hour:02}:00:00Z")}});
    with(status, &json!({"conditions": [{"type": "Ready", "status": "True"}]}))
}

/// Puts a pod on a node, where it has been up since this hour.
pub fn running_on(pod: &Value, node: &str, hour: u32) -> Value {
    with(pod.clone(), &json!({"spec": {"nodeName": node}, "status": up_since(pod, hour)}))
}

/// The DaemonSet of Fluid's CSI plugin.
pub fn csi_plugin(namespace: &str, recovers: bool) -> Value {
    let plugin =
        json!({"name": "plugins", "image": "csi", "args": [format!("--feature-gates=FuseRecovery={recovers}")]});
    let labels = json!({"app": "csi"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [plugin]}}});
    in_namespace(object("apps/v1", "DaemonSet", "csi-nodeplugin-fluid", &json!({"spec": spec})), namespace)
}

/// The StatefulSet that Fluid's chart makes for pods like this one. The runtime owns it.
pub fn engine_workload(runtime: &Value, pod: &Value) -> Value {
    let labels = &pod["metadata"]["labels"];
    let part = labels["role"].as_str().unwrap().rsplit('-').next().unwrap();
    let name = format!("{}-{part}", labels["release"].as_str().unwrap());
    let spec = json!({"selector": {"matchLabels": labels}, "template": template_of(pod)});
    owned_by(
        object("apps/v1", "StatefulSet", &name, &json!({"metadata": {"labels": labels}, "spec": spec})),
        runtime,
        true,
    )
}

/// The status of a pod whose first container runs with what its spec asks for, after this many OOM kills.
pub fn running_status(pod: &Value, kills: u32) -> Value {
    let container = &pod["spec"]["containers"][0];
    let exit = json!({"exitCode": 137, "reason": "OOMKilled", "finishedAt": format!("2026-01-01T00:{kills:02}:00Z")});
    let last = if kills == 0 { json!({}) } else { json!({"terminated": exit}) };
    json!({"phase": "Running", "containerStatuses": [{"name": container["name"], "image": "cache", "imageID": "", "ready": true,
        "restartCount": kills, "resources": container["resources"], "state": {"running": {}}, "lastState": last}]})
}

pub fn priority_class(name: &str, value: i32) -> Value {
    json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value})
}

pub fn data_load(name: &str, phase: &str) -> Value {
    let status = json!({"phase": phase, "duration": "1s", "conditions": []});
    fluid("DataLoad", name, &json!({"spec": {"dataset": {"name": "images", "namespace": "ml"}}, "status": status}))
}

pub fn pod(name: &str) -> Value {
    object("v1", "Pod", name, &json!({"spec": {"containers": [{"name": "app", "image": "app"}]}}))
}

pub fn with_cpus(mut pod: Value, cpus: u32) -> Value {
    pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": cpus}});
    pod
}

pub fn opted_in(pod: Value) -> Value {
    labelled(pod, "penstock.dev/inject", "true")
}

/// An opted-in pod that mounts these claims.
pub fn reader(name: &str, claims: &[&str]) -> Value {
    let mut pod = opted_in(pod(name));
    let indexed = || claims.iter().enumerate().map(|(index, claim)| (format!("v{index}"), claim));
    pod["spec"]["volumes"] =
        indexed().map(|(name, claim)| json!({"name": name, "persistentVolumeClaim": {"claimName": claim}})).collect();
    pod["spec"]["containers"][0]["volumeMounts"] =
        indexed().map(|(name, _)| json!({"name": name, "mountPath": format!("/{name}")})).collect();
    pod
}

/// Opts a pod out, and gives it the preference that Fluid's own webhook would.
pub fn with_plain_preference(pod: Value, dataset: &str) -> Value {
    preferring(pod, &[&format!("fluid.io/s-ml-{dataset}")])
}

/// Opts a pod out, and has it prefer the nodes with each of these labels.
pub fn preferring(pod: Value, labels: &[&str]) -> Value {
    let has = |label| json!({"key": label, "operator": "In", "values": ["true"]});
    let terms: Value =
        labels.iter().map(|label| json!({"weight": 100, "preference": {"matchExpressions": [has(label)]}})).collect();
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}});
    with(pod, &json!({"metadata": {"labels": {"penstock.dev/inject": null}}, "spec": {"affinity": affinity}}))
}

pub fn requiring(pod: Value, dataset: &str) -> Value {
    labelled(pod, &format!("fluid.io/dataset.{dataset}.sched"), "required")
}

/// The keys of a pod's preferred node affinity terms.
pub fn preferred_keys(pod: &Value) -> Vec<&str> {
    let terms = pod["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"].as_array();
    terms.into_iter().flatten().filter_map(|term| term["preference"]["matchExpressions"][0]["key"].as_str()).collect()
}

/// The keys in a pod's first required term.
pub fn required_keys(pod: &Value) -> Vec<&str> {
    let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let expressions = required["nodeSelectorTerms"][0]["matchExpressions"].as_array();
    expressions.into_iter().flatten().filter_map(|expression| expression["key"].as_str()).collect()
}

pub fn waiting_for(pod: Value, loads: &str) -> Value {
    with(pod, &json!({"metadata": {"annotations": {"penstock.dev/wait-for": loads}}}))
}

pub fn gates(pod: &Value) -> Vec<&str> {
    pod["spec"]["schedulingGates"].as_array().into_iter().flatten().filter_map(|gate| gate["name"].as_str()).collect()
}

/// A Job whose pods are like this one.
pub fn job(pod: &Value) -> Value {
    let template = with(template_of(pod), &json!({"spec": {"restartPolicy": "Never"}}));
    object("batch/v1", "Job", pod["metadata"]["name"].as_str().unwrap(), &json!({"spec": {"template": template}}))
}

/// The Workload that Kueue would make, in the queue `gpus`, for a job whose pods are like this one.
pub fn queued(pod: &Value) -> Value {
    let sets = json!([{"name": "main", "count": 2, "template": template_of(pod)}]);
    let spec = json!({"spec": {"active": true, "queueName": "gpus", "podSets": sets}});
    object("kueue.x-k8s.io/v1beta2", "Workload", pod["metadata"]["name"].as_str().unwrap(), &spec)
}

pub fn template_of(pod: &Value) -> Value {
    with(pod.clone(), &json!({"apiVersion": null, "kind": null, "metadata": {"name": null, "namespace": null}}))
}

/// The expressions in the first required term of a Workload's first pod set, such as `zone!=a,b`.
pub fn queued_terms(workload: &Value) -> Vec<String> {
    let affinity = &workload["spec"]["podSets"][0]["template"]["spec"]["affinity"]["nodeAffinity"];
    let term = &affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"][0];
    let word = |expression: &Value| {
        let values: Vec<String> = serde_json::from_value(expression["values"].clone()).unwrap();
        let not = if expression["operator"] == "NotIn" { "!" } else { "" };
        format!("{}{not}={}", expression["key"].as_str().unwrap().rsplit('/').next().unwrap(), values.join(","))
    };
    term["matchExpressions"].as_array().into_iter().flatten().map(word).collect()
}

/// The status that Kueue gives a Workload when it reserves quota.
pub fn admission() -> Value {
    let reserved = json!({"type": "QuotaReserved", "status": "True", "reason": "QuotaReserved", "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let assignment = json!({"name": "main", "flavors": {"cpu": "zone-b"}});
    json!({"conditions": [reserved], "admission": {"clusterQueue": "shared", "podSetAssignments": [assignment]}})
}

pub fn flavor(name: &str, labels: &Value) -> Value {
    object(
        "kueue.x-k8s.io/v1beta2",
        "ResourceFlavor",
        name,
        &json!({"metadata": {"namespace": null}, "spec": {"nodeLabels": labels}}),
    )
}

/// The LocalQueue `gpus` and its ClusterQueue `shared`, which counts every pod in one of these flavors.
pub fn queues_of(flavors: &[Value], spec: &Value) -> Vec<Value> {
    let kueue = |kind, name, rest| object("kueue.x-k8s.io/v1beta2", kind, name, &rest);
    let names: Vec<_> = flavors.iter().map(|flavor| json!({"name": flavor["metadata"]["name"]})).collect();
    let spec =
        with(json!({"resourceGroups": [{"coveredResources": ["pods", "nvidia.com/gpu"], "flavors": names}]}), spec);
    let shared = kueue("ClusterQueue", "shared", json!({"metadata": {"namespace": null}, "spec": spec}));
    [flavors, &[shared, kueue("LocalQueue", "gpus", json!({"spec": {"clusterQueue": "shared"}}))]].concat()
}

/// Such a queue with a flavor for each of the zones `a`, `b` and `c`, and this policy of preemption.
pub fn queues(preemption: &str) -> Vec<Value> {
    let flavors =
        ["a", "b", "c"].map(|zone| flavor(&format!("zone-{zone}"), &json!({"topology.kubernetes.io/zone": zone})));
    queues_of(&flavors, &json!({"preemption": {"withinClusterQueue": preemption}}))
}

pub fn namespace(name: &str, labels: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

/// A node in a zone that holds the caches of these datasets.
pub fn node_in(name: &str, zone: &str, datasets: &[&str]) -> Value {
    let bare = node(name, &json!({"topology.kubernetes.io/zone": zone}));
    datasets.iter().fold(bare, |node, dataset| labelled(node, &format!("fluid.io/s-ml-{dataset}"), "true"))
}

fn gang_pod(name: &str, application: &str) -> Value {
    with(
        labelled(pod(name), "yunikorn.apache.org/app-id", application),
        &json!({"spec": {"schedulerName": "yunikorn"}}),
    )
}

pub fn driver(application: &str) -> Value {
    labelled(gang_pod(&format!("{application}-driver"), application), "spark-role", "driver")
}

pub fn placeholder(name: &str, application: &str) -> Value {
    with(
        gang_pod(name, application),
        &json!({"metadata": {"annotations": {"internal.yunikorn.apache.org/placeholder": "true"}}}),
    )
}

pub fn config_map(name: &str) -> Value {
    object("v1", "ConfigMap", name, &json!({}))
}

pub fn node(name: &str, labels: &Value) -> Value {
    let room = json!({"cpu": "64", "memory": "256Gi", "pods": "110"});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
        "status": {"capacity": room, "allocatable": room}})
}

/// The review of a CREATE or, given the stored object, of an UPDATE.
pub fn review(object: &Value, old: Option<&Value>) -> Value {
    let group =
        object["apiVersion"].as_str().and_then(|version| version.split_once('/')).map_or("", |(group, _)| group);
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "6c1a9a3e-0000-4000-8000-000000000000", "kind": {"group": group, "version": "v1", "kind": object["kind"]},
        "namespace": object["metadata"]["namespace"].as_str().unwrap_or("ml"), "operation": if old.is_some() { "UPDATE" } else { "CREATE" }, "object": object, "oldObject": old,
    }})
}
