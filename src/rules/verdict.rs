//! What a rule decided about one object: edits, and a note for each change and skip.

use super::reason::{Effect, Reason};
use crate::model::edit::Edit;

/// One thing to say about an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub reason: Reason,
    pub message: String,
    /// The change replaced a value that the object's author had set, so they are always warned.
    pub overrules: bool,
}

impl Note {
    pub fn new(reason: Reason, message: String) -> Self {
        Self { reason, message, overrules: false }
    }
}

/// The decision of one rule, or of all of them together.
#[derive(Debug, Default)]
pub struct Verdict {
    pub edits: Vec<Edit>,
    pub notes: Vec<Note>,
}

impl Verdict {
    /// Makes a verdict that changes nothing, and says why.
    pub fn only(reason: Reason, message: String) -> Self {
        Note::new(reason, message).into()
    }

    /// Records a skip, a denial or a remark.
    pub fn note(&mut self, reason: Reason, message: String) {
        self.notes.push(Note::new(reason, message));
    }

    /// Records an edit, with its explanation.
    pub fn change(&mut self, edit: impl Into<Edit>, reason: Reason, message: String) {
        self.edits.push(edit.into());
        self.note(reason, message);
    }

    pub fn merge(&mut self, other: Self) {
        self.edits.extend(other.edits);
        self.notes.extend(other.notes);
    }

    pub fn denials(&self) -> impl Iterator<Item = &Note> {
        self.notes.iter().filter(|note| note.reason.effect() == Effect::Deny)
    }

    pub fn is_denied(&self) -> bool {
        self.denials().next().is_some()
    }
}

impl From<Note> for Verdict {
    fn from(note: Note) -> Self {
        Self { notes: vec![note], ..Self::default() }
    }
}
