//! Whatever penstock has gated or paused is let go, by the next leader or by `penstock release`.

use serde_json::{Value, json};
use testbed::{Cluster, Installation, Penstock, eventually, objects::*};

use crate::rollout::pauses::paused_rollout;
use crate::{BINARY, against, create_all, protect};

fn stop(mut penstock: Penstock) {
    penstock.process.terminate();
    eventually("it has stopped", || penstock.process.exit_status().is_some());
}

fn waiting_pod(name: &str) -> Value {
    waiting_for(requiring(reader(name, &["images"]), "images"), "warm-up")
}

fn is_let_go(cluster: &Cluster, pod: &Value) -> bool {
    gates(&cluster.get(pod)).is_empty()
}

#[test]
fn a_waiting_pod_is_let_go_when_it_opts_out_or_the_configuration_stops_placing_it() {
    let cluster = Cluster::start();
    create_all(&cluster, &cached("images"));
    let start = |config: &Value| {
        let installation = Installation::new(&cluster, &json!({"config": config}));
        let penstock = installation.replica(&cluster, BINARY).flag("--shutdown-delay", "0s").start();
        (installation, penstock)
    };
    let fluids_label = json!({"penstock.dev/inject": null, "fuse.serverful.fluid.io/inject": "true"});
    let configs = [
        json!({"affinity": {"fluidLabel": false}}),
        json!({"affinity": {"enabled": false}}),
        json!({"mode": "report"}),
    ];
    for (round, config) in configs.iter().enumerate() {
        let (installation, penstock) = start(&json!({"affinity": {"fluidLabel": true}}));
        installation.register(&cluster, &penstock);
        let pod =
            cluster.create(&with(waiting_pod(&format!("job-{round}")), &json!({"metadata": {"labels": fluids_label}})));
        let unlabelled = cluster.create(&waiting_pod(&format!("unlabelled-{round}")));
        eventually("both wait", || penstock.metric("penstock_waiting_pods") == 2);

        cluster.patch(&unlabelled, &json!({"metadata": {"labels": null}}));
        eventually("the one with no label goes", || is_let_go(&cluster, &unlabelled));
        assert!(!is_let_go(&cluster, &pod));

        stop(penstock);
        let (_, next) = start(config);
        eventually(&format!("the other goes under {config}"), || is_let_go(&cluster, &pod));
        stop(next);
    }
}

#[test]
fn a_leader_in_report_mode_resumes_a_paused_rollout() {
    let mut cluster = Cluster::start();
    let (penstock, set, outage) = paused_rollout(&mut cluster);
    penstock.kill();
    cluster.delete(&outage);
    let _penstock = protect(&cluster, &json!({"mode": "report"}));
    eventually("it is resumed", || cluster.get(&set)["spec"]["updateStrategy"] == set["spec"]["updateStrategy"]);
}

#[test]
fn doctor_finds_what_is_stranded_and_release_lets_it_go() {
    let mut cluster = Cluster::start();
    let (penstock, set, outage) = paused_rollout(&mut cluster);
    create_all(&cluster, &cached("images"));
    cluster.add_namespace("other");
    let others = json!({"spec": {"schedulingGates": [{"name": "example.com/queue"}]}});
    let here = with(waiting_pod("job"), &others);
    let elsewhere = in_namespace(waiting_pod("job"), "other");
    create_all(&cluster, &[here.clone(), elsewhere.clone()]);
    penstock.kill();
    cluster.delete(&outage);
    let worker = cluster.get(&pod("demo-worker-0"));

    against(&cluster, &["release", "--stranded"], "").exits(0).says("nothing to release");
    against(&cluster, &["drift"], "").exits(1).says("penstock release");

    Installation::new(&cluster, &json!({"config": {"watch": {"namespaces": ["ml"]}}}));
    against(&cluster, &["doctor"], "").exits(1).says("no loop will release Pod other/job.");
    against(&cluster, &["release", "--stranded"], "")
        .exits(0)
        .says("although the required Dataset other/images does not exist");
    assert!(is_let_go(&cluster, &elsewhere) && !is_let_go(&cluster, &here));

    Installation::new(&cluster, &json!({"config": {"repair": {"mode": "off"}}}));
    against(&cluster, &["doctor"], "").exits(1).says("no loop will release StatefulSet ml/demo-worker, Pod ml/job.");
    against(&cluster, &["release", "--dry-run"], "").exits(0).says("Pod ml/job would be released");
    assert_eq!(gates(&cluster.get(&here)).len(), 2);

    against(&cluster, &["release"], "").exits(0).says("StatefulSet ml/demo-worker was resumed");
    let released = cluster.get(&here);
    let resumed = cluster.get(&set);
    let kept = cluster.get(&worker);
    assert_eq!((gates(&released), required_keys(&released)), (vec!["example.com/queue"], vec!["fluid.io/s-ml-images"]));
    assert_eq!(resumed["spec"]["updateStrategy"], set["spec"]["updateStrategy"]);
    assert_eq!(kept["metadata"]["uid"], worker["metadata"]["uid"]);
    assert_eq!(kept["metadata"]["labels"]["controller-revision-hash"], resumed["status"]["updateRevision"]);
    against(&cluster, &["doctor"], "").says("nothing is gated or paused");
}

#[test]
fn a_retried_pod_does_not_wait_out_a_load_that_completed_and_was_deleted() {
    let cluster = Cluster::start();
    create_all(&cluster, &cached("images"));
    let penstock = protect(&cluster, &json!({}));
    let loads = || penstock.metric(r#"penstock_cache_objects{watch="dataloads"}"#);
    let load = cluster.create(&data_load("warm-up", "Complete"));
    eventually("the load is seen", || loads() == 1);
    cluster.delete(&load);
    eventually("its deletion is seen", || loads() == 0);

    let retried = cluster.create(&waiting_pod("retried"));
    assert!(!is_let_go(&cluster, &retried), "a new load of that name may be on its way");
    eventually("it goes long before its timeout", || is_let_go(&cluster, &retried));
    assert!(cluster.events("WaitTimedOut").is_empty());
}
