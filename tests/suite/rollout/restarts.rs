//! When a cache may restart, and which values it is never given.

use serde_json::{Value, json};
use testbed::{Cluster, Penstock, eventually, objects::*, throughout};

use crate::node_labels::{cache_on, fluid_labels};
use crate::rollout::repair::{class_workers, count_at, edit_class, report_rollout};
use crate::{against, create_all, protect};

/// Runs the first kubectl command in a text, through a shell, as its reader would.
pub fn run_printed(cluster: &Cluster, text: &str) {
    let command = text[text.find("kubectl ").unwrap()..].lines().next().unwrap();
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-c", command]).env("PATH", std::env::var("PENSTOCK_TEST_BIN").unwrap());
    shell.env("KUBECONFIG", cluster.admin_kubeconfig()).env("KUBECACHEDIR", cluster.path("kubectl-cache"));
    testbed::run(&mut shell, "").exits(0);
}

fn drift(cluster: &Cluster) -> String {
    let config = cluster.path("config.yaml");
    against(cluster, &["drift", "--config", config.to_str().unwrap()], "").exits(1).stdout
}

#[test]
fn when_idle_waits_for_a_running_job_and_then_restarts() {
    let cluster = Cluster::start();
    let workers = class_workers(&cluster, 1);
    let job = cluster.create(&with(reader("job", &["cache-0"]), &json!({"metadata": {"labels": null}})));
    let _penstock = protect(&cluster, &json!({}));
    edit_class(&cluster, "3Gi");

    for told in [cluster.told("RepairWaiting"), drift(&cluster)] {
        assert!(told.contains("its dataset to be idle (in use by pod job)"), "{told}");
    }
    throughout(4, "it waits", || count_at(&cluster, &workers, "2Gi") == 1);
    let load =
        cluster.create(&with(data_load("fill", "Executing"), &json!({"spec": {"dataset": {"name": "cache-0"}}})));
    cluster.set_status(&job, &json!({"phase": "Succeeded"}));
    eventually("it waits for the load", || cluster.told("RepairWaiting").contains("in use by DataLoad fill"));
    assert_eq!(count_at(&cluster, &workers, "2Gi"), 1);
    cluster.set_status(&load, &json!({"phase": "Complete"}));
    eventually("it restarts", || count_at(&cluster, &workers, "3Gi") == 1);
    assert_eq!(cluster.events("RepairWaiting").len(), 1);
}

#[test]
fn on_approval_waits_for_the_printed_command_and_for_a_new_one_after_the_next_edit() {
    let cluster = Cluster::start();
    let workers = class_workers(&cluster, 1);
    let policy = json!({"metadata": {"annotations": {"penstock.dev/restart": "onApproval"}}});
    cluster.patch(&cache_runtime("cache-0", &json!({})), &policy);
    let _penstock = protect(&cluster, &json!({}));

    for (edits, limit) in (1..).zip(["3Gi", "4Gi"]) {
        edit_class(&cluster, limit);
        eventually("the loop has seen the edit", || cluster.events("RepairWaiting").len() == edits);
        cluster.is_told("RepairWaiting", "its restart policy is onApproval. To give it: kubectl");
        throughout(2, "it waits", || count_at(&cluster, &workers, limit) == 0);
        run_printed(&cluster, &drift(&cluster));
        eventually("it restarts", || count_at(&cluster, &workers, limit) == 1);
        report_rollout(&cluster, &workers[0], true);
    }
}

#[test]
fn a_typo_is_never_applied_and_a_size_that_fits_no_node_waits_for_approval() {
    let cluster = Cluster::start();
    let workers = class_workers(&cluster, 1);
    cluster.create(&with(node("a", &json!({})), &json!({"status": {"allocatable": {"memory": "64Gi"}}})));
    let _penstock = protect(&cluster, &json!({"edits": {"mode": "warn"}}));
    let edit = |limit| cluster.try_patch(&class("capped", limit), &class("capped", limit));

    assert!(edit("32m").warns("32m is not a whole number of bytes; did you mean 32Mi?"));
    cluster.is_told("RepairSkipped", "did you mean 32Mi?");
    assert_eq!(memory_limit(&cluster.patch(&workers[0], &overwrite(&limits("32m")))), "2Gi");

    assert!(edit("800Gi").warns("more than any node's allocatable, the largest being 64Gi"));
    let told = cluster.told("RepairWaiting");
    throughout(2, "it keeps what it has", || cluster.get(&workers[0])["metadata"]["generation"] == 1);
    run_printed(&cluster, &told);
    eventually("it is applied", || count_at(&cluster, &workers, "800Gi") == 1);
}

#[test]
fn a_class_value_that_stalls_its_first_cache_reaches_no_second_under_any_leader() {
    let cluster = Cluster::start();
    let workers = class_workers(&cluster, 2);
    let penstock = protect(&cluster, &json!({"repair": {"rolloutDeadline": "3s", "leaseDuration": "4s"}}));
    edit_class(&cluster, "7Mi");
    let is_stopped = |penstock: &Penstock| penstock.metric("penstock_stopped_classes") == 1;

    let told = cluster.told("ClassStopped");
    assert!(is_stopped(&penstock) && drift(&cluster).contains("whose values stalled another cache"));
    let penstock = penstock.kill().start();
    eventually("the next leader knows of the stop", || is_stopped(&penstock));
    eventually("it has seen the other cache", || penstock.metric("penstock_drifted_objects") == 1);
    throughout(3, "one cache has the value", || count_at(&cluster, &workers, "7Mi") == 1);

    run_printed(&cluster, &told);
    eventually("the approval lifts the stop", || count_at(&cluster, &workers, "7Mi") == 2);
}

