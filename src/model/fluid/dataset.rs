//! What is kept of Datasets, and of the claims through which pods mount them.

use get_size2::GetSize;
use std::sync::Arc;

use serde::Deserialize;

use super::keys;
use super::runtimes::kind::RuntimeKind;
use crate::json::view::Meta;
use crate::json::{self, List, Text, Unreadable};
use crate::model::kubernetes::names;
use crate::model::text::{self, MAX_CAUSE_BYTES, MAX_NAME_BYTES, Name};

/// This many of the claims that a Dataset caches are kept.
const MAX_SOURCES: usize = 16;

/// Which Dataset, if any, a PersistentVolumeClaim belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// The claim has nothing to do with Fluid.
    Ordinary,
    /// The claim belongs to the Dataset of its own name.
    Namesake,
    /// The claim belongs to the Dataset of this name. A thin pointer keeps every entry of the index small.
    Alias(Arc<String>),
}

impl Claim {
    pub fn project(meta: &Meta) -> Self {
        let owner = [keys::MANAGED_BY, keys::WRAPPED_BY].iter().find_map(|key| meta.label(key));
        match owner {
            Some(dataset) => Self::Alias(dataset.to_owned().into()),
            None if meta.labels.iter().any(|(key, _)| key.starts_with(keys::CACHE_PREFIX)) => Self::Namesake,
            None => Self::Ordinary,
        }
    }
}

/// Remote data that a runtime of the same name caches.
#[derive(Clone, Debug, PartialEq, Eq, GetSize)]
pub struct Dataset {
    pub uid: String,
    pub phase: DatasetPhase,
    pub binding: Binding,
    pub sharing: Sharing,
    /// Pods may write to it, so its cache may hold the only copy of some data.
    pub is_writable: bool,
    /// The Dataset has been deleted, and Fluid keeps it only while pods still mount it.
    pub is_deleting: bool,
    /// A reference has no cache of its own, and is served by this dataset's.
    pub reference: Option<Referent>,
    /// The claims whose data it caches.
    pub sources: Box<[Name]>,
    /// Its first mount has a `metaurl`, by which Fluid tells JuiceFS's community edition from the enterprise one.
    pub has_meta_url: bool,
    /// This `local://` mount has a name that no volume can have.
    pub misnamed_mount: Option<Name>,
    /// The error that Fluid has last met in its set-up.
    pub setup_error: Option<Box<str>>,
}

/// The dataset that another one mounts.
#[derive(Clone, Debug, PartialEq, Eq, GetSize)]
pub struct Referent {
    pub namespace: String,
    pub name: String,
}

impl Referent {
    /// Reads `dataset://<namespace>/<name>`, which a path inside the dataset may follow.
    fn from_mount_point(mount_point: &str) -> Option<Self> {
        let mut parts = mount_point.strip_prefix("dataset://")?.split('/');
        let mut next = || parts.next().map(|part| text::abbreviate(part, MAX_NAME_BYTES));
        Some(Self { namespace: next()?, name: next()? })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, GetSize)]
pub enum DatasetPhase {
    /// The Dataset has no status, as in a manifest.
    Unset,
    NotBound,
    Failed,
    /// The Dataset is `Bound`, or in one of the passing phases of a bound Dataset, such as `Updating`.
    Bound,
}

/// The first runtime in a Dataset's status.
#[derive(Clone, Debug, PartialEq, Eq, GetSize)]
pub enum Binding {
    None,
    Known(RuntimeKind),
    /// The runtime has this `type`, which penstock does not know.
    Unknown(String),
    /// The Dataset is taken to have a runtime, of any kind.
    Assumed,
}

