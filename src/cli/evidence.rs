//! Adds what Fluid, the kubelet and the engine have said of a fault: in Events, in a log, or by a controller's absence.
//!
//! This only adds to a diagnosis, so whatever cannot be read is left out.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::Api;
use kube::api::LogParams;

use super::controllers;
use super::reader::Reader;
use crate::cluster::requests;
use crate::features::health::cache::Cache;
use crate::features::health::fault::{Fault, Source};
use crate::model::fluid::role::Role;
use crate::model::kind::Key;
use crate::model::text::{self, MAX_CAUSE_BYTES, Message, message};
use crate::model::well_known;

/// A command reads the sources of this many faults, so that a cluster full of them is still quick to list.
const MAX_FAULTS: usize = 20;
/// A pod's own status says more than the first two do, and the others are harmless.
const NOT_QUOTED: [&str; 4] = ["FailedScheduling", "BackOff", "MissingClusterDNS", "DNSConfigForming"];
const RECENT: SignedDuration = SignedDuration::from_mins(10);
const LOG_LINES: i64 = 40;
const LOG_BYTES: i64 = 64 << 10;

pub async fn add(reader: &Reader, faults: impl Iterator<Item = &mut Fault>) {
    for fault in faults.filter(|fault| !fault.sources.is_empty()).take(MAX_FAULTS) {
        for source in &fault.sources {
            let found = match source {
                Source::Events(key) => last_warning(reader, key).await,
                Source::Log { pod, container, is_previous } => error_in_log(reader, pod, container, *is_previous).await,
                Source::Controllers(kind) => match reader.client() {
                    Some(client) => controllers::faults(client, &[*kind]).await.unwrap_or_default().pop(),
                    None => None,
                },
            };
            fault.evidence.extend(found);
        }
    }
}

/// Quotes a recent warning of Fluid's about a cache whose pods all look well, with any error in a worker's log. JuiceFS
/// has no probes, so its pods are ready while they retry a store that is down.
pub async fn doubts(reader: &Reader, cache: &Cache<'_>) -> Vec<Message> {
    let since = reader.sight().now.and_then(|now| now.checked_sub(RECENT).ok());
    // Fluid also warns in the course of a set-up that goes well, but not in these words.
    let warning = warning_since(reader, &cache.key, since).await.filter(|warning| warning.contains("Failed to sync"));
    let Some(warning) = warning else { return Vec::new() };
    let mut doubts = vec![warning];
    if let Some((key, pod)) = cache.pods(Role::Worker).next()
        && let Some(container) = pod.spec().containers.first().map(|container| container.name.to_string())
    {
        doubts.extend(error_in_log(reader, key, &container, false).await);
    }
    doubts
}

/// Quotes the latest Warning Event about an object that is not penstock's own.
pub async fn last_warning(reader: &Reader, about: &Key) -> Option<Message> {
    warning_since(reader, about, None).await
}

async fn warning_since(reader: &Reader, about: &Key, since: Option<Timestamp>) -> Option<Message> {
    let source_of = |event: &Event| {
        let component = event.source.as_ref().and_then(|source| source.component.clone());
        component.or(event.reporting_component.clone()).unwrap_or_default()
    };
    let time_of = |event: &Event| {
        event.last_timestamp.as_ref().map(|time| time.0).or(event.event_time.as_ref().map(|time| time.0))
    };
    let events = reader.events_about(about).await;
    // A StatefulSet's pod has the name of the one before it, whose Events say nothing of this one.
    let uid = events.iter().max_by_key(|event| time_of(event))?.involved_object.uid.clone();
    let is_quoted = |event: &Event| {
        event.involved_object.uid == uid
            && event.type_.as_deref() == Some("Warning")
            && source_of(event) != well_known::FIELD_MANAGER
            && !NOT_QUOTED.contains(&event.reason.as_deref().unwrap_or_default())
    };
    let event = events.into_iter().filter(is_quoted).max_by_key(time_of).filter(|event| time_of(event) >= since)?;
    let reason = event.reason.unwrap_or_default();
    Some(message!("The last warning about {} is {reason}: {}", about.name, one_line(&event.message?)))
}

/// Quotes the first line that speaks of an error, since later ones tend to follow from it.
async fn error_in_log(reader: &Reader, pod: &Key, container: &str, previous: bool) -> Option<Message> {
    let api = Api::<Pod>::namespaced(reader.client()?.clone(), &pod.namespace);
    let wanted = LogParams {
        container: Some(container.into()),
        previous,
        tail_lines: Some(LOG_LINES),
        limit_bytes: Some(LOG_BYTES),
        ..LogParams::default()
    };
    let log = requests::bounded(api.logs(&pod.name, &wanted)).await.ok()?;

    let is_error = |line: &&str| {
        ["fatal", "error", "exception", "panic", "refused", "denied", "unknown option"]
            .iter()
            .any(|word| line.to_lowercase().contains(word))
    };
    Some(message!("The log of {} says: {}", pod.name, one_line(log.lines().find(is_error)?)))
}

fn one_line(words: &str) -> String {
    let words = words.split_whitespace().collect::<Vec<_>>().join(" ");
    text::cut(words.trim_end_matches('.'), MAX_CAUSE_BYTES).into()
}
