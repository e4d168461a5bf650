//! What a queue's flavors, preemption and checks make of a Workload's terms.

use serde_json::{Value, json};
use testbed::juicefs::{self, FUSE_LABEL, WORKER_LABEL};
use testbed::objects::*;

use super::workloads::{ON_CACHE, cluster, needs, plan_at, prefers, stored};
use crate::testing::{Fixture, patient};

fn cache_node(name: &str, labels: &Value) -> Value {
    labelled(node(name, labels), "fluid.io/s-ml-images", "true")
}

fn with_gpus(mut pod: Value, count: u32) -> Value {
    pod["spec"]["containers"][0]["resources"] = json!({"limits": {"nvidia.com/gpu": count}});
    pod
}

fn admit(cluster: &[Value], workload: &Value) -> testbed::Admitted {
    Fixture::new(cluster, &json!({})).admit(workload)
}

#[test]
fn a_workload_is_kept_out_of_just_the_flavors_that_hold_no_node_of_its_cache() {
    let places = [("a100", "a"), ("a100", "b"), ("h100", "a"), ("h100", "b")];
    let labels = |(pool, zone): (&str, &str)| json!({"pool": pool, "zone": zone});
    let mut flavors = places.map(|place| flavor(&format!("{}-{}", place.0, place.1), &labels(place))).to_vec();
    flavors.extend([flavor("spot", &json!({"capacity": "spot"})), flavor("any", &json!({}))]);
    for held in 1..16 {
        let holds = |at: &usize| held >> at & 1 == 1;
        let nodes: Vec<_> = (0..4).filter(holds).map(|at| cache_node(&format!("n{at}"), &labels(places[at]))).collect();
        let cluster = [&cached("images")[..], &nodes, &queues_of(&flavors, &json!({}))].concat();
        let workload = admit(&cluster, &queued(&needs("images"))).object;
        let affinity = &workload["spec"]["podSets"][0]["template"]["spec"]["affinity"]["nodeAffinity"];
        let terms = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"].as_array().unwrap();
        // Kueue passes over an expression whose key the flavor does not have.
        let is_left = |flavor: &Value| {
            let allows = |expression: &Value| {
                let own = &flavor["spec"]["nodeLabels"][expression["key"].as_str().unwrap()];
                own.is_null()
                    || expression["values"].as_array().unwrap().contains(own) == (expression["operator"] == "In")
            };
            terms.iter().any(|term| term["matchExpressions"].as_array().unwrap().iter().all(allows))
        };
        let expected: Vec<_> = (0..4).map(|at| holds(&at)).chain([false, true]).collect();
        assert_eq!(flavors.iter().map(is_left).collect::<Vec<_>>(), expected, "{held:04b}: {terms:?}");
    }
}

#[test]
fn a_requirement_that_no_node_can_meet_keeps_a_workload_inactive_and_a_preference_is_not_tried() {
    let gpus = json!({"status": {"allocatable": {"nvidia.com/gpu": 4}}});
    let usable = with(cache_node("n1", &json!({"pool": "h100"})), &gpus);
    let tainted = |key| with(usable.clone(), &json!({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}}));
    for (node, is_tried, fault) in [
        (usable.clone(), true, None),
        (tainted("nvidia.com/gpu"), true, None),
        (tainted("team"), false, None),
        (cache_node("n1", &json!({"pool": "h100"})), false, Some("n1 has only 0 of nvidia.com/gpu")),
        (labelled(usable.clone(), "pool", "cpu"), false, Some("n1 is in no flavor")),
        (with(usable.clone(), &json!({"spec": {"unschedulable": true}})), false, Some("n1 has the taint")),
    ] {
        let flavors = [flavor("h100", &json!({"pool": "h100"}))];
        let nodes = [node.clone(), with(testbed::objects::node("no-cache", &json!({})), &gpus)];
        let cluster = [&cached("images")[..], &nodes, &queues_of(&flavors, &json!({}))].concat();
        let preferring = admit(&cluster, &queued(&with_gpus(patient(prefers("images"), "5m"), 1))).object;
        assert_eq!(!queued_terms(&preferring).is_empty(), is_tried, "{node}");
        let required = admit(&cluster, &queued(&with_gpus(needs("images"), 1)));
        assert_eq!(required.object["spec"]["active"], fault.is_none(), "{node}");
        assert!(fault.is_none_or(|fault| required.reason("deactivated").contains(fault)), "{node}");
    }
}

