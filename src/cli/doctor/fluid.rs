//! Whether Fluid is there, and whether it and penstock get in each other's way.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::StatusCode;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhook;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::check::{Check, Problem, fault};
use super::installation::{Installation, selects};
use crate::cli::controllers;
use crate::cli::installed::{deployments, exclude_variable};
use crate::cluster::live::Live;
use crate::cluster::requests;
use crate::config::Mode;
use crate::config::repair::RepairMode;
use crate::features::health::mount;
use crate::model::fluid::csi::Recovery;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::fluid::{csi, keys};
use crate::model::index::table::Table;
use crate::model::kind::Kind;
use crate::model::kubernetes::selector::Selector;
use crate::model::well_known;

pub async fn crds(installation: &Installation) -> Check {
    let kinds: Vec<_> = Kind::all().filter(|kind| kind.is_fluids()).collect();
    let mut missing: Vec<Kind> = Vec::new();
    for same_group in kinds.chunk_by(|a, b| a.api_version() == b.api_version()) {
        let served =
            match requests::bounded(installation.client.list_api_group_resources(same_group[0].api_version())).await {
                Err(error) if error.is(StatusCode::NOT_FOUND) => Vec::new(),
                other => other?.resources,
            };
        missing.extend(same_group.iter().filter(|kind| served.iter().all(|resource| resource.name != kind.plural())));
    }
    if missing.is_empty() {
        return Ok(format!("all {} of Fluid's that penstock reads are served", kinds.len()));
    }
    let absent = missing.iter().map(|kind| kind.plural()).collect::<Vec<_>>().join(", ");
    let has_runtimes = RuntimeKind::ALL.into_iter().any(|kind| !missing.contains(&Kind::Runtime(kind)));
    if missing.contains(&Kind::Dataset) || !has_runtimes {
        let remedy = "install Fluid's CRDs; penstock picks them up as they arrive";
        return fault(format!("the cluster does not serve {absent}"), remedy);
    }
    let served = kinds.len() - missing.len();
    Ok(format!("{served} of {} are served, and not {absent}{}", kinds.len(), idle_rules(&missing)))
}

/// Says which rules have nothing to act on without these kinds.
fn idle_rules(missing: &[Kind]) -> String {
    let has_engine = |kind: RuntimeKind| kind.traits().role_prefix.is_some() && !missing.contains(&Kind::Runtime(kind));
    let idle = [
        (missing.contains(&Kind::CACHE_RUNTIME) || missing.contains(&Kind::Class), "template resources, memory quota"),
        (!RuntimeKind::ALL.into_iter().any(has_engine), "headroom"),
        (missing.contains(&Kind::DataLoad), well_known::WAIT_FOR),
    ];
    let idle: Vec<_> = idle.into_iter().filter_map(|(is_idle, rule)| is_idle.then_some(rule)).collect();
    if idle.is_empty() { String::new() } else { format!("; so these rules are idle: {}", idle.join(", ")) }
}

pub async fn webhook(installation: &Installation) -> Check {
    let ours = installation.webhooks()?;
    let theirs = installation.webhooks_of(".fluid.io");
    if installation.deployed()?.config.mode == Mode::Report {
        return Ok("penstock changes no pod in report mode".into());
    }
    let namespaces =
        requests::bounded(Api::<Namespace>::all(installation.client.clone()).list(&ListParams::default())).await?;
    for label in [keys::FLUID_INJECT, well_known::INJECT] {
        let pod = BTreeMap::from([(label.to_owned(), "true".to_owned())]);
        for namespace in &namespaces {
            let acts = |webhook: &&&MutatingWebhook| {
                selects(webhook.object_selector.as_ref(), &pod)
                    && selects(webhook.namespace_selector.as_ref(), namespace.labels())
            };
            let schedules = ours.iter().filter(acts).any(|webhook| webhook.name.contains("-datasets"));
            if let Some(other) = theirs.iter().find(acts)
                && schedules
            {
                return fault(
                    format!(
                        "{} and penstock both act on pods labelled {label}, in {} for one",
                        other.name,
                        namespace.name_any()
                    ),
                    "remove that webhook from Fluid's registration, or set config.affinity.fluidLabel=false to leave those pods to it",
                );
            }
        }
    }
    let fluids_pod = BTreeMap::from([(keys::FLUID_INJECT.to_owned(), "true".to_owned())]);
    let is_served = theirs.iter().any(|webhook| selects(webhook.object_selector.as_ref(), &fluids_pod));
    let affinity = &installation.deployed()?.config.affinity;
    if affinity.enabled && !affinity.fluid_label && !is_served {
        return Err(Problem::Caution(format!(
            "no webhook acts on pods labelled {}. If you use that label, set config.affinity.fluidLabel=true",
            keys::FLUID_INJECT
        )));
    }
    Ok("no pod is scheduled by both Fluid's webhook and penstock".into())
}

