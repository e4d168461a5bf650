//! Kubernetes objects from files, and an index of them in place of a cluster.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::documents::{self, Document, FileError, Origin};
use crate::{
    config::Config,
    model::{
        index::Index,
        kind::{Kind, group_of},
        names,
        record::Stored,
    },
};

pub const DEFAULT_NAMESPACE: &str = "default";

/// An object that has an `apiVersion`, a `kind` and, where its kind has one, a namespace.
pub struct Manifest {
    pub origin: Origin,
    pub value: Value,
}

impl Manifest {
    pub fn text(&self, pointer: &str) -> &str {
        self.value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn group(&self) -> &str {
        group_of(self.text("/apiVersion"))
    }

    pub fn kind(&self) -> &str {
        self.text("/kind")
    }

    pub fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// The tables of the index that it may belong in.
    pub fn tables(&self) -> impl Iterator<Item = Kind> {
        Kind::tables(self.group(), self.kind())
    }

    pub fn error(&self, cause: impl std::fmt::Display) -> FileError {
        self.origin.error(format!("{}: {cause}", [self.kind(), self.name()].join(" ").trim_end()))
    }
}

/// Reads files and folders. An object without a namespace gets `namespace`, as with `kubectl -n`.
/// `empty` hears of each path that holds nothing, as a failed export leaves it.
pub fn read(paths: &[PathBuf], namespace: &str, mut empty: impl FnMut(&Path)) -> Result<Vec<Manifest>, FileError> {
    let mut documents = Vec::new();
    for path in paths {
        let before = documents.len();
        for file in documents::expand(path)? {
            documents.extend(documents::read(&file)?);
        }
        if documents.len() == before {
            empty(path);
        }
    }
    manifests(documents, namespace)
}

pub fn manifests(documents: Vec<Document>, namespace: &str) -> Result<Vec<Manifest>, FileError> {
    let mut manifests = Vec::new();
    for Document { origin, value } in documents {
        unpack(Manifest { origin, value }, namespace, &mut manifests)?;
    }
    Ok(manifests)
}

fn unpack(mut manifest: Manifest, namespace: &str, into: &mut Vec<Manifest>) -> Result<(), FileError> {
    let item_kind =
        manifest.kind().strip_suffix("List").filter(|_| manifest.value.get("items").is_some()).map(str::to_owned);
    if item_kind.is_some() || manifest.value.is_array() {
        let api_version = manifest.text("/apiVersion").to_owned();
        let items = if item_kind.is_some() { manifest.value["items"].take() } else { manifest.value.take() };
        let items: Option<Vec<Value>> =
            serde_json::from_value(items).map_err(|_| manifest.error("items is not a list"))?;
        for mut value in items.unwrap_or_default() {
            // The API server leaves both out of the items of a typed list.
            if let (Some(fields), Some(kind)) =
                (value.as_object_mut(), item_kind.as_deref().filter(|kind| !kind.is_empty()))
            {
                fields.entry("kind").or_insert(kind.into());
                fields.entry("apiVersion").or_insert(api_version.as_str().into());
            }
            unpack(Manifest { origin: manifest.origin.clone(), value }, namespace, into)?;
        }
        return Ok(());
    }
    if let Some(missing) = ["apiVersion", "kind"].iter().find(|field| manifest.text(&format!("/{field}")).is_empty()) {
        return Err(manifest.origin.error(format!("this is not a Kubernetes object: it has no {missing}")));
    }
    // Other kinds are passed over in silence, so a mistyped one must not pass for one of those.
    let kind = manifest.kind();
    let misspells = |known: &Kind| {
        known.group() == manifest.group() && known.name() != kind && known.name().eq_ignore_ascii_case(kind)
    };
    if !kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') || Kind::ALL.iter().any(misspells) {
        return Err(manifest.origin.error(format!("{kind:?} is not a kind; check its spelling and case")));
    }
    let namespace = match manifest.value.pointer("/metadata/namespace") {
        _ if manifest.tables().any(|kind| !kind.is_namespaced()) => None,
        Some(own) if !own.is_null() && own != "" => Some(own.clone()),
        _ => Some(namespace.into()),
    };
    if let Some(metadata) = manifest.value.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("namespace");
        metadata.extend(namespace.map(|namespace| ("namespace".into(), namespace)));
    }
    into.push(manifest);
    Ok(())
}

/// Adds the objects of the kinds that penstock reads. A later one replaces an earlier namesake.
pub fn fill<'a>(
    index: &mut Index,
    manifests: impl IntoIterator<Item = &'a Manifest>,
    config: &Config,
) -> Result<(), FileError> {
    for manifest in manifests.into_iter().filter(|manifest| manifest.tables().next().is_some()) {
        let text = manifest.value.to_string();
        let stored = Stored::read(&text).map_err(|error| manifest.error(error))?;
        let (namespace, name) = (&*stored.meta.namespace, &*stored.meta.name);
        if name.is_empty() && stored.meta.generate_name.is_empty() {
            return Err(manifest.error("it has no metadata.name"));
        }
        if !name.is_empty() && !names::is_object_name(name) || !namespace.is_empty() && !names::is_namespace(namespace)
        {
            return Err(manifest
                .error("its name and namespace may hold only lower-case letters, digits, - and, in the name, dots"));
        }
        for kind in manifest.tables().filter(|_| !name.is_empty()) {
            let record =
                stored.project(kind, &config.repair.exclude_node_selector).map_err(|error| manifest.error(error))?;
            index.set(kind, namespace, name, record);
        }
    }
    Ok(())
}

pub fn index(manifests: &[Manifest], config: &Config) -> Result<Index, FileError> {
    let mut index = Index::default();
    fill(&mut index, manifests, config)?;
    Ok(index)
}
