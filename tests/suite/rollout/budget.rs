//! Who can start a rollout, and who can keep its slot. `src/features/tests/simulation` has the lagging watches and lost
//! replies.

use serde_json::{Value, json};
use testbed::{Cluster, Installation, eventually, objects::*, throughout};

use crate::rollout::repair::{block, class_workers, count_at, edit_class, report_rollout};
use crate::{BINARY, create_all, protect};

/// Marks a workload as an earlier release would while it rolls out.
fn rolling(revision: &str) -> Value {
    let until = jiff::Timestamp::now() + jiff::SignedDuration::from_mins(9);
    let progress = json!({"revision": revision, "phase": "Rolling", "attempts": 1, "until": until});
    json!({"metadata": {"annotations": {"penstock.dev/repair": progress.to_string()}}})
}

#[test]
fn a_tenants_annotation_gives_no_slot() {
    let cluster = Cluster::start();
    let workers = class_workers(&cluster, 1);
    let forged = |name| with(workload("Deployment", name, "worker", &limits("1Gi")), &rolling("0123456789abcdef"));
    // This one is there when the first leader looks for rollouts to adopt.
    cluster.create(&forged("no-such-runtime"));
    let _penstock = protect(&cluster, &json!({}));
    edit_class(&cluster, "3Gi");
    eventually("the real cache is repaired", || count_at(&cluster, &workers, "3Gi") == 1);
    report_rollout(&cluster, &workers[0], true);

    create_all(&cluster, &[cache_runtime("real", &json!({"resources": limits("1Gi")})), forged("real")]);
    edit_class(&cluster, "4Gi");
    eventually("it is repaired again", || count_at(&cluster, &workers, "4Gi") == 1);
}

#[test]
fn editing_a_runtime_that_is_never_ready_does_not_keep_its_slot() {
    let cluster = Cluster::start();
    let workers = class_workers(&cluster, 1);
    let runtime = |size: u32| cache_runtime("stuck", &json!({"resources": limits(&format!("{size}Mi"))}));
    create_all(&cluster, &[runtime(100), worker("stuck", "1Gi")]);
    let _penstock = protect(&cluster, &json!({"repair": {"rolloutDeadline": "4s"}}));
    cluster.told("Repaired");

    edit_class(&cluster, "3Gi");
    let mut size = 100;
    eventually("the other cache gets its turn", || {
        size += 1;
        cluster.patch(&runtime(size), &runtime(size));
        std::thread::sleep(std::time::Duration::from_millis(900));
        count_at(&cluster, &workers, "3Gi") == 1
    });
}

#[test]
fn the_first_leader_adopts_a_rollout_that_an_earlier_release_began() {
    let cluster = Cluster::start();
    let workers = class_workers(&cluster, 2);
    edit_class(&cluster, "3Gi");
    cluster.patch(&workers[1], &overwrite(&limits("3Gi")));
    cluster.patch(&workers[1], &rolling("0123456789abcdef"));
    report_rollout(&cluster, &workers[1], false);

    let _penstock = protect(&cluster, &json!({}));
    cluster.is_told("RepairWaiting", "a rollout slot");
    throughout(2, "the other cache waits", || count_at(&cluster, &workers, "3Gi") == 1);
    report_rollout(&cluster, &workers[1], true);
    eventually("it has its turn", || count_at(&cluster, &workers, "3Gi") == 2);
}

#[test]
fn a_slot_in_the_format_of_0_1_0_is_kept_until_its_rollout_ends() {
    let cluster = Cluster::start();
    let workers = class_workers(&cluster, 2);
    edit_class(&cluster, "4Gi");
    let until = (jiff::Timestamp::now() + jiff::SignedDuration::from_mins(9)).to_string();
    let progress = json!({"revision": "bc0e0095b1060c1c", "phase": "Patched", "attempts": 1, "until": until});
    cluster.patch(&workers[1], &overwrite(&limits("4Gi")));
    cluster.patch(&workers[1], &json!({"metadata": {"annotations": {"penstock.dev/repair": progress.to_string()}}}));
    let ledger = include_str!("../../stored/format-2-ledger.json").replace("$DEADLINE", &until);
    let ledger = ledger.replace("$UID", workers[1]["metadata"]["uid"].as_str().unwrap());
    let metadata =
        json!({"metadata": {"namespace": "penstock-system", "annotations": {"penstock.dev/budget": ledger}}});
    cluster.add_namespace("penstock-system");
    cluster.create(&object("coordination.k8s.io/v1", "Lease", "penstock", &metadata));

    let _penstock = protect(&cluster, &json!({}));
    cluster.is_told("RepairWaiting", "a rollout slot");
    report_rollout(&cluster, &workers[1], true);
    eventually("the other cache has its turn", || count_at(&cluster, &workers, "4Gi") == 2);
    eventually("the first has converged", || block(&cluster.get(&workers[1]))["phase"] == "Converged");
    assert_eq!(block(&cluster.get(&workers[1]))["revision"], block(&cluster.get(&workers[0]))["revision"]);
}

