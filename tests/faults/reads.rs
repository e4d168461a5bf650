//! Faults between a bound cache and a job.

use std::process::Command;

use serde_json::json;
use testbed::nodes::{NODE_MEBIBYTES, is_ready};
use testbed::objects::*;
use testbed::{run, tool, within};

use crate::{Outage, PATIENCE, STACK, Team, cluster, reading_pod};

const CSI: &str = "CSI plugin has not asked";

#[test]
fn a_fuse_pod_that_cannot_run() {
    let crashing = Team::new("fuse-crash").cache(&json!({"fuse": {"options": {"no-such-option": "1"}}}));
    let elsewhere = Team::new("fuse-selector").cache(&json!({"fuse": {"nodeSelector": {"pool": "gpu"}}}));
    let too_large = Team::new("fuse-too-large").cache(&json!({"fuse": {"resources": {"requests": {"cpu": "64"}}}}));
    let refused = Team::new("fuse-refused");
    let critical = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical"]});
    refused.quota(&json!({"hard": {"pods": "0"}, "scopeSelector": {"matchExpressions": [critical]}}));
    let refused = refused.cache(&json!({}));
    for team in [&crashing, &elsewhere, &too_large, &refused] {
        team.wait_until_bound();
        team.create(reading_pod("train"));
    }
    crashing.explains("train", &["FUSE pod", "exited with code", "no-such-option"], &[CSI, "Make room"]);
    crashing.explains("dataset/corpus", &["Every FUSE pod"], &[]);
    elsewhere.explains("train", &["has pool=gpu", "FUSE nodeSelector"], &[CSI]);
    too_large.explains("train", &["FUSE pod", "Insufficient cpu"], &[CSI]);
    refused.explains("train", &["DaemonSet corpus-fuse has made no pod", "exceeded quota"], &[CSI]);
}

#[test]
fn a_csi_plugin_that_is_down() {
    let team = Team::new("no-csi").cache(&json!({}));
    team.wait_until_bound();
    let _outage = Outage::of("daemonset/csi-nodeplugin-fluid", "app=csi-nodeplugin-fluid");
    team.create(reading_pod("train"));
    assert!(team.explains("train", &[CSI], &["Make room"]).contains("FailedMount"));
    assert!(team.penstock(&["doctor"]).contains("FAIL  csi-plugin"));
}

#[test]
fn a_job_that_its_fuse_pod_preempts() {
    let team = Team::new("preempted").cache(&json!({"fuse": {"resources": {"requests": {"memory": "1Gi"}}}}));
    team.wait_until_bound();
    let mut pod = reading_pod("train");
    pod["spec"]["containers"][0]["resources"] = json!({"requests": {"memory": format!("{}Mi", NODE_MEBIBYTES - 900)}});
    team.create(job(&pod));
    within(PATIENCE, "a pod is left Pending", || {
        team.penstock(&["explain", "job/train"])
            .contains("has room for it beside the FUSE pod of Dataset corpus (1Gi of memory)")
    });
    assert!(team.kubectl(&["get", "events"]).contains("Preempted"));
    team.kubectl(&["delete", "job", "train"]);
}

#[test]
fn a_first_mount_raises_no_alarm_and_a_frozen_store_is_left_to_a_read() {
    let team = Team::new("frozen").cache(&json!({}));
    team.wait_until_bound();
    let pod = team.create(opted_in(reading_pod("train")));
    within(PATIENCE, "the pod is ready", || {
        let answer = team.penstock(&["explain", "train"]);
        assert!(answer.starts_with("Pod frozen/train"), "{answer}");
        is_ready(&cluster().get(&pod))
    });

    let answer = team.explains("train", &["is on node"], &[]);
    let command = answer.lines().find(|line| line.starts_with("  kubectl exec")).unwrap();
    let kubectl = tool("kubectl").get_program().to_string_lossy().into_owned();
    let read = || {
        let mut shell = Command::new("bash");
        shell.args(["-c", &format!("timeout 10 {}", command.trim().replacen("kubectl", &kubectl, 1))]);
        run(shell.env("KUBECONFIG", cluster().admin_kubeconfig()), "")
    };
    read().exits(0).says("0000000");
    STACK.source.redis.set_frozen(true);
    std::thread::sleep(std::time::Duration::from_secs(2));
    let (answer, code) = (team.penstock(&["explain", "train"]), read().code);
    STACK.source.redis.set_frozen(false);
    assert!(answer.contains("has not tried one") && code != Some(0), "{code:?} {answer}");
}
