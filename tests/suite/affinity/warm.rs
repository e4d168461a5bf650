//! A JuiceFS cache's warm nodes and its FUSE pods, with the real scheduler. The tests write what Fluid would.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::juicefs::{self, DATASET, FUSE_LABEL, WORKER_LABEL, at, fuse_pod, worker};
use testbed::nodes::node_of;
use testbed::objects::*;
use testbed::{Cluster, Penstock, eventually, in_parallel};

use crate::{against, create_all, protect};

/// The node `loaded` has the one worker. Each node has 256Gi, and a FUSE pod requests 64Gi.
fn cluster_of(nodes: usize) -> (Cluster, Penstock) {
    let mut cluster = Cluster::start();
    create_all(&cluster, &juicefs::cache("64Gi"));
    cluster.bind_claim(DATASET);
    create_all(&cluster, &[juicefs::node("loaded", &[WORKER_LABEL]), worker("loaded", 1), juicefs::load(&at(2))]);
    in_parallel(1..nodes, |number| _ = cluster.try_create(&juicefs::node(&format!("cold-{number}"), &[])).ok());
    cluster.start_scheduler();
    let penstock = protect(&cluster, &json!({"headroom": {"mode": "off"}}));
    eventually("a replica leads", || !gates(&cluster.dry_run(&juicefs::job("probe", "1Gi")).ok()).is_empty());
    (cluster, penstock)
}

fn bound(cluster: &Cluster, pod: &Value) -> String {
    eventually("it is bound", || !node_of(&cluster.get(pod)).is_empty());
    node_of(&cluster.get(pod)).into()
}

fn neighbour(node: &str, memory: &str) -> Value {
    with(juicefs::job(node, memory), &json!({"metadata": {"labels": null}, "spec": {"nodeName": node}}))
}

/// This measures what penstock's weights must be. The scheduler also gives points to the emptier node.
#[test]
fn a_warm_node_that_is_nearly_full_beats_an_empty_one_at_four_times_its_weight() {
    let mut cluster = Cluster::start();
    create_all(&cluster, &[juicefs::node("warm", &[FUSE_LABEL]), juicefs::node("cold", &[WORKER_LABEL])]);
    cluster.start_scheduler();
    let taking = |name: &str, percent: u32| {
        let requests = json!({"cpu": format!("{}m", 640 * percent), "memory": format!("{}Mi", 2621 * percent)});
        let mut pod = pod(name);
        pod["spec"]["containers"][0]["resources"] = json!({"requests": requests});
        pod
    };
    let mut used = 0;
    let highest_cold_weights = [10, 40, 70, 95].map(|percent| {
        let filler = preferring(taking(&format!("filler-{percent}"), percent - used), &[FUSE_LABEL]);
        assert_eq!(bound(&cluster, &cluster.create(&filler)), "warm");
        used = percent;
        [100, 75, 50, 25].into_iter().find(|weight| {
            let mut job = preferring(taking(&format!("job-{percent}-{weight}"), 0), &[FUSE_LABEL, WORKER_LABEL]);
            job["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"][1]["weight"] =
                json!(weight);
            bound(&cluster, &cluster.create(&job)) == "warm"
        })
    });
    assert_eq!(highest_cold_weights, [75, 75, 50, 50].map(Some));
}

