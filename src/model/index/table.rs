//! The tables of the index.

use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::kind::Kind;

/// A set of objects that is filled by one kind of watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Table {
    /// The objects of a kind. For pods it is filled only from files, as no watch takes them all.
    Of(Kind),
    /// The pods of CacheRuntimes.
    CachePods,
    /// The pods of the other kinds of runtime.
    EnginePods,
    /// Their StatefulSets, or their DaemonSets.
    EngineWorkloads(Kind),
    /// The DaemonSet of Fluid's CSI plugin.
    CsiPlugins,
    /// The pods that may be a gang's originator, and the placeholders that lack their owner.
    GangPods,
    /// The pods that have penstock's scheduling gate or its nomination, whatever their labels.
    GatedPods,
    /// The pods of the nodes that someone has asked about. Each such node has a watch of its own.
    NodePods,
    /// The unfinished pods that have penstock's opt-in label.
    OptedPods,
    /// Those that have only Fluid's. A selector cannot say "or", so they have a watch of their own.
    FluidOptedPods,
}

impl Table {
    pub const OPTED: [Self; 2] = [Self::OptedPods, Self::FluidOptedPods];

    pub const ENGINE_WORKLOADS: [Self; 2] =
        [Self::EngineWorkloads(Kind::StatefulSet), Self::EngineWorkloads(Kind::DaemonSet)];

    /// Returns the table that has the pods of a kind of runtime.
    pub fn pods_of(kind: RuntimeKind) -> Self {
        if kind == RuntimeKind::Cache { Self::CachePods } else { Self::EnginePods }
    }

    /// Returns every table but [`Self::NodePods`], which no query fills as a whole.
    pub fn all() -> impl Iterator<Item = Self> {
        Kind::all()
            .map(Self::Of)
            .chain([Self::CachePods, Self::EnginePods, Self::GangPods, Self::GatedPods, Self::CsiPlugins])
            .chain(Self::OPTED)
            .chain(Self::ENGINE_WORKLOADS)
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Of(kind) | Self::EngineWorkloads(kind) => kind,
            Self::CsiPlugins => Kind::DaemonSet,
            _ => Kind::Pod,
        }
    }

    /// Returns the table's name in metrics and logs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Of(kind) => kind.plural(),
            Self::CachePods => "component-pods",
            Self::EnginePods => "engine-pods",
            Self::EngineWorkloads(Kind::DaemonSet) => "engine-daemonsets",
            Self::EngineWorkloads(_) => "engine-statefulsets",
            Self::CsiPlugins => "csi-plugin",
            Self::GangPods => "gang-pods",
            Self::GatedPods => "gated-pods",
            Self::NodePods => "node-pods",
            Self::OptedPods => "opted-in-pods",
            Self::FluidOptedPods => "fluid-opted-in-pods",
        }
    }
}

impl From<Kind> for Table {
    fn from(kind: Kind) -> Self {
        Self::Of(kind)
    }
}
