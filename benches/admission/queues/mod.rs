//! Plays a seeded mix of GPU jobs under a real Kueue and the real scheduler, opted in and not.
//!
//! Each kind of job has a control plane of its own, and they run side by side, so that a busy machine slows all alike.

pub mod kueue;
mod mix;
mod play;

use std::{sync::Barrier, thread};

use serde_json::json;
use testbed::{Cluster, Installation, eventually};

use crate::report::{Report, figure};
use kueue::Kueue;
use mix::{CACHES, JOBS, Setup, Wish};
use play::Outcome;

const SETUPS: [Setup; 5] = [
    Setup { name: "by pool", is_topology_aware: false, preempts: false, load: 0.5 },
    Setup { name: "by pool, preempting", is_topology_aware: false, preempts: true, load: 0.5 },
    Setup { name: "topology-aware", is_topology_aware: true, preempts: false, load: 0.5 },
    Setup { name: "topology-aware, preempting", is_topology_aware: true, preempts: true, load: 0.5 },
    Setup { name: "by pool, preempting, with a backlog", is_topology_aware: false, preempts: true, load: 2.0 },
];

/// Returns the outcome for each seed.
fn play_seeds(kueue: &Kueue, setup: Setup, wish: Wish, seeds: &[u64], together: &Barrier) -> Vec<Outcome> {
    let mut cluster = Cluster::start();
    let _kueue = kueue.start(&cluster);
    for object in setup.objects() {
        cluster.create(&object);
    }
    for (dataset, _) in CACHES {
        cluster.bind_claim(dataset);
    }
    cluster.start_controllers(&["job-controller"]);
    cluster.start_scheduler();
    let _penstock = Installation::new(&cluster, &json!({})).start(&cluster, crate::BINARY);
    eventually("Kueue has seen its queues", || {
        let queues = cluster.list("/apis/kueue.x-k8s.io/v1beta2/clusterqueues");
        queues.iter().all(|queue| queue["status"]["conditions"][0]["status"] == "True")
    });
    let play = |seed: &u64| {
        together.wait();
        play::play(&cluster, &setup.jobs(*seed), wish)
    };
    seeds.iter().map(play).collect()
}

fn play_side_by_side<const N: usize>(kueue: &Kueue, seeds: &[u64], runs: [(Setup, Wish); N]) -> [Vec<Outcome>; N] {
    let together = &Barrier::new(N);
    thread::scope(|scope| {
        let threads = runs.map(|(setup, wish)| scope.spawn(move || play_seeds(kueue, setup, wish, seeds, together)));
        threads.map(|thread| thread.join().unwrap())
    })
}

struct Totals {
    percent_on_cache: f64,
    mean_start: f64,
    preempted: f64,
    unfinished: f64,
}

fn totals(outcomes: &[Outcome]) -> Totals {
    let sum = |of: fn(&Outcome) -> f64| outcomes.iter().map(of).sum::<f64>();
    let jobs = f64::from(u32::try_from(JOBS * outcomes.len()).unwrap());
    Totals {
        percent_on_cache: 100.0 * sum(|it| it.on_cache.into()) / sum(|it| it.finished_pods.into()),
        mean_start: sum(|it| it.until_start.as_secs_f64()) / jobs,
        preempted: sum(|it| it.preempted.into()),
        unfinished: jobs - sum(|it| it.finished_jobs.into()),
    }
}

fn show(name: &str, seeds: &[u64], outcomes: &[Outcome]) -> Totals {
    let line = |Totals { percent_on_cache, mean_start, preempted, .. }: &Totals| {
        format!("{percent_on_cache:.0}% on the cache, {mean_start:.1} s to start, {preempted} pods preempted")
    };
    let all = totals(outcomes);
    figure(name, line(&all));
    for (seed, outcome) in seeds.iter().zip(outcomes) {
        figure(&format!("  seed {seed}"), line(&totals(&[*outcome])));
    }
    all
}

/// Plays the set-ups whose names hold `only`.
pub fn run(report: &mut Report, kueue: &Kueue, only: &str, seeds: &[u64]) {
    for setup in SETUPS.into_iter().filter(|setup| setup.name.contains(only)) {
        let [plain, opted_in] = play_side_by_side(kueue, seeds, [(setup, Wish::Plain), (setup, Wish::Preferred)]);
        let plain = show(&format!("{}: not opted in", setup.name), seeds, &plain);
        let opted_in = show(&format!("{}: opted in", setup.name), seeds, &opted_in);
        if setup.load < 1.0 {
            report.at_least("the share on the cache", opted_in.percent_on_cache / plain.percent_on_cache, "times", 1.6);
        }
        report.at_most("a later mean start, by", opted_in.mean_start - plain.mean_start, "s", 1.0);
        report.at_most("more pods preempted", opted_in.preempted - plain.preempted, "pods", 0.0);
        report.at_most("jobs that did not finish", opted_in.unfinished + plain.unfinished, "jobs", 0.0);
    }
    if "every job requires its cache".contains(only) {
        let setups = [SETUPS[1], SETUPS[3]];
        for (setup, outcomes) in
            setups.iter().zip(play_side_by_side(kueue, seeds, setups.map(|setup| (setup, Wish::Required))))
        {
            let required = show(&format!("{}: every job requires its cache", setup.name), seeds, &outcomes);
            report.at_most("jobs that did not finish", required.unfinished, "jobs", 0.0);
        }
    }
}
