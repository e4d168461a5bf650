//! `penstock demo`: the real server on loopback, with the shipped examples sent through it.

use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use tokio::net::TcpListener;

use super::error::CommandError;
use super::preview::outcome;
use super::render::{BOLD, DIM, Page, RED, YELLOW};
use super::{diff, https};
use crate::admission::review;
use crate::cluster::informers::Informers;
use crate::config::Config;
use crate::input::manifests::{self, Manifest, Packed};
use crate::input::objects;
use crate::metrics::Metrics;
use crate::server::certificate::Certificate;
use crate::server::webhook::Webhook;
use crate::server::{self, Listeners};
use crate::tasks::Tasks;

const CLUSTER: &str = include_str!("../../manifests/examples/cluster.yaml");
/// Each example has a title and a manifest.
const EXAMPLES: [(&str, &str); 6] = [
    (
        "Headroom: an Alluxio worker gets room above its memory tier, so that a full cache is not OOM-killed",
        include_str!("../../manifests/examples/alluxio-worker.yaml"),
    ),
    (
        "Placement: a job in a Kueue queue is admitted where its cache is",
        include_str!("../../manifests/examples/queued-job.yaml"),
    ),
    ("Placement: a training pod goes to its data", include_str!("../../manifests/examples/training-pod.yaml")),
    (
        "Owner references: a gang's placeholder goes with its driver",
        include_str!("../../manifests/examples/placeholder.yaml"),
    ),
    (
        "Template resources: a CacheRuntime's master with none gets its class's",
        include_str!("../../manifests/examples/master.yaml"),
    ),
    (
        "Memory quota: a CacheRuntime's worker is charged for its memory tier",
        include_str!("../../manifests/examples/worker.yaml"),
    ),
];

pub async fn run() -> Result<ExitCode, CommandError> {
    let config = Config::default();
    let metrics = Metrics::default();
    let informers =
        Informers::fixed(objects::index(&manifests::from_text("the cluster", CLUSTER)?, &config)?, &metrics);
    let (certificate, trusted) = Certificate::self_signed(&metrics)?;
    let loopback = async || TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
    let listeners = Listeners { webhook: loopback().await?, admin: loopback().await? };
    let address = listeners.webhook.local_addr()?;
    let mut tasks = Tasks::default();
    let serving =
        server::start(Webhook::new(config.into(), informers.into(), None, metrics), listeners, certificate, &mut tasks);

    let mut page = Page::default();
    page.line(
        DIM,
        format_args!("penstock is serving https://{address}/mutate. Each example is sent to it as a dry run."),
    );
    for (title, text) in EXAMPLES {
        page.blank();
        page.line(BOLD, title);
        for example in manifests::from_text(title, text)?.iter().map(Packed::open) {
            let reply = https::post_review(address, &trusted, &review::dry_run_of(&example.value)).await?;
            show(&mut page, &example, &reply["response"])?;
        }
    }
    serving.drain(Duration::ZERO).await;
    page.print()?;
    Ok(ExitCode::SUCCESS)
}

fn show(page: &mut Page, example: &Manifest, response: &Value) -> Result<(), CommandError> {
    page.line(BOLD, format_args!("{} {}/{}", example.kind_name(), example.namespace(), example.name()));
    if let Some(patch) = response["patch"].as_str() {
        diff::show(page, &example.value, &outcome::patched(&example.value, &BASE64_STANDARD.decode(patch)?)?)?;
    }
    for warning in response["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        page.line(YELLOW, format_args!("  why: {warning}"));
    }
    if let Some(denial) = response["status"]["message"].as_str() {
        page.line(RED, format_args!("  denied: {denial}"));
    }
    Ok(())
}
