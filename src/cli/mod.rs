//! The command line: wiring and printing.

mod demo;
mod diff;
mod doctor;
mod drift;
mod error;
mod https;
mod logging;
mod options;
mod preview;
mod render;
mod serve;
mod snapshot;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use doctor::DoctorArgs;
use drift::DriftArgs;
use error::CommandError;
use preview::PreviewArgs;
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
    /// Check an installation, with a remedy for each fault; exits 1 on a fault
    Doctor(DoctorArgs),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the `penstock` command with the process's arguments.
#[must_use]
pub fn run() -> ExitCode {
    match execute(Cli::parse().command) {
        Ok(code) => code,
        Err(error) => {
            render::complain(PLAIN, format_args!("error: {error}"));
            ExitCode::from(2)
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
            Command::Preview(args) => preview::run(args).await,
            Command::Drift(args) => drift::run(args).await,
            Command::Doctor(args) => doctor::run(args).await,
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
