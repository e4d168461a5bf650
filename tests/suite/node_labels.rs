//! The loop's node labels, on a real API server.

use serde_json::{Value, json};
use testbed::{Cluster, Installation, eventually, objects::*, throughout};

use crate::rollout::repair::writes;
use crate::{BINARY, create_all, protect};

/// A settled cache with an 8Gi memory tier, and its worker's workload and pod.
pub fn cache_on(cluster: &Cluster, name: &str, node: &str) -> (Value, Value) {
    create_all(cluster, &[dataset(name, "cache"), cache_runtime(name, &tiered("4Gi", "8Gi"))]);
    let worker = cluster.create(&with_tmpfs(worker(name, "12Gi"), "8Gi"));
    let pod = bind(cluster, &worker, node);
    (worker, pod)
}

fn bind(cluster: &Cluster, worker: &Value, node: &str) -> Value {
    let name = format!("{}-on-{node}", worker["metadata"]["name"].as_str().unwrap());
    cluster.create(&with(pod_of(worker, &name), &json!({"spec": {"nodeName": node}})))
}

pub fn fluid_labels(cluster: &Cluster, name: &str) -> Value {
    let labels = cluster.get(&node(name, &json!({})))["metadata"]["labels"].as_object().cloned().unwrap_or_default();
    Value::Object(labels.into_iter().filter(|(key, _)| key.starts_with("fluid")).collect())
}

fn advertised(name: &str) -> Value {
    json!({
        format!("fluid.io/s-ml-{name}"): "true", format!("fluid.io/s-cache-ml-{name}"): "true",
        format!("fluid.io/s-h-cache-m-ml-{name}"): "8GiB", format!("fluid.io/s-h-cache-t-ml-{name}"): "8GiB",
        "fluid_exclusive": format!("ml_{name}"), "fluid.io/dataset-num": "1",
    })
}

