//! What is kept of a pod: its place in a gang, or in a cache.

use jiff::Timestamp;
use serde::Deserialize;

use super::{
    handle::Handle,
    pod_status::{PodHealth, PodStatusView},
};
use crate::{
    json::{
        self, List, Text, Unreadable,
        view::{Container, Meta, Volume},
    },
    model::{
        fluid::{component::Component, tiers},
        gang::{Membership, Part},
        kind::{self, Key, Kind},
        kubernetes::quantity::Quantity,
    },
};

/// A pod that matters to the owner rule or to a cache.
#[derive(Debug, PartialEq, Eq)]
pub struct Pod {
    pub handle: Handle,
    pub created: Timestamp,
    pub deleting: bool,
    /// A pod that has finished is in no gang.
    pub gang: Option<Membership>,
    pub cache: Option<Box<CachePod>>,
}

/// A pod's claim to be its gang's originator. The least is the best: a driver, and then the oldest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Driver(Timestamp),
    Member(Timestamp),
}

/// What is known of a pod that runs a component of a cache.
#[derive(Debug, PartialEq, Eq)]
pub struct CachePod {
    pub component: Component,
    pub controller: Option<Controller>,
    /// This is empty until the pod is scheduled.
    pub node: String,
    pub health: PodHealth,
    /// This is the sum of the sizes of its memory tiers' volumes.
    pub tmpfs: Option<Quantity>,
}

/// The workload that controls a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Controller {
    pub key: Key,
    /// It is unknown for a Deployment, which the pod names only through its ReplicaSet.
    uid: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct PodView<'a> {
    spec: Option<SpecView<'a>>,
    status: Option<PodStatusView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct SpecView<'a> {
    node_name: Text<'a>,
    containers: List<Container<'a>>,
    init_containers: List<Container<'a>>,
    volumes: List<Volume<'a>>,
}

impl Pod {
    pub fn project(meta: &Meta, text: &str) -> Result<Self, Unreadable> {
        let view: PodView = json::parse(text)?;
        let spec = view.spec.unwrap_or_default();
        let status = view.status.unwrap_or_default();
        Ok(Self {
            handle: Handle::of(meta),
            // A manifest has no time yet: it will be the youngest.
            created: meta.creation_timestamp.parse().unwrap_or(Timestamp::MAX),
            deleting: meta.is_deleting(),
            gang: if status.is_finished() { None } else { Membership::of(meta) },
            cache: CachePod::project(meta, &spec, &status).map(Box::new),
        })
    }

    /// Returns whether two readings are of the same pod, with the same claim to be an originator.
    pub fn stands_as(&self, other: &Self) -> bool {
        self.handle.uid == other.handle.uid && self.deleting == other.deleting && self.gang == other.gang
    }

    pub fn rank(&self) -> Rank {
        let is_driver = self.gang.as_ref().is_some_and(|gang| gang.part == Part::Driver);
        if is_driver { Rank::Driver(self.created) } else { Rank::Member(self.created) }
    }

    /// Returns the application whose originator this pod might be.
    pub fn candidate_for(&self) -> Option<&str> {
        let gang = self.gang.as_ref()?;
        matches!(gang.part, Part::Driver | Part::Member).then_some(&*gang.application)
    }

    /// Returns the application of a placeholder that lacks its owner.
    pub fn stray_of(&self) -> Option<&str> {
        let gang = self.gang.as_ref()?;
        matches!(gang.part, Part::Stray { .. }).then_some(&*gang.application)
    }
}

impl CachePod {
    fn project(meta: &Meta, spec: &SpecView, status: &PodStatusView) -> Option<Self> {
        let component = Component::of(meta)?;
        let sizes = spec.volumes.iter().filter(|volume| tiers::is_tier_tmpfs(volume)).filter_map(tiers::tmpfs_size);
        let containers: Vec<_> = spec.containers.iter().chain(spec.init_containers.iter()).collect();
        Some(Self {
            component,
            controller: Controller::of(&meta.namespace, meta),
            node: spec.node_name.to_string(),
            health: PodHealth::read(status, &containers),
            tmpfs: sizes.reduce(|sum, size| sum + size),
        })
    }
}

impl Controller {
    pub fn of(namespace: &str, pod: &Meta) -> Option<Self> {
        let owner = pod.controller()?;
        let group = kind::group_of(&owner.api_version);
        if group == "apps" && owner.kind == *"ReplicaSet" {
            // A Deployment names its ReplicaSets <name>-<hash>, which saves watching them all.
            let (name, _hash) = owner.name.rsplit_once('-')?;
            return Some(Self { key: Key::new(Kind::Deployment, namespace, name), uid: None });
        }
        let key = Key::new(Kind::workload(group, &owner.kind)?, namespace, &owner.name);
        Some(Self { key, uid: Some(owner.uid.to_string()) })
    }

    /// Returns false for a namesake that has replaced the pod's workload.
    pub fn has_uid(&self, uid: &str) -> bool {
        uid.is_empty() || self.uid.as_ref().is_none_or(|own| own == uid)
    }
}
