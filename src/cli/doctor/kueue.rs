//! What in this cluster's Kueue keeps jobs from being placed on their caches.

use crate::model::kubernetes::node_facts::HOSTNAME;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{DynamicObject, ListParams};
use kube::discovery::{self, ApiGroup};
use kube::{Api, ResourceExt};

use super::check::{Check, Problem, fault};
use super::installation::Installation;
use crate::cli::installed::deployments;
use crate::cluster::requests;
use crate::model::kind::Kind;
use crate::model::kueue::queues::{self, AdmissionCheck, ClusterQueue, Flavor};
use crate::model::text;

pub async fn check(installation: &Installation) -> Check {
    let client = &installation.client;
    if !is_installed(installation).await? {
        return Ok("Kueue is not installed".into());
    }
    let group = requests::bounded(discovery::group(client, Kind::ClusterQueue.group())).await?;
    let list = async |kind| list(installation, &group, kind).await;
    let flavors = list(Kind::ResourceFlavor.name()).await?;
    let in_use: Vec<_> = flavors
        .iter()
        .filter_map(|flavor| queues::read::<Flavor>(&flavor.data.to_string(), "spec").ok()?.topology_name)
        .collect();
    let ends_above_nodes = |topology: &&DynamicObject| {
        let lowest = topology.data["spec"]["levels"].as_array().and_then(|levels| levels.last());
        in_use.contains(&topology.name_any()) && lowest.is_some_and(|level| level["nodeLabel"] != HOSTNAME)
    };
    if let Some(topology) = list("Topology").await?.iter().find(ends_above_nodes) {
        return fault(
            format!(
                "the Topology {} does not end in the level {HOSTNAME}, so Kueue picks nodes with no regard to a cache",
                topology.name_any()
            ),
            "use a Topology whose last level is that one",
        );
    }
    let controllers = deployments(client, "app.kubernetes.io/name=kueue").await?;
    if let Some(version) =
        controllers.iter().filter_map(version).find(|version| !in_use.is_empty() && ignores_terms(*version))
    {
        let [major, minor, patch] = version;
        return fault(
            format!("Kueue {major}.{minor}.{patch} takes no notice of node affinity in Topology Aware Scheduling"),
            "upgrade it to 0.13.10, 0.14.5 or later",
        );
    }
    limits(&list(Kind::ClusterQueue.name()).await?, &list(Kind::AdmissionCheck.name()).await?)
}

async fn is_installed(installation: &Installation) -> Check<bool> {
    let groups = requests::bounded(installation.client.list_api_groups()).await?.groups;
    Ok(groups.iter().any(|group| group.name == Kind::ClusterQueue.group()))
}

async fn list(installation: &Installation, group: &ApiGroup, kind: &str) -> Check<Vec<DynamicObject>> {
    let mut resources = group.resources_by_stability().into_iter();
    let Some((resource, _)) = resources.find(|(resource, _)| resource.kind == kind) else { return Ok(Vec::new()) };
    Ok(requests::bounded(Api::all_with(installation.client.clone(), &resource).list(&ListParams::default()))
        .await?
        .items)
}

/// Reads a tag such as `v0.14.2`.
fn version(controller: &Deployment) -> Option<[u32; 3]> {
    let image = controller.spec.as_ref()?.template.spec.as_ref()?.containers.first()?.image.as_ref()?;
    let tag = image.split('@').next()?.rsplit_once(":v")?.1;
    let numbers: Option<Vec<_>> = tag.split(['.', '-']).take(3).map(|number| number.parse().ok()).collect();
    numbers?.try_into().ok()
}

fn ignores_terms(version: [u32; 3]) -> bool {
    version < [0, 13, 10] || ([0, 14, 0]..[0, 14, 5]).contains(&version)
}

/// Names the queues in which penstock holds back. Their admission checks are no fault.
fn limits(queues: &[DynamicObject], checks: &[DynamicObject]) -> Check {
    let is_multikueue = |name: &&str| {
        let found = checks.iter().find(|check| check.name_any() == *name);
        found
            .and_then(|check| queues::read::<AdmissionCheck>(&check.data.to_string(), "spec").ok())
            .is_some_and(|it| it.is_multikueue())
    };
    let limit = |queue: &DynamicObject| {
        let spec = ClusterQueue::project(&queue.data.to_string()).ok()?.spec;
        let name = queue.name_any();
        let checks = spec.checks();
        let first = checks.first()?;
        Some(if checks.iter().any(is_multikueue) {
            format!("{name} uses MultiKueue, so its Workloads get no terms")
        } else {
            format!("{name} has the admission check {first}, so a preference does nothing there")
        })
    };
    let limits: Vec<_> = queues.iter().filter_map(limit).collect();
    if limits.is_empty() {
        Ok("its queues can all place jobs on their caches".into())
    } else {
        Err(Problem::Caution(text::first_few(limits)))
    }
}
