//! Kueue's Workloads on a real API server. The tests play Kueue's part.

use serde_json::{Value, json};
use testbed::{Cluster, Crds, Installation, Penstock, eventually, free_port, objects::*, throughout};

use crate::{against, create_all, protect};

const ON_CACHE: [&str; 2] = ["s-ml-images=true", "zone!=b,c"];

fn with_two_zones() -> Cluster {
    let cluster = Cluster::start();
    create_all(&cluster, &cached("images"));
    create_all(&cluster, &[node_in("n1", "a", &["images"]), node_in("n2", "b", &[])]);
    cluster
}

fn with_kueue() -> Cluster {
    let cluster = with_two_zones();
    cluster.install_kueue("v1beta2");
    create_all(&cluster, &queues("Never"));
    cluster
}

fn needs_images(name: &str) -> Value {
    requiring(reader(name, &["images"]), "images")
}

fn is_active(cluster: &Cluster, workload: &Value) -> bool {
    cluster.get(workload)["spec"]["active"] == true
}

fn count(penstock: &Penstock, state: &str) -> u64 {
    penstock.metric(&format!("penstock_waiting_workloads{{state=\"{state}\"}}"))
}

#[test]
fn kueue_of_either_version_is_picked_up_when_it_is_installed_and_a_job_waits_without_quota() {
    for version in ["v1beta1", "v1beta2"] {
        let cluster = with_two_zones();
        let penstock = protect(&cluster, &json!({}));
        let log = penstock.process.log();
        assert!(
            !log.lines().any(|line| line.contains("ERROR") || line.contains("WARN") && line.contains("ueue")),
            "{log}"
        );

        cluster.install_kueue(version);
        let in_version = json!({"apiVersion": format!("kueue.x-k8s.io/{version}")});
        for object in queues("Never") {
            cluster.create(&with(object, &in_version));
        }
        let workload = cluster.create(&with(queued(&waiting_for(needs_images("train"), "warm-up")), &in_version));
        assert_eq!(workload["spec"]["active"], false);
        cluster.is_told("WaitingForData", "DataLoad ml/warm-up does not exist yet");
        eventually("it is counted", || count(&penstock, "waiting") == 1);

        cluster.create(&data_load("warm-up", "Complete"));
        eventually("it is activated", || is_active(&cluster, &workload));
        assert_eq!(queued_terms(&cluster.get(&workload)), ON_CACHE);
        cluster.told("DataReady");
        eventually("nothing waits", || penstock.metric("penstock_waiting_workloads") == 0);
    }
}

#[test]
fn a_preference_lasts_for_its_patience_and_a_requirement_follows_the_cache_until_there_is_quota() {
    let cluster = with_kueue();
    let penstock = protect(&cluster, &json!({"affinity": {"patience": "5s"}}));
    let [preferring, required, admitted] =
        [reader("prefers", &["images"]), needs_images("requires"), needs_images("admitted")]
            .map(|pod| cluster.create(&queued(&pod)));
    cluster.set_status(&admitted, &admission());
    assert_eq!(queued_terms(&preferring), ON_CACHE);
    eventually("one is patient", || count(&penstock, "patient") == 1);

    cluster.is_told("PatienceRanOut", "5s");
    assert!(queued_terms(&cluster.get(&preferring)).is_empty());

    let holds = |value: Value| json!({"metadata": {"labels": {"fluid.io/s-ml-images": value}}});
    penstock.reconciles("kueue", || cluster.patch(&node_in("n1", "a", &[]), &holds(Value::Null)));
    assert_eq!(queued_terms(&cluster.get(&required)), ON_CACHE, "it must not be admitted just anywhere meanwhile");
    cluster.patch(&node_in("n2", "b", &[]), &holds("true".into()));
    eventually("it follows", || queued_terms(&cluster.get(&required)) == ["s-ml-images=true", "zone!=a,c"]);
    assert_eq!(queued_terms(&cluster.get(&admitted)), ON_CACHE);
    assert!(queued_terms(&cluster.get(&preferring)).is_empty());
}

