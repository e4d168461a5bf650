//! What the loop has to tell an operator. Each notice becomes one Event.

use std::sync::Arc;

use jiff::Timestamp;

use super::attempts::{Timing, after};
use crate::{
    drift::{
        diagnosis::diagnose,
        finding::{Finding, Target},
    },
    model::{
        fluid::{
            dataset::{Dataset, DatasetPhase},
            runtimes::runtime::Runtime,
        },
        index::{pod::Pod, store::Index, table::Table},
        kind::{Key, Kind},
        marks,
        progress::{MAX_ATTEMPTS, Phase, Progress},
    },
    rules::difference::Difference,
};

pub const REPAIRED: &str = "Repaired";

pub struct Notice {
    pub about: Key,
    pub uid: String,
    pub reason: &'static str,
    pub message: String,
    /// Tells this occasion from others with the same object and reason.
    pub occasion: String,
    /// When it happened, if not now.
    pub time: Option<Timestamp>,
}

fn listed(differences: &[Difference]) -> String {
    differences.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}

impl Notice {
    /// For a state of affairs, told once for as long as its words stay the same.
    fn standing(finding: &Finding, reason: &'static str, message: String) -> Self {
        let uid = finding.target.handle().uid.clone();
        Self { about: finding.key.clone(), uid, reason, occasion: message.clone(), message, time: None }
    }

    /// For something that happened to this version of the object.
    fn occasional(finding: &Finding, reason: &'static str, message: String) -> Self {
        let notice = Self::standing(finding, reason, message);
        Self { occasion: format!("{} {}", finding.target.handle().resource_version, notice.message), ..notice }
    }

    pub fn repaired(finding: &Finding) -> Self {
        let effect = match finding.target {
            _ if finding.rolls() => "Restarting the cache: ",
            Target::Workload(_) => "Each pod gets this only once it is deleted (OnDelete): ",
            _ => "",
        };
        Self::occasional(finding, REPAIRED, format!("{effect}{}", listed(&finding.differences)))
    }

    pub fn failed(finding: &Finding, block: &Progress, what_happened: &str) -> Self {
        let attempt = format!("Repair {} of {MAX_ATTEMPTS} {what_happened}", block.attempts.min(MAX_ATTEMPTS));
        if block.attempts >= MAX_ATTEMPTS {
            let message = format!(
                "{attempt}. It is held until the desired state changes or the annotation {} is removed",
                marks::REPAIR
            );
            Self::occasional(finding, "RepairHeld", message)
        } else if finding.is_drifted() {
            Self::occasional(finding, "RepairFailed", format!("{attempt}. The next is due at {:.0}", block.until))
        } else {
            Self::occasional(
                finding,
                "RepairFailed",
                format!("{attempt}. Other repairs go ahead; look at this workload's pods"),
            )
        }
    }

    pub fn forbidden(finding: &Finding, refusal: &str) -> Self {
        Self::standing(
            finding,
            "RepairForbidden",
            format!("Delete this placeholder when its job ends. Its owner cannot be changed: {refusal}"),
        )
    }
}

/// Everything that is wrong now and that no write will put right.
pub fn standing(index: &Index, findings: &[Finding], timing: Timing) -> Vec<Notice> {
    let mut notices = Vec::new();
    for finding in findings {
        if let Some(why) = finding.only_reported.filter(|_| finding.is_drifted()) {
            notices.push(Notice::standing(
                finding,
                "DriftDetected",
                format!("Not repaired, because {why}: {}", listed(&finding.differences)),
            ));
        }
        if let Some(first) = finding.stale.first() {
            notices.push(match finding.target {
                Target::Node(_) => Notice::standing(finding, "StaleLabels", listed(&finding.stale)),
                Target::Placeholder(_) => Notice::standing(
                    finding,
                    "OriginatorGone",
                    format!("Delete this placeholder if its job has ended: {}", first.why),
                ),
                Target::Workload(_) => {
                    let causes: Vec<_> = finding.stale.iter().map(|fault| &*fault.why).collect();
                    Notice::standing(finding, "RepairSkipped", causes.join("; "))
                }
            });
        }
        notices.extend(dataset_failed(index, finding, timing));
    }
    notices.extend(index.all(Table::CachePods).into_iter().filter_map(|(key, pod)| pod_failed(index, &key, pod)));
    notices
}

fn dataset_failed(index: &Index, finding: &Finding, timing: Timing) -> Option<Notice> {
    let Target::Workload(workload) = &finding.target else { return None };
    let recent = |block: &&Progress| {
        block.phase == Phase::Converged && timing.now < after(block.until, timing.config.rollout_deadline)
    };
    let block = workload.handle.progress.as_ref().filter(recent)?;
    let about = Key::new(Kind::Dataset, &finding.key.namespace, &workload.component.as_ref()?.runtime);
    let dataset = index
        .get::<Arc<Dataset>>(about.kind, &about.namespace, &about.name)
        .filter(|dataset| dataset.phase == DatasetPhase::Failed)?;
    let message = format!(
        "The Dataset is Failed although the repair of {} has rolled out. Some Fluid builds leave it so after any rollout; \
         if the cache is healthy, set status.phase back to Bound",
        finding.key
    );
    let occasion = format!("{} {}", workload.handle.uid, block.until);
    Some(Notice { about, uid: dataset.uid.clone(), reason: "DatasetFailedAfterRollout", message, occasion, time: None })
}

fn pod_failed(index: &Index, key: &Key, pod: &Arc<Pod>) -> Option<Notice> {
    // A pod that is being deleted exits because it was told to.
    let cache = pod.cache.as_ref().filter(|_| !pod.deleting)?;
    let about = Key::new(Kind::CACHE_RUNTIME, &key.namespace, &cache.component.runtime);
    let runtime = index.get::<Arc<Runtime>>(about.kind, &about.namespace, &about.name)?;
    let diagnosis = diagnose(cache, runtime)?;
    Some(Notice {
        about,
        uid: runtime.uid.clone(),
        reason: if diagnosis.out_of_memory { "CacheOutOfMemory" } else { "CachePodFailed" },
        message: format!("The {} pod {}: {}", cache.component.role, key.name, diagnosis.cause),
        occasion: format!("{} {}", pod.handle.uid, diagnosis.identity),
        time: diagnosis.time,
    })
}
