//! Submits a mix of jobs on time, and stands in for the kubelets that would run and end their pods.

use std::{
    collections::{HashMap, HashSet},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use testbed::{Cluster, objects::with};

use super::mix::{CACHES, Job, Wish};

const POLL: Duration = Duration::from_millis(100);

/// Jobs that have not finished by then count as stuck.
const DEADLINE: Duration = Duration::from_mins(4);

#[derive(Clone, Copy, Default)]
pub struct Outcome {
    pub finished_jobs: u32,
    pub finished_pods: u32,
    pub on_cache: u32,
    pub preempted: u32,
    /// The sum, over the jobs, of the time from submission until all its pods first had nodes.
    pub until_start: Duration,
}

/// What has been seen of the pods so far.
struct Kubelets<'a> {
    cluster: &'a Cluster,
    jobs: HashMap<&'a str, &'a Job>,
    began: Instant,
    bound: HashMap<String, Instant>,
    started: HashSet<&'a str>,
    succeeded: HashMap<&'a str, usize>,
    outcome: Outcome,
}

pub fn play(cluster: &Cluster, jobs: &[Job], wish: Wish) -> Outcome {
    let began = Instant::now();
    let mut kubelets = Kubelets {
        cluster,
        jobs: jobs.iter().map(|job| (&*job.name, job)).collect(),
        began,
        bound: HashMap::new(),
        started: HashSet::new(),
        succeeded: HashMap::new(),
        outcome: Outcome::default(),
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            for job in jobs {
                sleep(job.arrives.saturating_sub(began.elapsed()));
                cluster.create(&job.manifest(wish));
            }
        });
        while (kubelets.outcome.finished_jobs as usize) < jobs.len() && began.elapsed() < DEADLINE {
            kubelets.look();
            sleep(POLL);
        }
    });
    kubelets.outcome
}

impl<'a> Kubelets<'a> {
    fn look(&mut self) {
        let pods = self
            .cluster
            .list("/api/v1/namespaces/ml/pods?resourceVersion=0&fieldSelector=status.phase=Pending,spec.nodeName!=");
        let mut running = HashMap::<&str, usize>::new();
        for pod in pods {
            let pod = with(pod, &json!({"apiVersion": "v1", "kind": "Pod"}));
            let Some(&job) = pod["metadata"]["labels"]["job-name"].as_str().and_then(|name| self.jobs.get(name)) else {
                continue;
            };
            *running.entry(&job.name).or_default() += 1;
            self.run(job, &pod);
        }
        for (name, pods) in running {
            let job = self.jobs[name];
            if pods + self.succeeded.get(name).unwrap_or(&0) >= job.pods && self.started.insert(name) {
                self.outcome.until_start += self.began.elapsed().saturating_sub(job.arrives);
            }
        }
    }

    fn run(&mut self, job: &'a Job, pod: &Value) {
        let since = *self.bound.entry(pod["metadata"]["uid"].to_string()).or_insert_with(Instant::now);
        if !pod["metadata"]["deletionTimestamp"].is_null() {
            self.outcome.preempted += 1;
            self.cluster.set_status(pod, &json!({"phase": "Failed"}));
        } else if since.elapsed() >= job.runs {
            self.cluster.set_status(pod, &json!({"phase": "Succeeded"}));
            let is_on_cache = CACHES[job.cache].1.iter().any(|n| pod["spec"]["nodeName"] == format!("node-{n}"));
            let succeeded = self.succeeded.entry(&job.name).or_default();
            *succeeded += 1;
            self.outcome.finished_pods += 1;
            self.outcome.on_cache += u32::from(is_on_cache);
            self.outcome.finished_jobs += u32::from(*succeeded == job.pods);
        }
    }
}
