//! Which pods are gated for a nomination, and which node they get.

use serde_json::{Value, json};
use testbed::objects::*;

use crate::features::affinity::line::{Applicant, Line};
use crate::features::affinity::nomination::Candidate;
use crate::features::affinity::{datasets, nomination};
use crate::json;
use crate::json::view::Object;
use crate::model::index::Index;
use crate::model::index::fuse_pods::FusePods;
use crate::model::index::unscheduled::Fit;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::totals::Room;
use crate::model::wants::Wants;
use crate::rules::verdict::Verdict;
use crate::testing::{Fixture, patient};

fn cluster(nodes: usize) -> Vec<Value> {
    let plain = (1..nodes).map(|n| node(&format!("plain-{n}"), &json!({})));
    cached("images").into_iter().chain([node_in("n1", "a", &["images"])]).chain(plain).collect()
}

fn prefers() -> Value {
    reader("train", &["images"])
}

/// Returns the node that a pod would be nominated to, if these many CPUs of these nodes were taken.
pub fn nominee(fixture: &Fixture, pod: &Value, cpus_taken: &[(&str, u32)]) -> Option<String> {
    let text = pod.to_string();
    let Object { metadata: Some(meta), spec: Some(spec) } = json::parse(&text).unwrap() else { unreachable!() };
    let wants = Wants::from_pod(&meta, &spec);
    let fit = Fit::from_pod(&meta, &spec).unwrap();
    let candidates = fixture.decide(|context| {
        nomination::candidates(context, &datasets::resolve(context.facts, "ml", &wants, &mut Verdict::default()), &fit)
    });
    let taken = |node: &str| {
        let cpus = cpus_taken.iter().find(|(name, _)| *name == node).map_or(0, |(_, cpus)| *cpus);
        Some(Room::from([("cpu".into(), cpus.to_string().parse().unwrap())]))
    };
    nomination::choose(&candidates, &fit.requests, taken).map(|chosen| chosen.node.name().into())
}

#[test]
fn a_pod_is_gated_only_in_a_large_cluster_or_for_its_patience_and_only_while_a_leader_would_let_it_go() {
    let of_a_queue = labelled(patient(prefers(), "1m"), "kueue.x-k8s.io/podset", "main");
    for (nodes, config, pod, is_gated) in [
        (101, json!({}), prefers(), true),
        (100, json!({}), prefers(), false),
        (101, json!({"affinity": {"nominate": false}}), prefers(), false),
        (101, json!({"repair": {"mode": "off"}}), prefers(), false),
        (101, json!({}), requiring(prefers(), "images"), false),
        (101, json!({}), opted_in(pod("train")), false),
        (101, json!({}), of_a_queue.clone(), true),
        (2, json!({}), of_a_queue, false),
        (2, json!({}), patient(prefers(), "1m"), true),
        (2, json!({}), patient(prefers(), "500ms"), true),
        (2, json!({}), patient(prefers(), "0s"), false),
        (2, json!({"affinity": {"patience": "1m"}}), prefers(), false),
    ] {
        let fixture = Fixture::new(&cluster(nodes), &config);
        assert!(gates(&fixture.admit(&pod).object).is_empty(), "with no leader: {pod}");
        let fixture = fixture.with_leader();
        let admitted = fixture.admit(&pod).object;
        assert_eq!(gates(&admitted).len(), usize::from(is_gated), "{nodes} {config} {pod}");
        assert!(fixture.admit(&admitted).patch.is_empty());
    }
}

#[test]
fn a_pod_whose_node_is_not_for_penstock_to_choose_is_not_gated_and_is_told_if_it_asked_to_wait() {
    let fixture = Fixture::new(&cluster(101), &json!({})).with_leader();
    let own_term = json!([{"weight": 1, "preference": {"matchExpressions": [{"key": "spot", "operator": "Exists"}]}}]);
    let apart = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]});
    for (spec, cause) in [
        (json!({"schedulerName": "volcano"}), "another scheduler"),
        (json!({"nodeName": "n1"}), "nodeName"),
        (json!({"schedulingGates": [{"name": "kueue.x-k8s.io/topology"}]}), "another scheduling gate"),
        (
            json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": own_term}}}),
            "of its own",
        ),
        (json!({"affinity": {"podAntiAffinity": apart}}), "pod affinity"),
        (json!({"topologySpreadConstraints": [{"maxSkew": 1}]}), "spread constraint"),
        (json!({"containers": [{"name": "app", "ports": [{"hostPort": 80}]}]}), "host port"),
    ] {
        let admitted = fixture.admit(&with(patient(prefers(), "1m"), &json!({"spec": spec})));
        assert!(!gates(&admitted.object).iter().any(|gate| gate.starts_with("penstock")), "{spec}");
        assert!(admitted.reason("cannot-wait").contains(cause), "{spec}");
    }
}

