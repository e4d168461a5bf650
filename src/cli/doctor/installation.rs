//! Finds penstock's registration, Deployment and configuration in a cluster.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        admissionregistration::v1::{MutatingWebhook, MutatingWebhookConfiguration},
        apps::v1::Deployment,
        core::v1::{ConfigMap, PodSpec},
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{
    Api, Client, ResourceExt,
    api::ListParams,
    core::{Selector, SelectorExt},
};

use super::check::{Check, Problem, fault};
use crate::{
    cli::error::CommandError,
    cluster::requests,
    config::{Config, Mode, repair::EXCLUDE_SELECTOR_ENV},
    input::{
        documents::{self, Document},
        fluid_profile,
    },
};

const CONFIG_FILE: &str = "config.yaml";
const PROFILE_FILE: &str = "plugins.profile";
const INSTALL: &str = "install penstock with the chart or, once cert-manager runs, with `kubectl apply -k manifests`";

/// What the cluster holds of penstock.
pub struct Installation {
    pub client: Client,
    /// These are all the mutating webhooks in the cluster, whoever registered them.
    all_webhooks: Check<Vec<MutatingWebhook>>,
    deployed: Check<Deployed>,
}

/// penstock's Deployment, and the configuration that its pods read.
pub struct Deployed {
    pub namespace: String,
    pub pod: PodSpec,
    pub config: Config,
}

/// An absent selector selects everything.
pub fn selects(selector: Option<&LabelSelector>, labels: &BTreeMap<String, String>) -> bool {
    selector.is_none_or(|selector| Selector::try_from(selector.clone()).is_ok_and(|selector| selector.matches(labels)))
}

/// Returns the value of Fluid's exclude selector variable in a pod, or an empty string.
pub fn exclude_variable(pod: &PodSpec) -> Check<&str> {
    let mut variables = pod.containers.iter().flat_map(|container| container.env.iter().flatten());
    match variables.find(|variable| variable.name == EXCLUDE_SELECTOR_ENV) {
        Some(variable) if variable.value_from.is_some() => {
            fault(format!("cannot check: {EXCLUDE_SELECTOR_ENV} is set through valueFrom"), "give it a plain value")
        }
        variable => Ok(variable.and_then(|variable| variable.value.as_deref()).unwrap_or_default()),
    }
}

/// Returns the namespace and pod spec of each Deployment with this label.
pub async fn deployments(client: &Client, label: &str) -> Check<Vec<(String, PodSpec)>> {
    let found =
        requests::bounded(Api::<Deployment>::all(client.clone()).list(&ListParams::default().labels(label))).await?;
    Ok(found
        .into_iter()
        .filter_map(|deployment| Some((deployment.namespace()?, deployment.spec?.template.spec?)))
        .collect())
}

impl Installation {
    pub async fn find(client: Client) -> Self {
        let registrations =
            requests::bounded(Api::<MutatingWebhookConfiguration>::all(client.clone()).list(&ListParams::default()))
                .await;
        let all_webhooks =
            registrations.map(|list| list.into_iter().flat_map(|each| each.webhooks.unwrap_or_default()).collect());
        Self { all_webhooks: all_webhooks.map_err(Problem::from), deployed: Deployed::find(&client).await, client }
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

    pub fn deployed(&self) -> Check<&Deployed> {
        self.deployed.as_ref().map_err(|_| Problem::Blocked("deployment"))
    }

    pub fn check_deployment(&self) -> Check {
        let Deployed { namespace, config, .. } = self.deployed.as_ref().map_err(Problem::clone)?;
        Ok(format!("in {namespace}, in {} mode", if config.mode == Mode::Report { "report" } else { "enforce" }))
    }

    pub fn check_registration(&self) -> Check {
        self.all_webhooks.as_ref().map_err(Problem::clone)?;
        let webhooks = self
            .webhooks()
            .or_else(|_| fault("no MutatingWebhookConfiguration has a penstock.dev webhook", INSTALL))?;
        if let Ok(Deployed { namespace, .. }) = &self.deployed {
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

impl Deployed {
    async fn find(client: &Client) -> Check<Self> {
        const LABEL: &str = "app.kubernetes.io/name=penstock";
        let (namespace, pod) = match <[_; 1]>::try_from(deployments(client, LABEL).await?) {
            Ok([only]) => only,
            Err(none) if none.is_empty() => return fault(format!("no Deployment has the label {LABEL}"), INSTALL),
            Err(several) => {
                return fault(format!("{} Deployments have the label {LABEL}", several.len()), "keep one installation");
            }
        };
        let mut files = BTreeMap::new();
        if let Some(source) = pod.volumes.iter().flatten().find_map(|volume| volume.config_map.as_ref()) {
            let found =
                requests::bounded(Api::<ConfigMap>::namespaced(client.clone(), &namespace).get_opt(&source.name))
                    .await?;
            files = found.and_then(|found| found.data).unwrap_or_default();
            if !files.contains_key(CONFIG_FILE) {
                return fault(
                    format!("ConfigMap {namespace}/{} has no {CONFIG_FILE}, or is missing", source.name),
                    INSTALL,
                );
            }
        }
        let config = read_config(&files, exclude_variable(&pod)?);
        let config = config.or_else(|error| {
            fault(format!("its configuration is invalid: {error}"), "correct it; no new pod can start")
        })?;
        Ok(Self { namespace, pod, config })
    }
}

/// Reads the ConfigMap's files as `serve` would.
fn read_config(files: &BTreeMap<String, String>, exclude_variable: &str) -> Result<Config, CommandError> {
    let document = |name: &str| documents::embedded(name, files.get(name).map_or("", String::as_str));
    let mut config = document(CONFIG_FILE)?.map(Document::into_config).transpose()?.unwrap_or_default();
    config.repair.inherit_exclude_selector(exclude_variable)?;
    if let Some(profile) = document(PROFILE_FILE)? {
        fluid_profile::apply(profile, &mut config.affinity)?;
    }
    Ok(config)
}
