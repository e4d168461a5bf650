//! An object of any kind, reduced to what penstock needs of it.

use std::sync::Arc;

use serde::Deserialize;

use super::{
    dataset::{Claim, Dataset},
    json::{self, Unreadable},
    kind::Kind,
    node::Node,
    pod::Pod,
    runtime::{Class, Runtime},
    selector::Selector,
    view::Meta,
    workload::Workload,
};

/// Cheap to clone, so that a reader holds the index's lock only for the lookup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    Claim(Claim),
    Dataset(Arc<Dataset>),
    Runtime(Arc<Runtime>),
    Class(Arc<Class>),
    Workload(Arc<Workload>),
    Pod(Arc<Pod>),
    Node(Arc<Node>),
}

/// One of the types that a [`Record`] holds.
pub trait Projection: Clone {
    fn of(record: &Record) -> Option<&Self>;
}

macro_rules! projections {
    ($($variant:ident: $type:ty),*) => {$(
        impl Projection for $type {
            fn of(record: &Record) -> Option<&Self> {
                if let Record::$variant(inner) = record { Some(inner) } else { None }
            }
        }
    )*};
}
projections!(Claim: Claim, Dataset: Arc<Dataset>, Runtime: Arc<Runtime>, Class: Arc<Class>);
projections!(Workload: Arc<Workload>, Pod: Arc<Pod>, Node: Arc<Node>);

/// An object's text with its metadata read, which is enough to name it if the rest cannot be.
pub struct Stored<'a> {
    pub meta: Meta<'a>,
    text: &'a str,
}

impl<'a> Stored<'a> {
    pub fn read(text: &'a str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        #[serde(bound(deserialize = "'de: 'a"))]
        struct Source<'a> {
            metadata: Meta<'a>,
        }
        Ok(Self { meta: json::parse::<Source>(text)?.metadata, text })
    }

    /// `None` for an object that the table of `kind` has no use for.
    pub fn project(&self, kind: Kind, exclude_nodes: &Selector) -> Result<Option<Record>, Unreadable> {
        let Self { meta, text } = self;
        Ok(Some(match kind {
            Kind::Claim => Record::Claim(Claim::project(meta)),
            Kind::Dataset => Record::Dataset(Dataset::project(meta, text)?.into()),
            Kind::AlluxioRuntime
            | Kind::JindoRuntime
            | Kind::JuiceFsRuntime
            | Kind::ThinRuntime
            | Kind::EfcRuntime
            | Kind::VineyardRuntime
            | Kind::CacheRuntime => Record::Runtime(Runtime::project(kind, meta, text)?.into()),
            Kind::Class => Record::Class(Class::project(text)?.into()),
            Kind::AdvancedStatefulSet | Kind::StatefulSet | Kind::Deployment | Kind::DaemonSet => {
                Record::Workload(Workload::project(kind, meta, text)?.into())
            }
            Kind::ComponentPod | Kind::GangPod | Kind::Pod => {
                let pod = Pod::project(meta, &meta.namespace, text)?;
                if kind == Kind::ComponentPod && pod.cache.is_none() || kind == Kind::GangPod && pod.gang.is_none() {
                    return Ok(None);
                }
                Record::Pod(pod.into())
            }
            Kind::Node => Record::Node(Node::project(meta, exclude_nodes).into()),
        }))
    }
}
