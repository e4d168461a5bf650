//! What a preview found out about one object.

use serde_json::Value;

use crate::{
    cli::{diff, error::CommandError},
    patch::Patch,
    rules::{reason::Effect, verdict::Verdict},
};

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
    /// Admission would not say these: they are near misses, and doubts about the input.
    pub asides: Vec<Remark>,
}

/// One line under an object's diff.
#[derive(Clone)]
pub struct Remark {
    pub severity: Severity,
    pub text: String,
}

/// How much a remark matters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Why,
    Note,
    /// Something that bears on the result could not be looked up.
    Doubt,
    Warning,
    Denied,
}

impl Severity {
    pub fn says(self, text: String) -> Remark {
        Remark { severity: self, text }
    }
}

impl Preview {
    pub fn remarks_only(title: String, verdict: Verdict) -> Self {
        Self { title, before: "null".into(), verdict, patch: None, unchanged: "", asides: Vec::new() }
    }

    /// Returns the object as it is given, and as it would be stored.
    pub fn before_and_after(&self) -> Result<(Value, Value), CommandError> {
        let before: Value = serde_json::from_str(&self.before)?;
        let patch = self.patch.as_ref().filter(|_| !self.verdict.is_denied()).map_or("[]", Patch::as_json);
        let after = diff::patched(&before, patch.as_bytes())?;
        Ok((before, after))
    }

    /// Returns the remarks worth showing. A denied object's changes would never happen.
    pub fn remarks(&self) -> impl Iterator<Item = Remark> {
        let is_denied = self.verdict.is_denied();
        let notes = self.verdict.notes.iter().filter_map(move |note| {
            let severity = match note.reason.effect() {
                Effect::Change if is_denied => return None,
                Effect::Change => Severity::Why,
                Effect::Remark => Severity::Note,
                Effect::Skip => Severity::Warning,
                Effect::Deny => Severity::Denied,
            };
            Some(severity.says(note.message.clone()))
        });
        notes.chain(self.asides.iter().cloned())
    }
}