#[test]
fn a_requirement_is_never_dropped() {
    let apart = cluster(&[node_in("n4", "c", &["nowhere"])]);
    let both = queued(&requiring(requiring(reader("train", &["images", "nowhere"]), "images"), "nowhere"));
    assert!(admit(&apart, &both).reason("deactivated").contains("both Dataset images and Dataset nowhere"));
    let with_no_loop = Fixture::new(&apart, &json!({"repair": {"mode": "off"}})).admit(&both).object;
    assert_eq!(queued_terms(&with_no_loop)[..2], ["s-ml-images=true", "s-ml-nowhere=true"]);

    let no_volumes = queued(&requiring(opted_in(pod("train")), "images"));
    let owner = |kind| object("v1", kind, "train", &json!({"metadata": {"uid": "owner"}}));
    assert_eq!(
        queued_terms(&admit(&apart, &owned_by(no_volumes.clone(), &owner("AppWrapper"), true)).object),
        ON_CACHE
    );
    assert!(admit(&apart, &owned_by(no_volumes, &owner("Job"), true)).patch.is_empty());
}

#[test]
fn a_try_ends_when_kueue_says_no_or_after_two_seconds() {
    let fixture = Fixture::new(&cluster(&[]), &json!({}));
    let answered = |pod: &Value, reason, generation| {
        let answer =
            json!({"type": "QuotaReserved", "status": "False", "reason": reason, "observedGeneration": generation});
        with(stored(&fixture, pod), &json!({"metadata": {"generation": 2}, "status": {"conditions": [answer]}}))
    };
    let plain = prefers("images");
    let asking = patient(prefers("images"), "1m");
    let mut too_many = queued(&asking);
    too_many["spec"]["podSets"][0]["count"] = 111.into();
    assert!(fixture.admit(&too_many).reason("cache-tried").starts_with("for one try"));
    for (workload, second, is_over) in [
        (stored(&fixture, &plain), 1, false),
        (stored(&fixture, &plain), 2, true),
        (answered(&plain, "Pending", 2), 0, true),
        (answered(&plain, "Pending", 1), 0, false),
        (answered(&plain, "PendingEvaluation", 2), 0, false),
        (answered(&plain, "AdmissionGated", 2), 60, false),
        (answered(&plain, "Inadmissible", 2), 60, false),
        (answered(&plain, "Waiting", 2), 60, false),
        (answered(&asking, "Pending", 2), 59, false),
    ] {
        assert_eq!(plan_at(&fixture, &workload, second).ran_out.is_some(), is_over, "{workload}");
    }
}

#[test]
fn a_preference_is_tried_only_where_it_could_preempt_nobody_unless_the_job_asks() {
    let running = |queue: &str, flavor: &str, priority: i32| {
        let held = json!({"clusterQueue": queue, "podSetAssignments": [{"name": "main", "flavors": {"pods": flavor}}]});
        let status = with(admission(), &json!({"admission": held}));
        with(queued(&pod("running")), &json!({"spec": {"priority": priority}, "status": status}))
    };
    let [.., shared, _] = &queues("LowerPriority")[..] else { unreachable!() };
    let shared =
        with(shared.clone(), &json!({"spec": {"cohortName": "all", "preemption": {"reclaimWithinCohort": "Any"}}}));
    let other = |borrowed: &str| {
        let usage = json!([{"name": "zone-a", "resources": [{"name": "pods", "borrowed": borrowed}]}]);
        with(shared.clone(), &json!({"metadata": {"name": "other"}, "status": {"flavorsReservation": usage}}))
    };
    for (more, pod, is_tried) in [
        (vec![], prefers("images"), true),
        (vec![running("shared", "zone-a", -1)], prefers("images"), false),
        (vec![running("shared", "zone-a", 0)], prefers("images"), true),
        (vec![running("shared", "zone-b", -1)], prefers("images"), true),
        (vec![running("other", "zone-a", 5), other("0")], prefers("images"), true),
        (vec![running("other", "zone-a", 5), other("2")], prefers("images"), false),
        (vec![running("shared", "zone-a", -1)], patient(prefers("images"), "1m"), true),
        (vec![running("shared", "zone-a", -1)], needs("images"), true),
    ] {
        let cluster = cluster(&[std::slice::from_ref(&shared), &more].concat());
        for config in [json!({}), json!({"affinity": {"patience": "1m"}})] {
            let admitted = Fixture::new(&cluster, &config).admit(&queued(&pod));
            assert_eq!(queued_terms(&admitted.object) == ON_CACHE, is_tried, "{more:?} {pod}");
            assert!(is_tried || admitted.reason("no-patience").contains("preempt another job in flavor zone-a"));
        }
    }
}

