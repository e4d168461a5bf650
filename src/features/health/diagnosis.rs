//! Why a cache's pod failed, in words that an operator can act on.

use jiff::Timestamp;

use crate::features::memory::resize;
use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::index::cache_pod::CachePod;
use crate::model::index::pod_status::{Exit, OomKill, PodHealth, Trouble};
use crate::model::kind::Key;
use crate::model::kubernetes::quantity::Quantity;
use crate::rules::repair_plan;

/// These waiting reasons do not pass by themselves, unlike `ContainerCreating`.
const STUCK: [&str; 9] = [
    "CrashLoopBackOff",
    "ImagePullBackOff",
    "ErrImagePull",
    "ErrImageNeverPull",
    "ImageInspectError",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
];

#[derive(Debug, PartialEq, Eq)]
pub struct Diagnosis {
    pub cause: String,
    pub out_of_memory: bool,
    /// When the kubelet saw it, if it says.
    pub time: Option<Timestamp>,
    /// This stays the same for as long as it is the same failure, however the pod's status moves on.
    pub identity: String,
}

/// Picks the first cause: a disruption, a failed exit, a stuck container, any exit of a failed pod, or the pod's own
/// reason.
///
/// The status keeps an exit for ever, so one from before `since` counts only if its container has not recovered.
pub fn diagnose(key: &Key, pod: &CachePod, runtime: &Runtime, since: Timestamp) -> Option<Diagnosis> {
    let health = &pod.health;
    if let Some(disrupted) = disruption(pod)
        && (health.failed || pod.handle.deleting)
    {
        return Some(disrupted);
    }
    let explain = |(trouble, exit)| exited(key, pod, runtime, trouble, exit);
    let failed_exits = health.troubles.iter().filter_map(|trouble| {
        let exit = trouble.failed_exit()?;
        let is_over = trouble.exit.is_none() && trouble.waiting.is_none();
        (!is_over || exit.finished_at.is_none_or(|time| since < time)).then_some((trouble, exit))
    });
    // Another container's failure must not hide an OOM kill.
    failed_exits
        .min_by_key(|(trouble, exit)| (exit.oom.is_none(), trouble.exit.is_none()))
        .map(explain)
        .or_else(|| stuck(health))
        .or_else(|| if health.failed { exits(health).next().map(explain) } else { None })
        .or_else(|| own_reason(health))
}

/// Says what is taking a pod off its node. Its containers show only the exit that follows.
pub fn disruption(pod: &CachePod) -> Option<Diagnosis> {
    let cold = if pod.component.role == Role::Worker { ", so its part of the cache is now cold" } else { "" };
    Some(Diagnosis {
        cause: disruption_of(&pod.health, cold)?,
        out_of_memory: false,
        time: None,
        identity: "disrupted".into(),
    })
}

/// Does the same for a pod of any kind. `outcome` goes before the words that are quoted.
pub fn disruption_of(health: &PodHealth, outcome: &str) -> Option<String> {
    let PodHealth { reason, message, setback, .. } = health;
    let (reason, message) = match setback.as_deref().filter(|setback| setback.is_disruption()) {
        _ if ["Evicted", "Preempting", "Terminated", "NodeShutdown"].contains(&reason.as_str()) => (reason, message),
        setback => setback.map(|it| (&it.reason, &it.message))?,
    };
    let what = match &**reason {
        "Evicted" | "TerminationByKubelet" => "evicted by its kubelet",
        "Preempting" | "PreemptionByScheduler" => "preempted",
        "EvictionByEvictionAPI" => "evicted through the API, as by a drain",
        "DeletionByTaintManager" => "evicted for a taint of its node",
        "DeletionByPodGC" => "deleted because its node is gone",
        "Terminated" | "NodeShutdown" => "stopped because its node shut down",
        _ => "disrupted",
    };
    let words = Some(message.trim_end_matches(['.', ' '])).filter(|it| !it.is_empty()).unwrap_or(reason);
    Some(format!("it was {what}{outcome} ({words})"))
}

/// Says why a pod of any kind has failed, or why its containers cannot start.
pub fn failure_of(health: &PodHealth) -> Option<String> {
    let exited = || {
        let (trouble, exit) = exits(health)
            .find(|(trouble, exit)| exit.code != 0 && (trouble.exit.is_some() || trouble.waiting.is_some()))?;
        Some(describe_exit(&trouble.container, exit))
    };
    let others = || own_reason(health).map(|it| it.cause).or_else(exited).or_else(|| Some(stuck(health)?.cause));
    disruption_of(health, "").or_else(others)
}

fn describe_exit(container: &str, exit: &Exit) -> String {
    if !exit.start_error.is_empty() {
        return format!("container {container} could not be started ({})", exit.start_error);
    }
    format!("container {container} exited with code {} {}", exit.code, exit.reason).trim_end().into()
}