#[test]
fn patience_starts_anew_when_a_person_activates_a_workload() {
    let cluster = with_kueue();
    let penstock = protect(&cluster, &json!({"affinity": {"patience": "4s"}}));
    let stopped = cluster.create(&queued(&reader("stopped", &["images"])));
    let waiting = cluster.create(&queued(&waiting_for(reader("waiting", &["images"]), "never-made")));
    penstock.reconciles("kueue", || cluster.patch(&stopped, &json!({"spec": {"active": false}})));
    throughout(5, "an inactive one keeps its terms", || queued_terms(&cluster.get(&stopped)) == ON_CACHE);

    let both = [stopped, waiting].map(|workload| cluster.patch(&workload, &json!({"spec": {"active": true}})));
    throughout(2, "both are held", || both.iter().all(|workload| queued_terms(&cluster.get(workload)) == ON_CACHE));
    eventually("both run out", || both.iter().all(|workload| queued_terms(&cluster.get(workload)).is_empty()));
}

#[test]
fn the_loop_gives_its_terms_to_a_queued_workload_that_admission_missed() {
    let cluster = with_kueue();
    let missed = cluster.create(&queued(&needs_images("missed")));
    let _penstock = protect(&cluster, &json!({}));
    eventually("it has its terms", || queued_terms(&cluster.get(&missed)) == ON_CACHE);
}

#[test]
fn a_timeout_activates_only_what_penstock_deactivated_and_what_can_run() {
    let cluster = with_kueue();
    let penstock = protect(&cluster, &json!({"affinity": {"waitTimeout": "3s"}}));
    let waiting = |name| queued(&waiting_for(needs_images(name), "never-made"));
    let stopped = cluster.create(&with(waiting("stopped"), &json!({"spec": {"active": false}})));
    let late = cluster.create(&waiting("late"));
    let stuck = cluster.create(&queued(&requiring(reader("stuck", &["absent"]), "absent")));

    eventually("two have timed out", || cluster.events("WaitTimedOut").len() == 2);
    eventually("one goes, and one is overdue", || is_active(&cluster, &late) && count(&penstock, "overdue") == 1);
    throughout(1, "the others stay inactive", || !is_active(&cluster, &stopped) && !is_active(&cluster, &stuck));

    let of_late = json!({"metadata": {"annotations": {"kueue.x-k8s.io/workload": "late"}}});
    let pod = cluster.create(&with(waiting_for(needs_images("late-0"), "never-made"), &of_late));
    assert!(gates(&pod).is_empty(), "the job holds quota now, and has waited once");
}

#[test]
fn doctor_finds_a_stranded_workload_and_release_lets_it_go() {
    let cluster = with_kueue();
    let penstock = protect(&cluster, &json!({"affinity": {"patience": "1h"}}));
    let waiting = cluster.create(&queued(&waiting_for(needs_images("waiting"), "warm-up")));
    let patient = cluster.create(&queued(&reader("patient", &["images"])));
    let stopped = cluster.create(&with(queued(&needs_images("stopped")), &json!({"spec": {"active": false}})));
    penstock.kill();
    assert!(cluster.create(&queued(&waiting_for(needs_images("unseen"), "warm-up")))["spec"]["active"] == true);

    Installation::new(&cluster, &json!({"config": {"repair": {"mode": "off"}}}));
    against(&cluster, &["doctor"], "").exits(1).says("no loop will release Workload ml/patient, Workload ml/waiting.");
    against(&cluster, &["release"], "").exits(0).says("Workload ml/waiting was activated, although DataLoad");
    assert!(is_active(&cluster, &waiting) && !is_active(&cluster, &stopped));
    assert_eq!(queued_terms(&cluster.get(&waiting)), ON_CACHE);
    assert!(queued_terms(&cluster.get(&patient)).is_empty());
    against(&cluster, &["release"], "").exits(0).says("nothing to release");
}

