//! Why a cache's pod failed, in words that an operator can act on.

use jiff::Timestamp;

use crate::model::{
    pod::{CachePod, Exit, Trouble},
    quantity::Quantity,
    runtime::Runtime,
};

/// Waiting reasons that do not pass by themselves, unlike `ContainerCreating`.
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
    /// The kubelet's.
    pub time: Option<Timestamp>,
    /// The same for as long as it is the same failure, however the pod's status moves on.
    pub identity: String,
}

pub fn diagnose(pod: &CachePod, runtime: &Runtime) -> Option<Diagnosis> {
    type Pick = fn(&Trouble) -> Option<&Exit>;
    let (current, last): (Pick, Pick) = (|trouble| trouble.exit.as_ref(), |trouble| trouble.last_exit.as_ref());
    let exit = |counts: &dyn Fn(&Exit) -> bool| {
        let mut exits = [current, last]
            .into_iter()
            .flat_map(|pick| pod.troubles.iter().filter_map(move |trouble| Some((trouble, pick(trouble)?))));
        exits.find(|(_, exit)| counts(exit)).map(|(trouble, exit)| exited(pod, runtime, trouble, exit))
    };
    let untimed = |cause, identity| Diagnosis { cause, out_of_memory: false, time: None, identity };
    let stuck = || {
        pod.troubles.iter().find_map(|Trouble { container, waiting, .. }| {
            let reason = waiting.as_deref().filter(|reason| STUCK.contains(reason))?;
            // Not by reason: the kubelet alternates between an error and its backoff.
            Some(untimed(format!("container {container} is stuck in {reason}"), container.clone()))
        })
    };
    let own = || {
        pod.reason.as_ref().map(|(reason, message)| {
            untimed(format!("{reason}: {message}").trim_end_matches([':', ' ']).into(), reason.clone())
        })
    };
    exit(&|exit| exit.code != 0).or_else(stuck).or_else(|| exit(&|_| pod.failed)).or_else(own)
}

fn exited(pod: &CachePod, runtime: &Runtime, trouble: &Trouble, exit: &Exit) -> Diagnosis {
    let Trouble { container, memory_limit, .. } = trouble;
    let out_of_memory = exit.reason == "OOMKilled";
    let cause = if out_of_memory {
        let quota = runtime
            .cache
            .as_ref()
            .and_then(|cache| cache.component(pod.component.role).tiers.as_ref().ok()?.memory_total());
        let [limit, tmpfs, quota] = [*memory_limit, pod.tmpfs, quota]
            .map(|size: Option<Quantity>| size.map_or("none".into(), |size| size.to_string()));
        let advice = if memory_limit.is_some() && pod.tmpfs >= *memory_limit {
            "A full tmpfs leaves no room under that limit; `penstock drift` shows what it should be"
        } else {
            "Raise the component's memory limit, to which the quota is added"
        };
        format!(
            "container {container} was OOMKilled: memory limit {limit}, tmpfs size {tmpfs}, memory quota {quota}. {advice}"
        )
    } else {
        format!("container {container} exited with code {} {}", exit.code, exit.reason).trim_end().into()
    };
    Diagnosis {
        cause,
        out_of_memory,
        time: exit.finished_at,
        identity: format!("{container} {} {:?}", exit.code, exit.finished_at),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::{pod::Pod, record::Stored};

    fn cause(status: &Value) -> Option<String> {
        let labels =
            json!({"cacheruntime.fluid.io/name": "demo", "cacheruntime.fluid.io/component-name": "demo-worker"});
        let text = json!({"metadata": {"labels": labels}, "status": status}).to_string();
        let pod = Pod::project(&Stored::read(&text).unwrap().meta, "ml", &text).unwrap();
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
