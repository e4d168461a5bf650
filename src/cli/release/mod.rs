//! `penstock release`: removes gates, activates Workloads and resumes rollouts, from outside the loop.

pub mod paused;

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use parking_lot::RwLock;
use paused::Paused;
use tokio::time::{Instant, sleep};

use super::error::CommandError;
use super::installed::{self, Installed};
use super::options::{ConfigFlags, KubeFlags, ProfileFlag};
use super::reader::cluster::Cluster;
use super::render::{self, PLAIN, Page, RED};
use crate::cluster::error::ApiError;
use crate::cluster::live::Live;
use crate::cluster::requests;
use crate::controller::context::LiveClient;
use crate::controller::writer::Writer;
use crate::features::affinity::reconciler::ungate::{self, GateRemoval, When};
use crate::features::kueue;
use crate::features::kueue::workload::{QueuedJob, Trigger};
use crate::features::rollout::reconciler::resume::{self, Resumed};
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::names;
use crate::model::well_known;
use crate::rules::case::{RuleContext, Source};
use crate::rules::facts::Facts;

#[derive(clap::Args)]
pub struct ReleaseArgs {
    /// Release only in this namespace [default: all]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Release only what the installed penstock will not, once its replicas all have its present configuration
    #[arg(long)]
    stranded: bool,
    /// List what would be released, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    profile: ProfileFlag,
    #[command(flatten)]
    kube: KubeFlags,
}

pub async fn run(args: ReleaseArgs) -> Result<ExitCode, CommandError> {
    let mut config = args.config.load()?;

    if let Some(namespace) = args.namespace.as_ref().filter(|name| !names::is_namespace(name)) {
        return Err(CommandError::Namespace(namespace.clone()));
    }
    let client = args.kube.connect().await?;
    args.config.prefer_installed(Some(&client), &mut config).await?;
    args.profile.apply(&mut config)?;
    let cluster = Cluster::new(client, config.into());
    let paused = find(&cluster, args.namespace.as_deref(), args.stranded).await?;
    let is_partial = !paused.unseen.is_empty() || cluster.missing_rights.in_words().is_some();
    let outcomes = if args.dry_run {
        paused.keys.iter().map(|key| (key, Ok("would be released".into()))).collect()
    } else {
        release(&cluster.live, &paused.keys).await
    };

    let mut page = Page::default();
    for (key, outcome) in &outcomes {
        match outcome {
            Ok(what) => page.line(PLAIN, format_args!("{key} {what}.")),
            Err(why) => page.line(RED, format_args!("{key} could not be released: {why}.")),
        }
    }
    for cause in &paused.unseen {
        page.line(RED, format_args!("More may be paused: {cause}."));
    }
    for key in &paused.admitted {
        page.line(PLAIN, format_args!("{key} keeps penstock's terms, since Kueue allows no change once it has quota."));
    }
    if outcomes.is_empty() {
        page.line(
            PLAIN,
            if is_partial { "Nothing that could be read needs releasing." } else { "There is nothing to release." },
        );
    }
    page.print()?;
    render::missing_rights(&cluster.missing_rights);
    Ok(render::exit_code(is_partial || outcomes.iter().any(|(_, outcome)| outcome.is_err())))
}

/// Together these fit in the five minutes that Helm gives a hook.
const ROLLOUT_TIMEOUT: Duration = Duration::from_mins(3);
const RETRY_TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_secs(1);
const OBJECTS_AT_ONCE: usize = 16;
const AWAITS_CONTROLLER: &str = "its controller has not seen its new template, so resuming it would restart the cache; \
    run this again once that controller is up";

/// Finds what penstock has paused. With `only_stranded`, it leaves out what the installed loop will release.
pub async fn find(cluster: &Cluster, namespace: Option<&str>, only_stranded: bool) -> Result<Paused, CommandError> {
    if !only_stranded {
        return Ok(paused::all(cluster, namespace).await);
    }
    let client = &cluster.live.api.client;
    let installed = Installed::find(client).await?;
    if let Some(installed) = &installed {
        wait_for_rollout(client, installed).await?;
    }
    Ok(paused::stranded(cluster, installed.as_ref(), namespace).await)
}

