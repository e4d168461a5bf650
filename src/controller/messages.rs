//! The wording of the Events about findings.

use std::mem;

use super::event::Event;
use crate::model::stored::progress::{MAX_ATTEMPTS, Phase, Progress};
use crate::model::text::{self, Message, message};
use crate::model::well_known;
use crate::rules::difference::Difference;
use crate::rules::finding::{Finding, Target};
use crate::rules::repair_plan::{Method, Wait};

fn listed(differences: &[Difference]) -> Message {
    Message::new(differences.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))
}

fn about(finding: &Finding, reason: &'static str, occasion: &str, message: Message) -> Event {
    let mut event = Event::warning(&finding.key, &finding.target.handle().uid, reason, occasion, message);
    // A gang may have a thousand placeholders, and gets one Event.
    if let Target::Placeholder(pod) = &finding.target {
        let application = pod.orphan_of();
        let occasion = finding.revision.as_deref().unwrap_or(&event.message);
        event.name =
            format!("gang.{}", text::fingerprint(&format!("{} {reason} {occasion}", application.unwrap_or_default())));
    }
    event
}

/// Makes the Event for an ongoing state. The state has one Event for as long as its message stays the same.
pub fn ongoing(finding: &Finding, reason: &'static str, message: Message) -> Event {
    about(finding, reason, &message.clone(), message)
}

/// Makes the Event for something that happened to this version of the object.
pub fn happened(finding: &Finding, reason: &'static str, message: Message) -> Event {
    about(finding, reason, &format!("{} {message}", finding.target.handle().resource_version), message)
}

pub fn repaired(finding: &Finding) -> Event {
    let effect = match finding.plan.as_ref().map(|plan| &plan.method) {
        Some(Method::Restart(reason)) => format!("Restarting the cache, because {reason}: "),
        Some(Method::InPlace | Method::Lower) => "Resized in place, with no restart: ".into(),
        Some(Method::TemplateOnly) => "Each pod gets this only once it is deleted (OnDelete): ".into(),
        None => String::new(),
    };
    happened(finding, "Repaired", message!("{effect}{}", listed(&finding.differences))).normal()
}

pub fn failed(finding: &Finding, progress: &Progress, what_happened: &str) -> Event {
    let attempt = message!("Repair {} of {MAX_ATTEMPTS} {what_happened}", progress.attempts.min(MAX_ATTEMPTS));
    if progress.attempts >= MAX_ATTEMPTS {
        return held(finding, progress, &format!("{attempt}. "));
    }
    let next = if finding.is_drifted() {
        message!("The next is due at {:.0}", progress.until)
    } else {
        "Other repairs go ahead; look at this workload's pods".into()
    };
    happened(finding, "RepairFailed", message!("{attempt}. {next}"))
}

/// The Event of the third failure has the same name as the ongoing one that follows it.
fn held(finding: &Finding, progress: &Progress, cause: &str) -> Event {
    let message = message!(
        "{cause}The repair is held until the desired state changes or the annotation {} is removed",
        well_known::REPAIR
    );
    about(finding, "RepairHeld", &format!("{} {}", progress.revision, progress.until), message)
}

pub fn waiting(finding: &Finding, wait: &Wait) -> Event {
    let occasion = format!("{:?} {:?}", finding.revision, mem::discriminant(wait));
    let outlook = finding.outlook();
    let event =
        about(finding, "RepairWaiting", &occasion, message!("The object will {outlook}. The repair waits for {wait}"));
    Event { is_warning: matches!(wait, Wait::RightToResize | Wait::ContainerRunning { .. }), ..event }
}

/// Returns what is wrong with an object now, and that no write will put right.
pub fn ongoing_faults(finding: &Finding) -> Vec<Event> {
    let mut events = Vec::new();
    let progress = finding.target.handle().progress.as_ref();
    if let Some(why) = finding.only_reported
        && finding.is_drifted()
    {
        let reason = if matches!(finding.target, Target::CachePod(_)) { "HeadroomShort" } else { "DriftDetected" };
        events.push(ongoing(
            finding,
            reason,
            message!("Not repaired, because {why}: {}", listed(&finding.differences)),
        ));
    }
    if let Some(progress) = progress
        && finding.is_held()
        && finding.is_drifted()
    {
        events.push(held(finding, progress, ""));
    }
    // Pods that are settling may yet become ready.
    if !finding.in_pods.is_empty() && progress.is_none_or(|progress| progress.phase != Phase::Settling) {
        events.push(about(
            finding,
            "PodsDrifted",
            finding.revision.as_deref().unwrap_or_default(),
            listed(&finding.in_pods),
        ));
    }
    let Some(first) = finding.unfixable.first() else { return events };
    events.push(match &finding.target {
        Target::Node(_) => ongoing(finding, "StaleLabels", listed(&finding.unfixable)),
        Target::CachePod(_) => ongoing(finding, "HeadroomShort", listed(&finding.unfixable)),
        Target::Placeholder(_) => ongoing(
            finding,
            "OriginatorGone",
            message!("Delete this gang's placeholders if its job has ended: {}", first.why),
        ),
        Target::Workload(_) => {
            let causes: Vec<_> = finding.unfixable.iter().map(|fault| &*fault.why).collect();
            ongoing(finding, "RepairSkipped", Message::new(causes.join("; ")))
        }
    });
    events
}
