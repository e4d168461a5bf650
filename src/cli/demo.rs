//! `penstock demo`: the real server on loopback, with the shipped examples sent through it.

use std::{net::Ipv4Addr, process::ExitCode, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{
    Error, https,
    render::{self, BOLD, DIM, RED, YELLOW},
};
use crate::{
    admission,
    cluster::{
        cached::Cached,
        documents::{self, Origin},
        files::{self, Manifest},
    },
    config::Config,
    metrics::Metrics,
    server::{self, Listeners, Webhook, certificate::Certificate},
};

macro_rules! example {
    ($file:literal) => {
        ($file, include_str!(concat!("../../manifests/examples/", $file)))
    };
}

const CLUSTER: (&str, &str) = example!("cluster.yaml");
const EXAMPLES: [(&str, (&str, &str)); 4] = [
    ("Rule 1, template resources: a master with none gets its class's", example!("master.yaml")),
    ("Rule 2, memory quota: a worker is charged for its memory tier", example!("worker.yaml")),
    ("Rule 3, cache affinity: a training pod goes to its data", example!("training-pod.yaml")),
    ("Rule 4, owner references: a gang placeholder goes with its driver", example!("placeholder.yaml")),
];

fn manifests((file, text): (&str, &str)) -> Result<Vec<Manifest>, Error> {
    let documents = documents::parse(&Origin { file: file.into(), line: None }, text)?;
    Ok(files::manifests(documents, files::DEFAULT_NAMESPACE)?)
}

pub async fn run() -> Result<ExitCode, Error> {
    let (config, metrics) = (Config::default(), Metrics::default());
    let index = files::index(&manifests(CLUSTER)?, &config)?;
    let pair = rcgen::generate_simple_self_signed([Ipv4Addr::LOCALHOST.to_string()])?;
    let certificate = Certificate::fixed(&pair.cert.pem(), &pair.signing_key.serialize_pem(), &metrics)?;
    let loopback = async || TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
    let listeners = Listeners { webhook: loopback().await?, admin: loopback().await? };
    let address = listeners.webhook.local_addr()?;
    let cached = Cached::new(index, Vec::new(), &metrics);
    let webhook = Webhook::new(config.into(), cached.into(), None, metrics);
    let stop = CancellationToken::new();
    let server = tokio::spawn(server::serve(webhook, listeners, Arc::new(certificate), stop.clone(), Duration::ZERO));

    let mut out = String::new();
    render::line(
        &mut out,
        DIM,
        format_args!("penstock is serving https://{address}/mutate. Each example is sent to it as a dry run."),
    );
    for (title, file) in EXAMPLES {
        for example in manifests(file)? {
            let review = admission::dry_run_review(&example.value);
            let response = &https::post_review(address, pair.cert.der(), &review).await?["response"];
            render::line(&mut out, BOLD, format_args!("\n{title}"));
            render::line(&mut out, BOLD, format_args!("{} {}/{}", example.kind(), example.namespace(), example.name()));
            if let Some(patch) = response["patch"].as_str() {
                render::diff(
                    &mut out,
                    &example.value,
                    &render::patched(&example.value, &BASE64_STANDARD.decode(patch)?)?,
                )?;
            }
            for warning in response["warnings"].as_array().into_iter().flatten().filter_map(|warning| warning.as_str())
            {
                render::line(&mut out, YELLOW, format_args!("  why: {warning}"));
            }
            if let Some(denial) = response["status"]["message"].as_str() {
                render::line(&mut out, RED, format_args!("  denied: {denial}"));
            }
        }
    }
    stop.cancel();
    server.await?;
    render::print(&out)?;
    Ok(ExitCode::SUCCESS)
}
