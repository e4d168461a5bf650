//! The response half of an AdmissionReview.

use std::{borrow::Cow, collections::BTreeMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Serialize;

use super::review::Review;
use crate::{
    config::Mode,
    rules::verdict::{Effect, Note, Verdict},
};

/// The API server cuts a longer warning, and drops one with a control character.
const MAX_WARNING: usize = 256;
/// Bounds the reply and the audit log for a pod with thousands of mounts.
const MAX_NOTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Unchanged,
    Patched,
    Denied,
    /// It would have been patched or denied, but for `mode: report`.
    Reported,
}

impl Outcome {
    pub const ALL: [Self; 4] = [Self::Unchanged, Self::Patched, Self::Denied, Self::Reported];

    pub fn of(verdict: &Verdict, mode: Mode) -> Self {
        match (verdict.denial(), mode) {
            (None, _) if verdict.patch.is_empty() => Self::Unchanged,
            (_, Mode::Report) => Self::Reported,
            (Some(_), _) => Self::Denied,
            (None, _) => Self::Patched,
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

pub struct Reply {
    pub outcome: Outcome,
    pub body: Vec<u8>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    api_version: &'a str,
    kind: &'a str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<&'a str, Cow<'a, str>>,
}

#[derive(Serialize)]
struct Status {
    code: u16,
    reason: &'static str,
    message: String,
}

pub fn write(review: &Review, verdict: &Verdict, mode: Mode) -> Reply {
    let outcome = Outcome::of(verdict, mode);
    let notes = || verdict.notes.iter().take(MAX_NOTES);
    let dry_run = review.request.is_dry_run();
    let mut warnings: Vec<_> = notes().filter_map(|note| warning(note, outcome, dry_run)).collect();
    if let Some(more @ 1..) = verdict.notes.len().checked_sub(MAX_NOTES).filter(|_| !warnings.is_empty()) {
        warnings.push(format!("and {more} more"));
    }
    let mut audit_annotations = BTreeMap::new();
    for Note { reason, message, .. } in notes() {
        let message = cut(message, 4 * MAX_WARNING);
        let entry = audit_annotations.entry(reason.code());
        entry.and_modify(|all: &mut Cow<str>| all.to_mut().extend(["; ", message])).or_insert(message.into());
    }
    if outcome == Outcome::Reported {
        audit_annotations.insert("mode", "report".into());
    }
    let denials = verdict.notes.iter().filter(|note| note.reason.effect() == Effect::Deny).take(MAX_NOTES);
    let response = Response {
        uid: &review.request.uid,
        allowed: outcome != Outcome::Denied,
        status: (outcome == Outcome::Denied).then(|| Status {
            code: 403,
            reason: "Forbidden",
            message: denials.map(|note| &*note.message).collect::<Vec<_>>().join("; "),
        }),
        warnings,
        audit_annotations,
    };
    let patch = verdict.patch.as_json();
    let mut body = Vec::with_capacity(1024 + 2 * patch.len());
    // Strings and numbers written to memory: this cannot fail.
    let _ = serde_json::to_writer(
        &mut body,
        &Envelope { api_version: review.api_version, kind: "AdmissionReview", response },
    );
    if outcome == Outcome::Patched {
        append_patch(&mut body, patch);
    }
    Reply { outcome, body }
}

/// Reopens the response for its largest member. Base64 needs no escaping, and serde would scan it all the same.
fn append_patch(body: &mut Vec<u8>, patch: &[u8]) {
    body.truncate(body.len() - "}}".len());
    body.extend_from_slice(br#","patchType":"JSONPatch","patch":""#);
    let start = body.len();
    body.resize(start + patch.len().div_ceil(3) * 4, 0);
    let _ = BASE64_STANDARD.encode_slice(patch, &mut body[start..]);
    body.extend_from_slice(br#""}}"#);
}

fn warning(note: &Note, outcome: Outcome, dry_run: bool) -> Option<String> {
    let prefix = match (note.reason.effect(), outcome) {
        (Effect::Change, Outcome::Reported) => "would change: ",
        (Effect::Deny, Outcome::Reported) => "would deny: ",
        (Effect::Skip, _) => "",
        (Effect::Change, Outcome::Patched) if dry_run || note.overrules => "",
        (Effect::Remark, _) if dry_run => "",
        _ => return None,
    };
    let message = cut(&note.message, MAX_WARNING - prefix.len()).replace(char::is_control, " ");
    Some([prefix, &message].concat())
}

fn cut(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}
