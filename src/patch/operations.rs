//! A list of patch operations that creates each missing parent once.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::model::kubernetes::expression::Expression;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::Amount;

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
    /// A part of the object itself, with any fields that penstock does not know.
    Copied(&'a RawValue),
    Json(&'a Value),
    List(Vec<Self>),
    Object(#[serde(serialize_with = "as_map")] Vec<(&'a str, Self)>),
    /// An object that was missing, which grows as edits fill it.
    Parent(Members<'a>),
}

type Members<'a> = BTreeMap<Cow<'a, str>, Content<'a>>;

fn as_map<S: Serializer>(members: &[(&str, Content)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(members.iter().map(|(key, value)| (key, value)))
}

impl<'a> Content<'a> {
    pub fn object<const N: usize>(members: [(&'a str, Self); N]) -> Self {
        Self::Object(members.into())
    }

    /// Returns the member at `key`, making it if need be.
    fn member(&mut self, key: &'a str) -> &mut Self {
        match self {
            Self::Parent(members) => slot(members, key.into()),
            leaf => leaf,
        }
    }
}

fn slot<'m, 'a>(members: &'m mut Members<'a>, key: Cow<'a, str>) -> &'m mut Content<'a> {
    members.entry(key).or_insert(Content::Parent(Members::new()))
}

/// A place in the object: a JSON Pointer as far as the first member that it lacks, and then the keys inside that.
#[derive(Clone)]
pub struct Place<'a> {
    pointer: String,
    /// This is `None` while nothing on the way is missing.
    inside_missing: Option<Vec<&'a str>>,
}

impl<'a> Place<'a> {
    /// Starts at a part of the object that is there.
    pub fn at(start: &str) -> Self {
        Self { pointer: start.into(), inside_missing: None }
    }

    /// Steps into a member that may be absent. One that is null or empty counts as absent, and is replaced.
    pub fn child(mut self, key: &'a str, exists: bool) -> Self {
        if let Some(keys) = &mut self.inside_missing {
            keys.push(key);
            return self;
        }
        self.pointer.push('/');
        // These are the two escapes of RFC 6901.
        self.pointer.push_str(&key.replace('~', "~0").replace('/', "~1"));
        Self { pointer: self.pointer, inside_missing: (!exists).then(Vec::new) }
    }

    /// Steps into a member that is there, or that is about to be set.
    pub fn member(self, key: &'a str) -> Self {
        self.child(key, true)
    }

    /// Steps into an item of a list that is there.
    pub fn item(mut self, index: usize) -> Self {
        // Writing to a String cannot fail.
        let _ = write!(self.pointer, "/{index}");
        self
    }
}

#[derive(Serialize)]
#[serde(tag = "op", rename_all = "lowercase")]
enum PatchOperation<'a> {
    Add { path: Cow<'a, str>, value: Content<'a> },
    Remove { path: String },
}

#[derive(Default)]
pub struct Operations<'a> {
    /// These change what the object already has, in order.
    direct: Vec<PatchOperation<'a>>,
    /// The parents to create, by pointer, each with all that goes into it.
    created: Members<'a>,
    /// These list items go last and from the end, so that every index keeps its meaning.
    removed_items: BTreeSet<(String, usize)>,
}

impl<'a> Operations<'a> {
    /// Sets a member, whether or not it is there.
    pub fn set(&mut self, place: Place<'a>, value: Content<'a>) {
        match place.inside_missing {
            Some(keys) => *self.within_created(place.pointer, &keys) = value,
            None => self.direct.push(PatchOperation::Add { path: place.pointer.into(), value }),
        }
    }

    /// Appends to a list.
    pub fn push(&mut self, list: Place<'a>, value: Content<'a>) {
        let Some(keys) = list.inside_missing else { return self.set(list.member("-"), value) };
        match self.within_created(list.pointer, &keys) {
            Content::List(items) => items.push(value),
            slot => *slot = Content::List(vec![value]),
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

    /// Returns the slot at these keys inside a missing parent.
    fn within_created(&mut self, parent: String, keys: &[&'a str]) -> &mut Content<'a> {
        keys.iter().fold(slot(&mut self.created, parent.into()), |content, key| content.member(key))
    }
}