#[test]
fn what_terms_would_harm_is_left_alone() {
    let checked_by = |controller: &str| {
        let spec = json!({"metadata": {"namespace": null}, "spec": {"controllerName": controller}});
        let check = object("kueue.x-k8s.io/v1beta2", "AdmissionCheck", "check", &spec);
        let [.., shared, _] = &queues("Never")[..] else { unreachable!() };
        vec![
            check,
            with(
                shared.clone(),
                &json!({"spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": "check"}]}}}),
            ),
        ]
    };
    let copy: fn(Value) -> Value = |workload| labelled(workload, "kueue.x-k8s.io/multikueue-origin", "manager");
    let next_slice: fn(Value) -> Value = |workload| {
        with(
            workload,
            &json!({"metadata": {"annotations": {"kueue.x-k8s.io/workload-slice-replacement-for": "ml/first"}}}),
        )
    };
    let partial: fn(Value) -> Value = |mut workload| {
        workload["spec"]["podSets"][0]["minCount"] = 1.into();
        workload
    };
    for (more, change, cause, keeps_requirement, may_wait) in [
        (vec![], copy, "MultiKueue", false, false),
        (checked_by("kueue.x-k8s.io/multikueue"), |workload| workload, "MultiKueue", false, false),
        (checked_by("kueue.x-k8s.io/provisioning-request"), |workload| workload, "admission check", true, true),
        (vec![], partial, "minCount", true, true),
        (vec![], next_slice, "next slice", true, false),
    ] {
        let admit = |pod| admit(&cluster(&more), &change(queued(&pod)));
        let preferring = admit(patient(prefers("images"), "1m"));
        assert!(
            queued_terms(&preferring.object).is_empty() && preferring.reason("no-patience").contains(cause),
            "{cause}"
        );
        assert_eq!(queued_terms(&admit(needs("images")).object) == ON_CACHE, keeps_requirement, "{cause}");
        assert_eq!(admit(waiting_for(prefers("images"), "busy")).object["spec"]["active"], !may_wait, "{cause}");
    }
}

#[test]
fn a_job_whose_gpus_come_through_dra_stays_active_and_is_kept_out_of_the_other_pool() {
    let flavors = ["a100", "h100"].map(|pool| flavor(pool, &json!({"pool": pool})));
    let mut queues = queues_of(&flavors, &json!({}));
    for queue in queues.iter_mut().filter(|queue| queue["kind"] == "ClusterQueue") {
        queue["spec"]["resourceGroups"][0]["coveredResources"] = json!(["nvidia.com/gpu"]);
    }
    let cluster = [&cached("images")[..], &[cache_node("n1", &json!({"pool": "h100"}))], &queues].concat();
    let claims = json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}]}});
    for pod in [with_gpus(needs("images"), 1), with(needs("images"), &claims)] {
        let workload = admit(&cluster, &queued(&pod)).object;
        assert_eq!(workload["spec"]["active"], true, "{pod}");
        assert!(queued_terms(&workload).iter().any(|term| term.contains("pool")), "{workload}");
    }
}

#[test]
fn the_try_is_on_the_warm_nodes_if_they_could_hold_the_job_beside_its_fuse_pods() {
    let in_zone = |zone, label| labelled(juicefs::node(zone, &[label]), "topology.kubernetes.io/zone", zone);
    let nodes = [in_zone("a", FUSE_LABEL), in_zone("b", WORKER_LABEL), juicefs::worker("b", 3)];
    let cluster = [&juicefs::cache("8Gi")[..], &[juicefs::load(&juicefs::at(2))], &nodes, &queues("Never")].concat();
    let tried = |memory| queued_terms(&admit(&cluster, &queued(&juicefs::job("train", memory))).object);
    // The Workload has two pods, and a node has 256Gi.
    assert_eq!(tried("124Gi"), ["f-ml-corpus=true", "zone!=b,c"]);
    assert_eq!(tried("125Gi"), ["zone!=c", "f-ml-corpus=true"]);
    assert_eq!(tried("249Gi"), [""; 0]);

    let required = admit(&cluster, &queued(&requiring(juicefs::job("train", "249Gi"), "corpus")));
    assert!(required.reason("deactivated").contains("beside the FUSE pod of Dataset corpus"));
}