#[test]
fn a_dry_run_of_a_class_edit_counts_the_caches_that_would_restart_and_a_preview_names_them() {
    let cluster = Cluster::start();
    let workers = class_workers(&cluster, 3);
    cluster.patch(&workers[1], &json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}));
    cluster.patch(&cache_runtime("cache-2", &json!({})), &json!({"spec": {"worker": {"resources": limits("2Gi")}}}));
    let _penstock = protect(&cluster, &json!({}));
    let edited = class("capped", "3Gi").to_string();

    let summary = "it reaches 2 running caches; 1 workload would restart";
    let dry_run = cluster.kubectl(&["apply", "--dry-run=server", "-f", "-"], &edited).exits(0).says(summary);
    assert!(!dry_run.says("1 workload would restart once idle").stderr.contains("cache-0"));
    against(&cluster, &["preview", "-f", "-"], &edited)
        .exits(0)
        .says(summary)
        .says("ml/cache-0-worker would restart")
        .says("ml/cache-1-worker would change, with no restart")
        .says("worker memory limit 2Gi -> 3Gi");
    assert_eq!(count_at(&cluster, &workers, "2Gi"), 3);
}

#[test]
fn a_stop_goes_with_the_runtime_that_caused_it() {
    let cluster = Cluster::start();
    let workers = class_workers(&cluster, 2);
    let _penstock = protect(&cluster, &json!({"repair": {"rolloutDeadline": "2s"}}));
    edit_class(&cluster, "7Mi");
    let stalled = if cluster.told("ClassStopped").contains("cache-0") { "cache-0" } else { "cache-1" };
    cluster.delete(&cache_runtime(stalled, &json!({})));
    eventually("the other cache goes on", || count_at(&cluster, &workers, "7Mi") == 2);
}

#[test]
fn many_caches_that_wait_to_be_idle_share_their_reads() {
    const CACHES: usize = 30;
    let cluster = Cluster::start();
    class_workers(&cluster, CACHES);
    let claims: Vec<_> = (0..CACHES).map(|index| format!("cache-{index}")).collect();
    let job = reader("job", &claims.iter().map(String::as_str).collect::<Vec<_>>());
    cluster.create(&with(job, &json!({"metadata": {"labels": null}})));
    let _penstock = protect(&cluster, &json!({}));
    let lists = || ["datasets", "pods"].map(|resource| cluster.count_requests("list", resource));
    let [datasets, pods] = lists();
    let began = std::time::Instant::now();

    edit_class(&cluster, "3Gi");
    eventually("each has been looked at", || cluster.events("RepairWaiting").len() == CACHES);
    let allowed = 1 + usize::try_from(began.elapsed().as_secs()).unwrap();
    assert!(lists()[0] == datasets && lists()[1] <= pods + allowed, "{:?} after {datasets} and {pods}", lists());
}

fn volume_names(workload: &Value) -> Vec<&str> {
    let volumes = workload["spec"]["template"]["spec"]["volumes"].as_array().unwrap();
    volumes.iter().map(|volume| volume["name"].as_str().unwrap()).collect()
}

#[test]
fn a_changed_tier_layout_is_one_restart_and_a_node_advertises_only_what_is_mounted() {
    let cluster = Cluster::start();
    create_all(&cluster, &[class("capped", "2Gi"), node("a", &json!({}))]);
    let (worker, old_pod) = cache_on(&cluster, "demo", "a");
    let penstock = protect(&cluster, &json!({}));
    let disk_label = || fluid_labels(&cluster, "a")["fluid.io/s-h-cache-d-ml-demo"].take();
    eventually("the node is labelled", || fluid_labels(&cluster, "a") != json!({}));

    let levels = json!([{"emptyDir": {"quota": "500Gi"}}, {"processMemory": {"quota": "8Gi"}}]);
    let edit = json!({"spec": {"worker": {"tieredStore": {"levels": levels}}}});
    penstock.reconciles("nodes", || cluster.patch(&cache_runtime("demo", &json!({})), &edit));
    eventually("the workload has changed", || cluster.get(&worker)["metadata"]["generation"] != 1);
    let stored = cluster.get(&worker);
    assert_eq!(volume_names(&stored), ["tiered-store-level-1-memory", "tiered-store-level-0-index-0"]);
    assert_eq!(memory_limit(&stored), "12Gi");
    throughout(3, "the old pod has no disk to advertise", || disk_label().is_null());

    cluster.delete(&old_pod);
    cluster.create(&with(pod_of(&stored, "demo-worker-0"), &json!({"spec": {"nodeName": "a"}})));
    eventually("the new one has", || disk_label() == "500GiB");
    assert_eq!(cluster.get(&worker)["metadata"]["generation"], 2);
}
