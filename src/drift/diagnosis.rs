//! Why a cache's pod failed, in words that an operator can act on.

use jiff::Timestamp;

use crate::model::{
    fluid::{runtimes::runtime::Runtime, tiers::Tiers},
    index::{
        pod::CachePod,
        pod_status::{Exit, PodHealth, Trouble},
    },
    kubernetes::quantity::Quantity,
};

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

/// One failure of a pod.
#[derive(Debug, PartialEq, Eq)]
pub struct Diagnosis {
    pub cause: String,
    pub out_of_memory: bool,
    /// This is when the kubelet saw it, if it says.
    pub time: Option<Timestamp>,
    /// This stays the same for as long as it is the same failure, however the pod's status moves on.
    pub identity: String,
}

/// Picks the most telling cause: a failed exit, a stuck container, any exit of a failed pod, or the pod's own reason.
pub fn diagnose(pod: &CachePod, runtime: &Runtime) -> Option<Diagnosis> {
    let health = &pod.health;
    let explain = |(trouble, exit)| exited(pod, runtime, trouble, exit);
    let failed_exit = exits(health).find(|(_, exit)| exit.code != 0);
    failed_exit
        .map(explain)
        .or_else(|| stuck(health))
        .or_else(|| exits(health).next().filter(|_| health.failed).map(explain))
        .or_else(|| own_reason(health))
}

/// Returns the present runs' exits, and then those of the runs before.
fn exits(health: &PodHealth) -> impl Iterator<Item = (&Trouble, &Exit)> {
    let present = health.troubles.iter().filter_map(|trouble| Some((trouble, trouble.exit.as_ref()?)));
    present.chain(health.troubles.iter().filter_map(|trouble| Some((trouble, trouble.last_exit.as_ref()?))))
}

fn stuck(health: &PodHealth) -> Option<Diagnosis> {
    health.troubles.iter().find_map(|Trouble { container, waiting, .. }| {
        let reason = waiting.as_deref().filter(|reason| STUCK.contains(reason))?;
        let cause = format!("container {container} is stuck in {reason}");
        // The identity leaves the reason out, since the kubelet alternates between an error and its backoff.
        Some(Diagnosis { cause, out_of_memory: false, time: None, identity: container.clone() })
    })
}

fn own_reason(PodHealth { reason, message, .. }: &PodHealth) -> Option<Diagnosis> {
    let cause = format!("{reason}: {message}").trim_end_matches([':', ' ']).into();
    (!reason.is_empty()).then(|| Diagnosis { cause, out_of_memory: false, time: None, identity: reason.clone() })
}

fn exited(pod: &CachePod, runtime: &Runtime, trouble: &Trouble, exit: &Exit) -> Diagnosis {
    let container = &trouble.container;
    let out_of_memory = exit.reason == "OOMKilled";
    let cause = if out_of_memory {
        explain_kill(pod, runtime, trouble)
    } else {
        format!("container {container} exited with code {} {}", exit.code, exit.reason).trim_end().into()
    };
    let identity = format!("{container} {} {:?}", exit.code, exit.finished_at);
    Diagnosis { cause, out_of_memory, time: exit.finished_at, identity }
}

fn explain_kill(pod: &CachePod, runtime: &Runtime, Trouble { container, memory_limit, .. }: &Trouble) -> String {
    let words = |size: Option<Quantity>| size.map_or("none".into(), |size| size.to_string());
    let quota = runtime.tiers(pod.component.role).and_then(Tiers::memory_total);
    let advice = if memory_limit.is_some() && pod.tmpfs >= *memory_limit {
        "A full tmpfs leaves no room under that limit; `penstock drift` shows what it should be"
    } else {
        "Raise the component's memory limit, to which the quota is added"
    };
    let (limit, tmpfs, quota) = (words(*memory_limit), words(pod.tmpfs), words(quota));
    format!(
        "container {container} was OOMKilled: memory limit {limit}, tmpfs size {tmpfs}, memory quota {quota}. {advice}"
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::index::{pod::Pod, record::Stored};

    fn cause(status: &Value) -> Option<String> {
        let labels =
            json!({"cacheruntime.fluid.io/name": "demo", "cacheruntime.fluid.io/component-name": "demo-worker"});
        let text = json!({"metadata": {"labels": labels}, "status": status}).to_string();
        let pod = Pod::project(&Stored::read(&text).unwrap().meta, &text).unwrap();
        diagnose(&pod.cache.unwrap(), &Runtime::default()).map(|diagnosis| diagnosis.cause)
    }

    #[test]
    fn causes_are_ranked() {
        let exited = |code: i32, reason: &str| json!({"terminated": {"exitCode": code, "reason": reason}});
        let waiting = |reason: &str| json!({"waiting": {"reason": reason}});
        for (phase, state, last, reason, expected) in [
            ("Running", exited(1, "Error"), exited(137, "OOMKilled"), "", Some("exited with code 1 Error")),
            ("Running", waiting("CrashLoopBackOff"), exited(137, "OOMKilled"), "", Some("was OOMKilled")),
            ("Running", waiting("CrashLoopBackOff"), exited(0, "Completed"), "", Some("stuck in CrashLoopBackOff")),
            ("Failed", exited(0, "Completed"), json!({}), "Evicted", Some("exited with code 0")),
            ("Failed", json!({}), json!({}), "Evicted", Some("Evicted")),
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
