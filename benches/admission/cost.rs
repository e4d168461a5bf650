//! What one review costs: CPU, and latency while the watches are busy.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};
use testbed::juicefs::FUSE_LABEL;

use serde_json::json;
use testbed::{Cluster, eventually, objects};

use crate::{
    cores::Cores,
    fixtures, floor,
    load::Target,
    other::OtherWebhook,
    report::{Report, figure, median, percentile, spread},
};

/// Loads each in turn, fifteen times over, so that a noisy moment falls on all alike.
pub fn side_by_side(loads: &[(&Target, &[u8])]) -> Vec<Vec<f64>> {
    let mut rounds = vec![Vec::new(); loads.len()];
    for (target, review) in loads {
        target.load(review, 1, None);
    }
    for _ in 0..15 {
        for ((target, review), rounds) in loads.iter().zip(&mut rounds) {
            rounds.push(target.load(review, 1, None).cpu_micros_per_review);
        }
    }
    rounds
}

/// The median of the rounds' own ratios, since the machine's speed drifts from round to round.
pub fn ratio(over: &[f64], under: &[f64]) -> f64 {
    median(&over.iter().zip(under).map(|(over, under)| over / under).collect::<Vec<_>>())
}

pub fn cpu(report: &mut Report, review: &[u8], running: Option<&Target>, to_start: Option<&OtherWebhook>) {
    let (cluster, _, penstock) = fixtures::stage();
    let started = to_start.map(|other| other.start(&cluster, &penstock));
    let other = running.or(started.as_ref().map(|(_, target)| target));
    let (_floor, floor) = floor::start(cluster.path("floor.log"));
    let ours = Target::of(&penstock);
    let large = fixtures::review(10 * review.len());
    let mut loads = vec![(&floor, review), (&ours, review), (&ours, &large)];
    loads.extend(other.map(|other| (other, review)));
    let rounds = side_by_side(&loads);
    for ((name, (_, review)), rounds) in
        ["floor", "penstock", "penstock", "the other webhook"].iter().zip(&loads).zip(&rounds)
    {
        figure(&format!("CPU per review of {} bytes: {name}", review.len()), spread(rounds, "µs"));
    }
    figure("penstock over the floor", format_args!("{:.2} times", ratio(&rounds[1], &rounds[0])));
    report.at_most("ten times the pod's size", ratio(&rounds[2], &rounds[1]), "times", 10.0);
    if let Some(other) = rounds.get(3) {
        report.at_least("the other webhook over penstock", ratio(other, &rounds[1]), "times", 10.0);
    }
    fixtures::add_warm_nodes(&cluster);
    eventually("it ranks the nodes", || {
        objects::preferred_keys(&penstock.admit(&fixtures::pod(0)).object).contains(&FUSE_LABEL)
    });
    loads.remove(2);
    for (name, rounds) in ["floor", "penstock", "the other webhook"].iter().zip(side_by_side(&loads)) {
        figure(&format!("the same with 60 JuiceFS nodes to rank: {name}"), spread(&rounds, "µs"));
    }
    assert_eq!(penstock.metric("penstock_live_reads_total"), 0);
    let logged = penstock.process.log().lines().count() as u64;
    assert!(
        logged * 100 > penstock.metric("penstock_admission_reviews_total") * 99,
        "dropped log lines went unmeasured"
    );
}

/// Each of the 16 connections sends this often, for 2,000 reviews a second.
const PACE: Duration = Duration::from_millis(8);
const CHURN_PACE: Duration = Duration::from_millis(10);

/// Changes what penstock keeps of a claim and of a Dataset, in turn. Returns the changes per second.
fn stir(cluster: &Cluster, stop: &AtomicBool) -> f64 {
    let started = Instant::now();
    let mut changes = 0;
    while changes < 10_000 && !stop.load(Relaxed) {
        changes += 1;
        match changes % 4 {
            0 | 2 => cluster.patch(
                &objects::claim("busy"),
                &json!({"metadata": {"labels": {"fluid.io/managed-by": format!("d{changes}")}}}),
            ),
            turn => cluster.set_status(
                &objects::dataset("busy", "alluxio"),
                &json!({"phase": if turn == 1 { "Updating" } else { "Bound" }}),
            ),
        };
        std::thread::sleep((CHURN_PACE * changes).saturating_sub(started.elapsed()));
    }
    f64::from(changes) / started.elapsed().as_secs_f64()
}

pub fn churn(report: &mut Report, review: &[u8]) {
    let (cluster, _, penstock) = fixtures::stage();
    for object in objects::cached("busy") {
        cluster.create(&object);
    }
    // The floor watches nothing, so what it loses to the churn is the machine's doing.
    let (floor_process, floor) = floor::start(cluster.path("floor.log"));
    let ours = Target::of(&penstock);
    let cores = Cores::split(&[floor_process.id(), penstock.process.id()], &cluster.process_ids());
    let measure = |into: &mut [Vec<f64>; 2]| {
        for (target, rounds) in [&floor, &ours].into_iter().zip(into) {
            rounds.push(percentile(&target.load(review, 2, Some(PACE)).latencies_micros, 99));
        }
    };
    let mut quiet = Default::default();
    let mut busy = Default::default();
    let mut rates = Vec::new();
    for _ in 0..11 {
        measure(&mut quiet);
        let stop = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let stirring = scope.spawn(|| {
                cores.join_control_plane();
                stir(&cluster, &stop)
            });
            measure(&mut busy);
            stop.store(true, Relaxed);
            rates.push(stirring.join().unwrap());
        });
    }
    for (index, name) in ["floor", "penstock"].into_iter().enumerate() {
        figure(&format!("p99 at 2,000 reviews a second, quiet: {name}"), spread(&quiet[index], "µs"));
        figure(&format!("p99 with {:.0} watch events a second: {name}", median(&rates)), spread(&busy[index], "µs"));
    }
    figure("churn over quiet: floor", format_args!("{:.2} times", ratio(&busy[0], &quiet[0])));
    report.at_most("churn over quiet: penstock", ratio(&busy[1], &quiet[1]), "times", 2.0);
}
