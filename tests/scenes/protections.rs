//! `headroom.reserve` and `priority.enabled`, which take room and rank from jobs and must still kill none.

use serde_json::{Value, json};
use testbed::nodes::{NODE_MEBIBYTES, name_of, node_of};
use testbed::objects::*;
use testbed::{eventually, throughout};

use crate::stage::*;
use crate::stand_in::cache_workload;

fn both() -> Value {
    json!({"headroom": {"reserve": true}, "priority": {"enabled": true}})
}

#[test]
fn turning_them_on_kills_nothing_on_full_nodes() {
    play(|stage| {
        let worker = stage.cache(&json!({"fuse": {"resources": memory(TIER, TIER)}}));
        let jobs = stage.fill_nodes(0);
        stage.install_with(&both());
        stage.delete(
            &stage.pods("role=juicefs-fuse").into_iter().find(|pod| node_of(pod) == node_of(&jobs[0])).unwrap(),
        );
        stage.delete(&worker);
        if stage.has_penstock {
            eventually("caches says why the worker is Pending", || {
                stage.penstock(&["caches"]).stdout.contains("The pod's PriorityClass penstock-cache never preempts")
            });
        }
        stage.delete(&jobs[0]);
        let worker = stage.workers(1).remove(0);
        // The FUSE pod reserves the tier, which they share.
        assert_eq!(running_with(&worker, "requests"), if stage.has_penstock { "500Mi" } else { "none" });
        jobs[1..].iter().for_each(|job| stage.reads_again(job));
    });
}

/// Starts a JuiceFS worker and a stand-in for Alluxio's master on one node, and has each use what a real one does.
fn worker_and_master(stage: &Stage) -> [Value; 2] {
    let first_node = json!({"nodeSelector": {"kubernetes.io/hostname": "node-1"}});
    let worker = stage.cache(&json!({"worker": first_node}));
    let runtime = stage.cluster.create(&engine("AlluxioRuntime", "photos", "1Gi"));
    stage.cluster.create(&cache_workload(&runtime, "alluxio-master", &json!({}), &first_node));
    let master = stage.ready(&pod("photos-master-0"));
    for (pod, size) in [(&worker, 300), (&master, 500)] {
        let fill = format!("dd if=/dev/zero of=/dev/shm/{} bs=1M count={size}", name_of(pod));
        stage.kubectl(&["exec", name_of(pod), "--", "/bin/sh", "-c", &fill]);
    }
    [worker, master]
}

fn have_lasted(stage: &Stage, pods: &[Value]) -> bool {
    pods.iter().all(|pod| {
        let now = stage.cluster.get(pod);
        now["metadata"]["uid"] == pod["metadata"]["uid"]
            && now["status"]["phase"] == "Running"
            && now["metadata"]["deletionTimestamp"].is_null()
    })
}

#[test]
fn a_worker_and_a_master_outlast_a_job_that_overruns() {
    for has_penstock in [false, true] {
        let stage = Stage::empty(has_penstock);
        stage.install_with(&both());
        let cache = worker_and_master(&stage);
        // The kubelet evicts before the kernel would kill, so the job stops between the two.
        let size = NODE_MEBIBYTES - 800 + 100;
        let mut greedy = on_node(
            scripted("greedy", 1800, &format!("dd if=/dev/zero of=/scratch/data bs=1M count={size}")),
            "node-1",
        );
        merge(&mut greedy["spec"], &json!({"volumes": [{"name": "scratch", "emptyDir": {"medium": "Memory"}}]}));
        greedy["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "scratch", "mountPath": "/scratch"}]);
        stage.cluster.create(&greedy);
        if has_penstock {
            eventually("the job is evicted", || stage.cluster.get(&greedy)["status"]["reason"] == "Evicted");
            throughout(15, "the cache lasts", || have_lasted(&stage, &cache));
        } else {
            eventually("a pod of the cache is evicted", || !have_lasted(&stage, &cache));
        }
    }
}

#[test]
fn a_job_of_high_priority_preempts_the_worker_only_by_default_and_is_warned_of_that() {
    for config in [json!({}), both()] {
        let stage = Stage::empty(true);
        stage.install_with(&config);
        let worker = stage.cache(&json!({"worker": {"resources": {"requests": {"memory": "1Gi"}}}}));
        stage.cluster.apply(&priority_class("urgent", 1_000_000));
        let urgent = requiring(opted_in(reading_job("urgent", NODE_MEBIBYTES - SLACK)), DATASET);
        let urgent = with(urgent, &json!({"spec": {"priorityClassName": "urgent"}}));
        let is_protected = config == both();
        assert_eq!(
            stage.cluster.dry_run(&job(&urgent)).warns("it can preempt a worker of Dataset corpus"),
            !is_protected
        );
        stage.cluster.create(&urgent);
        if is_protected {
            eventually("the scheduler has tried", || {
                stage.cluster.get(&urgent)["status"].to_string().contains("preemption:")
            });
            throughout(3, "the worker lasts", || have_lasted(&stage, std::slice::from_ref(&worker)));
        } else {
            eventually("the worker is preempted", || !have_lasted(&stage, std::slice::from_ref(&worker)));
        }
    }
}
