//! The response half of an AdmissionReview.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde_json::{Value, json};

use super::review::{API_VERSION, Review, ReviewRequest};
use crate::config::Mode;
use crate::model::text;
use crate::patch::Patch;
use crate::rules::reason::Effect;
use crate::rules::verdict::{Note, Verdict};

/// The API server cuts a longer warning, and drops one with a control character.
const MAX_WARNING: usize = 256;
/// This bounds the reply and the audit log for a pod with thousands of mounts.
const MAX_NOTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Unchanged,
    Patched,
    Denied,
    /// The object would have been patched or denied, but for `mode: report`.
    Reported,
}

impl Outcome {
    pub const ALL: [Self; 4] = [Self::Unchanged, Self::Patched, Self::Denied, Self::Reported];

    pub fn from_verdict(verdict: &Verdict, mode: Mode) -> Self {
        if verdict.edits.is_empty() && !verdict.is_denied() {
            Self::Unchanged
        } else if mode == Mode::Report {
            Self::Reported
        } else if verdict.is_denied() {
            Self::Denied
        } else {
            Self::Patched
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Unchanged => "unchanged",
            Self::Patched => "patched",
            Self::Denied => "denied",
            Self::Reported => "reported",
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reply<'a> {
    api_version: &'a str,
    kind: &'a str,
    response: ReviewResponse<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ReviewResponse<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
}

pub(super) fn write(review: &Review, verdict: &Verdict, outcome: Outcome, patch: Option<&Patch>) -> Vec<u8> {
    let notes = &verdict.notes[..verdict.notes.len().min(MAX_NOTES)];
    let mut warnings: Vec<_> = notes.iter().filter_map(|note| warning(note, outcome, &review.request)).collect();
    let left_out = verdict.notes.left_out() + verdict.notes.len() - notes.len();
    if left_out > 0 && !warnings.is_empty() {
        warnings.push(format!("and {left_out} more"));
    }
    let response = ReviewResponse {
        uid: &review.request.uid,
        allowed: outcome != Outcome::Denied,
        status: (outcome == Outcome::Denied).then(|| denial(verdict)),
        warnings,
        audit_annotations: audit_annotations(notes, outcome),
        patch_type: patch.map(|_| "JSONPatch"),
        patch: patch.map(|patch| BASE64_STANDARD.encode(patch.as_json())),
    };
    // Plain data with string keys always serializes.
    serde_json::to_vec(&Reply { api_version: API_VERSION, kind: "AdmissionReview", response }).unwrap_or_default()
}

fn denial(verdict: &Verdict) -> Value {
    let causes: Vec<_> = verdict.denials().take(MAX_NOTES).map(|note| text::printable(&note.message)).collect();
    json!({"code": 403, "reason": "Forbidden", "message": causes.join("; ")})
}

/// Makes one annotation for each reason, with all of its messages.
fn audit_annotations(notes: &[Note], outcome: Outcome) -> BTreeMap<&'static str, String> {
    let mut annotations: BTreeMap<_, String> = BTreeMap::new();
    for Note { reason, message, .. } in notes {
        let joined = annotations.entry(reason.code()).or_default();
        joined.extend([if joined.is_empty() { "" } else { "; " }, &text::printable(message)]);
    }
    if outcome == Outcome::Reported {
        annotations.insert("mode", "report".into());
    }
    annotations
}

/// Returns the warning for a note, if the sender of this request should see it.
fn warning(note: &Note, outcome: Outcome, request: &ReviewRequest) -> Option<String> {
    let prefix = match (note.reason.effect(), outcome) {
        (Effect::Change, Outcome::Reported) => "would change: ",
        (Effect::Deny, Outcome::Reported) => "would deny: ",
        (Effect::Skip, _) => "",
        (Effect::Change, Outcome::Patched) if request.is_dry_run() || note.overrules => "",
        (Effect::Remark, _) if request.is_dry_run() => "",
        _ => return None,
    };
    let message = text::printable(text::cut(&note.message, MAX_WARNING));
    Some([prefix, text::cut(&message, MAX_WARNING - prefix.len())].concat())
}
