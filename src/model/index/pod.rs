//! What is kept of a pod: its place in a gang, and the claims that it mounts.

use jiff::Timestamp;
use serde::Deserialize;

use super::handle::Handle;
use super::pod_status::MountStatus;
use super::table::Table;
use super::unscheduled::{Stuck, Unscheduled};
use crate::json::view::{Meta, Spec};
use crate::json::{self, Text, Unreadable};
use crate::model::gang::{self, Membership, Part};
use crate::model::kind::{Key, Kind};
use crate::model::opt_in::OptIn;
use crate::model::text::{self, MAX_NAME_BYTES, Name};
use crate::model::wants::Wants;
use crate::model::well_known;

/// A pod that matters to some rule. Each table keeps only the part that it is for.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub handle: Handle,
    /// Kubernetes gives this in whole seconds, and a `Timestamp` would make every pod's record larger.
    pub(super) created_second: i64,
    /// A pod that has finished is in no gang.
    pub gang: Option<Membership>,
    /// A pod that has finished uses nothing.
    pub consumer: Option<Box<Consumer>>,
}

/// A pod as a user of datasets.
#[derive(Debug, PartialEq, Eq)]
pub struct Consumer {
    pub wants: Wants,
    /// This is empty until the pod is scheduled.
    pub node: Box<str>,
    /// Only a pod that a command has read has the time at which it was scheduled.
    pub bound: Option<Timestamp>,
    /// Only the table of gated pods keeps this.
    pub unscheduled: Option<Box<Unscheduled>>,
    pub opt_in: OptIn,
    /// A member of a gang has this if penstock gave it some affinity, which its placeholders then need too.
    pub placed_group: Option<Box<str>>,
    pub stuck: Option<Box<Stuck>>,
}

impl Consumer {
    fn project(meta: &Meta, text: &str) -> Result<Self, Unreadable> {
        let spec = json::parse_spec::<Spec>(text)?.unwrap_or_default();
        let wants = Wants::from_pod(meta, &spec);
        let may_be_stuck = spec.node_name.is_empty() && !wants.required.is_empty();
        Ok(Self {
            stuck: may_be_stuck.then(|| Stuck::from_pod(meta, text)).flatten().map(Box::new),
            wants,
            node: (*spec.node_name).into(),
            bound: None,
            unscheduled: None,
            opt_in: OptIn::from_labels(meta),
            placed_group: placed_group(meta),
        })
    }

    /// Projects a pod that a watch keeps, at a cost that its author cannot raise.
    fn project_bounded(meta: &Meta, text: &str) -> Result<Self, Unreadable> {
        let whole = Self::project(meta, text)?;
        Ok(Self { wants: whole.wants.bounded(), ..whole })
    }
}

fn placed_group(pod: &Meta) -> Option<Box<str>> {
    pod.annotations.get(well_known::TERMS)?;
    Some(text::abbreviate(&pod.annotation(gang::TASK_GROUP)?, MAX_NAME_BYTES).into())
}

/// A pod's claim to be its gang's originator. The least is the best: a driver, and then the oldest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Driver(i64),
    Member(i64),
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WithStatus<'a> {
    status: Option<StatusView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct StatusView<'a> {
    phase: Text<'a>,
}

impl Pod {
    /// Returns `None` for a pod that the table has no use for.
    pub fn project(table: Table, meta: &Meta, text: &str) -> Result<Option<Self>, Unreadable> {
        let mut pod = Self {
            handle: Handle::from_meta(meta),
            // A manifest has no time yet: it will be the youngest.
            created_second: meta.creation_timestamp.parse().unwrap_or(Timestamp::MAX).as_second(),
            ..Self::default()
        };
        let is_unfinished = || {
            let status = json::parse::<WithStatus>(text)?.status.unwrap_or_default();
            Ok(!matches!(&*status.phase, "Succeeded" | "Failed"))
        };
        match table {
            Table::GangPods => {
                pod.gang = Membership::from_pod(meta);
                if pod.gang.is_none() || !is_unfinished()? {
                    return Ok(None);
                }
                // A cluster may have a great many candidates, and they are never patched.
                if pod.orphan_of().is_none() {
                    pod.handle.resource_version = Box::default();
                }
                if placed_group(meta).is_some() {
                    pod.consumer = Some(Consumer::project_bounded(meta, text)?.into());
                }
            }
            Table::GatedPods => {
                let spec = json::parse_spec::<Spec>(text)?.unwrap_or_default();
                let unscheduled = Unscheduled::from_pod(meta, &spec, text).map(Box::new);
                if meta.is_deleting() || unscheduled.is_none() {
                    return Ok(None);
                }
                pod.consumer = Some(Consumer { unscheduled, ..Consumer::project_bounded(meta, text)? }.into());
            }
            Table::OptedPods | Table::FluidOptedPods => {
                let consumer = Consumer::project_bounded(meta, text)?;
                if consumer.wants.claims.is_empty() {
                    return Ok(None);
                }
                // These pods are only counted, and never patched.
                pod.handle.resource_version = Box::default();
                pod.consumer = Some(consumer.into());
            }
            Table::Of(_) if is_unfinished()? => {
                pod.gang = Membership::from_pod(meta);
                pod.consumer = Some(
                    Consumer { bound: MountStatus::from_pod(text).bound, ..Consumer::project(meta, text)? }.into(),
                );
            }
            _ => {}
        }
        Ok(Some(pod))
    }

    pub fn created(&self) -> Timestamp {
        Timestamp::from_second(self.created_second).unwrap_or_default()
    }

    pub fn claims(&self) -> &[Name] {
        self.consumer.as_ref().map_or(&[], |consumer| &consumer.wants.claims)
    }

    /// Returns whether the pod waits for neither data nor room, and is gated only so that a node can be nominated.
    pub fn is_gated_for_hint(&self) -> bool {
        let Some(Consumer { wants, unscheduled: Some(pod), .. }) = self.consumer.as_deref() else { return false };
        let is_patient = wants.patience_for_room(pod.is_managed_by_kueue).is_some();
        pod.is_gated && pod.has_terms_and_no_other_gate && wants.loads.is_empty() && !is_patient
    }

    /// Returns the Kueue Workload whose quota the pod holds without being able to run.
    pub fn stuck_workload(&self, namespace: &str) -> Option<Key> {
        Some(Key::new(Kind::KueueWorkload, namespace, &self.consumer.as_ref()?.stuck.as_ref()?.workload))
    }

    /// Returns whether two readings are of the same pod, with the same claim to be an originator.
    pub fn stands_as(&self, other: &Self) -> bool {
        self.handle.uid == other.handle.uid && self.handle.deleting == other.handle.deleting && self.gang == other.gang
    }

    pub fn rank(&self) -> Rank {
        let is_driver = self.gang.as_ref().is_some_and(|gang| gang.part == Part::Driver);
        if is_driver { Rank::Driver(self.created_second) } else { Rank::Member(self.created_second) }
    }

    /// Returns the application whose originator this pod might be.
    pub fn candidate_for(&self) -> Option<&str> {
        let gang = self.gang.as_ref()?;
        matches!(gang.part, Part::Driver | Part::Member).then_some(&*gang.application)
    }

    /// Returns the application of a placeholder that lacks its owner.
    pub fn orphan_of(&self) -> Option<&str> {
        let gang = self.gang.as_ref()?;
        matches!(gang.part, Part::Orphan { .. }).then_some(&*gang.application)
    }
}
