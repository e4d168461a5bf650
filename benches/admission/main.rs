//! Measures penstock's cost beside a server that does nothing, and checks it against its targets.

mod cluster;
mod cold_reads;
mod cores;
mod cost;
mod creation;
mod fixtures;
mod floods;
mod floor;
mod large;
mod leader;
mod load;
mod nomination;
mod other;
mod queues;
mod report;
mod stand_in;

use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, ValueEnum};
use report::Report;

// As in penstock, so that the floor is not the slower for its allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BINARY: &str = env!("CARGO_BIN_EXE_penstock");

#[derive(Parser)]
#[command(name = "benches/run", bin_name = "benches/run")]
struct Args {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// A review to send in place of the built-in training pod
    #[arg(long, value_name = "FILE")]
    review: Option<PathBuf>,
    /// Another webhook to compare with, on loopback
    #[arg(long, value_name = "URL", requires = "other")]
    other_url: Option<http::Uri>,
    /// Its process id, if it is running; for the cpu part
    #[arg(long, value_name = "PID", requires = "other_url", group = "other")]
    other_pid: Option<u32>,
    /// A program that becomes that webhook, given $KUBECONFIG, and a $TLS_DIR with tls.crt and tls.key; for the
    /// creation and cpu parts
    #[arg(long, value_name = "FILE", requires = "other_url", group = "other")]
    other_program: Option<PathBuf>,
    /// Kueue's binary, without which the kueue part is not run
    #[arg(long, value_name = "FILE", requires = "kueue_source", required_if_eq("parts", "kueue"))]
    kueue: Option<PathBuf>,
    /// The checkout that it was built from
    #[arg(long, value_name = "FOLDER", requires = "kueue")]
    kueue_source: Option<PathBuf>,
    /// Play only the set-ups of the kueue part whose names hold this
    #[arg(long, value_name = "TEXT", default_value = "")]
    only: String,
    /// The seeds of the kueue and cold-reads parts
    #[arg(long, value_name = "N,..", value_delimiter = ',', default_value = "1,2,3")]
    seeds: Vec<u64>,
    /// Print the objects that another webhook's cluster must hold, and stop
    #[arg(long)]
    print_objects: bool,
    /// Be the do-nothing server on this port
    #[arg(long, hide = true)]
    floor: Option<u16>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// CPU per review, and its growth with the pod's size
    Cpu,
    /// Latency while watches churn
    Churn,
    /// Memory, and CPU per review, as the cluster grows
    Scale,
    /// Live reads for a gang
    Gang,
    /// What a pod's creation takes through the API server
    Creation,
    /// The loop on 5,000 nodes, and its growth
    Leader,
    /// Pods on their cache, at up to 5,000 nodes, in a burst, and while the leader fails
    Nomination,
    /// Jobs that start on a cold node of a JuiceFS cache, over a day at 50 and 1,000 nodes
    ColdReads,
    /// A mix of GPU jobs under a real Kueue
    Kueue,
}

fn main() -> ExitCode {
    let args = Args::parse();
    if let Some(port) = args.floor {
        floor::serve(port);
    }
    if args.print_objects {
        println!("{:#}", serde_json::json!({"apiVersion": "v1", "kind": "List", "items": fixtures::cluster()}));
        return ExitCode::SUCCESS;
    }
    let inputs = || -> Result<_, String> {
        let read =
            |path: &PathBuf| std::fs::read(path).map_err(|error| format!("--review {}: {error}", path.display()));
        // The URL is checked now, though its program may start much later.
        args.other_url.iter().try_for_each(|url| load::Target::other(url, std::process::id()).map(drop))?;
        let review = args.review.as_ref().map_or_else(|| Ok(fixtures::review(fixtures::REVIEW_BYTES)), read)?;
        Ok((
            review,
            args.other_url.as_ref().zip(args.other_pid).map(|(url, pid)| load::Target::other(url, pid)).transpose()?,
        ))
    };
    let (review, other) = match inputs() {
        Ok(inputs) => inputs,
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::from(2);
        }
    };
    let program = args.other_program.as_deref().zip(args.other_url.as_ref());
    let to_start = program.map(|(program, url)| other::OtherWebhook { program, url });
    let kueue = args
        .kueue
        .clone()
        .zip(args.kueue_source.clone())
        .map(|(binary, source)| queues::kueue::Kueue { binary, source });
    let mut report = Report::default();
    for part in if args.parts.is_empty() { Part::value_variants() } else { &args.parts } {
        match part {
            Part::Cpu => cost::cpu(&mut report, &review, other.as_ref(), to_start.as_ref()),
            Part::Churn => cost::churn(&mut report, &review),
            Part::Scale => cluster::scale(&mut report, &review),
            Part::Gang => cluster::gang(&mut report),
            Part::Creation => creation::run(&mut report, to_start.as_ref()),
            Part::Kueue => kueue.iter().for_each(|kueue| queues::run(&mut report, kueue, &args.only, &args.seeds)),
            Part::Nomination => nomination::run(&mut report),
            Part::ColdReads => cold_reads::run(&mut report, &args.seeds),
            Part::Leader => {
                leader::run(&mut report);
                floods::run(&mut report);
            }
        }
    }
    report.exit_code()
}
