//! What a rule decided about one object: edits, and a note for each change and skip.

use std::ops::{Deref, DerefMut};

use super::difference::Difference;
use super::reason::{Effect, Reason};
use crate::model::edit::{Edit, SpecEdit};
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{MEMORY, Side};
use crate::model::text::Message;

const MAX_NOTES_PER_REASON: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub reason: Reason,
    pub message: Message,
    /// The change replaced a value that the object's author had set, so they are always warned.
    pub overrules: bool,
}

impl Note {
    pub fn new(reason: Reason, message: Message) -> Self {
        Self { reason, message, overrules: false }
    }
}

/// A bounded list of notes. The bound is for each reason, so a pod's thousand mounts cannot crowd out its denial.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    kept: Vec<Note>,
    left_out: usize,
}

impl Notes {
    pub fn push(&mut self, note: Note) {
        let same_reason = self.kept.iter().filter(|kept| kept.reason == note.reason);
        if same_reason.count() < MAX_NOTES_PER_REASON {
            self.kept.push(note);
        } else {
            self.left_out += 1;
        }
    }

    pub fn append(&mut self, other: Self) {
        self.left_out += other.left_out;
        self.extend(other.kept);
    }

    pub fn retain(&mut self, keep: impl FnMut(&Note) -> bool) {
        self.kept.retain(keep);
    }

    pub fn left_out(&self) -> usize {
        self.left_out
    }
}

impl Deref for Notes {
    type Target = [Note];

    fn deref(&self) -> &[Note] {
        &self.kept
    }
}

impl DerefMut for Notes {
    fn deref_mut(&mut self) -> &mut [Note] {
        &mut self.kept
    }
}

impl Extend<Note> for Notes {
    fn extend<I: IntoIterator<Item = Note>>(&mut self, notes: I) {
        notes.into_iter().for_each(|note| self.push(note));
    }
}

impl FromIterator<Note> for Notes {
    fn from_iter<I: IntoIterator<Item = Note>>(notes: I) -> Self {
        let mut all = Self::default();
        all.extend(notes);
        all
    }
}

impl IntoIterator for Notes {
    type Item = Note;
    type IntoIter = std::vec::IntoIter<Note>;

    fn into_iter(self) -> Self::IntoIter {
        self.kept.into_iter()
    }
}

impl<'a> IntoIterator for &'a Notes {
    type Item = &'a Note;
    type IntoIter = std::slice::Iter<'a, Note>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// The decision of one rule, or of all of them together.
#[derive(Debug, Default)]
pub struct Verdict {
    pub edits: Vec<Edit>,
    pub notes: Notes,
}

impl Verdict {
    /// Makes a verdict that changes nothing, and says why.
    pub fn only(reason: Reason, message: Message) -> Self {
        Note::new(reason, message).into()
    }

    /// Records a skip, a denial or a remark.
    pub fn note(&mut self, reason: Reason, message: Message) {
        self.notes.push(Note::new(reason, message));
    }

    /// Records an edit, with its explanation.
    pub fn change(&mut self, edit: impl Into<Edit>, reason: Reason, message: Message) {
        self.edits.push(edit.into());
        self.note(reason, message);
    }

    pub fn merge(&mut self, other: Self) {
        self.edits.extend(other.edits);
        self.notes.append(other.notes);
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
        Self::from_iter([note])
    }
}

impl FromIterator<Note> for Verdict {
    fn from_iter<I: IntoIterator<Item = Note>>(notes: I) -> Self {
        Self { notes: notes.into_iter().collect(), ..Self::default() }
    }
}

/// This explains a change of spelling alone.
pub const RESPELLED: &str = "the stored spelling, so that no pod restarts";

/// An edit, and the difference that it puts right.
#[derive(Clone, Debug)]
pub struct SpecChange {
    pub edit: SpecEdit,
    pub reason: Reason,
    pub difference: Difference,
}

impl SpecChange {
    /// Returns the memory request or limit that it sets, if it sets that one.
    pub fn memory(&self, wanted: Side) -> Option<Quantity> {
        match &self.edit {
            SpecEdit::SetResource { side, name, amount, .. } if *side == wanted && name == MEMORY => {
                amount.as_ref()?.value()
            }
            _ => None,
        }
    }

    pub fn note(&self) -> Note {
        let overrules = self.difference.is.is_some() && self.reason != Reason::SpellingKept;
        Note { reason: self.reason, message: Message::new(&self.difference), overrules }
    }
}
