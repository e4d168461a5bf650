//! What is kept of pods: their place in a gang or a cache, and how they failed.

use jiff::Timestamp;
use serde::Deserialize;

use super::{
    block::Handle,
    component::{Component, Controller},
    json::{self, List, Text, Unreadable},
    quantity::Quantity,
    resources::{MEMORY, Side},
    tiers::VOLUME_PREFIX,
    view::{Container, Meta, Volume},
};

#[derive(Debug, PartialEq, Eq)]
pub struct Pod {
    pub handle: Handle,
    pub created: Timestamp,
    pub deleting: bool,
    pub gang: Option<Membership>,
    pub cache: Option<Box<CachePod>>,
}

/// The part that a pod plays in its gang, where rule 4 cares about it.
#[derive(Debug, PartialEq, Eq)]
pub struct Membership {
    pub application: String,
    pub part: Part,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Part {
    Driver,
    Member,
    /// A placeholder that rule 4 would re-own, with its present owners in words.
    Stray(String),
}

#[derive(Debug, PartialEq, Eq)]
pub struct CachePod {
    pub component: Component,
    pub controller: Option<Controller>,
    pub node: String,
    pub failed: bool,
    /// The pod's own `status.reason` and `status.message`.
    pub reason: Option<(String, String)>,
    pub troubles: Vec<Trouble>,
    /// The sum of its tiered-store tmpfs sizes.
    pub tmpfs: Option<Quantity>,
}

/// A container that has exited or is waiting.
#[derive(Debug, PartialEq, Eq)]
pub struct Trouble {
    pub container: String,
    pub memory_limit: Option<Quantity>,
    pub exit: Option<Exit>,
    pub last_exit: Option<Exit>,
    pub waiting: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exit {
    #[serde(rename = "exitCode")]
    pub code: i32,
    pub reason: String,
    pub finished_at: Option<Timestamp>,
}

pub fn is_placeholder(meta: &Meta) -> bool {
    let annotation = meta
        .annotation("internal.yunikorn.apache.org/placeholder")
        .or_else(|| meta.annotation("yunikorn.apache.org/placeholder"));
    // What Go's strconv.ParseBool takes for true.
    matches!(annotation.as_deref().or(meta.label("placeholder")), Some("1" | "t" | "T" | "true" | "True" | "TRUE"))
}

/// The id of the pod's gang. The scheduler's generated ids lump unrelated pods together, so they name none.
pub fn application(meta: &Meta) -> Option<String> {
    const APP_ID: &str = "yunikorn.apache.org/app-id";
    let annotation = meta.annotation(APP_ID);
    let sources =
        [meta.label(APP_ID), annotation.as_deref(), meta.label("applicationId"), meta.label("spark-app-selector")];
    let id = sources.into_iter().flatten().find(|id| !id.is_empty())?;
    (!id.ends_with("autogen")).then(|| id.to_owned())
}

pub fn describe_owners(meta: &Meta) -> String {
    let owners: Vec<_> = meta.owner_references.iter().map(|owner| format!("{} {}", owner.kind, owner.name)).collect();
    if owners.is_empty() { "none".into() } else { owners.join(", ") }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Source<'a> {
    spec: Option<Spec<'a>>,
    status: Option<Status<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Spec<'a> {
    node_name: Text<'a>,
    containers: List<Container<'a>>,
    init_containers: List<Container<'a>>,
    volumes: List<Volume<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Status<'a> {
    phase: Text<'a>,
    reason: Text<'a>,
    message: Text<'a>,
    init_container_statuses: List<ContainerStatus>,
    container_statuses: List<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    state: State,
    last_state: State,
}

#[derive(Default, Deserialize)]
struct State {
    terminated: Option<Exit>,
    waiting: Option<Waiting>,
}

#[derive(Deserialize)]
struct Waiting {
    reason: Option<String>,
}

impl Pod {
    pub fn project(meta: &Meta, namespace: &str, text: &str) -> Result<Self, Unreadable> {
        let source: Source = json::parse(text)?;
        let (spec, status) = (source.spec.unwrap_or_default(), source.status.unwrap_or_default());
        let finished = matches!(&*status.phase, "Succeeded" | "Failed");
        let cache = Component::of(meta).map(|component| {
            let tiers = spec.volumes.iter().filter(|volume| volume.name.starts_with(VOLUME_PREFIX));
            let sizes = tiers.filter_map(|volume| Quantity::from_json(volume.tmpfs()?.size_limit?).ok());
            Box::new(CachePod {
                component,
                controller: Controller::of(namespace, meta),
                node: spec.node_name.to_string(),
                failed: status.phase == *"Failed",
                reason: (!status.reason.is_empty()).then(|| (status.reason.to_string(), status.message.to_string())),
                troubles: troubles(&spec, &status),
                tmpfs: sizes.reduce(|a, b| a + b),
            })
        });
        Ok(Self {
            handle: Handle::of(meta),
            // A manifest has no time yet: it will be the youngest.
            created: meta.creation_timestamp.parse().unwrap_or(Timestamp::MAX),
            deleting: meta.deleting(),
            gang: if finished { None } else { membership(meta) },
            cache,
        })
    }

    /// Whether two readings are of the same pod, in the same standing for rule 4.
    pub fn stands_as(&self, other: &Self) -> bool {
        self.handle.uid == other.handle.uid && self.deleting == other.deleting && self.gang == other.gang
    }

    /// The application whose originator this pod might be.
    pub fn candidate_for(&self) -> Option<&str> {
        self.gang.as_ref().filter(|gang| !matches!(gang.part, Part::Stray(_))).map(|gang| &*gang.application)
    }
}

fn membership(meta: &Meta) -> Option<Membership> {
    let application = application(meta)?;
    let part = if is_placeholder(meta) {
        let settled = meta.sole_owner_pod().is_some() || meta.controller().is_some();
        if settled || meta.ignored() || meta.deleting() {
            return None;
        }
        Part::Stray(describe_owners(meta))
    } else {
        match meta.label("spark-role") {
            Some("driver") => Part::Driver,
            Some("executor") => return None,
            _ => Part::Member,
        }
    };
    Some(Membership { application, part })
}

fn troubles(spec: &Spec, status: &Status) -> Vec<Trouble> {
    let statuses = status.init_container_statuses.iter().chain(status.container_statuses.iter());
    let all = statuses.map(|status| {
        let container = spec.containers.iter().chain(spec.init_containers.iter()).find(|c| c.name == *status.name);
        Trouble {
            container: status.name.clone(),
            memory_limit: Side::Limit.value(container.and_then(|c| c.resources.as_ref()), MEMORY),
            exit: status.state.terminated.clone(),
            last_exit: status.last_state.terminated.clone(),
            waiting: status.state.waiting.as_ref().and_then(|waiting| waiting.reason.clone()),
        }
    });
    all.filter(|trouble| trouble.exit.is_some() || trouble.last_exit.is_some() || trouble.waiting.is_some()).collect()
}
