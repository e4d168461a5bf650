//! `penstock release`: lets gated pods and waiting Workloads go, and resumes paused rollouts, from outside the loop.

use std::{process::ExitCode, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt, api::ListParams};
use parking_lot::RwLock;
use tokio::time::{Instant, sleep};

use super::{
    error::CommandError,
    installed::{self, Installed},
    options::{ConfigFlags, KubeFlags, ProfileFlag},
    paused,
    reader::Reader,
    render::{self, PLAIN, Page, RED},
};
use crate::{
    cluster::{error::ApiError, requests},
    model::{
        kind::{Key, Kind},
        kubernetes::names,
        marks,
    },
    repair::{Releaser, Resumed, Ungated, When, Writer},
    rules::placement::kueue::Trigger,
};

/// Together these fit in the five minutes that Helm gives a hook.
const ROLLOUT_TIMEOUT: Duration = Duration::from_mins(3);
const RETRY_TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_secs(1);
const OBJECTS_AT_ONCE: usize = 16;

/// The flags of `release`.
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
    let (reader, namespace) = (Reader::new(client.clone(), Arc::new(config)), args.namespace.as_deref());

    let keys = if args.stranded {
        let installed = Installed::find(&client).await?;
        if let Some(installed) = &installed {
            wait_for_rollout(&client, installed).await?;
        }
        paused::stranded(&reader, installed.as_ref(), namespace).await?
    } else {
        paused::all(&reader, namespace).await?
    };
    let (live, is_partial) = (&reader.live, reader.missing_rights().is_some());

    // A Workload's terms name the zones of its cache's nodes.
    let has_workloads = keys.iter().any(|key| key.kind == Kind::KueueWorkload);
    let nodes = live.tables(&Vec::from_iter(has_workloads.then_some(Kind::Node.into()))).await;
    let watched = &RwLock::new(nodes.unwrap_or_default());
    let releaser = Releaser { live, writer: &Writer::unguarded(client), watched };
    let attempt =
        async |key| (key, if args.dry_run { Ok("would be released".into()) } else { release(&releaser, key).await });
    let outcomes: Vec<_> = stream::iter(&keys).map(attempt).buffered(OBJECTS_AT_ONCE).collect().await;

    let mut page = Page::default();
    for (key, outcome) in &outcomes {
        match outcome {
            Ok(what) => page.line(PLAIN, format_args!("{key} {what}.")),
            Err(why) => page.line(RED, format_args!("{key} could not be released: {why}.")),
        }
    }
    if keys.is_empty() {
        page.line(
            PLAIN,
            if is_partial { "Nothing that you may read needs releasing." } else { "There is nothing to release." },
        );
    }
    page.print()?;
    reader.report();
    Ok(render::exit_code(is_partial || outcomes.iter().any(|(_, outcome)| outcome.is_err())))
}

/// A replica with the earlier configuration goes on gating pods until it has gone.
async fn wait_for_rollout(client: &Client, installed: &Installed) -> Result<(), CommandError> {
    let (pods, deadline) =
        (Api::<Pod>::namespaced(client.clone(), &installed.namespace), Instant::now() + ROLLOUT_TIMEOUT);
    let is_outdated = |pod: &Pod| {
        let is_running = pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running"));
        is_running && pod.annotations().get(marks::CONFIG_CHECKSUM) != installed.annotations.get(marks::CONFIG_CHECKSUM)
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

/// Releases one object, trying again for a while if that may help. Returns what became of it, in words.
async fn release(releaser: &Releaser<'_>, key: &Key) -> Result<String, String> {
    let deadline = Instant::now() + RETRY_TIMEOUT;
    loop {
        let obstacle = match try_release(releaser, key).await {
            Ok(Some(what)) => return Ok(what),
            Ok(None) => "its controller has not seen its new template, so resuming it would restart the cache; \
                         run this again once that controller is up"
                .to_owned(),
            Err(error) if !error.is_refusal() => error.to_string(),
            Err(error) => return Err(error.to_string()),
        };
        if deadline <= Instant::now() {
            return Err(obstacle);
        }
        sleep(POLL).await;
    }
}

/// Returns `None` for a workload that must wait for its controller.
async fn try_release(releaser: &Releaser<'_>, key: &Key) -> Result<Option<String>, ApiError> {
    if key.kind == Kind::KueueWorkload {
        return Ok(Some(match releaser.sync_workload(key, Trigger::Release).await?.wait {
            Some((waiting, _)) if waiting.is_over() => "was activated".into(),
            Some((waiting, _)) => format!("was activated, although {waiting}"),
            None => "is no longer held to a cache that it only prefers".into(),
        }));
    }
    if key.kind != Kind::Pod {
        return Ok(match releaser.resume(key, false, Timestamp::now()).await? {
            Resumed::Done => Some("was resumed".into()),
            Resumed::NotPaused => Some("is no longer paused".into()),
            Resumed::AwaitsController => None,
        });
    }
    Ok(Some(match releaser.ungate(key, When::Always).await? {
        Ungated::Done(waiting, _) if waiting.is_over() => "was let go".into(),
        Ungated::Done(waiting, _) => format!("was let go, although {waiting}"),
        _ => "is no longer gated".into(),
    }))
}
