//! Which nodes of a JuiceFS cache a pod prefers, and whether they have room for its FUSE pod.

use serde_json::{Value, json};
use testbed::juicefs::{self, FUSE_LABEL, WORKER_LABEL, at, fuse_pod, worker};
use testbed::objects::*;

use super::room::nominee;
use crate::model::index::cache_nodes::Warmth;
use crate::model::index::locality;
use crate::model::kind::{Key, Kind};
use crate::testing::Fixture;

/// The load of [`cluster`] ran from half past one until two.
fn loaded(name: &str) -> Vec<Value> {
    vec![juicefs::node(name, &[WORKER_LABEL]), worker(name, 1)]
}

fn late(name: &str) -> Vec<Value> {
    vec![juicefs::node(name, &[WORKER_LABEL]), worker(name, 3)]
}

fn read(name: &str) -> Vec<Value> {
    vec![juicefs::node(name, &[FUSE_LABEL]), fuse_pod(name, 4, "8Gi")]
}

fn and_read(mut node: Vec<Value>) -> Vec<Value> {
    node.push(fuse_pod(node[0]["metadata"]["name"].as_str().unwrap(), 4, "8Gi"));
    node[0] = labelled(node[0].take(), FUSE_LABEL, "true");
    node
}

/// The node's FUSE pod, which comes last, is crashing.
fn broken(mut node: Vec<Value>) -> Vec<Value> {
    let container = json!({"name": "juicefs-fuse", "state": {"waiting": {"reason": "CrashLoopBackOff"}}});
    node.last_mut().unwrap()["status"] = json!({"containerStatuses": [container]});
    node
}

/// The Dataset and its runtime come first.
fn cluster(nodes: &[Vec<Value>]) -> Vec<Value> {
    [&juicefs::cache("8Gi")[..], &[juicefs::load(&at(2))], &nodes.concat()].concat()
}

/// With no leader, a pod would not be drawn to a node that lacks its FUSE pod.
fn led(objects: &[Value], config: &Value) -> Fixture {
    Fixture::new(objects, config).with_leader()
}

fn job() -> Value {
    juicefs::job("train", "1Gi")
}

/// Returns a pod's preferred terms, each as its weight and its label or its nodes.
fn preferences(fixture: &Fixture, pod: &Value) -> String {
    let admitted = fixture.admit(pod).object;
    assert!(fixture.admit(&admitted).patch.is_empty());
    let terms =
        admitted["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"].as_array();
    let describe = |term: &Value| {
        let expression = &term["preference"]["matchExpressions"][0];
        let what = match expression["key"].as_str().unwrap() {
            WORKER_LABEL => "workers".into(),
            FUSE_LABEL => "fuse".into(),
            _ => serde_json::from_value::<Vec<String>>(expression["values"].clone()).unwrap().join("+"),
        };
        format!("{what} {}", term["weight"])
    };
    terms.into_iter().flatten().map(describe).collect::<Vec<_>>().join(", ")
}

#[test]
fn warm_nodes_come_first_and_a_term_is_added_only_if_it_tells_nodes_apart() {
    for (nodes, expected) in [
        (vec![], "workers 100"),
        (vec![loaded("a"), loaded("b")], "workers 100"),
        (vec![late("a"), late("b")], "workers 100"),
        (vec![and_read(loaded("a")), loaded("b"), and_read(late("c"))], "workers 100"),
        (vec![loaded("a"), read("b")], "fuse 100, workers 100"),
        (vec![loaded("a"), loaded("b"), late("c")], "a+b 100, workers 25"),
        (vec![and_read(loaded("a")), late("b")], "fuse 100, workers 25"),
        (vec![and_read(loaded("a")), loaded("b"), late("c"), read("d")], "fuse 100, b 100, workers 25"),
        (vec![loaded("a"), broken(read("b"))], "workers 100"),
        (vec![loaded("a"), broken(read("b")), read("c")], "c 100, workers 100"),
        (vec![broken(and_read(loaded("a"))), loaded("b"), read("c")], "b+c 100"),
        (vec![broken(and_read(late("a"))), late("b")], "b 100"),
        (vec![broken(and_read(loaded("a")))], ""),
    ] {
        assert_eq!(preferences(&led(&cluster(&nodes), &json!({})), &job()), expected, "{nodes:?}");
    }
    let many: Vec<_> = (0..40).map(|number| loaded(&format!("n{number}"))).chain([late("z")]).collect();
    assert_eq!(preferences(&led(&cluster(&many), &json!({})), &job()).split('+').count(), 32);
}