/// Says why a pod is not ready.
pub fn why_down(key: &Key, pod: &CachePod, runtime: &Runtime) -> String {
    match (diagnose(key, pod, runtime, Timestamp::MAX), pod.health.setback.as_deref()) {
        (Some(diagnosis), _) => diagnosis.cause,
        (None, Some(setback)) if !setback.is_disruption() => {
            format!("it cannot be scheduled ({})", without_preemption(&setback.message))
        }
        _ if pod.handle.deleting => "it is being deleted".into(),
        _ if pod.health.running => "it runs, and is not ready".into(),
        _ => "it has not started yet".into(),
    }
}

/// Leaves out the scheduler's account of whom it could not preempt.
fn without_preemption(message: &str) -> &str {
    let end = [" no new claims to deallocate", " preemption:"].iter().filter_map(|start| message.find(start)).min();
    message[..end.unwrap_or(message.len())].trim_end_matches('.')
}

/// Returns the present runs' exits, and then those of the runs before.
fn exits(health: &PodHealth) -> impl Iterator<Item = (&Trouble, &Exit)> {
    let present = health.troubles.iter().filter_map(|trouble| Some((trouble, trouble.exit.as_ref()?)));
    present.chain(health.troubles.iter().filter_map(|trouble| Some((trouble, trouble.last_exit.as_ref()?))))
}

fn stuck(health: &PodHealth) -> Option<Diagnosis> {
    health.troubles.iter().find_map(|Trouble { container, waiting, waiting_message, .. }| {
        let reason = waiting.as_deref().filter(|reason| STUCK.contains(reason))?;
        let mut cause = format!("container {container} is stuck in {reason}");
        if !waiting_message.is_empty() {
            cause = format!("{cause} ({waiting_message})");
        }
        // The identity leaves the reason out, since the kubelet alternates between an error and its backoff.
        Some(Diagnosis { cause, out_of_memory: false, time: None, identity: container.clone() })
    })
}

fn own_reason(PodHealth { reason, message, .. }: &PodHealth) -> Option<Diagnosis> {
    let cause = format!("{reason}: {message}").trim_end_matches([':', ' ']).into();
    (!reason.is_empty()).then(|| Diagnosis { cause, out_of_memory: false, time: None, identity: reason.clone() })
}

fn exited(key: &Key, pod: &CachePod, runtime: &Runtime, trouble: &Trouble, exit: &Exit) -> Diagnosis {
    let container = &trouble.container;
    let Some(kill) = exit.oom else {
        let cause = describe_exit(container, exit);
        // The identity leaves the time out, so that a crash loop is one Event with a count.
        let identity = format!("{container} {}", exit.code);
        return Diagnosis { cause, out_of_memory: false, time: exit.finished_at, identity };
    };
    // The failed starts that follow a kill are the same kill, so they have its identity and no time of their own.
    let time = if kill == OomKill::WhileRunning { exit.finished_at } else { None };
    Diagnosis {
        cause: explain_kill(key, pod, runtime, trouble, kill),
        out_of_memory: true,
        time,
        identity: container.clone(),
    }
}

fn explain_kill(key: &Key, pod: &CachePod, runtime: &Runtime, trouble: &Trouble, kill: OomKill) -> String {
    let Trouble { container, memory_limit, .. } = trouble;
    // The pod may have been given more since.
    let position = pod.spec().containers.iter().position(|own| own.name == **container);
    let memory_limit = position.and_then(|position| resize::limit_at_kill(pod, position)).or(*memory_limit);
    let tmpfs = mounted_tmpfs(pod, container);
    let quota = runtime.memory_quota(pod.component.role);
    let advice = if kill == OomKill::AtStart {
        format!(
            ". It cannot start again, since the full tmpfs outlives the container. To replace the pod: {}",
            repair_plan::replace_command(key, pod.component.role)
        )
    } else if runtime.ignored || pod.ignored {
        ". penstock is told to ignore it, so raise its memory limit yourself".into()
    } else {
        String::new()
    };
    let [limit, tmpfs, quota] = [memory_limit, tmpfs, quota].map(|size| size.map_or("none".into(), Quantity::readable));
    format!(
        "container {container} was OOMKilled: memory limit {limit}, tmpfs size {tmpfs}, memory quota {quota}{advice}"
    )
}

