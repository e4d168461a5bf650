//! Turns edits into one JSON Patch (RFC 6902). No other code writes a patch.
//!
//! A patch fails if it adds to a parent that is missing, and loses data if it creates one that is
//! there. So this needs an [`Outline`] of the object, and creates each missing parent just once.

mod affinity;
mod operations;
mod pod_spec;
#[cfg(test)]
mod tests;

use crate::json::view::{Meta, PodSet, Spec};
use crate::model::edit::{Edit, Owner};
use crate::model::index::handle::Handle;
use crate::model::kind::Kind;
use operations::{Content, Operations, Place};

const UPDATE_STRATEGY: &str = "/spec/updateStrategy";

/// What a patch must know about the object that it changes.
pub struct Outline<'a> {
    pub has_labels: bool,
    pub has_annotations: bool,
    pub pod_spec: PodSpecAt<'a>,
    /// The patch is to fail if the object no longer has this resource version.
    pub version: Option<&'a str>,
}

pub enum PodSpecAt<'a> {
    Nowhere,
    Pod(&'a Spec<'a>),
    Template(&'a Spec<'a>),
    /// One of Kueue's Workloads has one in each of these.
    PodSets(&'a [PodSet<'a>]),
}

impl<'a> Outline<'a> {
    /// Outlines an object under review.
    pub fn from_review(meta: &Meta, pod_spec: PodSpecAt<'a>) -> Self {
        Self {
            has_labels: !meta.labels.is_empty(),
            has_annotations: !meta.annotations.is_empty(),
            pod_spec,
            version: None,
        }
    }

    /// Outlines one version of a stored object.
    pub fn from_stored(handle: &'a Handle, pod_spec: PodSpecAt<'a>) -> Self {
        let Handle { has_labels, has_annotations, .. } = *handle;
        Self { has_labels, has_annotations, pod_spec, version: Some(&handle.resource_version) }
    }
}

/// A JSON Patch, as the text that goes on the wire.
pub struct Patch(String);

impl Patch {
    pub fn new(outline: &Outline, edits: &[Edit]) -> Self {
        let mut operations = Operations::default();
        let metadata = Place::at("/metadata");
        write(&mut operations, "", &metadata, outline, edits);
        // The API server takes a resource version in a patch as a precondition.
        if let Some(version) = outline.version {
            operations.set(metadata.member("resourceVersion"), Content::Text(version));
        }
        Self(operations.into_json())
    }

    pub fn as_json(&self) -> &str {
        &self.0
    }
}

/// Writes the edits of the object or template at the pointer `root`.
fn write<'a>(
    operations: &mut Operations<'a>,
    root: &str,
    metadata: &Place<'a>,
    outline: &Outline<'a>,
    edits: &'a [Edit],
) {
    let metadata = || metadata.clone();
    let mut spec_edits = Vec::new();
    for edit in edits {
        match edit {
            Edit::SetLabel { key, value } => {
                operations.set(metadata().child("labels", outline.has_labels).member(key), Content::Text(value));
            }
            Edit::RemoveLabel { key } => operations.remove(metadata().member("labels").member(key)),
            Edit::SetAnnotation { key, value } => {
                let annotations = metadata().child("annotations", outline.has_annotations);
                operations.set(annotations.member(key), Content::Text(value));
            }
            Edit::SetOwner(owner) => {
                operations.set(metadata().member("ownerReferences"), Content::List(vec![owner_reference(owner)]));
            }
            Edit::RemoveAnnotation { key } => operations.remove(metadata().member("annotations").member(key)),
            Edit::SetUpdateStrategy(Some(strategy)) => {
                operations.set(Place::at(UPDATE_STRATEGY), Content::Json(strategy));
            }
            Edit::SetUpdateStrategy(None) => operations.remove(Place::at(UPDATE_STRATEGY)),
            Edit::AddCondition { name, message, is_first } => {
                let fields = [("type", *name), ("status", "True"), ("message", message)];
                let condition = Content::object(fields.map(|(key, value)| (key, Content::Text(value))));
                operations.push(Place::at("/status").child("conditions", !is_first), condition);
            }
            Edit::SetActive(active) => operations.set(Place::at("/spec/active"), Content::Flag(*active)),
            Edit::Nominate(node) => operations.set(Place::at("/status/nominatedNodeName"), Content::Text(node)),
            Edit::RemoveOnlyGate => operations.remove(Place::at("/spec").member("schedulingGates")),
            Edit::InPodSet(position, edits) => write_pod_set(operations, outline, *position, edits),
            Edit::Spec(edit) => spec_edits.push(edit),
        }
    }
    match outline.pod_spec {
        PodSpecAt::Nowhere | PodSpecAt::PodSets(_) => {}
        PodSpecAt::Pod(spec) => pod_spec::write(operations, &[root, "/spec"].concat(), spec, &spec_edits),
        PodSpecAt::Template(spec) => pod_spec::write(operations, "/spec/template/spec", spec, &spec_edits),
    }
}

fn write_pod_set<'a>(operations: &mut Operations<'a>, workload: &Outline<'a>, position: usize, edits: &'a [Edit]) {
    let PodSpecAt::PodSets(sets) = workload.pod_spec else { return };
    let Some(PodSet { template, .. }) = sets.get(position) else { return };
    let root = format!("/spec/podSets/{position}/template");
    let metadata = Place::at(&root).child("metadata", template.metadata.is_some());
    let pod_spec = template.spec.as_ref().map_or(PodSpecAt::Nowhere, PodSpecAt::Pod);
    let outline = Outline::from_review(template.metadata.as_ref().unwrap_or(&Meta::default()), pod_spec);
    write(operations, &root, &metadata, &outline, edits);
}

/// The reference has no `blockOwnerDeletion`, for which the object's creator might lack the right.
fn owner_reference(Owner { key, uid }: &Owner) -> Content<'_> {
    Content::object([
        ("apiVersion", Content::Text(key.kind.api_version())),
        ("kind", Content::Text(key.kind.name())),
        ("name", Content::Text(&key.name)),
        ("uid", Content::Text(uid)),
        // A pod only outlasts its dependants. A runtime also manages them.
        ("controller", Content::Flag(key.kind == Kind::CACHE_RUNTIME)),
    ])
}
