//! The wording of the notices about findings.

use std::mem;

use super::notice::Notice;
use crate::{
    cluster::error::ApiError,
    drift::{
        approach::{Wait, Way},
        finding::{Finding, Target},
    },
    model::{
        kind::Key,
        marks,
        progress::{MAX_ATTEMPTS, Progress},
    },
    rules::difference::Difference,
};

fn listed(differences: &[Difference]) -> String {
    differences.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}

/// `gang_occasion` takes the place of `occasion` for a placeholder, so that its whole gang is told once.
fn about(finding: &Finding, reason: &'static str, occasion: &str, gang_occasion: &str, message: String) -> Notice {
    let notice = Notice::new(&finding.key, &finding.target.handle().uid, reason, occasion, message);
    match &finding.target {
        Target::Placeholder(pod) => notice.for_gang(pod.stray_of().unwrap_or_default(), gang_occasion),
        _ => notice,
    }
}

/// Tells of a state of affairs, once for as long as its words stay the same.
fn lasting(finding: &Finding, reason: &'static str, message: String) -> Notice {
    let gang_occasion = finding.revision.as_ref().unwrap_or(&message).clone();
    about(finding, reason, &message.clone(), &gang_occasion, message)
}

/// Tells of something that happened to this version of the object.
fn happened(finding: &Finding, reason: &'static str, message: String) -> Notice {
    let occasion = format!("{} {message}", finding.target.handle().resource_version);
    about(finding, reason, &occasion, finding.revision.as_deref().unwrap_or_default(), message)
}

pub fn repaired(finding: &Finding) -> Notice {
    let effect = match finding.approach.as_ref().map(|approach| &approach.way) {
        Some(Way::Restart(cold)) => format!("Restarting the cache, because {cold}: "),
        Some(Way::InPlace) => "Resized in place, with no restart: ".into(),
        Some(Way::TemplateOnly) => "Each pod gets this only once it is deleted (OnDelete): ".into(),
        None => String::new(),
    };
    happened(finding, "Repaired", effect + &listed(&finding.differences))
}

pub fn failed(finding: &Finding, progress: &Progress, what_happened: &str) -> Notice {
    let attempt = format!("Repair {} of {MAX_ATTEMPTS} {what_happened}", progress.attempts.min(MAX_ATTEMPTS));
    if progress.attempts >= MAX_ATTEMPTS {
        return held(finding, progress, &format!("{attempt}. "));
    }
    let next = if finding.is_drifted() {
        format!("The next is due at {:.0}", progress.until)
    } else {
        "Other repairs go ahead; look at this workload's pods".into()
    };
    happened(finding, "RepairFailed", format!("{attempt}. {next}"))
}

/// The notice of the failure that holds a repair has the same name as that of the lasting hold.
fn held(finding: &Finding, progress: &Progress, cause: &str) -> Notice {
    let message =
        format!("{cause}It is held until the desired state changes or the annotation {} is removed", marks::REPAIR);
    about(finding, "RepairHeld", &format!("{} {}", progress.revision, progress.until), &progress.revision, message)
}

pub fn forbidden(finding: &Finding, refusal: &ApiError) -> Notice {
    let message =
        format!("Delete this gang's placeholders when its job ends. Their owner cannot be changed: {refusal}");
    lasting(finding, "RepairForbidden", message)
}

pub fn waiting(finding: &Finding, wait: &Wait) -> Notice {
    let occasion = format!("{:?} {:?}", finding.revision, mem::discriminant(wait));
    let message = format!("It will {}. It waits for {wait}", finding.outlook());
    about(finding, "RepairWaiting", &occasion, "", message)
}

pub fn resize_undone(finding: &Finding, cause: &str) -> Notice {
    happened(finding, "ResizeInfeasible", format!("The resize was given up, and nothing restarts: {cause}"))
}

pub fn capped_pod_resized(finding: &Finding, pod: &Key) -> Notice {
    let message =
        format!("Pod {} was resized, which ends its OOM kills. Its tmpfs stays capped until it is replaced", pod.name);
    happened(finding, "Repaired", message)
}

/// Returns what is wrong with an object now, and that no write will put right.
pub fn standing(finding: &Finding) -> Vec<Notice> {
    let mut notices = Vec::new();
    if let Some(why) = finding.only_reported.filter(|_| finding.is_drifted()) {
        let reason = if matches!(finding.target, Target::Worker(_)) { "HeadroomShort" } else { "DriftDetected" };
        notices.push(lasting(
            finding,
            reason,
            format!("Not repaired, because {why}: {}", listed(&finding.differences)),
        ));
    }
    if let Some(progress) =
        finding.target.handle().progress.as_ref().filter(|_| finding.is_held() && finding.is_drifted())
    {
        notices.push(held(finding, progress, ""));
    }
    let Some(first) = finding.stale.first() else { return notices };
    notices.push(match &finding.target {
        Target::Node(_) => lasting(finding, "StaleLabels", listed(&finding.stale)),
        Target::Worker(_) => lasting(finding, "HeadroomShort", listed(&finding.stale)),
        Target::Placeholder(_) => lasting(
            finding,
            "OriginatorGone",
            format!("Delete this gang's placeholders if its job has ended: {}", first.why),
        ),
        Target::Workload(_) => {
            let causes: Vec<_> = finding.stale.iter().map(|fault| &*fault.why).collect();
            lasting(finding, "RepairSkipped", causes.join("; "))
        }
    });
    notices
}