/// Says what became of each object, or why it could not be released.
pub async fn release<'k>(live: &Live, keys: &'k BTreeSet<Key>) -> Vec<(&'k Key, Result<String, String>)> {
    // A Workload's terms depend on its cache's nodes.
    let has_workloads = keys.iter().any(|key| key.kind == Kind::KueueWorkload);
    let nodes = live.tables(&Vec::from_iter(has_workloads.then_some(Kind::Node.into()))).await;
    let watched = &RwLock::new(nodes.unwrap_or_default());
    let writer = &Writer::unguarded(live.api.client.clone());
    // All share one deadline, so that many objects which fail cannot keep the rest waiting.
    let deadline = Instant::now() + RETRY_TIMEOUT;
    let with_retries = async |key| loop {
        let is_last_try = deadline <= Instant::now();
        let obstacle = match try_release(&LiveClient { live, writer, watched, is_last_try }, key).await {
            Ok(Some(what)) => return (key, Ok(what)),
            Ok(None) => AWAITS_CONTROLLER.into(),
            Err(error) if !error.is_refusal() => error.to_string(),
            Err(error) => return (key, Err(error.to_string())),
        };
        if is_last_try {
            return (key, Err(obstacle));
        }
        sleep(POLL).await;
    };
    stream::iter(keys).map(with_retries).buffered(OBJECTS_AT_ONCE).collect().await
}

/// A replica with the earlier configuration goes on gating pods until it has gone.
async fn wait_for_rollout(client: &Client, installed: &Installed) -> Result<(), CommandError> {
    let pods = Api::<Pod>::namespaced(client.clone(), &installed.namespace);
    let deadline = Instant::now() + ROLLOUT_TIMEOUT;
    let is_outdated = |pod: &Pod| {
        let is_running = pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running"));
        is_running
            && pod.annotations().get(well_known::CONFIG_CHECKSUM)
                != installed.annotations.get(well_known::CONFIG_CHECKSUM)
    };
    loop {
        let replicas = requests::bounded(pods.list(&ListParams::default().labels(installed::LABEL))).await;
        if !replicas.map_err(|source| CommandError::List { what: "penstock's pods", source })?.iter().any(is_outdated) {
            return Ok(());
        }
        if deadline <= Instant::now() {
            return Err(CommandError::StillRollingOut);
        }
        sleep(POLL).await;
    }
}

/// Returns `None` for a workload that must wait for its controller.
async fn try_release(client: &LiveClient<'_>, key: &Key) -> Result<Option<String>, ApiError> {
    if key.kind == Kind::KueueWorkload {
        let decide = |facts: &Facts, workload: &QueuedJob| {
            let context = RuleContext { config: &client.live.config, facts, source: Source::Cluster };
            kueue::decide(&context, workload, Trigger::Release)
        };
        return Ok(Some(match kueue::reconciler::sync_workload(client, key, decide).await?.map(|plan| plan.wait) {
            None => "has been deleted".into(),
            Some(Some((waiting, _))) if waiting.is_over() => "was activated".into(),
            Some(Some((waiting, _))) => format!("was activated, although {waiting}"),
            Some(None) => "is no longer held to a cache that it only prefers".into(),
        }));
    }
    if key.kind != Kind::Pod {
        return Ok(match resume::resume(client, key, false, Timestamp::now()).await? {
            Resumed::Done => Some("was resumed".into()),
            Resumed::NotPaused => Some("is no longer paused".into()),
            Resumed::AwaitsController => None,
        });
    }
    Ok(Some(match ungate::remove_gate(client, key, When::Always).await? {
        GateRemoval::Done(waiting, _) if waiting.is_over() => "was ungated".into(),
        GateRemoval::Done(waiting, _) => format!("was ungated, although {waiting}"),
        GateRemoval::Withdrawn => "is no longer nominated to a node".into(),
        _ => "is no longer gated".into(),
    }))
}