#[test]
fn jobs_go_to_the_warm_nodes_and_the_commands_say_why_in_a_small_cluster_and_in_a_large_one() {
    for nodes in [3, 300] {
        let (cluster, penstock) = cluster_of(nodes);
        create_all(
            &cluster,
            &[juicefs::node("late", &[WORKER_LABEL]), worker("late", 3), neighbour("loaded", "128Gi")],
        );
        create_all(
            &cluster,
            &[juicefs::node("read", &[FUSE_LABEL]), fuse_pod("read", 4, "64Gi"), neighbour("read", "128Gi")],
        );
        eventually("it has seen them", || {
            preferred_keys(&cluster.dry_run(&juicefs::job("probe", "1Gi")).ok()).len() == 3
        });
        // The FUSE pod was created just now, and times have whole seconds.
        std::thread::sleep(Duration::from_secs(1));

        let run = |name| bound(&cluster, &cluster.create(&juicefs::job(name, "64Gi")));
        let mut warm = [("first", run("first")), ("second", run("second"))];
        warm.sort_by_key(|(_, node)| node.clone());
        assert_eq!([&*warm[0].1, &warm[1].1, &run("third")], ["loaded", "read", "late"]);

        let explain = |pod| against(&cluster, &["explain", pod], "").exits(0);
        explain(warm[0].0)
            .says("Probably warm: loaded (a DataLoad found a worker there); read (a pod has mounted it there)");
        explain(warm[1].0).says("its node was probably warm: an earlier pod mounted it there");
        explain("third").says("its node was probably cold").says("room").says("on late. It needs a new DataLoad");
        against(&cluster, &["caches"], "")
            .exits(0)
            .says("Probably warm: loaded")
            .says("on late. It needs a new DataLoad");
        let counted = |landing| penstock.metric(&format!(r#"penstock_pods_bound_total{{cache="{landing}""#));
        eventually("the metric agrees", || [counted("on"), counted("off")] == [2, 1]);
    }
}

#[test]
fn a_burst_leaves_room_for_the_fuse_pod_that_a_plain_preference_does_not() {
    let (cluster, _penstock) = cluster_of(3);
    let on_cache = |make: fn(Value) -> Value| {
        let pods: Vec<_> = (0..6).map(|number| make(juicefs::job(&format!("job-{number}"), "64Gi"))).collect();
        in_parallel(0..pods.len(), |number| _ = cluster.create(&pods[number]));
        let count = pods.iter().filter(|pod| bound(&cluster, pod) == "loaded").count();
        for pod in &pods {
            cluster.delete(pod);
        }
        count
    };
    assert_eq!(on_cache(|pod| with_plain_preference(pod, DATASET)), 4);
    assert_eq!(on_cache(|pod| pod), 3);
}

#[test]
fn explain_names_the_fuse_pod_that_has_preempted_a_job_and_keeps_its_replacement_pending() {
    let (cluster, _penstock) = cluster_of(1);
    let first = cluster.create(&juicefs::job("first", "200Gi"));
    bound(&cluster, &first);
    cluster.create(&fuse_pod("loaded", 4, "64Gi"));
    let preempted = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
    cluster.set_status(&first, &json!({"phase": "Failed", "conditions": [preempted]}));
    cluster.create(&juicefs::job("second", "200Gi"));

    let cause = "room for it beside the FUSE pod of Dataset corpus (64Gi of memory)";
    against(&cluster, &["explain", "first"], "")
        .exits(0)
        .says("The pod was preempted, probably because node loaded")
        .says(cause);
    against(&cluster, &["explain", "second"], "").exits(0).says("The pod is Pending, because no node").says(cause);
    against(&cluster, &["preview", "-f", "-"], &juicefs::job("third", "200Gi").to_string())
        .says("it fits on no node beside");
}

#[test]
fn a_pod_is_told_of_a_load_that_fell_short_once_fluids_figures_are_fresh() {
    let cluster = Cluster::start();
    let penstock = protect(&cluster, &json!({}));
    let ended = |seconds_ago| (Timestamp::now() - Duration::from_secs(seconds_ago)).to_string();
    for (name, cached, seconds_ago, target) in [
        ("full", "99.0%", 120, "/"),
        ("just-ended", "0.0%", 0, "/"),
        ("partial", "8.3%", 120, "/train"),
        ("short", "8.3%", 120, "/"),
    ] {
        create_all(&cluster, &testbed::objects::cached(name));
        cluster.set_status(
            &dataset(name, ""),
            &json!({"ufsTotal": "384.00MiB", "cacheStates": {"cachedPercentage": cached}}),
        );
        let pod = waiting_for(reader(name, &[name]), name);
        penstock.reconciles("gates", || cluster.create(&pod));
        let spec = json!({"dataset": {"name": name}, "target": [{"path": target}]});
        let load = with(juicefs::load(&ended(seconds_ago)), &json!({"metadata": {"name": name}, "spec": spec}));
        penstock.reconciles("loads", || cluster.create(&load));
    }
    cluster.is_told("DataLoadFellShort", "it left most of Dataset ml/short uncached: 8.3% of its 384Mi is cached");
    eventually("the pod and the DataLoad are told", || cluster.events("DataLoadFellShort").len() >= 2);
    assert!(cluster.events("DataLoadFellShort").iter().all(|event| event["involvedObject"]["name"] == "short"));
}