/// Whether other datasets may be cached on the same nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, GetSize)]
pub enum Sharing {
    Exclusive,
    Shared,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct DatasetView<'a> {
    spec: Option<SpecView<'a>>,
    status: Option<StatusView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct SpecView<'a> {
    placement: Text<'a>,
    #[serde(rename = "accessModes")]
    access_modes: List<Text<'a>>,
    mounts: List<MountView<'a>>,
    #[serde(rename = "sharedEncryptOptions")]
    shared_encrypt_options: List<OptionView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct OptionView<'a> {
    name: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct MountView<'a> {
    name: Text<'a>,
    mount_point: Text<'a>,
    encrypt_options: List<OptionView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct StatusView<'a> {
    phase: Text<'a>,
    runtimes: List<RuntimeView<'a>>,
    conditions: List<ConditionView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ConditionView<'a> {
    reason: Text<'a>,
    message: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct RuntimeView<'a> {
    r#type: Text<'a>,
}

impl Dataset {
    pub fn project(meta: &Meta, text: &str) -> Result<Self, Unreadable> {
        let view: DatasetView = json::parse(text)?;
        let status = view.status.unwrap_or_default();
        let phase = match &*status.phase {
            "" => DatasetPhase::Unset,
            "NotBound" => DatasetPhase::NotBound,
            "Failed" => DatasetPhase::Failed,
            _ => DatasetPhase::Bound,
        };
        let binding = match status.runtimes.first().map_or("", |first| &first.r#type) {
            "" => Binding::None,
            name => RuntimeKind::from_type(name).map_or_else(|| Binding::Unknown(name.into()), Binding::Known),
        };
        let spec = view.spec.unwrap_or_default();
        let reference = spec.mounts.iter().find_map(|mount| Referent::from_mount_point(&mount.mount_point));
        let sources =
            spec.mounts.iter().filter_map(|mount| mount.mount_point.strip_prefix("pvc://")?.split('/').next());
        let sharing = if spec.placement == *"Shared" { Sharing::Shared } else { Sharing::Exclusive };
        let is_writable = spec.access_modes.iter().any(|mode| mode.starts_with("ReadWrite"));
        let own_options = spec.mounts.first().into_iter().flat_map(|mount| mount.encrypt_options.iter());
        let mut options = own_options.chain(spec.shared_encrypt_options.iter());
        let mut local = spec.mounts.iter().filter(|mount| mount.mount_point.starts_with("local://"));
        let misnamed = local.find(|mount| !mount.name.is_empty() && !names::is_namespace(&mount.name));
        let failure = status.conditions.iter().find(|condition| condition.reason == *"DatasetFailedToSetup");
        Ok(Self {
            misnamed_mount: misnamed.map(|mount| (*mount.name).into()),
            setup_error: failure.map(|failure| text::cut(&failure.message, MAX_CAUSE_BYTES).into()),
            has_meta_url: options.any(|option| option.name == *"metaurl"),
            uid: meta.uid.to_string(),
            phase,
            binding,
            sharing,
            is_writable,
            is_deleting: meta.is_deleting(),
            reference,
            sources: sources.take(MAX_SOURCES).map(Into::into).collect(),
        })
    }

    /// Stands in for a Dataset that a user may not read, and whose claim shows that it was bound.
    pub fn assumed() -> Self {
        Self {
            uid: String::new(),
            phase: DatasetPhase::Bound,
            binding: Binding::Assumed,
            sharing: Sharing::Exclusive,
            is_writable: false,
            is_deleting: false,
            reference: None,
            sources: Box::default(),
            has_meta_url: false,
            misnamed_mount: None,
            setup_error: None,
        }
    }
}

/// Says why Fluid does nothing for a Dataset or a runtime of this name, if that is so.
pub fn name_flaw(name: &str) -> Option<&'static str> {
    let is_label = names::is_namespace(name) && name.starts_with(|first: char| first.is_ascii_lowercase());
    (!is_label).then_some(
        "its name must be a DNS-1035 label, which begins with a letter, and has no dot and at most 63 characters",
    )
}

impl Binding {
    pub fn kind(&self) -> Option<RuntimeKind> {
        if let Self::Known(kind) = self { Some(*kind) } else { None }
    }

    /// Returns the runtime's `type`, which Fluid also puts in node labels.
    pub fn runtime_type(&self) -> Option<&str> {
        match self {
            Self::None | Self::Assumed => None,
            Self::Known(kind) => Some(kind.traits().runtime_type),
            Self::Unknown(name) => Some(name),
        }
    }
}