#[test]
fn the_node_is_one_that_the_pod_may_run_on_with_a_ready_worker_and_room_and_the_most_caches() {
    let cordoned = with(node_in("cordoned", "a", &["images", "wide"]), &json!({"spec": {"unschedulable": true}}));
    let nodes = [
        node_in("both", "a", &["images", "wide"]),
        node_in("one", "b", &["images"]),
        node_in("other", "b", &["wide"]),
        node_in("no-worker", "c", &["images", "wide"]),
        cordoned,
    ];
    let workers = [
        ("images", "both"),
        ("wide", "both"),
        ("images", "one"),
        ("wide", "other"),
        ("images", "cordoned"),
        ("wide", "cordoned"),
    ];
    let workers = workers.map(|(dataset, node)| ready_worker(dataset, node));
    let unready = with(ready_worker("images", "no-worker"), &json!({"status": {"conditions": null}}));
    let fixture =
        Fixture::new(&[&cached("images")[..], &cached("wide"), &nodes, &workers, &[unready]].concat(), &json!({}));
    let pod = || with_cpus(reader("train", &["images", "wide"]), 8);
    let in_zone = |zone| with(pod(), &json!({"spec": {"nodeSelector": {"topology.kubernetes.io/zone": zone}}}));
    for (pod, cpus_taken, expected) in [
        (pod(), [56, 0, 0], Some("both")),
        (pod(), [57, 8, 0], Some("other")),
        (pod(), [57, 0, 8], Some("one")),
        (pod(), [57, 57, 57], None),
        (in_zone("b"), [0, 0, 8], Some("one")),
        (in_zone("c"), [0, 0, 0], None),
        (requiring(pod(), "wide"), [57, 0, 0], None),
    ] {
        let taken: Vec<_> = ["both", "one", "other"].into_iter().zip(cpus_taken).collect();
        assert_eq!(nominee(&fixture, &pod, &taken).as_deref(), expected, "{cpus_taken:?} {pod}");
    }
}

#[test]
fn a_pod_is_gated_only_if_its_cache_may_have_room_and_this_replica_could_ungate_it() {
    let is_gated = |fixture: &Fixture, pod: &Value| !gates(&fixture.admit(pod).object).is_empty();
    let fixture = || Fixture::new(&cluster(101), &json!({})).with_leader();
    let whole_node = with_cpus(prefers(), 64);
    assert!(is_gated(&fixture(), &whole_node));
    assert!(!is_gated(&fixture(), &with(whole_node, &json!({"spec": {"overhead": {"cpu": "250m"}}}))));

    let taint = json!({"key": "spot", "effect": "PreferNoSchedule"});
    let mut avoided = cluster(101);
    merge(&mut avoided[3], &json!({"spec": {"taints": [taint]}}));
    let avoided = Fixture::new(&avoided, &json!({})).with_leader();
    assert!(!is_gated(&avoided, &prefers()));
    assert!(is_gated(&avoided, &with(prefers(), &json!({"spec": {"tolerations": [{"operator": "Exists"}]}}))));

    assert!(!is_gated(&fixture().stopping(), &prefers()));
}

#[test]
fn a_pod_in_line_takes_a_worse_node_only_once_the_better_one_is_known_to_be_full() {
    let fixture = Fixture::new(&["warm", "cold"].map(|name| node_in(name, "a", &["images"])), &json!({}));
    let [warm, cold] = ["warm", "cold"]
        .map(|name| fixture.with_index(|index| index.nodes.get("", name).unwrap().facts.clone().unwrap()));
    let mut line = Line::default();
    let keys = ["first", "second"].map(|name| Key::new(Kind::Pod, "ml", name));
    for key in &keys {
        let pod = Applicant {
            key: key.clone(),
            uid: key.name.as_str().into(),
            priority: 0,
            created: jiff::Timestamp::UNIX_EPOCH,
            requests: Room::from([("cpu".into(), "64".parse().unwrap())]),
            fuse_pods: FusePods::default(),
            candidates: vec![Candidate { node: warm.clone(), score: 100 }, Candidate { node: cold.clone(), score: 25 }],
        };
        line.add(pod.into(), None);
    }
    let mut index = Index::default();
    index.node_requests.set_current("cold", true);
    assert_eq!(line.offer(&index, &cold), []);
    // The index can be ahead of the changes that the loop has handled.
    index.node_requests.set_current("warm", true);
    assert_eq!(line.offer(&index, &cold), keys);
    assert_eq!(keys.each_ref().map(|key| line.reservation(key, &key.name)), [Some("warm"), Some("cold")]);
}
