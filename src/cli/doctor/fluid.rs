//! Whether Fluid is there, and whether it and penstock get in each other's way.

use std::collections::BTreeMap;

use http::StatusCode;
use k8s_openapi::api::{admissionregistration::v1::MutatingWebhook, core::v1::Namespace};
use kube::{Api, ResourceExt, api::ListParams};

use super::{
    check::{Check, fault},
    installation::{Installation, deployments, exclude_variable, selects},
};
use crate::{
    cluster::requests,
    config::{Mode, repair::RepairMode},
    model::{fluid::keys, kind::Kind, kubernetes::selector::Selector, marks},
};

pub async fn crds(installation: &Installation) -> Check {
    let kinds: Vec<_> = Kind::all().filter(|kind| kind.is_fluids()).collect();
    let mut missing = Vec::new();
    for same_group in kinds.chunk_by(|a, b| a.api_version() == b.api_version()) {
        let served =
            match requests::bounded(installation.client.list_api_group_resources(same_group[0].api_version())).await {
                Err(error) if error.is(StatusCode::NOT_FOUND) => Vec::new(),
                other => other?.resources,
            };
        missing.extend(
            same_group
                .iter()
                .map(|kind| kind.plural())
                .filter(|plural| served.iter().all(|resource| resource.name != *plural)),
        );
    }
    if missing.is_empty() {
        return Ok(format!("all {} of Fluid's that penstock reads are served", kinds.len()));
    }
    fault(
        format!("the cluster does not serve {}", missing.join(", ")),
        "install or upgrade Fluid's CRDs; penstock picks them up as they arrive",
    )
}

pub async fn webhook(installation: &Installation) -> Check {
    let (ours, theirs) = (installation.webhooks()?, installation.webhooks_of(".fluid.io"));
    if installation.deployed()?.config.mode == Mode::Report {
        return Ok("penstock changes no pod in report mode".into());
    }
    let namespaces =
        requests::bounded(Api::<Namespace>::all(installation.client.clone()).list(&ListParams::default())).await?;
    for label in [keys::FLUID_INJECT, marks::INJECT] {
        let pod = BTreeMap::from([(label.to_owned(), "true".to_owned())]);
        for namespace in &namespaces {
            let acts = |webhook: &&&MutatingWebhook| {
                selects(webhook.object_selector.as_ref(), &pod)
                    && selects(webhook.namespace_selector.as_ref(), namespace.labels())
            };
            let schedules = ours.iter().filter(acts).any(|webhook| webhook.name.contains("-datasets"));
            if let Some(other) = theirs.iter().find(acts).filter(|_| schedules) {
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
    Ok("no pod is scheduled by both Fluid's webhook and penstock".into())
}

pub async fn exclude_selector(installation: &Installation) -> Check {
    let repair = &installation.deployed()?.config.repair;
    if repair.mode == RepairMode::Off || !repair.node_labels {
        return Ok("penstock does not manage node labels".into());
    }
    let controllers = deployments(&installation.client, "control-plane=cacheruntime-controller").await?;
    for (namespace, pod) in &controllers {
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
