//! Plays the seeded day on all of Fluid, with real JuiceFS and a slow source. Run it through `benches/fluid`.

use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::{Value, json};
use testbed::day::{self, Site, TIER, Webhook};
use testbed::fluid::{self, Stack, juicefs_dataset, juicefs_runtime};
use testbed::juicefs::{DATASET, FUSE_LABEL};
use testbed::large_cluster::PODS;
use testbed::nodes::{name_of, node_of};
use testbed::objects::{self, labelled, preferred_keys};
use testbed::{Cluster, repository, within};

const FILES: usize = 12;
const FILE_BYTES: usize = 32 << 20;
const SOURCE_BYTES_PER_SECOND: u32 = 20 << 20;
const PATIENCE: Duration = Duration::from_mins(4);

struct RealFluid<'s> {
    stack: &'s Stack,
    webhook: Webhook,
    /// Each job's node, and the time from its creation to its end.
    jobs: Vec<(String, Duration)>,
}

impl Site for RealFluid<'_> {
    fn cluster(&self) -> &Cluster {
        &self.stack.nodes.cluster
    }

    fn scale(&mut self, workers: usize) {
        self.cluster().patch(&juicefs_runtime(DATASET, ""), &json!({"spec": {"replicas": workers}}));
        fluid::workers(self.cluster(), DATASET, workers);
    }

    /// No job waits for the load, so it has the source at full speed. Its bytes count.
    fn load(&mut self) {
        let spec = json!({"spec": {"dataset": {"name": DATASET, "namespace": "ml"}}});
        self.stack.source.throttle(None);
        let load = self.cluster().create(&objects::fluid("DataLoad", "fill", &spec));
        within(PATIENCE, "the load is complete", || self.cluster().get(&load)["status"]["phase"] == "Complete");
        self.stack.source.throttle(Some(SOURCE_BYTES_PER_SECOND));
    }

    fn delete(&self, selector: &str) {
        self.cluster().kubectl(&["delete", "pods", "--selector", selector], "").exits(0);
    }

    fn settle(&self) {
        let tenants = || self.cluster().list(&format!("{PODS}?labelSelector=tenant"));
        within(PATIENCE, "the other tenants run", || tenants().iter().all(|pod| pod["status"]["phase"] == "Running"));
    }

    fn run(&mut self, jobs: Vec<Value>) {
        let cluster = &self.stack.nodes.cluster;
        let webhook = self.webhook;
        let label = if webhook == Webhook::Penstock { "penstock.dev/inject" } else { "fuse.serverful.fluid.io/inject" };
        let time = |job: Value| {
            let created = Instant::now();
            let mut job = cluster.create(&labelled(job, label, "true"));
            let terms = preferred_keys(&job);
            assert!(!terms.is_empty(), "{webhook} gave the job no terms");
            assert!(webhook == Webhook::Penstock || terms.contains(&FUSE_LABEL) == (webhook == Webhook::FluidWithFuse));
            within(PATIENCE, "the job has ended", || {
                job = cluster.get(&job);
                assert!(job["status"]["phase"] != "Failed", "{} has failed: {}", name_of(&job), job["status"]);
                job["status"]["phase"] == "Succeeded"
            });
            (node_of(&job).to_owned(), created.elapsed())
        };
        thread::scope(|scope| {
            let running: Vec<_> = jobs.into_iter().map(|job| scope.spawn(move || time(job))).collect();
            self.jobs.extend(running.into_iter().map(|job| job.join().unwrap()));
        });
    }
}

