//! What is kept of a pod: its place in a gang or in a cache, or the claims that it mounts.

use jiff::Timestamp;
use serde::Deserialize;

use super::{cache_pod::CachePod, handle::Handle, table::Table};
use crate::{
    json::{
        self, Text, Unreadable,
        view::{Meta, Spec},
    },
    model::{
        fluid::component::Component,
        gang::{Membership, Part},
    },
};

/// A pod that matters to some rule. Each table keeps only the part that it is for.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub handle: Handle,
    pub created: Timestamp,
    pub deleting: bool,
    /// A pod that has finished is in no gang.
    pub gang: Option<Membership>,
    pub cache: Option<Box<CachePod>>,
    /// A pod that has finished mounts none.
    pub claims: Box<[String]>,
}

/// A pod's claim to be its gang's originator. The least is the best: a driver, and then the oldest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Driver(Timestamp),
    Member(Timestamp),
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WithPhase<'a> {
    status: Option<PhaseView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct PhaseView<'a> {
    phase: Text<'a>,
}

impl Pod {
    /// Returns `None` for a pod that the table has no use for.
    pub fn project(table: Table, meta: &Meta, text: &str) -> Result<Option<Self>, Unreadable> {
        let mut pod = Self {
            handle: Handle::of(meta),
            // A manifest has no time yet: it will be the youngest.
            created: meta.creation_timestamp.parse().unwrap_or(Timestamp::MAX),
            deleting: meta.is_deleting(),
            ..Self::default()
        };
        let is_unfinished = || {
            let status = json::parse_skimming::<WithPhase>(text)?.status.unwrap_or_default();
            Ok(!matches!(&*status.phase, "Succeeded" | "Failed"))
        };
        match table {
            Table::CachePods | Table::EnginePods => {
                let component =
                    if table == Table::CachePods { Component::of(meta) } else { Component::of_engine_pod(meta) };
                let Some(component) = component else { return Ok(None) };
                pod.cache = Some(CachePod::project(component, meta, text)?.into());
            }
            Table::GangPods => {
                pod.gang = Membership::of(meta);
                if pod.gang.is_none() || !is_unfinished()? {
                    return Ok(None);
                }
            }
            Table::Of(_) if is_unfinished()? => {
                pod.gang = Membership::of(meta);
                pod.claims = json::parse_spec::<Spec>(text)?.unwrap_or_default().claims().map(Into::into).collect();
            }
            Table::Of(_) => {}
        }
        Ok(Some(pod))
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
