//! The command line. Each command has a file or a folder, and the other files here are shared by several.

pub mod caches;
pub mod controllers;
pub mod demo;
pub mod diff;
pub mod doctor;
pub mod drift;
pub mod error;
pub mod evidence;
pub mod explain;
pub mod https;
pub mod installed;
pub mod options;
pub mod preview;
pub mod reader;
pub mod release;
pub mod render;
pub mod serve;
pub mod snapshot;
pub mod warm_nodes;

use std::path::Path;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use caches::CachesArgs;
use doctor::DoctorArgs;
use drift::DriftArgs;
use error::CommandError;
use explain::ExplainArgs;
use options::ClusterFlags;
use preview::PreviewArgs;
use release::ReleaseArgs;
use render::PLAIN;
use serve::ServeArgs;

/// More threads would only add memory: one thread answers tens of thousands of reviews a second.
const MAX_THREADS: usize = 4;

/// An admission webhook and repair loop for clusters that cache data with Fluid.
#[derive(Parser)]
#[command(name = "penstock", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the webhook over HTTPS, and run the repair loop
    Serve(ServeArgs),
    /// Send built-in examples through the real server on loopback; needs no cluster
    Demo,
    /// Show what manifests and their pods would get, and why; exits 1 if something would be denied
    Preview(PreviewArgs),
    /// List what differs from its desired state, changing nothing; exits 1 on drift
    Drift(DriftArgs),
    /// Say what penstock gave a pod or a job, whether it is on its cache, and why it is not running
    Explain(ExplainArgs),
    /// List each dataset with its workers, headroom, pods and repairs
    Caches(CachesArgs),
    /// Check an installation, with a remedy for each fault; exits 1 on a fault
    Doctor(DoctorArgs),
    /// Release the pods and queued jobs that wait for penstock, and resume its paused rollouts; exits 1 if any is left
    Release(ReleaseArgs),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the `penstock` command with the process's arguments.
#[must_use]
pub fn run() -> ExitCode {
    match execute(parse()) {
        Ok(code) => code,
        Err(error) => {
            render::eprint(PLAIN, format_args!("error: {error}"));
            ExitCode::from(2)
        }
    }
}

fn parse() -> Command {
    let is_plugin = std::env::args_os().next().is_some_and(|path| Path::new(&path).ends_with("kubectl-penstock"));
    let mut grammar = Cli::command().bin_name(if is_plugin { "kubectl penstock" } else { "penstock" });
    let matches = grammar.get_matches_mut();
    let mut command = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command;
    if let (Some(flags), Some((_, given))) = (command.cluster_flags(), matches.subcommand()) {
        flags
            .drop_overridden(given)
            .unwrap_or_else(|conflict| grammar.error(ErrorKind::ArgumentConflict, conflict).exit());
    }
    if let (Command::Explain(args), Some((_, given))) = (&mut command, matches.subcommand()) {
        args.find_name(given).unwrap_or_else(|lack| grammar.error(ErrorKind::MissingRequiredArgument, lack).exit());
    }
    command
}

impl Command {
    fn cluster_flags(&mut self) -> Option<&mut ClusterFlags> {
        match self {
            Self::Serve(args) => Some(&mut args.cluster),
            Self::Preview(args) => Some(&mut args.cluster),
            Self::Drift(args) => Some(&mut args.cluster),
            Self::Explain(args) => Some(&mut args.cluster),
            Self::Caches(args) => Some(&mut args.cluster),
            Self::Demo | Self::Doctor(_) | Self::Release(_) | Self::Completions { .. } => None,
        }
    }
}

fn execute(command: Command) -> Result<ExitCode, CommandError> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Serve(args) => serve::run(args).await,
            Command::Demo => demo::run().await,
            Command::Preview(args) => Box::pin(preview::run(args)).await,
            Command::Drift(args) => Box::pin(drift::run(args)).await,
            Command::Explain(args) => Box::pin(explain::run(args)).await,
            Command::Caches(args) => Box::pin(caches::run(args)).await,
            Command::Doctor(args) => doctor::run(args).await,
            Command::Release(args) => release::run(args).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "penstock", &mut script);
                render::write_out(&String::from_utf8_lossy(&script))?;
                Ok(ExitCode::SUCCESS)
            }
        }
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}
