//! An object of any kind, reduced to what penstock needs of it.

use std::sync::Arc;

use get_size2::GetSize;
use serde::Deserialize;

use super::cache_pod::CachePod;
use super::kueue_workload::KueueWorkload;
use super::node::Node;
use super::node_pods::NodePod;
use super::pod::Pod;
use super::table::Table;
use super::workload::Workload;
use crate::json::view::Meta;
use crate::json::{self, Unreadable};
use crate::model::fluid::class::Class;
use crate::model::fluid::component::Component;
use crate::model::fluid::csi::CsiPlugin;
use crate::model::fluid::dataset::{Claim, Dataset};
use crate::model::fluid::load::DataLoad;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::kind::Kind;
use crate::model::kubernetes::memory_policy::{LimitRange, ResourceQuota};
use crate::model::kubernetes::priority::PriorityClass;
use crate::model::kubernetes::selector::Selector;
use crate::model::kueue::queues::{self, AdmissionCheck, ClusterQueue, Flavor, LocalQueue};
use crate::model::opt_in::NamespaceOptIn;

/// Real records are under a tenth of this.
const MAX_RECORD_BYTES: usize = 32 << 10;

/// A projected object. It is cheap to clone, so that a reader holds the index's lock only for the lookup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    Claim(Claim),
    Dataset(Arc<Dataset>),
    Load(Arc<DataLoad>),
    Runtime(Arc<Runtime>),
    Class(Arc<Class>),
    Workload(Arc<Workload>),
    CachePod(Arc<CachePod>),
    Pod(Arc<Pod>),
    NodePod(Arc<NodePod>),
    Node(Arc<Node>),
    LimitRange(LimitRange),
    ResourceQuota(Arc<ResourceQuota>),
    Namespace(NamespaceOptIn),
    PriorityClass(PriorityClass),
    KueueWorkload(Arc<KueueWorkload>),
    LocalQueue(LocalQueue),
    ClusterQueue(Arc<ClusterQueue>),
    Flavor(Arc<Flavor>),
    CsiPlugin(CsiPlugin),
    AdmissionCheck(AdmissionCheck),
    /// The object exists, and is too large or too odd to be kept. It must not be taken for gone.
    Unreadable,
}

impl Record {
    /// Returns whether a record is beyond the limit on what one tenant's object may cost.
    pub fn is_oversized(&self) -> bool {
        let bytes = match self {
            Self::CachePod(pod) => CachePod::get_size(pod),
            Self::Dataset(dataset) => Dataset::get_size(dataset),
            Self::Runtime(runtime) => Runtime::get_size(runtime),
            Self::Workload(workload) => Workload::get_size(workload),
            // The other records cut what they keep, or come from objects that no tenant can write.
            _ => 0,
        };
        bytes > MAX_RECORD_BYTES
    }
}

/// One of the types that a [`Record`] holds.
pub trait Projection: Clone {
    /// Returns the record's content, if it has this type.
    fn from_record(record: Record) -> Option<Self>;
    fn into_record(self) -> Record;
}

macro_rules! projections {
    ($($variant:ident: $type:ty),*) => {$(
        impl Projection for $type {
            fn from_record(record: Record) -> Option<Self> {
                if let Record::$variant(inner) = record { Some(inner) } else { None }
            }

            fn into_record(self) -> Record {
                Record::$variant(self)
            }
        }
    )*};
}

projections!(Claim: Claim, Dataset: Arc<Dataset>, Runtime: Arc<Runtime>, Class: Arc<Class>, Load: Arc<DataLoad>);

projections!(Workload: Arc<Workload>, CachePod: Arc<CachePod>, Pod: Arc<Pod>, Node: Arc<Node>);

projections!(LimitRange: LimitRange, ResourceQuota: Arc<ResourceQuota>);

projections!(Namespace: NamespaceOptIn, KueueWorkload: Arc<KueueWorkload>, LocalQueue: LocalQueue);

projections!(ClusterQueue: Arc<ClusterQueue>, Flavor: Arc<Flavor>, AdmissionCheck: AdmissionCheck);

projections!(PriorityClass: PriorityClass, CsiPlugin: CsiPlugin, NodePod: Arc<NodePod>);

/// An object's text with its metadata read, which is enough to name it if the rest cannot be.
pub struct Stored<'a> {
    pub meta: Meta<'a>,
    text: &'a str,
}

impl<'a> Stored<'a> {
    /// Reads only the metadata.
    pub fn read(text: &'a str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        #[serde(bound(deserialize = "'de: 'a"))]
        struct WithMeta<'a> {
            metadata: Meta<'a>,
        }
        Ok(Self { meta: json::parse::<WithMeta>(text)?.metadata, text })
    }

    /// Reduces the object to its record. Returns `None` for one that `table` has no use for.
    pub fn project(&self, table: Table, exclude_nodes: &Selector) -> Result<Option<Record>, Unreadable> {
        let Self { meta, text } = self;
        Ok(Some(match table.kind() {
            _ if table == Table::CsiPlugins => Record::CsiPlugin(CsiPlugin::project(text)?),
            _ if table == Table::NodePods => Record::NodePod(NodePod::project(meta, text)?.into()),
            Kind::Claim => Record::Claim(Claim::project(meta)),
            Kind::Dataset => Record::Dataset(Dataset::project(meta, text)?.into()),
            Kind::DataLoad => Record::Load(DataLoad::project(meta, text)?.into()),
            Kind::Runtime(kind) => Record::Runtime(Runtime::project(kind, meta, text)?.into()),
            Kind::Class => Record::Class(Class::project(meta, text)?.into()),
            kind @ (Kind::AdvancedStatefulSet | Kind::StatefulSet | Kind::Deployment | Kind::DaemonSet) => {
                if matches!(table, Table::EngineWorkloads(_)) && Component::from_engine_labels(meta).is_none() {
                    return Ok(None);
                }
                Record::Workload(Workload::project(kind, meta, text)?.into())
            }
            Kind::Pod if matches!(table, Table::CachePods | Table::EnginePods) => {
                let component = if table == Table::CachePods {
                    Component::from_cache_runtime_labels(meta)
                } else {
                    Component::from_engine_labels(meta)
                };
                let Some(component) = component else { return Ok(None) };
                Record::CachePod(CachePod::project(component, meta, text)?.into())
            }
            Kind::Pod => return Ok(Pod::project(table, meta, text)?.map(|pod| Record::Pod(pod.into()))),
            Kind::LimitRange => return Ok(LimitRange::project(text)?.map(Record::LimitRange)),
            Kind::ResourceQuota => Record::ResourceQuota(ResourceQuota::project(text)?.into()),
            Kind::Namespace => Record::Namespace(NamespaceOptIn::from_labels(meta)),
            Kind::KueueWorkload => {
                return Ok(KueueWorkload::project(meta, text)?.map(|job| Record::KueueWorkload(job.into())));
            }
            Kind::PriorityClass => Record::PriorityClass(json::parse(text)?),
            Kind::LocalQueue => Record::LocalQueue(LocalQueue::project(text)?),
            Kind::ClusterQueue => Record::ClusterQueue(ClusterQueue::project(text)?.into()),
            Kind::ResourceFlavor => Record::Flavor(queues::read::<Flavor>(text, "spec")?.into()),
            Kind::AdmissionCheck => Record::AdmissionCheck(queues::read(text, "spec")?),
            Kind::Node => Record::Node(Node::project(meta, text, exclude_nodes)?.into()),
        }))
    }
}
