//! Owner references, with the real garbage collector.

use serde_json::json;
use testbed::objects::*;
use testbed::{Cluster, Crds, eventually, throughout};

use crate::protect;
use crate::rollout::repair::stray_placeholder;

#[test]
fn the_garbage_collector_takes_a_placeholder_with_its_driver() {
    let mut cluster = Cluster::start();
    cluster.start_controllers(&[]);
    let _penstock = protect(&cluster, &json!({}));
    let config = cluster.create(&config_map("job-config"));
    let driver = cluster.create(&driver("etl"));
    let placeholder = cluster.create(&owned_by(placeholder("tg-0", "etl"), &config, false));
    let secret =
        cluster.create(&labelled(object("v1", "Secret", "token", &json!({})), "penstock.dev/owner-pod", "etl-driver"));
    for owned in [&placeholder, &secret] {
        assert_eq!(owned["metadata"]["ownerReferences"], json!([owner_reference(&driver, false)]));
    }

    cluster.delete(&driver);
    eventually("the driver's objects are collected", || {
        cluster.get(&placeholder).is_null() && cluster.get(&secret).is_null()
    });
    assert!(!cluster.get(&config).is_null());
}

#[test]
fn a_recreated_driver_is_never_confused_with_its_namesake() {
    let cluster = Cluster::start();
    let _penstock = protect(&cluster, &json!({}));
    for _ in 0..20 {
        let driver = cluster.create(&driver("etl"));
        let owners = &cluster.dry_run(&placeholder("tg-0", "etl")).ok()["metadata"]["ownerReferences"];
        assert_eq!(owners[0]["uid"], driver["metadata"]["uid"]);
        cluster.delete(&driver);
    }
}

#[test]
fn a_missed_placeholder_is_re_owned_but_never_to_a_younger_pod() {
    let cluster = Cluster::start();
    let (missed, originator) = stray_placeholder(&cluster);
    let leftover = cluster.create(&placeholder("tg-rerun", "rerun"));
    std::thread::sleep(std::time::Duration::from_millis(1100));
    cluster.create(&driver("rerun"));
    let penstock = protect(&cluster, &json!({}));

    eventually("it is re-owned", || {
        cluster.get(&missed)["metadata"]["ownerReferences"] == json!([owner_reference(&originator, false)])
    });
    cluster.is_told("OriginatorGone", "rerun-driver is younger");
    assert!(cluster.get(&leftover)["metadata"]["ownerReferences"].is_null());
    assert_eq!(penstock.metric(r#"penstock_stale_objects{target="placeholder"}"#), 1);
}

#[test]
fn a_cluster_that_forbids_re_owning_is_told_once() {
    let cluster = Cluster::bare(&["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"]);
    cluster.install_crds(&Crds::from_environment());
    let (missed, _) = stray_placeholder(&cluster);
    let _penstock = protect(&cluster, &json!({"repair": {"backoff": "1s"}}));
    cluster.is_told("RepairForbidden", "403");
    cluster.patch(&missed, &json!({"metadata": {"labels": {"touched": "again"}}}));
    throughout(4, "it is not retried", || cluster.count_requests("patch", "pods") == 1);
    assert_eq!(cluster.events("RepairForbidden").len(), 1);
}
