//! Whether penstock's ServiceAccount may do all that its configuration calls for.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::{Api, api::PostParams};

use super::{
    Check, fault,
    installation::{Installation, Server},
};
use crate::{
    cluster::api::{Query, bounded},
    config::{Config, RepairMode},
    model::kind::Kind,
    repair::lease,
};

/// A verb, a group, a resource and a namespace, which is empty for all of them.
type Right = (&'static str, &'static str, &'static str, String);

fn needed(config: &Config) -> BTreeSet<Right> {
    let mut rights = BTreeSet::new();
    let enforces = config.repair_mode() == RepairMode::Enforce;
    for Query { kind, namespace, .. } in Query::watched(config, true) {
        let repaired = Kind::WORKLOADS.contains(&kind)
            || kind == Kind::GangPod
            || kind == Kind::Node && config.watch.namespaces.is_empty();
        for (verb, wanted) in
            [("list", true), ("watch", true), ("get", kind != Kind::Node), ("patch", enforces && repaired)]
        {
            rights.extend(wanted.then(|| (verb, kind.group(), kind.plural(), namespace.clone().unwrap_or_default())));
        }
    }
    if config.repair.mode != RepairMode::Off {
        rights.insert(("create", "", "events", String::new()));
        rights.extend(
            ["get", "create", "update"]
                .map(|verb| (verb, "coordination.k8s.io", "leases", config.repair.lease_namespace.clone())),
        );
    }
    rights
}

pub async fn check(installation: &Installation) -> Check {
    let Server { namespace: home, pod, config } = installation.server()?;
    let account = pod.service_account_name.as_deref().unwrap_or("default");
    let reviews = &Api::<SubjectAccessReview>::all(installation.client.clone());
    let rights = needed(config);
    let asked = stream::iter(&rights).map(|(verb, group, resource, namespace)| async move {
        let spec = SubjectAccessReviewSpec {
            user: Some(format!("system:serviceaccount:{home}:{account}")),
            groups: Some(vec![
                "system:authenticated".into(),
                "system:serviceaccounts".into(),
                format!("system:serviceaccounts:{home}"),
            ]),
            resource_attributes: Some(ResourceAttributes {
                verb: Some((*verb).into()),
                group: Some((*group).into()),
                resource: Some((*resource).into()),
                namespace: Some(namespace.clone()),
                name: (*resource == "leases" && *verb != "create").then(|| lease::NAME.into()),
                ..ResourceAttributes::default()
            }),
            ..SubjectAccessReviewSpec::default()
        };
        let review = bounded(
            reviews.create(&PostParams::default(), &SubjectAccessReview { spec, ..SubjectAccessReview::default() }),
        )
        .await;
        review.map(|review| (!review.status.is_some_and(|status| status.allowed)).then(|| format!("{verb} {resource}")))
    });
    let refused: Vec<String> = asked.buffered(8).try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
    if refused.is_empty() {
        return Ok(format!("ServiceAccount {home}/{account} has all {} rights that it needs", rights.len()));
    }
    let (shown, more) = refused.split_at(refused.len().min(6));
    let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
    fault(
        format!("ServiceAccount {home}/{account} may not {}{more}", shown.join(", ")),
        "re-apply the shipped roles and bindings",
    )
}
