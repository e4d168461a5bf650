//! `penstock serve`.

use std::{path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};
use tracing_subscriber::filter::LevelFilter;

use super::{
    Error, logging,
    options::{ClusterFlags, ConfigFlags, ProfileFlag},
};
use crate::{
    cluster::{
        api::{Api, Query},
        cached::Cached,
        files,
        live::Live,
        watch,
    },
    metrics::Metrics,
    model::index::Index,
    repair::Repair,
    server::{self, Listeners, Webhook, certificate::Certificate},
};

#[derive(clap::Args)]
pub struct Args {
    /// Address for /mutate, over HTTPS
    #[arg(long, value_name = "ADDR", default_value = ":9443", env = "PENSTOCK_LISTEN")]
    listen: String,
    /// Address for /healthz, /readyz and /metrics, over HTTP
    #[arg(long, value_name = "ADDR", default_value = ":8080", env = "PENSTOCK_ADMIN_LISTEN")]
    admin_listen: String,
    /// PEM certificate or chain; reloaded when it changes
    #[arg(long, value_name = "FILE", env = "PENSTOCK_TLS_CERT")]
    tls_cert: PathBuf,
    /// PEM key: PKCS#1, SEC1 or PKCS#8
    #[arg(long, value_name = "FILE", env = "PENSTOCK_TLS_KEY")]
    tls_key: PathBuf,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    profile: ProfileFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Format of the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text", env = "PENSTOCK_LOG_FORMAT")]
    log_format: logging::Format,
    /// off, error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info", env = "PENSTOCK_LOG_LEVEL")]
    log_level: LevelFilter,
    /// How long to serve on, unready, after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "5s", env = "PENSTOCK_SHUTDOWN_DELAY", value_parser = duration)]
    shutdown_delay: Duration,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse::<jiff::SignedDuration>().ok().and_then(|signed| signed.try_into().ok());
    parsed.filter(|delay| *delay <= Duration::from_hours(1)).ok_or("expected a duration from 0s to 1h, such as 5s")
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let _log = logging::start(args.log_format, args.log_level);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut config = args.config.load()?;
    if let Some(plugins) = args.profile.apply(&mut config)? {
        info!(plugins, "these plugins stay with Fluid's webhook");
    }
    let config = Arc::new(config);
    let metrics = Metrics::default();
    let certificate = Arc::new(Certificate::load(&args.tls_cert, &args.tls_key, &metrics)?);
    let listeners = Listeners {
        webhook: bind("--listen", &args.listen).await?,
        admin: bind("--admin-listen", &args.admin_listen).await?,
    };

    // None of these should end: if one does, so does the process.
    let mut tasks = JoinSet::new();
    let stop = CancellationToken::new();
    let (cached, live, repair) = if args.cluster.objects.is_empty() {
        let api = Api::new(args.cluster.kube.connect().await?, &config);
        let cached = Arc::new(Cached::new(Index::default(), Query::watched(&config, true), &metrics));
        for task in watch::tasks(&api, &cached, config.watch.timeout) {
            tasks.spawn(task);
        }
        let live = Arc::new(Live::new(api.clone(), &config, &metrics));
        let repair =
            Repair::new(config.clone(), api.client, cached.clone(), live.clone(), jiff::Timestamp::now, &metrics);
        (cached, Some(live), repair)
    } else {
        let manifests = files::read(&args.cluster.objects, files::DEFAULT_NAMESPACE, |path| {
            warn!(?path, "--objects: it is empty");
        })?;
        (Arc::new(Cached::new(files::index(&manifests, &config)?, Vec::new(), &metrics)), None, None)
    };

    let (listen, admin_listen) = (listeners.webhook.local_addr()?, listeners.admin.local_addr()?);
    info!(version = env!("CARGO_PKG_VERSION"), %listen, %admin_listen, "serving");
    let webhook = Webhook::new(config, cached, live, metrics);
    let mut server = tokio::spawn(server::serve(webhook, listeners, certificate, stop.clone(), args.shutdown_delay));
    // On this thread, so that a long pass never takes one from the reviews.
    let repairs = async {
        match &repair {
            Some(repair) => repair.run().await,
            None => std::future::pending().await,
        }
    };
    let asked_to = tokio::select! {
        () = repairs => false,
        _ = terminate.recv() => true,
        _ = interrupt.recv() => true,
        Some(_) = tasks.join_next() => false,
        _ = &mut server => false,
    };
    if !asked_to {
        error!("a task ended unexpectedly; stopping");
        return Ok(ExitCode::FAILURE);
    }
    stop.cancel();
    if let Some(repair) = &repair {
        repair.resign().await;
    }
    // A second Ctrl-C does not wait.
    tokio::select! {
        _ = server => {}
        _ = interrupt.recv() => {}
    }
    info!("stopped");
    Ok(ExitCode::SUCCESS)
}

/// `:9443` means every address, IPv6 included where the host has it.
async fn bind(flag: &str, address: &str) -> Result<TcpListener, String> {
    let bound = if address.starts_with(':') {
        match TcpListener::bind(format!("[::]{address}")).await {
            Err(_) => TcpListener::bind(format!("0.0.0.0{address}")).await,
            both => both,
        }
    } else {
        TcpListener::bind(address).await
    };
    bound.map_err(|error| format!("{flag} {address}: {error}"))
}
