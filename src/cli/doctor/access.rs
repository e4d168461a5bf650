//! Whether penstock's ServiceAccount may do all that its configuration calls for.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::Client;
use kube::api::PostParams;

use super::check::{Check, fault};
use super::installation::Installation;
use crate::cli::installed::Installed;
use crate::cluster::error::ApiError;
use crate::cluster::{queries, requests};
use crate::config::Config;
use crate::config::checks::HeadroomMode;
use crate::config::repair::RepairMode;
use crate::model::index::query::Query;
use crate::model::index::table::Table;
use crate::model::kind::Kind;
use crate::model::stored::ledger::LEASE_NAME;

/// A fault names this many of the missing rights.
const MAX_SHOWN: usize = 6;

/// One thing that the ServiceAccount must be allowed to do.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Right {
    verb: &'static str,
    group: &'static str,
    resource: &'static str,
    /// This is empty for all namespaces.
    namespace: String,
}

fn needed(config: &Config) -> BTreeSet<Right> {
    let mut rights = BTreeSet::new();
    let mut need = |verbs: &[&'static str], group, resource, namespace: &str| {
        rights.extend(verbs.iter().map(|verb| Right { verb, group, resource, namespace: namespace.into() }));
    };
    let enforces = config.repair_mode() == RepairMode::Enforce;
    for Query { table, namespace, .. } in queries::watched(config) {
        let kind = table.kind();
        let namespace = namespace.unwrap_or_default();
        need(&["get", "list", "watch"], kind.group(), kind.plural(), &namespace);
        let is_repaired = kind.is_workload() && table != Table::CsiPlugins
            || table == Table::GangPods
            || kind == Kind::Node && config.repair.node_labels && config.watch.namespaces.is_empty();
        // What penstock has paused, it resumes in every mode.
        let may_be_paused = table == Table::GatedPods
            || matches!(kind, Kind::AdvancedStatefulSet | Kind::StatefulSet | Kind::KueueWorkload);
        if may_be_paused && config.repair.mode != RepairMode::Off {
            need(&["patch"], kind.group(), kind.plural(), &namespace);
        }
        if table == Table::GatedPods && config.places_pods() {
            need(&["get"], "", "persistentvolumes", "");
            need(&["patch"], "", "pods/status", &namespace);
        }
        let resizes = table == Table::CachePods && config.repair.in_place && config.sizes_caches()
            || table == Table::EnginePods && config.headroom.mode == HeadroomMode::Enforce;
        if enforces && resizes {
            need(&["patch"], "", "pods/resize", &namespace);
            need(&["patch"], "", "pods/status", &namespace);
        }
        if enforces && (is_repaired || resizes) {
            need(&["patch"], kind.group(), kind.plural(), &namespace);
        }
    }
    if enforces && config.repair.evict_dead_mounts {
        need(&["create"], "", "pods/eviction", "");
    }
    need(&["watch"], "apiextensions.k8s.io", "customresourcedefinitions", "");
    if config.headroom.mode == HeadroomMode::Enforce {
        need(&["list"], "", Kind::LimitRange.plural(), "");
    }
    if config.repair.mode != RepairMode::Off {
        need(&["create", "get", "list", "update"], "", "events", "");
        need(&["list"], "", Kind::Claim.plural(), "");
        need(&["get", "create", "update"], "coordination.k8s.io", "leases", &config.repair.lease_namespace);
    }
    rights
}

pub async fn check(installation: &Installation) -> Check {
    let Installed { namespace: home, pod, config, .. } = installation.deployed()?;
    let account = pod.service_account_name.as_deref().unwrap_or("default");
    let rights = needed(config);
    let asked = stream::iter(&rights).map(|right| is_allowed(&installation.client, home, account, right));
    let answers: Vec<bool> = asked.buffered(8).try_collect().await?;
    let refused = rights.iter().zip(answers).filter(|(_, allowed)| !allowed);
    let refused: Vec<_> = refused.map(|(right, _)| format!("{} {}", right.verb, right.resource)).collect();
    if refused.is_empty() {
        return Ok(format!("ServiceAccount {home}/{account} has all {} rights that it needs", rights.len()));
    }
    let (shown, more) = refused.split_at(refused.len().min(MAX_SHOWN));
    let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
    fault(
        format!("ServiceAccount {home}/{account} may not {}{more}", shown.join(", ")),
        "re-apply the shipped roles and bindings",
    )
}

async fn is_allowed(client: &Client, home: &str, account: &str, right: &Right) -> Result<bool, ApiError> {
    let (resource, subresource) = right.resource.split_once('/').unwrap_or((right.resource, ""));
    let attributes = ResourceAttributes {
        verb: Some(right.verb.into()),
        group: Some(right.group.into()),
        resource: Some(resource.into()),
        subresource: Some(subresource.into()),
        namespace: Some(right.namespace.clone()),
        // The role grants the one Lease by name, which RBAC cannot do for `create`.
        name: (resource == "leases" && right.verb != "create").then(|| LEASE_NAME.into()),
        ..ResourceAttributes::default()
    };
    let groups =
        ["system:authenticated".into(), "system:serviceaccounts".into(), format!("system:serviceaccounts:{home}")];
    let spec = SubjectAccessReviewSpec {
        user: Some(format!("system:serviceaccount:{home}:{account}")),
        groups: Some(groups.into()),
        resource_attributes: Some(attributes),
        ..SubjectAccessReviewSpec::default()
    };
    let question = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    let answer = requests::bounded(kube::Api::all(client.clone()).create(&PostParams::default(), &question)).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}
