//! `penstock serve`.

pub mod logging;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use logging::LogFormat;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing::{error, info, warn};
use tracing_subscriber::filter::LevelFilter;

use super::error::CommandError;
use super::options::{ClusterFlags, ConfigFlags, ProfileFlag};
use crate::cluster::informers::Informers;
use crate::cluster::live::Live;
use crate::cluster::{queries, watch};
use crate::config::Config;
use crate::config::repair::RepairMode;
use crate::controller::context::Replica;
use crate::features::Repairer;
use crate::input::error::FileError;
use crate::input::manifests::{self, DEFAULT_NAMESPACE};
use crate::input::objects;
use crate::metrics::Metrics;
use crate::model::kubernetes::duration;
use crate::server::certificate::{Certificate, PemFiles};
use crate::server::lookups::Lookups;
use crate::server::webhook::Webhook;
use crate::server::{self, Listeners};
use crate::tasks::Tasks;

#[derive(clap::Args)]
pub struct ServeArgs {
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
    pub cluster: ClusterFlags,
    /// Format of the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text", env = "PENSTOCK_LOG_FORMAT")]
    log_format: LogFormat,
    /// off, error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info", env = "PENSTOCK_LOG_LEVEL")]
    log_level: LevelFilter,
    /// How long to serve on, unready, after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "5s", env = "PENSTOCK_SHUTDOWN_DELAY", value_parser = duration)]
    shutdown_delay: Duration,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    duration::parse(text)
        .filter(|delay| *delay <= Duration::from_hours(1))
        .ok_or("expected a duration from 0s to 1h, such as 5s")
}

pub async fn run(args: ServeArgs) -> Result<ExitCode, CommandError> {
    let _log = logging::start(args.log_format, args.log_level);
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut config = args.config.load()?;
    if let Some(plugins) = args.profile.apply(&mut config)? {
        info!(plugins, "these plugins stay with Fluid's webhook");
    }
    let config = Arc::new(config);
    let metrics = Metrics::default();
    let certificate = Certificate::load(PemFiles { chain: args.tls_cert, key: args.tls_key }, &metrics)?;
    let listeners = Listeners {
        webhook: bind("--listen", args.listen).await?,
        admin: bind("--admin-listen", args.admin_listen).await?,
    };

    let mut tasks = Tasks::default();
    let Backend { informers, lookups, repairer } = if args.cluster.objects.is_empty() {
        Backend::from_cluster(args.cluster.kube.connect().await?, &config, &metrics, &mut tasks)
    } else {
        Backend::from_files(&args.cluster.objects, &config, &metrics)?
    };
    let listen = listeners.webhook.local_addr()?;
    let admin_listen = listeners.admin.local_addr()?;
    info!(version = env!("CARGO_PKG_VERSION"), %listen, %admin_listen, "serving");
    let serving = server::start(Webhook::new(config, informers, lookups, metrics), listeners, certificate, &mut tasks);

    // The loop runs on this thread, so that it never takes one from the reviews.
    let repairs = async {
        match &repairer {
            Some(repairer) => repairer.run().await,
            None => std::future::pending().await,
        }
    };
    let ended = tokio::select! {
        _ = terminate.recv() => None,
        _ = interrupt.recv() => None,
        () = repairs => Some("the repair loop"),
        task = tasks.next_to_end() => Some(task),
    };
    if let Some(task) = ended {
        error!(task, "a task ended unexpectedly; stopping");
        return Ok(ExitCode::FAILURE);
    }
    let resign = async {
        if let Some(repairer) = &repairer {
            repairer.resign().await;
        }
    };
    // A second Ctrl-C does not wait.
    tokio::select! {
        _ = futures::future::join(serving.drain(args.shutdown_delay), resign) => {}
        _ = interrupt.recv() => {}
    }
    info!("stopped");
    Ok(ExitCode::SUCCESS)
}

/// What stands behind the webhook.
struct Backend {
    informers: Arc<Informers>,
    lookups: Option<Lookups>,
    repairer: Option<Repairer>,
}

impl Backend {
    fn from_cluster(client: Client, config: &Arc<Config>, metrics: &Metrics, tasks: &mut Tasks) -> Self {
        let live = Arc::new(Live::new(client, config.clone()));
        let informers = Arc::new(Informers::watching(queries::watched(config), metrics));
        let watcher = watch::start(&live.api, &informers, config.watch.timeout, metrics, tasks);
        let has_loop = config.repair.mode != RepairMode::Off;
        let repairer = has_loop.then(|| {
            let replica = Replica::start(live.clone(), watcher, informers.clone(), Timestamp::now, metrics, tasks);
            Repairer::start(replica, metrics, tasks)
        });
        Self { lookups: Some(Lookups::new(live, informers.clone(), metrics)), informers, repairer }
    }

    fn from_files(paths: &[PathBuf], config: &Config, metrics: &Metrics) -> Result<Self, FileError> {
        let loaded = manifests::read(paths, DEFAULT_NAMESPACE)?;
        for warning in loaded.warnings() {
            warn!(warning, "--objects");
        }
        for path in &loaded.empty {
            warn!(?path, "--objects: it is empty");
        }
        Ok(Self {
            informers: Informers::fixed(objects::index(&loaded.manifests, config)?, metrics).into(),
            lookups: None,
            repairer: None,
        })
    }
}

/// `:9443` means every address, IPv6 included where the host has it.
async fn bind(flag: &'static str, address: String) -> Result<TcpListener, CommandError> {
    let bound = if address.starts_with(':') {
        match TcpListener::bind(format!("[::]{address}")).await {
            Err(_) => TcpListener::bind(format!("0.0.0.0{address}")).await,
            both => both,
        }
    } else {
        TcpListener::bind(&address).await
    };
    bound.map_err(|source| CommandError::Bind { flag, address, source })
}
