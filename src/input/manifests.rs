//! Kubernetes objects from files, with lists unpacked and namespaces filled in.

use std::path::PathBuf;

use serde_json::Value;

use super::{
    documents::{self, Document},
    error::{FileError, FileFault, ObjectFault, Origin},
    files,
};
use crate::model::kind::{self, Kind};

pub const DEFAULT_NAMESPACE: &str = "default";

/// An object that has an `apiVersion`, a `kind` and, where its kind has one, a namespace.
pub struct Manifest {
    pub origin: Origin,
    pub value: Value,
}

/// What some paths held.
pub struct Loaded {
    pub manifests: Vec<Manifest>,
    /// These paths held nothing, as a failed export leaves them.
    pub empty: Vec<PathBuf>,
}

impl Manifest {
    /// Returns the string at a JSON Pointer, or an empty one.
    pub fn text(&self, pointer: &str) -> &str {
        self.value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn group(&self) -> &str {
        kind::group_of(self.text("/apiVersion"))
    }

    pub fn kind_name(&self) -> &str {
        self.text("/kind")
    }

    /// Returns `None` for a kind that the index has no table for.
    pub fn kind(&self) -> Option<Kind> {
        Kind::named(self.group(), self.kind_name())
    }

    pub fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn error(&self, fault: impl Into<ObjectFault>) -> FileError {
        let title = [self.kind_name(), self.name()].join(" ").trim_end().into();
        self.origin.error(FileFault::InObject { title, fault: fault.into() })
    }

    fn is_list(&self) -> bool {
        self.value.is_array() || self.kind_name().ends_with("List") && self.value.get("items").is_some()
    }

    fn into_items(mut self) -> Result<Vec<Self>, FileError> {
        let item_kind = self.kind_name().strip_suffix("List").unwrap_or_default().to_owned();
        let api_version = self.text("/apiVersion").to_owned();
        let items = if self.value.is_array() { self.value.take() } else { self.value["items"].take() };
        let mut items = match items {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            _ => return Err(self.error(ObjectFault::ItemsNotAList)),
        };
        // The API server leaves both out of the items of a typed list.
        for fields in items.iter_mut().filter_map(Value::as_object_mut).filter(|_| !item_kind.is_empty()) {
            fields.entry("kind").or_insert(item_kind.as_str().into());
            fields.entry("apiVersion").or_insert(api_version.as_str().into());
        }
        Ok(items.into_iter().map(|value| Self { origin: self.origin.clone(), value }).collect())
    }

    fn check_kind(&self) -> Result<(), FileFault> {
        if let Some(missing) = ["apiVersion", "kind"].iter().find(|field| self.text(&format!("/{field}")).is_empty()) {
            return Err(FileFault::NotAnObject(missing));
        }
        // Other kinds are passed over in silence, so a mistyped one must not pass for one of those.
        let name = self.kind_name();
        let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let resembles = |known: Kind| known.group() == self.group() && known.name().eq_ignore_ascii_case(name);
        if !is_word || self.kind().is_none() && Kind::all().any(resembles) {
            return Err(FileFault::NotAKind(name.into()));
        }
        Ok(())
    }

    fn settle_namespace(&mut self, default: &str) {
        let is_namespaced = self.kind().is_none_or(Kind::is_namespaced);
        let Some(metadata) = self.value.get_mut("metadata").and_then(Value::as_object_mut) else { return };
        let own = metadata.remove("namespace").filter(|own| !own.is_null() && own != "");
        if is_namespaced {
            metadata.insert("namespace".into(), own.unwrap_or_else(|| default.into()));
        }
    }
}

/// Reads files and folders. An object without a namespace gets `namespace`, as with `kubectl -n`.
pub fn read(paths: &[PathBuf], namespace: &str) -> Result<Loaded, FileError> {
    let (mut all, mut empty) = (Vec::new(), Vec::new());
    for path in paths {
        let before = all.len();
        for file in files::expand(path)? {
            all.extend(documents::read(&file)?);
        }
        if all.len() == before {
            empty.push(path.clone());
        }
    }
    Ok(Loaded { manifests: from_documents(all, namespace)?, empty })
}

/// Reads manifests that are compiled into the program.
pub fn from_text(name: &str, text: &str) -> Result<Vec<Manifest>, FileError> {
    from_documents(documents::parse(&Origin::named(name), text)?, DEFAULT_NAMESPACE)
}

fn from_documents(documents: Vec<Document>, namespace: &str) -> Result<Vec<Manifest>, FileError> {
    let mut manifests = Vec::new();
    for Document { origin, value } in documents {
        unpack(Manifest { origin, value }, namespace, &mut manifests)?;
    }
    Ok(manifests)
}

fn unpack(mut manifest: Manifest, namespace: &str, into: &mut Vec<Manifest>) -> Result<(), FileError> {
    if manifest.is_list() {
        return manifest.into_items()?.into_iter().try_for_each(|item| unpack(item, namespace, into));
    }
    manifest.check_kind().map_err(|fault| manifest.origin.error(fault))?;
    manifest.settle_namespace(namespace);
    into.push(manifest);
    Ok(())
}