#[test]
fn only_an_engine_that_reads_from_its_own_node_is_ranked_and_the_users_choice_decides() {
    let nodes = [loaded("a"), late("b"), read("c")];
    let ranked = "fuse 100, a 100, workers 25";
    let enterprise =
        json!({"spec": {"mounts": [{"mountPoint": "juicefs:///", "encryptOptions": [{"name": "token"}]}]}});
    let own_folder = json!({"spec": {"fuse": {"options": {"cache-dir": "/elsewhere"}}}});
    let level = json!({"mediumtype": "SSD", "path": "/cache", "quota": "8Gi", "volumeType": "emptyDir"});
    let preferring = |name, weight| json!({"affinity": {"preferred": [{"name": name, "weight": weight}]}});
    for (dataset, runtime, config, expected) in [
        (json!({}), json!({}), json!({}), ranked),
        (json!({}), json!({"spec": {"tieredstore": null}}), json!({}), ranked),
        (enterprise, json!({}), json!({}), "workers 100"),
        (
            json!({"status": dataset("corpus", "alluxio")["status"]}),
            json!({"kind": "AlluxioRuntime"}),
            json!({}),
            "workers 100",
        ),
        (json!({}), own_folder, json!({}), "fuse 100, workers 25"),
        (json!({}), json!({"spec": {"tieredstore": {"levels": [level]}}}), json!({}), "fuse 100, workers 25"),
        (json!({}), json!({}), preferring("fluid.io/node", 80), "workers 80"),
        (json!({}), json!({}), preferring("penstock.dev/warm", 40), "fuse 40, a 40, workers 10"),
    ] {
        let mut objects = cluster(&nodes);
        merge(&mut objects[0], &dataset);
        merge(&mut objects[1], &runtime);
        assert_eq!(preferences(&led(&objects, &config), &job()), expected, "{dataset} {runtime} {config}");
    }
    let required = led(&cluster(&nodes), &json!({})).admit(&requiring(job(), "corpus")).object;
    assert_eq!((required_keys(&required), preferred_keys(&required)), (vec![WORKER_LABEL], vec![]));
}

#[test]
fn a_thin_runtime_is_ranked_only_if_it_has_a_tier() {
    let [.., claim] = juicefs::cache("");
    let with_runtime = |runtime| {
        let objects = [dataset("corpus", "thin"), runtime, claim.clone(), juicefs::node("a", &[FUSE_LABEL])];
        led(&objects, &json!({}))
    };
    assert_eq!(preferences(&with_runtime(engine("ThinRuntime", "corpus", "1Gi")), &job()), "fuse 100");
    let bare = with_runtime(fluid("ThinRuntime", "corpus", &json!({"spec": {}})));
    assert!(bare.admit(&job()).reason("preference-unscored").contains("ThinRuntime"));
}

#[test]
fn the_ranking_follows_each_change_and_outlasts_a_deleted_load() {
    let fixture = led(&cluster(&[loaded("a")]), &json!({}));
    let changes = [
        (late("b"), "a 100, workers 25"),
        (read("c"), "fuse 100, a 100, workers 25"),
        (vec![worker("a", 5)], "fuse 100, workers 25"),
        (vec![juicefs::load(&at(4))], "fuse 100, b 100, workers 25"),
    ];
    assert_eq!(preferences(&fixture, &job()), "workers 100");
    for (objects, expected) in changes {
        fixture.apply(&objects);
        assert_eq!(preferences(&fixture, &job()), expected);
    }
    fixture.delete(&Key::new(Kind::DataLoad, "ml", "fill"));
    assert_eq!(preferences(&fixture, &job()), "fuse 100, b 100, workers 25");
}

#[test]
fn a_load_of_some_paths_counts_only_if_there_is_none_of_everything() {
    let some = json!({"metadata": {"name": "labels"}, "spec": {"target": [{"path": "/labels"}]}});
    let fixture = led(&[&juicefs::cache("8Gi")[..], &loaded("a"), &late("b"), &read("c")].concat(), &json!({}));
    fixture.apply(&[with(juicefs::load(&at(5)), &some)]);
    assert_eq!(preferences(&fixture, &job()), "fuse 100, workers 100");
    fixture.apply(&[juicefs::load(&at(2))]);
    assert_eq!(preferences(&fixture, &job()), "fuse 100, a 100, workers 25");
}