#[test]
fn a_change_costs_no_read_of_the_workloads_that_it_does_not_bear_on() {
    let cluster = with_kueue();
    let penstock = protect(&cluster, &json!({}));
    for n in 0..10 {
        let owner = cluster.create(&requiring(reader(&format!("job-{n}"), &["absent"]), "absent"));
        let bare = with(owner.clone(), &json!({"status": null, "metadata": null}));
        let bare = with(bare, &json!({"metadata": {"name": format!("job-{n}")}}));
        cluster.create(&owned_by(queued(&bare), &owner, true));
    }
    eventually("all wait", || count(&penstock, "waiting") == 10 && penstock.metric("penstock_queue_depth") == 0);
    let cost = || {
        let reads = cluster.requests_by_penstock().into_iter().filter(|(verb, of, _)| verb == "get" && of != "leases");
        (
            reads.filter(|(_, of, _)| of != "events").count(),
            penstock.metric(r#"penstock_reconciles_total{reconciler="kueue""#),
        )
    };
    let before = cost();
    cluster.create(&claim("unrelated"));
    eventually("the claim is seen", || {
        penstock.metric(r#"penstock_cache_objects{watch="persistentvolumeclaims"}"#) == 2
    });
    throughout(1, "nothing is read or woken", || cost() == before);
}

#[test]
fn a_workload_gets_its_terms_although_node_labels_are_not_repaired() {
    let cluster = with_kueue();
    let _penstock = protect(&cluster, &json!({"repair": {"nodeLabels": false}}));
    assert_eq!(queued_terms(&cluster.create(&queued(&needs_images("train")))), ON_CACHE);
}

#[test]
fn release_names_an_admitted_workload_and_frees_pods_while_workloads_cannot_be_listed() {
    let cluster = with_kueue();
    let penstock = protect(&cluster, &json!({"affinity": {"patience": "1h"}}));
    cluster.set_status(&cluster.create(&queued(&reader("admitted", &["images"]))), &admission());
    let gated = cluster.create(&waiting_for(needs_images("gated"), "warm-up"));
    penstock.kill();
    against(&cluster, &["release", "--dry-run"], "").exits(0).says("Workload ml/admitted keeps penstock's terms");

    // The stored Workload must now be converted, by a webhook that is down.
    let crd = cluster.get(&Crds::from_environment().definition("Workload"));
    let served = with(crd["spec"]["versions"][0].clone(), &json!({"served": false, "storage": false}));
    let older = with(served.clone(), &json!({"name": "v1beta1", "served": true, "storage": true}));
    let down = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": format!("https://127.0.0.1:{}/", free_port())}});
    let spec = json!({"versions": [older, served], "conversion": {"strategy": "Webhook", "webhook": down}});
    cluster.patch(&crd, &json!({"spec": spec}));
    eventually("Workloads cannot be listed", || {
        cluster.request("GET", "/apis/kueue.x-k8s.io/v1beta1/workloads", None).status >= 429
    });
    against(&cluster, &["release"], "").exits(1).says("Pod ml/gated was ungated").says("cannot list workloads");
    assert!(gates(&cluster.get(&gated)).is_empty());
}

#[test]
fn a_workload_that_holds_quota_for_pods_that_cannot_reach_their_cache_is_told_so_until_they_can() {
    let mut cluster = with_kueue();
    cluster.bind_claim("images");
    cluster.start_scheduler();
    let penstock = protect(&cluster, &json!({}));
    let in_zone_a = json!({"admission": {"podSetAssignments": [{"name": "main", "flavors": {"cpu": "zone-a"}}]}});
    cluster.set_status(&cluster.create(&queued(&needs_images("train"))), &with(admission(), &in_zone_a));
    let cordon = |is_on: bool| cluster.patch(&node_in("n1", "a", &[]), &json!({"spec": {"unschedulable": is_on}}));
    cordon(true);
    cluster.create(&with(
        needs_images("train-0"),
        &json!({"metadata": {"annotations": {"kueue.x-k8s.io/workload": "train"}}}),
    ));
    let told = cluster.told("CacheUnreachable");
    assert!(
        told.contains("pod train-0") && told.contains("n1 has the taint node.kubernetes.io/unschedulable"),
        "{told}"
    );
    assert_eq!(count(&penstock, "unschedulable"), 1);

    let later = cluster.create(&queued(&needs_images("later")));
    assert_eq!(later["spec"]["active"], false);
    cordon(false);
    eventually("both go on", || count(&penstock, "unschedulable") == 0 && is_active(&cluster, &later));
}

#[test]
fn doctor_names_a_topology_that_does_not_reach_down_to_nodes() {
    let cluster = with_kueue();
    let _penstock = protect(&cluster, &json!({}));
    against(&cluster, &["doctor"], "").says("its queues can all place jobs");
    let racks = json!({"metadata": {"namespace": null}, "spec": {"levels": [{"nodeLabel": "rack"}]}});
    cluster.create(&object("kueue.x-k8s.io/v1beta2", "Topology", "racks", &racks));
    cluster.patch(&flavor("zone-a", &json!({})), &json!({"spec": {"topologyName": "racks"}}));
    against(&cluster, &["doctor"], "")
        .exits(1)
        .says("the Topology racks does not end in the level kubernetes.io/hostname");
}
