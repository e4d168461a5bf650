//! The pod that is reviewed, and the cluster that it is reviewed against.

use serde_json::{Map, Value, json};
use testbed::juicefs::{self, FUSE_LABEL, WORKER_LABEL};
use testbed::{Cluster, Installation, Penstock, objects, objects::with};

pub const REVIEW_BYTES: usize = 7800;

/// A dataset with a zone and a region, one with a FUSE selector, and an ordinary claim.
pub fn cluster() -> Vec<Value> {
    let at = |key: &str, value: &str| json!({"key": format!("topology.kubernetes.io/{key}"), "operator": "In", "values": [value]});
    let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [at("zone", "zone-a"), at("region", "east")]}]});
    let mut status =
        json!({"cacheAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}, "valueFile": ""});
    // Fluid's CRD requires them all.
    for (part, lower) in [("Master", "master"), ("Worker", "worker"), ("Fuse", "fuse")] {
        objects::merge(
            &mut status,
            &json!({format!("current{part}NumberScheduled"): 1, format!("desired{part}NumberScheduled"): 1,
            format!("{lower}NumberReady"): 1, format!("{lower}Phase"): "Ready"}),
        );
    }
    let [images, alluxio, images_claim] = objects::cached("images");
    let [_, _, corpus_claim] = objects::cached("corpus");
    let juicefs =
        objects::fluid("JuiceFSRuntime", "corpus", &json!({"spec": {"fuse": {"nodeSelector": {"pool": "gpu"}}}}));
    vec![
        images,
        with(alluxio, &json!({"status": status})),
        images_claim,
        objects::dataset("corpus", "juicefs"),
        juicefs,
        corpus_claim,
        objects::claim("scratch"),
    ]
}

/// A control plane that holds [`cluster`], and a replica with the chart's defaults, not yet registered.
pub fn stage() -> (Cluster, Installation, Penstock) {
    let cluster = Cluster::start();
    for object in self::cluster() {
        cluster.create(&object);
    }
    // The pod has Fluid's label, so that Fluid's webhook can be given the same review.
    let installation = Installation::new(&cluster, &json!({"config": {"affinity": {"fluidLabel": true}}}));
    let penstock = installation.replica(&cluster, crate::BINARY).flag("--log-format", "json").start();
    (cluster, installation, penstock)
}

/// Makes `corpus` a cache of the community edition, with 20 loaded workers, 10 late ones, and 30 other FUSE pods.
pub fn add_warm_nodes(cluster: &Cluster) {
    let [dataset, ..] = juicefs::cache("");
    cluster.patch(&dataset, &json!({"spec": dataset["spec"]}));
    cluster.create(&juicefs::load(&juicefs::at(2)));
    for number in 0..60 {
        let name = format!("node-{number}");
        let (label, pod) = match number {
            0..20 => (WORKER_LABEL, juicefs::worker(&name, 1)),
            20..30 => (WORKER_LABEL, juicefs::worker(&name, 3)),
            _ => (FUSE_LABEL, juicefs::fuse_pod(&name, 4, "1Gi")),
        };
        cluster.create(&pod);
        cluster.create(&juicefs::node(&name, &[label]));
    }
}

/// A training pod with a sidecar, three claims, and this many environment variables.
pub fn pod(variables: usize) -> Value {
    let mut pod = objects::reader("train", &["images", "corpus", "scratch"]);
    let env: Value =
        (0..variables).map(|n| json!({"name": format!("SETTING_{n}"), "value": format!("choice-{n}")})).collect();
    let resources =
        json!({"limits": {"memory": "32Gi", "example.com/gpu": "1"}, "requests": {"cpu": "8", "memory": "32Gi"}});
    let trainer = with(
        pod["spec"]["containers"][0].take(),
        &json!({"command": ["python", "fit.py"], "env": env, "resources": resources}),
    );
    let sidecar = json!({"name": "logs", "image": "logs", "resources": objects::limits("128Mi"), "volumeMounts": [{"name": "v2", "mountPath": "/logs"}]});
    let labels = json!({"penstock.dev/inject": null, "fuse.serverful.fluid.io/inject": "true", "app": "train", "job-name": "train", "team": "vision"});
    with(
        pod,
        &json!({"metadata": {"name": null, "generateName": "train-", "labels": labels}, "spec": {"containers": [trainer, sidecar]}}),
    )
}

/// The record of field ownership that the API server adds, which is about half of a real review.
fn managed_fields(value: &Value) -> Value {
    Value::Object(match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (format!("f:{key}"), managed_fields(field))).collect()
        }
        Value::Array(items) => items
            .iter()
            .filter(|item| item.is_object())
            .map(|item| (format!("k:{}", json!({"name": item["name"]})), managed_fields(item)))
            .collect(),
        _ => Map::new(),
    })
}

/// The review of [`pod`], grown to this size.
pub fn review(bytes: usize) -> Vec<u8> {
    let mut sizes = (0..).map(|variables| {
        let pod = pod(variables);
        let owned = json!({"metadata": {"managedFields": [{"manager": "job-controller", "fieldsType": "FieldsV1", "fieldsV1": managed_fields(&pod)}]}});
        objects::review(&with(pod, &owned), None).to_string().into_bytes()
    });
    sizes.find(|review| review.len() >= bytes).unwrap()
}
