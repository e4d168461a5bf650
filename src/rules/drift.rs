//! Compares what is stored with what the rules want. The repair loop and `penstock drift` both start here.

use std::sync::Arc;

use super::{
    desired::{Desired, Sources},
    node_labels::Labeller,
    owners::originator,
    plan::{Form, Plan},
    verdict::{Difference, Note, Reason},
};
use crate::{
    config::Config,
    model::{
        block::{Handle, fingerprint},
        index::{Candidates, Index},
        json,
        kind::{Key, Kind},
        node::Node,
        patch::Patch,
        pod::{Membership, Part, Pod},
        runtime::{Class, Runtime},
        view::Spec,
        workload::Workload,
    },
};

#[derive(Clone)]
pub enum Target {
    Workload(Arc<Workload>),
    Placeholder(Arc<Pod>),
    Node(Arc<Node>),
}

impl Target {
    pub const NAMES: [&str; 3] = ["workload", "placeholder", "node"];

    pub fn name(&self) -> &'static str {
        Self::NAMES[match self {
            Self::Workload(_) => 0,
            Self::Placeholder(_) => 1,
            Self::Node(_) => 2,
        }]
    }

    pub fn handle(&self) -> &Handle {
        match self {
            Self::Workload(workload) => &workload.handle,
            Self::Placeholder(pod) => &pod.handle,
            Self::Node(node) => &node.handle,
        }
    }
}

/// How one object stands.
#[derive(Clone)]
pub struct Finding {
    pub key: Key,
    pub target: Target,
    /// What `patch` would put right.
    pub differences: Vec<Difference>,
    pub patch: Patch,
    /// Whether `patch` rests on something being absent, which a cache cannot prove.
    pub removes: bool,
    /// What is wrong, and is not penstock's to put right.
    pub stale: Vec<Difference>,
    /// Of the desired state, where there is one.
    pub revision: Option<String>,
    /// Why the loop may not write to this object.
    pub only_reported: Option<&'static str>,
    /// Why it was not checked: its runtime is out of sight, perhaps only for a moment.
    pub skipped: Option<Note>,
}

impl Finding {
    pub fn new(key: Key, target: Target, only_reported: Option<&'static str>) -> Self {
        let (differences, stale) = Default::default();
        Self {
            key,
            target,
            differences,
            patch: Patch::default(),
            removes: false,
            stale,
            revision: None,
            only_reported,
            skipped: None,
        }
    }

    pub fn is_drifted(&self) -> bool {
        !self.differences.is_empty()
    }

    /// Whether repairing the object restarts a cache.
    pub fn rolls(&self) -> bool {
        matches!(&self.target, Target::Workload(workload) if !workload.on_delete)
    }
}

/// Every workload, right or wrong, since a right one may still be rolling; and the placeholders and nodes that are wrong.
/// `unfiltered` is for node labels, where selectors narrow what `index` holds.
pub fn survey(index: &Index, unfiltered: Option<&Index>, config: &Config) -> Vec<Finding> {
    let mut findings = Vec::new();
    if config.resources.enabled || config.quota.enabled {
        let workloads = Kind::WORKLOADS.into_iter().flat_map(|kind| index.all(kind));
        findings.extend(workloads.filter_map(|(key, stored)| workload(index, config, key, stored)));
    }
    if config.owners.enabled {
        findings.extend(index.all::<Arc<Pod>>(Kind::GangPod).into_iter().filter_map(|(key, pod)| {
            let (application, _) = stray(pod)?;
            placeholder(config, &key, pod, &index.candidates(&key.namespace, application))
        }));
    }
    if config.repair.node_labels {
        let labeller = Labeller::new(unfiltered.unwrap_or(index), config);
        let nodes = index.all(Kind::Node).into_iter().filter_map(|(key, node)| labeller.assess(&key, node));
        // No watch keeps `unfiltered` current, so even an addition needs confirming.
        findings.extend(nodes.map(|node| Finding { removes: node.removes || unfiltered.is_some(), ..node }));
    }
    findings
}

pub fn workload(index: &Index, config: &Config, key: Key, stored: &Arc<Workload>) -> Option<Finding> {
    let component = stored.component.as_ref()?;
    let runtime = index.get::<Arc<Runtime>>(Kind::CacheRuntime, &key.namespace, &component.runtime);
    if stored.ignored || stored.deleting || runtime.is_some_and(|runtime| runtime.ignored || runtime.deleting) {
        return None;
    }
    let class = runtime.and_then(|runtime| index.get::<Arc<Class>>(Kind::Class, "", &runtime.cache.as_ref()?.class));
    let spec: Spec = json::parse(&stored.pod_spec).ok()?;
    let sources = Sources::find(&key.namespace, component, runtime.map(Arc::as_ref), class.map(Arc::as_ref));
    let planned = sources.and_then(|sources| {
        let desired = Desired::derive(config, &sources, &spec)?;
        Ok((Plan::converge(&desired, Form::Workload, &spec, None, true)?, desired.revision()))
    });
    let only_reported = config.only_reports_workload(&key.namespace, component.role, stored.on_delete);
    let unfixable = |note: Note| {
        let is_volume = matches!(note.reason, Reason::TierVolumeTaken | Reason::TierVolumeUnwanted);
        let field = format!("{} {}", component.role, if is_volume { "volumes" } else { "resources" });
        Difference { field, is: None, should: None, why: note.message }
    };
    let finding = Finding::new(key, Target::Workload(stored.clone()), only_reported);
    Some(match planned {
        Ok((plan, revision)) => {
            let differences = plan.differences.into_iter().map(|(_, difference)| difference).collect();
            let stale = plan.notes.into_iter().map(unfixable).collect();
            Finding { differences, patch: plan.patch, stale, revision: Some(revision), ..finding }
        }
        Err(skip) if skip.reason == Reason::RuntimeMissing => Finding { skipped: Some(skip), ..finding },
        Err(skip) => Finding { stale: vec![unfixable(skip)], ..finding },
    })
}

/// The application and present owners of a placeholder that rule 4 missed.
pub fn stray(pod: &Pod) -> Option<(&str, &str)> {
    match &pod.gang {
        Some(Membership { application, part: Part::Stray(owners) }) => Some((application, owners)),
        _ => None,
    }
}

pub fn placeholder(config: &Config, key: &Key, pod: &Arc<Pod>, candidates: &Candidates) -> Option<Finding> {
    let (application, owners) = stray(pod)?;
    let mut finding = Finding::new(key.clone(), Target::Placeholder(pod.clone()), config.only_reports(&key.namespace));
    let difference = |should, why| Difference { field: "owner".into(), is: Some(owners.into()), should, why };
    match originator(&key.namespace, application, candidates) {
        // A later run that reuses the application's id did not make this placeholder.
        Ok((owner, first)) if first.created > pod.created => {
            finding
                .stale
                .push(difference(None, format!("its originator is gone: {} is younger than it is", owner.key)));
        }
        Ok((owner, _)) => {
            owner.write(&mut finding.patch);
            finding
                .differences
                .push(difference(Some(owner.key.to_string()), format!("the originator of application {application}")));
            finding.revision = Some(fingerprint(&owner.uid));
            finding.removes = true;
        }
        Err(cause) => finding.stale.push(difference(None, cause)),
    }
    Some(finding)
}