fn install(stack: &Stack, webhook: Webhook) {
    if webhook == Webhook::Penstock {
        return stack.nodes.install_chart(&repository("manifests/chart"), &json!({}));
    }
    let mut profile = json!({});
    if webhook == Webhook::FluidWithFuse {
        // These are the weights in Fluid's chart. The nodes have no zone or region.
        let args = "preferred: [{name: fluid.io/fuse, weight: 100}, {name: fluid.io/node, weight: 100}]\nrequired: [fluid.io/node]";
        profile["pluginConfig"] = json!([{"name": "NodeAffinityWithCache", "args": args}]);
    }

    stack.install_fluid(&json!({"webhook": {"forceReplacePluginsProfile": true, "pluginsProfile": profile}}));
    // Fluid's webhook reads its profile only as it starts.
    let kubectl = |args: &[&str]| stack.nodes.cluster.kubectl(&[&["-n", "fluid-system"], args].concat(), "").exits(0);
    kubectl(&["delete", "pods", "--selector=control-plane=fluid-webhook"]);
    kubectl(&["rollout", "status", "deployment/fluid-webhook"]);
    let probe = labelled(objects::pod("probe"), "fuse.serverful.fluid.io/inject", "true");
    within(PATIENCE, "Fluid's webhook answers", || {
        !preferred_keys(&stack.nodes.cluster.dry_run(&probe).body).is_empty()
    });
}

/// Returns the mean seconds of a job, and the mebibytes that were read from the source.
fn play(stack: &Stack, webhook: Webhook, seed: u64) -> [f64; 2] {
    fluid::clear(&stack.nodes);
    install(stack, webhook);
    stack.nodes.cluster.create(&juicefs_dataset(DATASET));
    stack.nodes.cluster.create(&juicefs_runtime(DATASET, &format!("{TIER}Mi")));
    let bytes_before = stack.source.bytes_read();
    let mut site = RealFluid { stack, webhook, jobs: Vec::new() };
    day::play(&mut site, seed);

    let mebibytes = u32::try_from((stack.source.bytes_read() - bytes_before) >> 20).unwrap();
    let total: Duration = site.jobs.iter().map(|(_, time)| *time).sum();
    let mean = total / u32::try_from(site.jobs.len()).unwrap();
    let jobs = site.jobs.iter().map(|(node, time)| format!("{time:.0?} on {}", node.trim_start_matches("node-")));
    println!("seed {seed}, {webhook:24} {mean:.1?} a job, {mebibytes} MiB: {}", jobs.collect::<Vec<_>>().join(", "));
    [mean.as_secs_f64(), mebibytes.into()]
}

#[test]
fn jobs_take_half_the_time_and_a_third_of_the_bytes() {
    let setting = |name| env::var(name).expect("run this through benches/fluid");
    let stack = Stack::on(setting("PENSTOCK_DAY_NODES").parse().expect("--nodes takes a number"));
    let folder = stack.nodes.cluster.path(DATASET);
    fs::create_dir(&folder).unwrap();
    for number in 0..FILES {
        fs::write(folder.join(number.to_string()), vec![b'a'; FILE_BYTES]).unwrap();
    }
    stack.source.upload(&folder, DATASET);

    let mut seconds = [0.0; 3];
    let mut mebibytes = [0.0; 3];
    for seed in setting("PENSTOCK_DAY_SEEDS").split(',') {
        for (at, webhook) in Webhook::ALL.into_iter().enumerate() {
            let [time, size] = play(&stack, webhook, seed.parse().expect("--seeds takes numbers"));
            seconds[at] += time;
            mebibytes[at] += size;
        }
    }
    // The nodes would print their logs if a miss ended the test first.
    drop(stack);
    let mut missed = Vec::new();
    for (what, [shipped, with_fuse, ours], aim) in [("job time", seconds, 0.5), ("bytes", mebibytes, 0.34)] {
        for (other, theirs, bound) in [(Webhook::Fluid, shipped, aim), (Webhook::FluidWithFuse, with_fuse, 1.0)] {
            let line = format!("penstock's {what} over {other}: {:.2} times, for at most {bound}", ours / theirs);
            println!("{line}");
            if ours / theirs > bound {
                missed.push(line);
            }
        }
    }
    assert!(missed.is_empty(), "MISSED: {missed:#?}");
}
