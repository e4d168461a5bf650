//! How YuniKorn marks the pods of a gang.
//!
//! A gang is a job whose pods must all fit before any of them starts. The scheduler reserves their
//! room with placeholder pods. The pod that asked for the gang is its originator.

use std::sync::Arc;

use super::text::{self, MAX_NAME_BYTES};
use super::well_known;
use crate::json::view::Meta;

const MAX_ID_BYTES: usize = 63;
pub const APP_ID: &str = "yunikorn.apache.org/app-id";
/// A placeholder stands for a pod that has the same value of this annotation.
pub const TASK_GROUP: &str = "yunikorn.apache.org/task-group-name";

/// A pod's place in its gang.
#[derive(Debug, PartialEq, Eq)]
pub struct Membership {
    pub application: Box<str>,
    pub part: Part,
}

/// The parts that matter when a placeholder needs an owner.
#[derive(Debug, PartialEq, Eq)]
pub enum Part {
    /// The pod is a Spark driver, and so the originator.
    Driver,
    /// The pod is the originator if there is no driver and it is the oldest.
    Member,
    /// The pod is a placeholder that lacks its proper owner.
    Orphan {
        /// These are its present owners, in words. A thin pointer keeps every pod's record small.
        owners: Arc<String>,
    },
}

impl Membership {
    /// Returns `None` for a pod that can neither be an originator nor need one.
    pub fn from_pod(pod: &Meta) -> Option<Self> {
        let application = application(&pod.namespace, pod)?;
        let part = if is_placeholder(pod) {
            let has_proper_owner = pod.sole_owner_pod().is_some() || pod.controller().is_some();
            if has_proper_owner || well_known::is_ignored(pod) || pod.is_deleting() {
                return None;
            }
            Part::Orphan { owners: text::abbreviate(&pod.describe_owners(), MAX_NAME_BYTES).into() }
        } else {
            match pod.label("spark-role") {
                Some("driver") => Part::Driver,
                Some("executor") => return None,
                _ => Part::Member,
            }
        };
        Some(Self { application: application.into(), part })
    }
}

/// Reads the marks that any version of the scheduler puts on a placeholder.
pub fn is_placeholder(pod: &Meta) -> bool {
    let annotation = pod
        .annotation("internal.yunikorn.apache.org/placeholder")
        .or_else(|| pod.annotation("yunikorn.apache.org/placeholder"));
    // These are the spellings that Go's strconv.ParseBool takes for true.
    matches!(annotation.as_deref().or(pod.label("placeholder")), Some("1" | "t" | "T" | "true" | "True" | "TRUE"))
}

/// Returns the id of the pod's gang. The scheduler's generated ids lump unrelated pods together, so they name none.
pub fn application(namespace: &str, pod: &Meta) -> Option<String> {
    let annotation = pod.annotation(APP_ID);
    let sources =
        [pod.label(APP_ID), annotation.as_deref(), pod.label("applicationId"), pod.label("spark-app-selector")];
    let id = sources.into_iter().flatten().find(|id| !id.is_empty())?;
    (!is_generated(id, namespace)).then(|| text::abbreviate(id, MAX_NAME_BYTES))
}

/// The scheduler generates `yunikorn-<namespace>-autogen`, and cuts it to the length of a label's value.
fn is_generated(id: &str, namespace: &str) -> bool {
    let is_cut = id.len() == MAX_ID_BYTES && format!("yunikorn-{namespace}-autogen").starts_with(id);
    id.ends_with("autogen") || is_cut
}