pub async fn exclude_selector(installation: &Installation) -> Check {
    let repair = &installation.deployed()?.config.repair;
    if repair.mode == RepairMode::Off || !repair.node_labels {
        return Ok("penstock does not manage node labels".into());
    }
    let controllers = deployments(&installation.client, "control-plane=cacheruntime-controller").await?;
    for controller in &controllers {
        let Some(pod) = controller.spec.as_ref().and_then(|spec| spec.template.spec.as_ref()) else { continue };
        let namespace = controller.namespace().unwrap_or_default();
        let theirs = exclude_variable(pod)?;
        if theirs.parse::<Selector>().ok().as_ref() != Some(&repair.exclude_node_selector) {
            let what = format!(
                "Fluid's controller in {namespace} has the selector {theirs:?} and penstock another, so each would undo the other's labels"
            );
            return fault(what, format!("set config.repair.excludeNodeSelector to {theirs:?}"));
        }
    }
    Ok(if controllers.is_empty() {
        "there is no CacheRuntime controller to differ from"
    } else {
        "it is the same as Fluid's"
    }
    .into())
}

pub async fn controllers(installation: &Installation) -> Check {
    let live = Live::new(installation.client.clone(), Arc::default());
    let runtimes = live.tables(&RuntimeKind::ALL.map(|kind| Kind::Runtime(kind).into())).await?;
    let in_use: Vec<_> = RuntimeKind::ALL.into_iter().filter(|kind| !runtimes.runtimes(*kind).is_empty()).collect();
    let faults = controllers::faults(&installation.client, &in_use).await?;
    if faults.is_empty() {
        return Ok("none that a runtime needs is down".into());
    }
    let what = faults.iter().map(ToString::to_string).collect::<Vec<_>>().join(". ");
    fault(what, "see why with `kubectl describe deployment` there; until it runs, its caches are not set up or scaled")
}

pub async fn csi_plugin(installation: &Installation) -> Check {
    let named = ListParams::default().fields(&format!("metadata.name={}", csi::NAME));
    let mut plugins = requests::bounded(Api::<DaemonSet>::all(installation.client.clone()).list(&named)).await?.items;
    // A tenant can make a DaemonSet of the same name.
    plugins.sort_by_key(|plugin| plugin.metadata.namespace.as_deref() != Some(csi::USUAL_NAMESPACE));
    let Some(plugin) = plugins.first() else {
        return Err(Problem::Caution(format!(
            "there is no DaemonSet {}, without which no pod can mount a dataset",
            csi::NAME
        )));
    };
    let status = plugin.status.clone().unwrap_or_default();
    let found =
        format!("Fluid's CSI plugin is ready on {} of {} nodes", status.number_ready, status.desired_number_scheduled);
    if status.number_ready >= status.desired_number_scheduled.max(1) {
        return Ok(found);
    }
    let pods = format!("kubectl get pods -n {} -o wide", plugin.namespace().unwrap_or_default());
    fault(format!("{found}, and no pod can mount a dataset on a node without it"), format!("see which with `{pods}`"))
}

pub async fn fuse_recovery(installation: &Installation) -> Check {
    let plugins = Live::new(installation.client.clone(), Arc::default()).tables(&[Table::CsiPlugins]).await?;
    Err(Problem::Caution(match mount::csi_plugin(&plugins).map(|plugin| &plugin.recovery) {
        Some(Recovery::Works) => return Ok("FuseRecovery is on, so a job's mount outlasts a restart of its FUSE pod".into()),
        Some(Recovery::CannotWork(why)) => {
            let remedy = "give Fluid's chart a runtime.mountRoot such as /runtime-mnt, and csi.nodePublishMethod=bindMount";
            return fault(format!("FuseRecovery is on, but cannot work: {why}"), remedy);
        }
        Some(Recovery::Off) => "FuseRecovery is off, so a restart of a FUSE pod breaks the mounts of running jobs. To turn it on, set csi.featureGates=FuseRecovery=true in Fluid's chart".into(),
        None => format!("there is not just one DaemonSet {}, so it cannot be told whether FuseRecovery is on", csi::NAME),
    }))
}