#[test]
fn a_sync_that_carries_the_desired_value_starts_no_rollout() {
    for (mode, restarted) in [("enforce", 1), ("report", 0)] {
        let cluster = Cluster::start();
        let workers = class_workers(&cluster, 3);
        let _penstock = protect(&cluster, &json!({"repair": {"mode": mode}}));
        edit_class(&cluster, "3Gi");
        cluster.told(if restarted == 0 { "DriftDetected" } else { "Repaired" });

        let patch = overwrite(&limits("3Gi")).to_string();
        let fluid = ["--as=system:serviceaccount:fluid-system:controller", "--as-group=system:masters"];
        for index in 0..3 {
            let name = format!("advancedstatefulset/cache-{index}-worker");
            cluster.kubectl(&[&["patch", &name, "--type=json", "-p", &patch], &fluid[..]].concat(), "").exits(0);
        }
        assert_eq!(count_at(&cluster, &workers, "3Gi"), restarted, "{mode}");

        for worker in &workers {
            assert_eq!(memory_limit(&cluster.patch(worker, &overwrite(&limits("3Gi")))), "3Gi", "a person's edit");
        }
    }
}

#[test]
fn a_paused_workload_takes_no_slot_and_a_rollout_that_makes_progress_keeps_its_own() {
    let cluster = Cluster::start();
    let [paused, large] = <[Value; 2]>::try_from(class_workers(&cluster, 2)).unwrap();
    cluster.patch(&paused, &json!({"spec": {"updateStrategy": {"rollingUpdate": {"paused": true}}}}));
    cluster.patch(&large, &json!({"spec": {"replicas": 6}}));
    let _penstock = protect(&cluster, &json!({"repair": {"rolloutDeadline": "6s"}}));
    edit_class(&cluster, "3Gi");

    eventually("the large one rolls", || memory_limit(&cluster.get(&large)) == "3Gi");
    let generation = cluster.get(&large)["metadata"]["generation"].take();
    for updated in 1..=6 {
        let status =
            json!({"observedGeneration": generation, "replicas": 6, "readyReplicas": 6, "updatedReplicas": updated});
        cluster.set_status(&large, &status);
        throughout(2, "it has not failed", || block(&cluster.get(&large))["phase"] != "Failed");
    }
    eventually("it converges", || block(&cluster.get(&large))["phase"] == "Converged");
    cluster.is_told("DriftDetected", "paused");
    assert_eq!((memory_limit(&cluster.get(&paused)), cluster.events("Repaired").len()), ("2Gi", 1));
}

#[test]
fn an_outage_is_no_attempt_and_holds_nothing() {
    let cluster = Cluster::start();
    let workers = class_workers(&cluster, 1);
    let outage = cluster.fail_updates("advancedstatefulsets", "true");
    let _penstock = protect(&cluster, &json!({"repair": {"backoff": "1s"}}));
    edit_class(&cluster, "3Gi");
    eventually("more patches have failed than a hold takes", || {
        cluster.count_requests("patch", "advancedstatefulsets") >= 4
    });

    cluster.delete(&outage);
    eventually("it is repaired", || count_at(&cluster, &workers, "3Gi") == 1);
    assert_eq!(block(&cluster.get(&workers[0]))["attempts"], 1);
    assert_eq!((cluster.events("RepairFailed").len(), cluster.events("RepairHeld").len()), (0, 0));
}

#[test]
fn an_event_about_a_standing_fault_comes_back_after_it_has_expired() {
    let cluster = Cluster::start();
    create_all(&cluster, &[cache_runtime("classless", &json!({})), worker("classless", "1Gi")]);
    let installation = Installation::new(&cluster, &json!({"config": {"repair": {"eventRenewal": "2s"}}}));
    let _penstock = installation.replica(&cluster, BINARY).start();

    let told = cluster.told("RepairSkipped");
    cluster.kubectl(&["delete", "events", "--all"], "").exits(0);
    assert_eq!(cluster.told("RepairSkipped"), told);
    let renewed = || cluster.events("RepairSkipped")[0]["metadata"]["annotations"]["penstock.dev/renewed"].clone();
    let first = renewed();
    eventually("it is renewed", || renewed() != first);
    assert_eq!(cluster.events("RepairSkipped").len(), 1);
}
