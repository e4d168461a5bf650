//! Faults that hold Fluid's set-up back.

use serde_json::json;
use testbed::fluid::{juicefs_runtime, juicefs_secret};
use testbed::juicefs::DATASET;
use testbed::objects::*;

use crate::{Outage, Team, cluster, reading_pod, shared_dataset};

const CACHE: &str = "dataset/corpus";
const ROOM: &str = "Make room";
const REPLICAS: &str = "Raise its runtime's";

#[test]
fn a_dataset_that_fluid_does_not_begin_on() {
    let lonely = Team::new("no-runtime");
    lonely.create(shared_dataset(DATASET));
    lonely.explains(CACHE, &["has no runtime"], &[]);

    let digit = Team::new("bad-name");
    digit.create(shared_dataset("2026-clips"));
    digit.create(juicefs_runtime("2026-clips", "128Mi"));
    digit.explains("juicefsruntime/2026-clips", &["will never set up", "begins with a letter"], &[REPLICAS]);

    let no_secret = Team::new("no-secret");
    no_secret.kubectl(&["delete", "secret", "juicefs"]);
    no_secret.cache(&json!({})).explains(CACHE, &["juicefs\" not found"], &[REPLICAS, ROOM]);
}

#[test]
fn a_worker_that_cannot_run() {
    let large = Team::new("too-large").cache(&json!({"worker": {"resources": {"requests": {"cpu": "64"}}}}));
    let selector = Team::new("selector").cache(&json!({"worker": {"nodeSelector": {"pool": "gpu"}}}));
    let image = json!({"image": "localhost/missing", "imageTag": "1", "imagePullPolicy": "Never"});
    let no_image = Team::new("no-image").cache(&json!({"juicefsVersion": image}));
    let wrong_store = Team::new("wrong-store");
    let wrong = json!({"stringData": {"metaurl": "redis://10.1.0.1:6380/1"}});
    cluster().patch(&in_namespace(juicefs_secret(), "wrong-store"), &wrong);
    let wrong_store = wrong_store.cache(&json!({}));
    let no_pods = Team::new("no-pods");
    no_pods.quota(&json!({"hard": {"pods": "0"}}));
    let no_pods = no_pods.cache(&json!({}));
    let no_workers = Team::new("no-workers").cache(&json!({"replicas": null}));

    large.explains(CACHE, &["Insufficient cpu", ROOM], &[REPLICAS]);
    selector.explains(CACHE, &["didn't match Pod's node affinity/selector", "nodeSelector"], &[ROOM, REPLICAS]);
    no_image.explains(CACHE, &["ErrImageNeverPull", "localhost/missing"], &[ROOM, REPLICAS]);
    wrong_store.wait_until_bound();
    wrong_store.create(reading_pod("train"));
    wrong_store.explains(CACHE, &["10.1.0.1:6380"], &[ROOM, REPLICAS]);
    wrong_store.explains("train", &["FUSE pod", "10.1.0.1:6380"], &[ROOM, REPLICAS]);
    no_pods.explains(CACHE, &["has made no pod", "exceeded quota"], &[ROOM, REPLICAS]);
    no_workers.explains(CACHE, &["has no workers", "spec.replicas"], &[ROOM]);
}

#[test]
fn a_worker_that_tolerates_no_node() {
    cluster().kubectl(&["taint", "nodes", "--all", "gpu=only:NoSchedule"], "").exits(0);
    let team = Team::new("taint").cache(&json!({}));
    team.create(opted_in(reading_pod("train")));
    let explained = std::panic::catch_unwind(|| team.explains("train", &["untolerated taint", "toleration"], &[ROOM]));
    cluster().kubectl(&["taint", "nodes", "--all", "gpu-"], "").exits(0);
    explained.unwrap();
}

#[test]
fn a_storage_quota_that_refuses_the_claim() {
    let team = Team::new("storage-quota");
    team.quota(&json!({"hard": {"requests.storage": "500Gi"}}));
    let team = team.cache(&json!({}));
    team.create(reading_pod("train"));
    team.explains("train", &["has no PersistentVolumeClaim", "100Pi"], &[ROOM, "cannot see"]);
}

#[test]
fn a_runtime_controller_that_is_down() {
    let _outage = Outage::of("deployment/juicefsruntime-controller", "control-plane=juicefsruntime-controller");
    let team = Team::new("no-controller").cache(&json!({}));
    team.explains(CACHE, &["has not begun setting up", "juicefsruntime-controller has no ready pod"], &[REPLICAS]);
    assert!(team.penstock(&["doctor"]).contains("FAIL  fluid-controller"));
}
