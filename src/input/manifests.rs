//! Kubernetes objects from files, with lists unpacked and namespaces filled in.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;
use serde_json::value::RawValue;

use super::documents::{self, Document};
use super::error::{FileError, FileFault, ObjectFault, Origin};
use super::files;
use crate::model::kind::{self, Kind};

pub const DEFAULT_NAMESPACE: &str = "default";
/// Lists may hold lists to this depth.
const MAX_LIST_DEPTH: usize = 8;
/// These kinds have no table in the index, and `preview` knows them by name.
const POD_MAKERS: [&str; 5] = ["Job", "CronJob", "JobSet", "ReplicaSet", "SparkApplication"];

/// An object that has an `apiVersion`, a `kind` and, where its kind has one, a namespace.
pub struct Manifest {
    pub origin: Origin,
    pub value: Value,
}

/// A [`Manifest`] as text, which is how many are kept at once.
pub struct Packed {
    origin: Origin,
    /// There is none for a kind that the index has no table for.
    pub kind: Option<Kind>,
    pub json: Box<str>,
}

/// What some paths held.
#[derive(Default)]
pub struct Loaded {
    pub manifests: Vec<Packed>,
    /// These paths held nothing, as a failed export leaves them.
    pub empty: Vec<PathBuf>,
    /// A later value replaced an earlier one at each of these keys.
    pub repeated: Vec<FileError>,
}

impl Packed {
    pub fn open(&self) -> Manifest {
        // The text was written from a tree, so it reads back.
        Manifest { origin: self.origin.clone(), value: serde_json::from_str(&self.json).unwrap_or_default() }
    }
}

impl Loaded {
    /// Describes the repeated keys as warnings, and counts all but the first few.
    pub fn warnings(&self) -> Vec<String> {
        const SHOWN: usize = 10;
        let shown = self.repeated.iter().take(SHOWN).map(|repeat| format!("{repeat}; the last value counts"));
        let more =
            (self.repeated.len() > SHOWN).then(|| format!("{} more keys are repeated", self.repeated.len() - SHOWN));
        shown.chain(more).collect()
    }

    fn add(&mut self, documents: Vec<Document>, namespace: &str) -> Result<(), FileError> {
        for Document { origin, json, repeated } in documents {
            self.repeated.extend(repeated);
            Unpacker { origin, namespace, into: &mut self.manifests }.unpack(&json, &Head::default(), 0)?;
        }
        Ok(())
    }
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

    fn check_kind(&self) -> Result<(), FileFault> {
        if let Some(missing) = ["apiVersion", "kind"].iter().find(|field| self.text(&format!("/{field}")).is_empty()) {
            return Err(FileFault::NotAnObject(missing));
        }
        // Other kinds are passed over, so a mistyped one must not pass for one of those.
        let name = self.kind_name();
        let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let indexed = Kind::all().filter(|known| known.group() == self.group()).map(Kind::name);
        let mut known = indexed.chain(POD_MAKERS);
        if !is_word || known.any(|known| known != name && known.eq_ignore_ascii_case(name)) {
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
    let mut loaded = Loaded::default();
    for path in paths {
        let mut is_empty = true;
        for file in files::expand(path)? {
            let documents = documents::read(&file)?;
            is_empty &= documents.is_empty();
            loaded.add(documents, namespace)?;
        }
        loaded.empty.extend(is_empty.then(|| path.clone()));
    }
    Ok(loaded)
}

/// Reads manifests that are compiled into the program.
pub fn from_text(name: &str, text: &str) -> Result<Vec<Packed>, FileError> {
    let mut loaded = Loaded::default();
    loaded.add(documents::parse(&Origin::named(name), text)?, DEFAULT_NAMESPACE)?;
    Ok(loaded.manifests)
}

/// What the items of a typed list are, since the API server leaves that out of each.
#[derive(Default)]
struct Head {
    api_version: String,
    kind: String,
}

/// Takes the objects out of one document.
struct Unpacker<'a> {
    origin: Origin,
    namespace: &'a str,
    into: &'a mut Vec<Packed>,
}

impl Unpacker<'_> {
    /// A list is cut up as text, so that only one object at a time is a tree.
    fn unpack(&mut self, json: &str, head: &Head, depth: usize) -> Result<(), FileError> {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
        let text = |key: &str| fields.get(key).and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default();
        let (api_version, kind): (String, String) = (text("apiVersion"), text("kind"));
        let (items, head) = match (kind.strip_suffix("List"), fields.get("items")) {
            (Some(kind), Some(items)) => (items.get(), Head { api_version, kind: kind.into() }),
            _ if json.starts_with('[') => (json, Head::default()),
            _ => return self.keep(json, head),
        };
        if depth == MAX_LIST_DEPTH {
            return Err(self.origin.error(FileFault::TooDeep));
        }
        let items: Option<Vec<&RawValue>> = serde_json::from_str(items)
            .map_err(|_| self.origin.error(FileFault::InObject { title: kind, fault: ObjectFault::ItemsNotAList }))?;
        items.into_iter().flatten().try_for_each(|item| self.unpack(item.get(), &head, depth + 1))
    }

    fn keep(&mut self, json: &str, head: &Head) -> Result<(), FileError> {
        let mut manifest = Manifest { origin: self.origin.clone(), value: documents::value_of(&self.origin, json)? };
        if let Some(fields) = manifest.value.as_object_mut()
            && !head.kind.is_empty()
        {
            fields.entry("kind").or_insert(head.kind.as_str().into());
            fields.entry("apiVersion").or_insert(head.api_version.as_str().into());
        }
        manifest.check_kind().map_err(|fault| self.origin.error(fault))?;
        manifest.settle_namespace(self.namespace);
        self.into.push(Packed {
            kind: manifest.kind(),
            json: manifest.value.to_string().into(),
            origin: manifest.origin,
        });
        Ok(())
    }
}
