//! What doctor knows of penstock's registration and Deployment.

use std::collections::BTreeMap;

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhook, MutatingWebhookConfiguration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client};

use super::check::{Check, INSTALL, Problem, fault};
use crate::cli::installed::{Installed, LABEL};
use crate::cluster::requests;
use crate::config::Mode;

/// What the cluster holds of penstock.
pub struct Installation {
    pub client: Client,
    /// These are all the mutating webhooks in the cluster, whoever registered them.
    all_webhooks: Check<Vec<MutatingWebhook>>,
    pub installed: Check<Option<Installed>>,
}

/// An absent selector selects everything.
pub fn selects(selector: Option<&LabelSelector>, labels: &BTreeMap<String, String>) -> bool {
    selector.is_none_or(|selector| Selector::try_from(selector.clone()).is_ok_and(|selector| selector.matches(labels)))
}

impl Installation {
    pub async fn find(client: Client) -> Self {
        let registrations =
            requests::bounded(Api::<MutatingWebhookConfiguration>::all(client.clone()).list(&ListParams::default()))
                .await;
        let all_webhooks =
            registrations.map(|list| list.into_iter().flat_map(|each| each.webhooks.unwrap_or_default()).collect());
        let installed = Installed::find(&client).await.map_err(Problem::from);
        Self { all_webhooks: all_webhooks.map_err(Problem::from), installed, client }
    }

    /// Returns the webhooks whose names end in `domain`.
    pub fn webhooks_of(&self, domain: &str) -> Vec<&MutatingWebhook> {
        self.all_webhooks.iter().flatten().filter(|webhook| webhook.name.ends_with(domain)).collect()
    }

    /// Returns penstock's own webhooks, of which there is at least one.
    pub fn webhooks(&self) -> Check<Vec<&MutatingWebhook>> {
        Some(self.webhooks_of(".penstock.dev"))
            .filter(|found| !found.is_empty())
            .ok_or(Problem::Blocked("registration"))
    }

    pub fn deployed(&self) -> Check<&Installed> {
        self.installed.iter().flatten().next().ok_or(Problem::Blocked("deployment"))
    }

    pub fn check_deployment(&self) -> Check {
        let Some(Installed { namespace, config, .. }) = self.installed.as_ref().map_err(Problem::clone)? else {
            return fault(format!("no Deployment has the label {LABEL}"), INSTALL);
        };
        Ok(format!("in {namespace}, in {} mode", if config.mode == Mode::Report { "report" } else { "enforce" }))
    }

    pub fn check_registration(&self) -> Check {
        self.all_webhooks.as_ref().map_err(Problem::clone)?;
        let webhooks = self
            .webhooks()
            .or_else(|_| fault("no MutatingWebhookConfiguration has a penstock.dev webhook", INSTALL))?;
        if let Ok(Installed { namespace, .. }) = self.deployed() {
            let labels = [("kubernetes.io/metadata.name".to_owned(), namespace.clone())].into();
            if let Some(webhook) = webhooks.iter().find(|webhook| selects(webhook.namespace_selector.as_ref(), &labels))
            {
                let what = format!("{} intercepts penstock's own namespace, {namespace}", webhook.name);
                return fault(what, "exclude it in the namespaceSelector, as the shipped manifests do");
            }
        }
        let closed = webhooks.iter().filter(|webhook| webhook.failure_policy.as_deref() != Some("Ignore")).count();
        Ok(format!("{} webhooks, of which {closed} fail closed", webhooks.len()))
    }
}
