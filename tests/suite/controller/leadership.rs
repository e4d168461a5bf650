//! When the loop may write at all: under the lease, in enforce mode, and only where something is wrong.

use serde_json::{Value, json};
use testbed::{Cluster, Installation, Penstock, eventually, objects::*, throughout};

use crate::node_labels::{cache_on, fluid_labels};
use crate::rollout::repair::{block, class_workers, count_at, edit_class, report_rollout, stray_placeholder, writes};
use crate::{BINARY, create_all, protect};

fn leads(penstock: &Penstock) -> bool {
    penstock.metric("penstock_leader") == 1
}

fn two_replicas(cluster: &Cluster, lease: &str) -> (Installation, Penstock, Penstock) {
    let installation = Installation::new(cluster, &json!({"config": {"repair": {"leaseDuration": lease}}}));
    let leader = installation.replica(cluster, BINARY).start();
    eventually("the first replica leads", || leads(&leader));
    let follower = installation.start(cluster, BINARY);
    (installation, leader, follower)
}

#[test]
fn after_a_sigkill_in_the_middle_of_a_repair_the_next_leader_finishes_it_and_repeats_nothing() {
    let cluster = Cluster::start();
    let workers = class_workers(&cluster, 2);
    let (_, leader, follower) = two_replicas(&cluster, "6s");
    edit_class(&cluster, "3Gi");
    eventually("the first worker is patched", || cluster.events("Repaired").len() == 1);
    assert!(!leads(&follower));
    leader.kill();

    eventually("the follower has seen the other worker", || follower.metric("penstock_drifted_objects") == 1);
    throughout(3, "the dead leader's rollout keeps its slot", || count_at(&cluster, &workers, "3Gi") == 1);
    for worker in &workers {
        eventually("it is patched", || memory_limit(&cluster.get(worker)) == "3Gi");
        report_rollout(&cluster, worker, true);
        eventually("it converges", || block(&cluster.get(worker))["phase"] == "Converged");
        let stored = cluster.get(worker);
        assert_eq!(json!([stored["metadata"]["generation"], block(&stored)["attempts"]]), json!([2, 1]));
    }
    assert_eq!((cluster.events("Repaired").len(), follower.metric("penstock_repairs_total")), (2, 1));
}

#[test]
fn a_leader_that_is_asked_to_stop_hands_the_lease_back() {
    let cluster = Cluster::bare(&[]);
    let (_, leader, _follower) = two_replicas(&cluster, "10m");
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "penstock", "namespace": "penstock-system"}});
    let holder = || cluster.get(&lease)["spec"]["holderIdentity"].take();
    let first: Value = holder();
    assert!(first.is_string());
    leader.process.terminate();
    eventually("the lease is free long before it expires", || holder() != first);
}

#[test]
fn a_replica_that_cannot_renew_its_lease_stops_writing_and_keeps_admitting() {
    let cluster = Cluster::start();
    let workers = class_workers(&cluster, 1);
    let installation = Installation::new(&cluster, &json!({"config": {"repair": {"leaseDuration": "6s"}}}));
    let penstock = installation.start(&cluster, BINARY);
    eventually("it leads", || leads(&penstock));
    cluster.delete(installation.object("RoleBinding"));
    eventually("its term ends", || !leads(&penstock));

    edit_class(&cluster, "3Gi");
    let master = workload("StatefulSet", "cache-0", "master", &json!({}));
    eventually("admission has seen the edit", || memory_limit(&cluster.dry_run(&master).ok()) == "3Gi");
    throughout(4, "it writes nothing", || writes(&cluster).is_empty());
    cluster.apply(installation.object("RoleBinding"));
    eventually("it repairs again", || count_at(&cluster, &workers, "3Gi") == 1);
}

/// A drifted workload, a node without its labels and a stray placeholder.
fn three_kinds_of_drift(cluster: &Cluster) -> Value {
    create_all(cluster, &[class("capped", "2Gi"), node("a", &json!({}))]);
    let (worker, _) = cache_on(cluster, "demo", "a");
    stray_placeholder(cluster);
    cluster.patch(&worker, &overwrite(&limits("4Gi")))
}

#[test]
fn a_settled_cluster_gets_no_write_but_the_lease_renewal() {
    let cluster = Cluster::start();
    let worker = three_kinds_of_drift(&cluster);
    let penstock = protect(&cluster, &json!({"repair": {"leaseDuration": "6s"}}));
    eventually("all three are repaired", || cluster.events("Repaired").len() == 3);
    report_rollout(&cluster, &worker, true);
    eventually("the rollout converges", || block(&cluster.get(&worker))["phase"] == "Converged");
    std::thread::sleep(std::time::Duration::from_secs(1));

    let settled = writes(&cluster);
    let renewals = cluster.count_requests("update", "leases");
    let mut beat = 0;
    throughout(6, "nothing more is written", || {
        beat += 1;
        cluster.patch(&node("a", &json!({})), &json!({"metadata": {"annotations": {"heartbeat": beat.to_string()}}}));
        cluster.patch(&worker, &overwrite(&limits("4Gi")));
        writes(&cluster) == settled
    });
    penstock.reconciles("workloads", || cluster.set_status(&dataset("demo", "cache"), &json!({"phase": "NotBound"})));
    assert!(writes(&cluster) == settled && cluster.count_requests("update", "leases") > renewals);
}

#[test]
fn report_mode_changes_no_workload_pod_or_node() {
    let cluster = Cluster::start();
    three_kinds_of_drift(&cluster);
    // With the rights of enforce mode, so that it is not RBAC that stops the writes.
    let installation = Installation::new(&cluster, &json!({}));
    for config in ["mode: report", "repair: {mode: report}"] {
        std::fs::write(cluster.path("config.yaml"), config).unwrap();
        let mut penstock = installation.replica(&cluster, BINARY).start();
        eventually("all three are reported", || {
            penstock.metric("penstock_drifted_objects") == 3 && cluster.events("DriftDetected").len() == 3
        });
        throughout(2, "only Events are written", || writes(&cluster).iter().all(|write| write == "create events"));
        penstock.process.terminate();
        eventually("it has stopped", || penstock.process.exit_status().is_some());
    }
    assert_eq!(fluid_labels(&cluster, "a"), json!({}));
}

#[test]
fn a_replica_takes_the_lease_only_once_its_watches_have_synced() {
    let cluster = Cluster::bare(&[]);
    let installation = Installation::new(&cluster, &json!({}));
    cluster.delete(installation.object("ClusterRoleBinding"));
    let server = installation.replica(&cluster, BINARY);
    let mut command = server.command();
    let mut penstock = server.spawn(&mut command);
    penstock.wait_for("/healthz");
    throughout(3, "it does not lead", || !leads(&penstock));
    cluster.apply(installation.object("ClusterRoleBinding"));
    eventually("it leads", || leads(&penstock));
}
