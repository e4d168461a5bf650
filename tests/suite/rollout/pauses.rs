//! The pause in a repair in place ends, whatever happens meanwhile and whichever release began it.

use serde_json::{Value, json};
use testbed::{Cluster, Installation, Penstock, eventually, objects::*};

use crate::rollout::in_place::running_cache;
use crate::rollout::repair::{block, edit_class};
use crate::{BINARY, create_all, protect};

const RELABELLING: &str = "object.metadata.labels != oldObject.metadata.labels";

/// Starts a repair in place, and returns once it is stuck in its pause. Deleting the outage lets it go on.
pub fn paused_rollout(cluster: &mut Cluster) -> (Penstock, Value, Value) {
    let set = running_cache(cluster);
    let penstock = protect(cluster, &json!({}));
    let outage = pause(cluster, &set, "3Gi");
    (penstock, set, outage)
}

fn pause(cluster: &Cluster, set: &Value, limit: &str) -> Value {
    let outage = cluster.fail_updates("pods", &format!("!request.dryRun && {RELABELLING}"));
    edit_class(cluster, limit);
    eventually("it is paused", || block(&cluster.get(set))["phase"] == "Paused");
    outage
}

/// Waits for the repair to end. Returns the update strategy, once the pod is known to have been kept.
fn strategy_after_resuming(cluster: &Cluster, set: &Value, worker: &Value) -> Value {
    eventually("it is resumed", || block(&cluster.get(set))["phase"] == "Converged");
    let mut stored = cluster.get(set);
    let kept = cluster.get(worker);
    assert_eq!(kept["metadata"]["uid"], worker["metadata"]["uid"]);
    assert_eq!(kept["metadata"]["labels"]["controller-revision-hash"], stored["status"]["updateRevision"]);
    assert!(stored["metadata"]["annotations"]["penstock.dev/pause"].is_null());
    stored["spec"]["updateStrategy"].take()
}

#[test]
fn a_pause_is_ended_on_sigterm() {
    let mut cluster = Cluster::start();
    let (mut penstock, set, outage) = paused_rollout(&mut cluster);
    let worker = cluster.get(&pod("demo-worker-0"));
    penstock.process.terminate();
    eventually("its loop has stopped", || penstock.admin("/readyz").0 == 503);
    cluster.delete(&outage);
    eventually("it has exited", || penstock.process.exit_status().is_some());
    assert_eq!(strategy_after_resuming(&cluster, &set, &worker), set["spec"]["updateStrategy"]);
}

#[test]
fn a_pause_outlives_its_annotation_and_leaves_a_strategy_that_was_set_meanwhile() {
    let mut cluster = Cluster::start();
    let set = running_cache(&mut cluster);
    let worker = cluster.get(&pod("demo-worker-0"));
    let mut penstock = protect(&cluster, &json!({"repair": {"leaseDuration": "4s"}}));
    let strategy = |strategy: &Value| json!({"spec": {"updateStrategy": strategy}});
    let usual = &set["spec"]["updateStrategy"];
    let partition = json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 2}});
    for (limit, edit, expected) in [
        ("3Gi", json!({"metadata": {"annotations": {"penstock.dev/repair": null}}}), usual.clone()),
        ("4Gi", strategy(&partition), partition.clone()),
        ("5Gi", strategy(&json!({"type": "OnDelete", "rollingUpdate": null})), json!({"type": "OnDelete"})),
    ] {
        let outage = pause(&cluster, &set, limit);
        cluster.patch(&set, &edit);
        // A new leader remembers nothing of the pause.
        let stopped = penstock.kill();
        cluster.delete(&outage);
        penstock = stopped.start();
        assert_eq!(strategy_after_resuming(&cluster, &set, &worker), expected);
        cluster.patch(&set, &strategy(usual));
    }
}

#[test]
fn a_pause_ends_while_a_workload_in_another_namespace_cannot_be_read() {
    let mut cluster = Cluster::start();
    let set = running_cache(&mut cluster);
    let worker = cluster.get(&pod("demo-worker-0"));
    cluster.add_namespace("other");
    let unreadable = [cache_runtime("demo", &json!({})), testbed::objects::worker("demo", "1Gi")];
    create_all(&cluster, &unreadable.map(|object| in_namespace(object, "other")));
    let installation = Installation::new(&cluster, &json!({}));
    let penstock = installation.replica(&cluster, BINARY).start();
    cluster.told("Repaired");

    // The other workload has the one slot, and is then deleted where penstock may not read it to confirm that.
    let mut role = installation.object("ClusterRole").clone();
    let rules = role["rules"].as_array_mut().unwrap().iter_mut();
    for rule in rules.filter(|rule| rule["apiGroups"][0] == "workload.fluid.io") {
        rule["verbs"].as_array_mut().unwrap().retain(|verb| verb != "get");
    }
    cluster.apply(&role);
    cluster.delete(&in_namespace(testbed::objects::worker("demo", "1Gi"), "other"));
    eventually("its reads fail", || {
        penstock.metric(r#"penstock_reconciles_total{reconciler="workloads",result="error"}"#) > 0
    });

    cluster.delete(&pause(&cluster, &set, "3Gi"));
    assert_eq!(strategy_after_resuming(&cluster, &set, &worker), set["spec"]["updateStrategy"]);
}

#[test]
fn a_pause_in_the_format_of_0_1_0_is_ended_after_its_leader_was_killed() {
    let mut cluster = Cluster::start();
    let set = running_cache(&mut cluster);
    let worker = cluster.get(&pod("demo-worker-0"));
    let sample = include_str!("../../stored/format-2-paused.json");
    let sample = sample.replace("$FROM", worker["metadata"]["labels"]["controller-revision-hash"].as_str().unwrap());
    let resize = json!({"spec": {"containers": [{"name": "worker", "resources": limits("3Gi")}]}}).to_string();
    edit_class(&cluster, "3Gi");
    cluster.kubectl(&["patch", "pod/demo-worker-0", "--subresource=resize", "-p", &resize], "").exits(0);
    cluster.patch(&set, &serde_json::from_str(&sample).unwrap());

    let _penstock = protect(&cluster, &json!({}));
    eventually("it is resumed", || cluster.get(&set)["spec"]["updateStrategy"] == set["spec"]["updateStrategy"]);
    strategy_after_resuming(&cluster, &set, &worker);
}
