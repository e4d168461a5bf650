//! A list of patch operations that creates each missing parent once.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, value::RawValue};

use crate::model::kubernetes::{expression::Expression, quantity::Quantity, resources::Amount};

/// A value that a patch adds. It borrows from the edits, since a `serde_json::Value` would copy them.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Content<'a> {
    Text(&'a str),
    Number(i64),
    Flag(bool),
    Size(Quantity),
    Amount(&'a Amount),
    Expression(&'a Expression),
    /// This is a part of the object itself, with any fields that penstock does not know.
    Copied(&'a RawValue),
    Json(&'a Value),
    List(Vec<Self>),
    Object(BTreeMap<&'a str, Self>),
}

impl<'a> Content<'a> {
    pub fn object<const N: usize>(members: [(&'a str, Self); N]) -> Self {
        Self::Object(members.into())
    }

    fn empty() -> Self {
        Self::Object(BTreeMap::new())
    }

    /// Returns the member at `key`, making it if need be.
    fn member(&mut self, key: &'a str) -> &mut Self {
        match self {
            Self::Object(members) => members.entry(key).or_insert_with(Self::empty),
            leaf => leaf,
        }
    }
}

/// A place in the object: a JSON Pointer as far as the object goes, and then the keys that it lacks.
#[derive(Clone)]
pub struct Place<'a> {
    pointer: String,
    missing: Vec<&'a str>,
}

impl<'a> Place<'a> {
    /// Starts at a part of the object that is there.
    pub fn at(pointer: &str) -> Self {
        Self { pointer: pointer.into(), missing: Vec::new() }
    }

    /// Steps into a member that may be absent. One that is null or empty counts as absent, and is replaced.
    pub fn child(&self, key: &'a str, exists: bool) -> Self {
        if exists && self.missing.is_empty() {
            return Self { pointer: join(&self.pointer, key), missing: Vec::new() };
        }
        Self { pointer: self.pointer.clone(), missing: [&self.missing[..], &[key]].concat() }
    }

    /// Steps into a member that is there, or that is about to be set.
    pub fn member(&self, key: &'a str) -> Self {
        self.child(key, true)
    }

    /// Steps into an item of a list that is there.
    pub fn item(&self, index: usize) -> Self {
        Self::at(&format!("{}/{index}", self.pointer))
    }
}

/// Appends a key to a JSON Pointer, with the two escapes of RFC 6901.
fn join(pointer: &str, key: &str) -> String {
    if key.contains(['~', '/']) {
        [pointer, "/", &key.replace('~', "~0").replace('/', "~1")].concat()
    } else {
        [pointer, "/", key].concat()
    }
}

#[derive(Serialize)]
#[serde(tag = "op", rename_all = "lowercase")]
enum PatchOperation<'a> {
    Add { path: String, value: Content<'a> },
    Remove { path: String },
}

/// The operations of one patch.
#[derive(Default)]
pub struct Operations<'a> {
    /// These change what the object already has, in order.
    direct: Vec<PatchOperation<'a>>,
    /// These are the parents to create, by pointer, each with all that goes into it.
    created: BTreeMap<String, Content<'a>>,
    /// These list items go last and from the end, so that every index keeps its meaning.
    removed_items: BTreeSet<(String, usize)>,
}

impl<'a> Operations<'a> {
    /// Sets a member, whether or not it is there.
    pub fn set(&mut self, place: Place<'a>, value: Content<'a>) {
        match self.within_created(&place) {
            Some(slot) => *slot = value,
            None => self.direct.push(PatchOperation::Add { path: place.pointer, value }),
        }
    }

    /// Appends to a list.
    pub fn push(&mut self, list: &Place<'a>, value: Content<'a>) {
        match self.within_created(list) {
            Some(Content::List(items)) => items.push(value),
            Some(slot) => *slot = Content::List(vec![value]),
            None => self.direct.push(PatchOperation::Add { path: join(&list.pointer, "-"), value }),
        }
    }

    /// Removes a member that is there.
    pub fn remove(&mut self, place: Place) {
        self.direct.push(PatchOperation::Remove { path: place.pointer });
    }

    pub fn remove_item(&mut self, list: Place, index: usize) {
        self.removed_items.insert((list.pointer, index));
    }

    /// Created parents go late, because one may lie inside a list item that a direct operation appends.
    pub fn into_json(mut self) -> String {
        self.direct.extend(self.created.into_iter().map(|(path, value)| PatchOperation::Add { path, value }));
        let removals = self.removed_items.into_iter().rev().map(|(list, index)| format!("{list}/{index}"));
        self.direct.extend(removals.map(|path| PatchOperation::Remove { path }));
        // Plain data with string keys always serializes.
        serde_json::to_string(&self.direct).unwrap_or_default()
    }

    /// Returns the slot for a place under a missing parent, or `None` if no parent is missing.
    fn within_created(&mut self, place: &Place<'a>) -> Option<&mut Content<'a>> {
        let (first, rest) = place.missing.split_first()?;
        let parent = self.created.entry(join(&place.pointer, first)).or_insert_with(Content::empty);
        Some(rest.iter().fold(parent, |content, key| content.member(key)))
    }
}