#[test]
fn a_node_was_warm_for_a_pod_only_if_its_fuse_pod_came_first() {
    let mut restarted = worker("restarted", 1);
    restarted["status"] = up_since(&restarted, 5);
    restarted["status"]["containerStatuses"][0]["restartCount"] = 1.into();
    let nodes =
        [loaded("a"), and_read(late("b")), read("c"), vec![juicefs::node("restarted", &[WORKER_LABEL]), restarted]];
    let fixture = led(&cluster(&nodes), &json!({}));
    let cache =
        fixture.with_index(|index| locality::nodes_of(index, &Key::new(Kind::Dataset, "ml", "corpus"))).unwrap();
    for (node, bound, expected) in [
        ("a", 3, Warmth::Loaded),
        ("restarted", 6, Warmth::Loaded),
        ("b", 4, Warmth::ColdWorker),
        ("b", 5, Warmth::Read),
        ("c", 4, Warmth::Cold),
        ("c", 5, Warmth::Read),
        ("other", 5, Warmth::Cold),
    ] {
        assert_eq!(cache.warmth(node, at(bound).parse().ok()), expected, "{node} at {bound}");
    }
}

#[test]
fn the_nominated_node_is_a_warm_one_while_any_has_room() {
    let fixture = led(&cluster(&[loaded("a"), late("b"), read("c")]), &json!({}));
    for (cpus_taken, expected) in [([8, 0, 16], "a"), ([16, 0, 8], "c"), ([64, 0, 56], "c"), ([64, 56, 64], "b")] {
        let taken: Vec<_> = ["a", "b", "c"].into_iter().zip(cpus_taken).collect();
        assert_eq!(nominee(&fixture, &with_cpus(job(), 8), &taken).as_deref(), Some(expected));
    }
    let fixture = led(&cluster(&[late("a"), broken(read("b"))]), &json!({}));
    assert_eq!(nominee(&fixture, &job(), &[]).as_deref(), Some("a"));
}

#[test]
fn a_pod_is_gated_while_a_fuse_pod_is_lacking_and_is_not_drawn_to_a_node_that_has_no_room_for_both() {
    for (nodes, memory, is_gated, expected) in [
        (vec![loaded("a")], "248Gi", true, "workers 100"),
        (vec![and_read(loaded("a"))], "248Gi", false, "workers 100"),
        (vec![loaded("a")], "249Gi", false, ""),
        (vec![loaded("a")], "257Gi", false, "workers 100"),
    ] {
        let fixture = led(&cluster(&nodes), &json!({}));
        let pod = juicefs::job("train", memory);
        assert_eq!(!gates(&fixture.admit(&pod).object).is_empty(), is_gated, "{memory}");
        assert_eq!(preferences(&fixture, &pod), expected, "{memory}");
    }
}

#[test]
fn while_no_leader_can_look_for_room_a_pod_is_not_drawn_to_a_node_that_lacks_its_fuse_pod() {
    for (node, config, expected) in [
        (loaded("a"), json!({}), ""),
        (and_read(loaded("a")), json!({}), "workers 100"),
        (loaded("a"), json!({"affinity": {"nominate": false}}), "workers 100"),
        (loaded("a"), json!({"repair": {"mode": "off"}}), "workers 100"),
    ] {
        assert_eq!(preferences(&Fixture::new(&cluster(&[node]), &config), &job()), expected, "{config}");
    }
}

#[test]
fn a_dry_run_warns_a_job_that_fits_only_without_its_fuse_pod() {
    let large = with(juicefs::node("large", &[]), &json!({"status": {"allocatable": {"memory": "512Gi"}}}));
    for (more, pod, is_warned) in [
        (vec![], juicefs::job("train", "248Gi"), false),
        (vec![], juicefs::job("train", "249Gi"), true),
        (vec![], juicefs::job("train", "257Gi"), false),
        (vec![large.clone()], juicefs::job("train", "249Gi"), false),
        (vec![large], requiring(juicefs::job("train", "249Gi"), "corpus"), true),
    ] {
        let fixture = led(&cluster(&[loaded("a"), more]), &json!({}));
        for object in [testbed::objects::job(&pod), pod] {
            let dry_run = with(review(&object, None), &json!({"request": {"dryRun": true}}));
            let warnings = fixture.review(&dry_run).warnings().join("\n");
            assert_eq!(
                warnings.contains("beside the FUSE pod of Dataset corpus (8Gi of memory)"),
                is_warned,
                "{warnings}"
            );
        }
    }
}
