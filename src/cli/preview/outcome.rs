//! What a preview found out about one object.

use serde_json::Value;

use crate::cli::error::CommandError;
use crate::patch::Patch;
use crate::rules::reason::Effect;
use crate::rules::verdict::{Note, Verdict};

/// One object as admission would see it, and as it would leave.
pub struct Preview {
    pub title: String,
    /// The object before its patch. It is kept as text, since an input may have thousands.
    pub before: Box<str>,
    pub verdict: Verdict,
    /// A runtime or a class has none, and is not among the objects that are printed as data.
    pub patch: Option<Patch>,
    /// What to say if there is no patch.
    pub unchanged: &'static str,
    /// Near misses, doubts about the input, and what an edit of a runtime or a class leads to.
    pub asides: Vec<Remark>,
}

/// One line under an object's diff.
#[derive(Clone)]
pub struct Remark {
    pub severity: Severity,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Why,
    Note,
    /// Something that affects the result could not be looked up.
    Doubt,
    Warning,
    Denied,
}

impl Severity {
    pub fn says(self, text: impl Into<String>) -> Remark {
        Remark { severity: self, text: text.into() }
    }
}

impl Remark {
    pub fn from_note(note: &Note) -> Self {
        let severity = match note.reason.effect() {
            Effect::Change => Severity::Why,
            Effect::Remark => Severity::Note,
            Effect::Skip => Severity::Warning,
            Effect::Deny => Severity::Denied,
        };
        severity.says(note.message.to_string())
    }
}

impl Preview {
    pub fn remarks_only(title: String, verdict: Verdict) -> Self {
        Self { title, before: "null".into(), verdict, patch: None, unchanged: "", asides: Vec::new() }
    }

    /// Returns the object as it is given, and as it would be stored.
    pub fn before_and_after(&self) -> Result<(Value, Value), CommandError> {
        let before: Value = serde_json::from_str(&self.before)?;
        let patch = match &self.patch {
            Some(patch) if !self.verdict.is_denied() => patch.as_json(),
            _ => "[]",
        };
        let after = patched(&before, patch.as_bytes())?;
        Ok((before, after))
    }

    /// Returns the remarks worth showing. A denied object's changes would never happen.
    pub fn remarks(&self) -> impl Iterator<Item = Remark> {
        let is_denied = self.verdict.is_denied();
        let notes = self.verdict.notes.iter().map(Remark::from_note);
        let left_out = Some(self.verdict.notes.left_out()).filter(|count| *count > 0);
        let left_out = left_out.map(|count| Severity::Note.says(format!("and {count} more like these")));
        let notes = notes.filter(move |remark| !(is_denied && remark.severity == Severity::Why));
        notes.chain(left_out).chain(self.asides.iter().cloned())
    }
}

/// Applies a JSON Patch to a copy of an object.
pub fn patched(object: &Value, patch: &[u8]) -> Result<Value, CommandError> {
    let mut object = object.clone();
    json_patch::patch(&mut object, &serde_json::from_slice::<json_patch::Patch>(patch)?)?;
    Ok(object)
}
