//! The kinds of object that penstock reads, and how to name one.

use std::fmt;

/// A table of the index. Pods have three, because they are selected in three ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Claim,
    Dataset,
    AlluxioRuntime,
    JindoRuntime,
    JuiceFsRuntime,
    ThinRuntime,
    EfcRuntime,
    VineyardRuntime,
    CacheRuntime,
    Class,
    AdvancedStatefulSet,
    StatefulSet,
    Deployment,
    DaemonSet,
    /// A pod of a cache.
    ComponentPod,
    /// A possible originator of a gang, or a placeholder that lacks its owner.
    GangPod,
    /// Any pod, by name. Never watched.
    Pod,
    Node,
}

pub const FLUID_API: &str = "data.fluid.io/v1alpha1";

/// Runtime kinds by the `type` that a Dataset's status gives them.
pub const RUNTIME_TYPES: [(&str, Kind); 7] = [
    ("alluxio", Kind::AlluxioRuntime),
    ("jindo", Kind::JindoRuntime),
    ("juicefs", Kind::JuiceFsRuntime),
    ("thin", Kind::ThinRuntime),
    ("efc", Kind::EfcRuntime),
    ("vineyard", Kind::VineyardRuntime),
    ("cache", Kind::CacheRuntime),
];

impl Kind {
    pub const ALL: [Self; 18] = [
        Self::Claim,
        Self::Dataset,
        Self::AlluxioRuntime,
        Self::JindoRuntime,
        Self::JuiceFsRuntime,
        Self::ThinRuntime,
        Self::EfcRuntime,
        Self::VineyardRuntime,
        Self::CacheRuntime,
        Self::Class,
        Self::AdvancedStatefulSet,
        Self::StatefulSet,
        Self::Deployment,
        Self::DaemonSet,
        Self::ComponentPod,
        Self::GangPod,
        Self::Pod,
        Self::Node,
    ];
    pub const WORKLOADS: [Self; 4] = [Self::AdvancedStatefulSet, Self::StatefulSet, Self::Deployment, Self::DaemonSet];

    const fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Claim => ("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
            Self::Dataset => (FLUID_API, "Dataset", "datasets"),
            Self::AlluxioRuntime => (FLUID_API, "AlluxioRuntime", "alluxioruntimes"),
            Self::JindoRuntime => (FLUID_API, "JindoRuntime", "jindoruntimes"),
            Self::JuiceFsRuntime => (FLUID_API, "JuiceFSRuntime", "juicefsruntimes"),
            Self::ThinRuntime => (FLUID_API, "ThinRuntime", "thinruntimes"),
            Self::EfcRuntime => (FLUID_API, "EFCRuntime", "efcruntimes"),
            Self::VineyardRuntime => (FLUID_API, "VineyardRuntime", "vineyardruntimes"),
            Self::CacheRuntime => (FLUID_API, "CacheRuntime", "cacheruntimes"),
            Self::Class => (FLUID_API, "CacheRuntimeClass", "cacheruntimeclasses"),
            Self::AdvancedStatefulSet => ("workload.fluid.io/v1alpha1", "AdvancedStatefulSet", "advancedstatefulsets"),
            Self::StatefulSet => ("apps/v1", "StatefulSet", "statefulsets"),
            Self::Deployment => ("apps/v1", "Deployment", "deployments"),
            Self::DaemonSet => ("apps/v1", "DaemonSet", "daemonsets"),
            Self::ComponentPod | Self::GangPod | Self::Pod => ("v1", "Pod", "pods"),
            Self::Node => ("v1", "Node", "nodes"),
        }
    }

    pub const fn api_version(self) -> &'static str {
        self.names().0
    }

    pub const fn name(self) -> &'static str {
        self.names().1
    }

    pub const fn plural(self) -> &'static str {
        self.names().2
    }

    pub fn group(self) -> &'static str {
        group_of(self.api_version())
    }

    /// Whether the kind comes from one of Fluid's CRDs, which may be missing.
    pub fn is_fluids(self) -> bool {
        self.group().ends_with("fluid.io")
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::Class | Self::Node)
    }

    /// Every table that an object of this group and kind may belong in.
    pub fn tables<'a>(group: &'a str, name: &'a str) -> impl Iterator<Item = Self> + 'a {
        Self::ALL.into_iter().filter(move |kind| kind.name() == name && kind.group() == group)
    }

    pub fn workload(group: &str, name: &str) -> Option<Self> {
        Self::tables(group, name).find(|kind| Self::WORKLOADS.contains(kind))
    }
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// One object. The namespace is empty for a kind that has none.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub namespace: String,
    pub name: String,
    pub kind: Kind,
}

impl Key {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind.name(), self.namespace, self.name)
    }
}