fn a_worker_moves_and_its_runtime_goes(selector: &str, first_is_excluded: bool, while_down: bool) {
    let cluster = Cluster::start();
    cluster.create(&class("capped", "2Gi"));
    for (name, pool) in [("first", "edge"), ("second", "core"), ("third", "core"), ("fourth", "edge")] {
        let stale = with(advertised("demo"), &json!({"pool": pool}));
        cluster.create(&node(name, &if ["first", "second"].contains(&name) { stale } else { json!({"pool": pool}) }));
    }
    // Both pods have moved before penstock looks, so one pass sees both nodes.
    let (worker, _) = cache_on(&cluster, "demo", "third");
    bind(&cluster, &worker, "fourth");
    let penstock = protect(&cluster, &json!({"repair": {"excludeNodeSelector": selector, "leaseDuration": "6s"}}));

    let labels = || ["first", "second", "third", "fourth"].map(|name| fluid_labels(&cluster, name));
    let expected = [first_is_excluded, false, true, !first_is_excluded]
        .map(|has| if has { advertised("demo") } else { json!({}) });
    eventually("the labels have moved", || labels() == expected);
    throughout(2, "they stay so", || labels() == expected);
    assert_eq!(cluster.events("StaleLabels").len(), usize::from(first_is_excluded));
    assert_eq!(penstock.metric(r#"penstock_stale_objects{target="node"}"#), u64::from(first_is_excluded));

    let runtime = cache_runtime("demo", &json!({}));
    let _penstock = if while_down {
        let stopped = penstock.kill();
        cluster.delete(&runtime);
        cluster.delete(&dataset("demo", "cache"));
        stopped.start()
    } else {
        cluster.patch(&runtime, &json!({"metadata": {"finalizers": ["example.com/slow"]}}));
        cluster.delete(&runtime);
        penstock
    };
    eventually("every node is clean", || labels().iter().all(|labels| *labels == json!({})));
}

#[test]
fn an_excluded_node_keeps_its_labels_until_the_runtime_is_deleted() {
    a_worker_moves_and_its_runtime_goes("pool in (edge, far), !ordinary", true, false);
}

#[test]
fn a_runtime_deleted_while_penstock_was_down_is_cleaned_up_too() {
    a_worker_moves_and_its_runtime_goes("pool notin (core)", true, true);
}

#[test]
fn a_selector_that_matches_nothing_excludes_nothing() {
    a_worker_moves_and_its_runtime_goes("pool=moon", false, false);
}

#[test]
fn nothing_is_removed_while_a_watch_is_unsynced_or_relisting() {
    let mut cluster = Cluster::start();
    create_all(
        &cluster,
        &[class("capped", "2Gi"), node("held", &advertised("demo")), node("stale", &advertised("gone"))],
    );
    cache_on(&cluster, "demo", "held");
    let installation = Installation::new(&cluster, &json!({"config": {"repair": {"leaseDuration": "6s"}}}));
    // Live reads of what node labels depend on would succeed; only the watches of the `apps` kinds fail.
    let full = installation.object("ClusterRole");
    let mut limited = full.clone();
    let apps = limited["rules"].as_array_mut().unwrap().iter_mut().find(|rule| rule["apiGroups"][0] == "apps");
    apps.unwrap()["verbs"] = json!(["get", "list"]);
    cluster.apply(&limited);
    let server = installation.replica(&cluster, BINARY);
    let mut command = server.command();
    let penstock = server.spawn(&mut command);
    let holds_back = |cluster: &Cluster, writes_so_far| {
        eventually("it leads", || penstock.metric("penstock_leader") == 1);
        throughout(4, "nothing is written", || writes(cluster).len() == writes_so_far);
        cluster.apply(full);
    };
    holds_back(&cluster, 0);
    eventually("the stale node is cleaned", || cluster.events("Repaired").len() == 1 && writes(&cluster).len() == 2);

    cluster.stop_api_server();
    cluster.out_of_sight(|cluster| {
        cluster.apply(&limited);
        cluster.create(&node("staler", &advertised("gone")));
    });
    cluster.start_api_server();
    eventually("the nodes are relisted", || penstock.metric(r#"penstock_cache_objects{watch="nodes"}"#) == 3);
    holds_back(&cluster, 2);
    eventually("the other stale node is cleaned", || fluid_labels(&cluster, "staler") == json!({}));
    assert_eq!(fluid_labels(&cluster, "held"), advertised("demo"));
}

#[test]
fn what_a_filtered_cache_lacks_is_confirmed_live_and_keeps_its_labels() {
    let cluster = Cluster::start();
    let wrong = with(advertised("demo"), &json!({"fluid.io/s-h-cache-t-ml-demo": "0B"}));
    create_all(&cluster, &[class("capped", "2Gi"), node("held", &wrong), node("stale", &advertised("gone"))]);
    cache_on(&cluster, "demo", "held");
    let unseen = json!({"label": "watched=true"});
    let penstock = protect(
        &cluster,
        &json!({"watch": {"selectors": {"cacheruntimes": unseen, "pods": unseen, "datasets": unseen}}}),
    );
    eventually("the stale node is cleaned", || fluid_labels(&cluster, "stale") == json!({}));
    eventually("both are settled", || {
        cluster.events("Repaired").len() == 2 && penstock.metric("penstock_drifted_objects") == 0
    });
    let lists = cluster.count_requests("list", "cacheruntimes");
    throughout(3, "the other keeps its labels", || fluid_labels(&cluster, "held") == advertised("demo"));
    assert_eq!((cluster.count_requests("list", "cacheruntimes"), cluster.events("RepairFailed").len()), (lists, 0));
}

#[test]
fn a_writer_that_keeps_restoring_a_label_is_not_fought() {
    let cluster = Cluster::start();
    let stale = cluster.create(&node("a", &json!({"fluid.io/s-cache-ml-gone": "true"})));
    let penstock = protect(&cluster, &json!({"repair": {"backoff": "1s"}}));
    eventually("the node is held", || {
        cluster.patch(&stale, &json!({"metadata": {"labels": stale["metadata"]["labels"]}}));
        penstock.metric(r#"penstock_held_objects{target="node"}"#) == 1
    });
    assert_eq!(penstock.metric(r#"penstock_repairs_total{result="repaired",target="node"}"#), 3);
}
