//! The response half of an AdmissionReview.

use base64::Engine;
use serde_json::json;

use super::review::Review;
use crate::{
    config::Mode,
    model::json::write_string,
    rules::verdict::{Effect, Note, Verdict},
};

/// The API server cuts a longer warning, and drops one with a control character.
const MAX_WARNING: usize = 256;
const MAX_AUDIT_MESSAGE: usize = 1024;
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

pub fn write(review: &Review, verdict: &Verdict, mode: Mode) -> Reply {
    let outcome = Outcome::of(verdict, mode);
    let notes = &verdict.notes[..verdict.notes.len().min(MAX_NOTES)];
    let dry_run = review.request.is_dry_run();
    let mut warnings: Vec<_> = notes.iter().filter_map(|note| warning(note, outcome, dry_run)).collect();
    if verdict.notes.len() > MAX_NOTES && !warnings.is_empty() {
        warnings.push(format!("and {} more", verdict.notes.len() - MAX_NOTES));
    }

    // What every pod of a burst gets is written by hand, and the rest through serde.
    let patch = verdict.patch.as_json();
    let mut body = Vec::with_capacity(1024 + 2 * patch.len());
    body.extend_from_slice(br#"{"apiVersion":"#);
    write_string(&mut body, review.api_version);
    body.extend_from_slice(br#","kind":"AdmissionReview","response":{"uid":"#);
    write_string(&mut body, &review.request.uid);
    if outcome == Outcome::Denied {
        let denials = verdict.notes.iter().filter(|note| note.reason.effect() == Effect::Deny).take(MAX_NOTES);
        let message = denials.map(|note| &*note.message).collect::<Vec<_>>().join("; ");
        let status = json!({"code": 403, "reason": "Forbidden", "message": message});
        body.extend(format!(r#","allowed":false,"status":{status}"#).into_bytes());
    } else {
        body.extend_from_slice(br#","allowed":true"#);
    }
    if !warnings.is_empty() {
        body.extend(format!(r#","warnings":{}"#, json!(warnings)).into_bytes());
    }
    write_audit_annotations(&mut body, notes, outcome);
    if outcome == Outcome::Patched {
        write_patch(&mut body, patch);
    }
    body.extend_from_slice(b"}}");
    Reply { outcome, body }
}

/// One for each reason, with all of its messages.
fn write_audit_annotations(body: &mut Vec<u8>, notes: &[Note], outcome: Outcome) {
    if notes.is_empty() {
        return;
    }
    body.extend_from_slice(br#","auditAnnotations":{"#);
    if outcome == Outcome::Reported {
        body.extend_from_slice(br#""mode":"report","#);
    }
    let mut joined = String::with_capacity(MAX_WARNING);
    for (index, Note { reason, message, .. }) in notes.iter().enumerate() {
        if notes[..index].iter().any(|earlier| earlier.reason == *reason) {
            continue;
        }
        joined.replace_range(.., cut(message, MAX_AUDIT_MESSAGE));
        for later in notes[index + 1..].iter().filter(|later| later.reason == *reason) {
            joined.extend(["; ", cut(&later.message, MAX_AUDIT_MESSAGE)]);
        }
        body.extend((index > 0).then_some(b','));
        write_string(body, reason.code());
        body.push(b':');
        write_string(body, &joined);
    }
    body.push(b'}');
}

fn write_patch(body: &mut Vec<u8>, patch: &[u8]) {
    cfg_select! {
        any(target_arch = "x86_64", target_arch = "aarch64") => {
            use std::sync::LazyLock;
            use base64::engine::{Simd, general_purpose::PAD};
            static BASE64: LazyLock<Simd> = LazyLock::new(|| Simd::standard(PAD));
        }
        _ => {
            use base64::prelude::BASE64_STANDARD as BASE64;
        }
    }
    body.extend_from_slice(br#","patchType":"JSONPatch","patch":""#);
    let start = body.len();
    body.resize(start + patch.len().div_ceil(3) * 4, 0);
    let _ = BASE64.encode_slice(patch, &mut body[start..]);
    body.push(b'"');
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