/// Adds up the memory volumes that a container mounts, at the sizes that the kubelet gave them.
fn mounted_tmpfs(pod: &CachePod, container: &str) -> Option<Quantity> {
    let spec = pod.spec();
    let mounts = &spec.all_containers().find(|own| own.name == *container)?.volume_mounts;
    let mounted = spec.volumes.iter().filter(|volume| mounts.iter().any(|mount| mount.name == volume.name));
    mounted.filter_map(|volume| pod.mounted_size(volume)).reduce(|sum, size| sum + size)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use testbed::objects::*;

    use super::*;
    use crate::model::fluid::component::Component;
    use crate::model::index::record::Stored;

    fn key() -> Key {
        Key::new(crate::model::kind::Kind::Pod, "ml", "demo-worker-0")
    }

    fn project(text: &str) -> CachePod {
        let meta = Stored::read(text).unwrap().meta;
        CachePod::project(Component::from_cache_runtime_labels(&meta).unwrap(), &meta, text).unwrap()
    }

    fn cause(status: &Value) -> Option<String> {
        let labels =
            json!({"cacheruntime.fluid.io/name": "demo", "cacheruntime.fluid.io/component-name": "demo-worker"});
        let text = json!({"metadata": {"labels": labels}, "status": status}).to_string();
        diagnose(&key(), &project(&text), &Runtime::default(), "2026-01-01T00:00:00Z".parse().unwrap())
            .map(|diagnosis| diagnosis.cause)
    }

    fn diagnosed(terminated: &Value, runtime: &Runtime) -> Diagnosis {
        let status =
            json!({"status": {"containerStatuses": [{"name": "worker", "state": {"terminated": terminated}}]}});
        let text = with(pod_of(&with_tmpfs(worker("demo", "64Mi"), "128Mi"), "demo-worker-0"), &status).to_string();
        diagnose(&key(), &project(&text), runtime, Timestamp::MIN).unwrap()
    }

    #[test]
    fn an_oom_kill_has_the_mounted_size_and_the_failed_starts_after_it_are_the_same_kill() {
        let killed = json!({"exitCode": 137, "reason": "OOMKilled"});
        let first = diagnosed(&killed, &Runtime::default());
        assert!(first.cause.contains("memory limit 64Mi, tmpfs size 64Mi") && !first.cause.contains("yourself"));
        assert!(diagnosed(&killed, &Runtime { ignored: true, ..Runtime::default() }).cause.contains("yourself"));
        let start = json!({"exitCode": 128, "reason": "StartError", "message": "container init was OOM-killed"});
        let next = diagnosed(&start, &Runtime::default());
        assert!(
            next.out_of_memory
                && next.identity == first.identity
                && next.cause.contains("kubectl delete -n ml pods/demo-worker-0")
        );
    }

    #[test]
    fn the_advice_to_replace_a_fuse_pod_says_what_that_breaks() {
        assert!(repair_plan::replace_command(&key(), Role::Client).contains("breaks their mounts"));
    }

    #[test]
    fn each_crash_of_a_loop_is_the_same_failure_at_a_later_time() {
        let [first, second] = ["2026-01-01T00:00:00Z", "2026-01-01T00:00:10Z"]
            .map(|time| diagnosed(&json!({"exitCode": 1, "finishedAt": time}), &Runtime::default()));
        assert!(first.identity == second.identity && first.time < second.time);
    }

    #[test]
    fn another_containers_exit_hides_no_oom_kill_and_an_old_one_hides_nothing() {
        let ended = |name, reason, year| {
            let exit = json!({"exitCode": 1, "reason": reason, "finishedAt": format!("{year}-06-01T00:00:00Z")});
            json!({"name": name, "state": {"running": {}}, "lastState": {"terminated": exit}})
        };
        let beside = |year, worker| cause(&json!({"containerStatuses": [ended("job", "Error", year), worker]}));
        assert!(beside(2026, ended("worker", "OOMKilled", 2026)).unwrap().contains("OOMKilled"));
        let stuck = json!({"name": "worker", "state": {"waiting": {"reason": "ImagePullBackOff"}}});
        assert!(beside(2025, stuck).unwrap().contains("ImagePullBackOff"));
        assert_eq!(beside(2025, ended("worker", "OOMKilled", 2025)), None);
    }

    #[test]
    fn causes_are_ranked() {
        let exited = |code: i32, reason: &str| json!({"terminated": {"exitCode": code, "reason": reason}});
        let waiting = |reason: &str| json!({"waiting": {"reason": reason}});
        for (phase, state, last, reason, expected) in [
            ("Running", exited(1, "Error"), exited(137, "OOMKilled"), "", Some("exited with code 1 Error")),
            ("Running", waiting("CrashLoopBackOff"), exited(137, "OOMKilled"), "", Some("was OOMKilled")),
            ("Running", waiting("CrashLoopBackOff"), exited(0, "Completed"), "", Some("stuck in CrashLoopBackOff")),
            (
                "Failed",
                exited(143, "Error"),
                json!({}),
                "Evicted",
                Some("evicted by its kubelet, so its part of the cache is now cold"),
            ),
            ("Failed", exited(0, "Completed"), json!({}), "", Some("exited with code 0")),
            ("Failed", json!({}), json!({}), "OutOfcpu", Some("OutOfcpu")),
            ("Running", json!({"running": {}}), exited(0, "Completed"), "", None),
            ("Pending", waiting("ContainerCreating"), json!({}), "", None),
        ] {
            let status = json!({"phase": phase, "reason": reason, "containerStatuses": [{"name": "worker", "state": state, "lastState": last}]});
            let found = cause(&status);
            assert_eq!(found.is_some(), expected.is_some(), "{status}");
            assert!(found.unwrap_or_default().contains(expected.unwrap_or_default()), "{status}");
        }
    }
}
