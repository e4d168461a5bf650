//! The kinds of object that penstock reads, and how to name one object.

use get_size2::GetSize;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::fluid::component::Component;
use super::fluid::dataset::Referent;
use super::fluid::runtimes::kind::RuntimeKind;
use super::kubernetes::names;

const FLUID_API: &str = "data.fluid.io/v1alpha1";
/// Kueue serves this from 0.15.
pub const KUEUE_API: &str = "kueue.x-k8s.io/v1beta2";
/// An older Kueue serves only this, which has the same fields as far as penstock reads.
pub const OLDER_KUEUE_API: &str = "kueue.x-k8s.io/v1beta1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, GetSize)]
pub enum Kind {
    Claim,
    Dataset,
    /// This asks Fluid to fill a dataset's cache.
    DataLoad,
    Runtime(RuntimeKind),
    /// A CacheRuntimeClass, which holds the templates of a CacheRuntime's components.
    Class,
    /// This is Fluid's own variant of a StatefulSet.
    AdvancedStatefulSet,
    StatefulSet,
    Deployment,
    DaemonSet,
    Pod,
    Node,
    LimitRange,
    ResourceQuota,
    Namespace,
    PriorityClass,
    /// Kueue calls this a Workload. Elsewhere in this code that word means what runs a cache's pods.
    KueueWorkload,
    LocalQueue,
    ClusterQueue,
    ResourceFlavor,
    AdmissionCheck,
}

/// What the API calls a kind.
struct Naming {
    api_version: &'static str,
    name: &'static str,
    plural: &'static str,
}

impl Kind {
    pub const CACHE_RUNTIME: Self = Self::Runtime(RuntimeKind::Cache);
    /// A component of a cache runs as one of these.
    pub const WORKLOADS: [Self; 4] = [Self::AdvancedStatefulSet, Self::StatefulSet, Self::Deployment, Self::DaemonSet];

    pub const KUEUES: [Self; 5] =
        [Self::KueueWorkload, Self::LocalQueue, Self::ClusterQueue, Self::ResourceFlavor, Self::AdmissionCheck];

    pub fn all() -> impl Iterator<Item = Self> {
        let runtimes = RuntimeKind::ALL.map(Self::Runtime);
        let fluids = [Self::Claim, Self::Dataset, Self::DataLoad].into_iter().chain(runtimes).chain([Self::Class]);
        let core = [Self::Pod, Self::Node, Self::LimitRange, Self::ResourceQuota, Self::Namespace, Self::PriorityClass];
        fluids.chain(Self::WORKLOADS).chain(core).chain(Self::KUEUES)
    }

    /// Finds a kind by its API group and its name, such as `apps` and `Deployment`.
    pub fn named(group: &str, name: &str) -> Option<Self> {
        Self::all().find(|kind| kind.name() == name && kind.group() == group)
    }

    /// Finds a kind as [`Self::named`] does, if it is a workload's.
    pub fn workload(group: &str, name: &str) -> Option<Self> {
        Self::named(group, name).filter(|kind| kind.is_workload())
    }

    fn naming(self) -> Naming {
        let (api_version, name, plural) = match self {
            Self::Claim => ("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
            Self::Dataset => (FLUID_API, "Dataset", "datasets"),
            Self::DataLoad => (FLUID_API, "DataLoad", "dataloads"),
            Self::Runtime(runtime) => (FLUID_API, runtime.traits().name, runtime.traits().plural),
            Self::Class => (FLUID_API, "CacheRuntimeClass", "cacheruntimeclasses"),
            Self::AdvancedStatefulSet => ("workload.fluid.io/v1alpha1", "AdvancedStatefulSet", "advancedstatefulsets"),
            Self::StatefulSet => ("apps/v1", "StatefulSet", "statefulsets"),
            Self::Deployment => ("apps/v1", "Deployment", "deployments"),
            Self::DaemonSet => ("apps/v1", "DaemonSet", "daemonsets"),
            Self::Pod => ("v1", "Pod", "pods"),
            Self::Node => ("v1", "Node", "nodes"),
            Self::LimitRange => ("v1", "LimitRange", "limitranges"),
            Self::ResourceQuota => ("v1", "ResourceQuota", "resourcequotas"),
            Self::Namespace => ("v1", "Namespace", "namespaces"),
            Self::PriorityClass => ("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"),
            Self::KueueWorkload => (KUEUE_API, "Workload", "workloads"),
            Self::LocalQueue => (KUEUE_API, "LocalQueue", "localqueues"),
            Self::ClusterQueue => (KUEUE_API, "ClusterQueue", "clusterqueues"),
            Self::ResourceFlavor => (KUEUE_API, "ResourceFlavor", "resourceflavors"),
            Self::AdmissionCheck => (KUEUE_API, "AdmissionCheck", "admissionchecks"),
        };
        Naming { api_version, name, plural }
    }

    pub fn api_version(self) -> &'static str {
        self.naming().api_version
    }

    /// Returns the value of an object's `kind`.
    pub fn name(self) -> &'static str {
        self.naming().name
    }

    /// Returns the name of the resource in URLs and RBAC rules.
    pub fn plural(self) -> &'static str {
        self.naming().plural
    }

    pub fn group(self) -> &'static str {
        group_of(self.api_version())
    }

    /// Returns whether the kind comes from a CRD, which may not be installed.
    pub fn is_custom(self) -> bool {
        self.is_fluids() || self.is_kueues()
    }

    pub fn is_fluids(self) -> bool {
        self.group().ends_with("fluid.io")
    }

    pub fn is_kueues(self) -> bool {
        Self::KUEUES.contains(&self)
    }

    pub fn is_namespaced(self) -> bool {
        let is_kueues_own = matches!(self, Self::ClusterQueue | Self::ResourceFlavor | Self::AdmissionCheck);
        !is_kueues_own && !matches!(self, Self::Class | Self::Node | Self::Namespace | Self::PriorityClass)
    }

    pub fn is_workload(self) -> bool {
        Self::WORKLOADS.contains(&self)
    }
}

/// Returns the group in an `apiVersion`. The core group is empty.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The name of one object. The namespace is empty for a kind that has none.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize, GetSize)]
pub struct Key {
    pub namespace: String,
    pub name: String,
    pub kind: Kind,
}

impl Key {
    /// No key sorts before this one.
    pub const LEAST: Self = Self { namespace: String::new(), name: String::new(), kind: Kind::Claim };

    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    /// Returns whether an object could have this key. Names come from users' objects, and go into URLs.
    pub fn is_valid(&self) -> bool {
        names::is_object_name(&self.name) && (!self.kind.is_namespaced() || names::is_namespace(&self.namespace))
    }

    /// Returns the key of the object of another kind that has the same name, as a Dataset and its runtime do.
    pub fn with_kind(&self, kind: Kind) -> Self {
        Self { kind, ..self.clone() }
    }

    /// Returns the arguments by which kubectl names the object.
    pub fn for_kubectl(&self) -> String {
        let object = format!("{}.{}/{}", self.kind.plural(), self.kind.group(), self.name).replace("./", "/");
        if self.namespace.is_empty() { object } else { format!("-n {} {object}", self.namespace) }
    }
}

impl Component {
    pub fn runtime_key(&self, namespace: &str) -> Key {
        Key::new(Kind::Runtime(self.kind), namespace, &self.runtime)
    }
}

impl Referent {
    pub fn key(&self) -> Key {
        Key::new(Kind::Dataset, &self.namespace, &self.name)
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.name().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::all().find(|kind| kind.name() == name).ok_or_else(|| serde::de::Error::custom("unknown kind"))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind.name(), self.namespace, self.name)
    }
}
