//! What a pod's creation takes through the API server, under each of several registrations in turn.

use std::time::Instant;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use testbed::{Cluster, Installation, eventually, objects, objects::with};

use crate::{
    cost::ratio,
    fixtures,
    other::OtherWebhook,
    report::{Report, figure, median, spread},
};

const ROUNDS: usize = 41;
const PODS_PER_ROUND: usize = 60;
const OPT_IN: &str = "fuse.serverful.fluid.io/inject";

/// Turns the chart's Service into a name for loopback, since no proxy stands behind its cluster address.
fn point_service_at_loopback(cluster: &Cluster, installation: &Installation) {
    let service = installation.object("Service");
    cluster.delete(service);
    let mut alias = service.clone();
    alias["spec"] = json!({"type": "ExternalName", "externalName": "127.0.0.1"});
    cluster.create(&alias);
}

/// The API server speaks HTTP/1.1 to a Service, as in any real cluster, and would speak HTTP/2 to a loopback URL.
fn through_service(mut registration: Value) -> Value {
    for webhook in registration["webhooks"].as_array_mut().unwrap() {
        let url: http::Uri = webhook["clientConfig"]["url"].take().as_str().unwrap().parse().unwrap();
        webhook["clientConfig"]["service"] =
            json!({"namespace": "penstock-system", "name": "penstock", "port": url.port_u16(), "path": url.path()});
    }
    registration
}

/// One webhook with a label selector and no conditions, which is the least that a webhook can cost.
fn selector_only(url: &str, authority: &str) -> Value {
    json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "selector-only"},
        "webhooks": [{"name": "selector-only.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(authority)},
            "objectSelector": {"matchLabels": {OPT_IN: "true"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}]}]})
}

/// Returns the median time, in milliseconds. The first few only warm up a new registration.
fn time(cluster: &Cluster, pod: &Value, is_mutated: bool) -> f64 {
    let create = |_| {
        let started = Instant::now();
        let created = cluster.create(pod);
        assert_eq!(created["spec"]["affinity"].is_object(), is_mutated);
        started.elapsed().as_secs_f64() * 1e3
    };
    median(&(0..PODS_PER_ROUND + 10).map(create).collect::<Vec<_>>()[10..])
}

/// Runs `measure` while a registration is active.
fn under<T>(cluster: &Cluster, registration: &Value, measure: impl FnOnce() -> T) -> T {
    let is_active = || cluster.dry_run(&fixtures::pod(0)).body["spec"]["affinity"].is_object();
    cluster.create(registration);
    eventually("the registration is active", is_active);
    let measured = measure();
    cluster.delete(registration);
    eventually("the registration is gone", || !is_active());
    measured
}

/// Each round's median, for each way of creating a pod.
#[derive(Default)]
struct Rounds {
    unrelated_alone: Vec<f64>,
    unrelated: Vec<f64>,
    alone: Vec<f64>,
    chart: Vec<f64>,
    required: Vec<f64>,
    selector_only: Vec<f64>,
    other: Vec<f64>,
}

pub fn run(report: &mut Report, other: Option<&OtherWebhook>) {
    let (cluster, installation, penstock) = fixtures::stage();
    let other = other.map(|other| (other.start(&cluster, &penstock), other.url.to_string()));
    point_service_at_loopback(&cluster, &installation);
    let chart = through_service(installation.registration(&penstock));
    let pointing_at = |url: &str| through_service(selector_only(url, &penstock.server.authority.pem()));
    let pod = fixtures::pod(16);
    let unrelated = with(pod.clone(), &json!({"metadata": {"labels": {OPT_IN: null}}}));

    let mut rounds = Rounds::default();
    for _ in 0..ROUNDS {
        rounds.alone.push(time(&cluster, &pod, false));
        rounds.unrelated_alone.push(time(&cluster, &unrelated, false));
        under(&cluster, &chart, || {
            rounds.unrelated.push(time(&cluster, &unrelated, false));
            rounds.required.push(time(&cluster, &objects::requiring(pod.clone(), "images"), true));
            rounds.chart.push(time(&cluster, &pod, true));
        });
        rounds.selector_only.push(under(&cluster, &pointing_at(&penstock.server.url()), || time(&cluster, &pod, true)));
        rounds
            .other
            .extend(other.iter().map(|(_, url)| under(&cluster, &pointing_at(url), || time(&cluster, &pod, true))));
    }
    rounds.report(report);

    let count = penstock.measure("penstock_admission_duration_seconds_count");
    let inside = penstock.measure("penstock_admission_duration_seconds_sum") / count * 1e3;
    figure("time inside penstock, on average", format_args!("{inside:.2} ms"));
    let patch = penstock.admit(&pod).patch;
    figure("its patch", format_args!("{} operations, {} bytes", patch.len(), json!(patch).to_string().len()));
}

impl Rounds {
    fn report(&self, report: &mut Report) {
        for (name, rounds) in [
            ("an unrelated pod, no webhook", &self.unrelated_alone),
            ("an unrelated pod, the chart", &self.unrelated),
            ("an opted-in pod, no webhook", &self.alone),
            ("an opted-in pod, one selector-only webhook", &self.selector_only),
            ("an opted-in pod, the chart", &self.chart),
            ("a pod that requires a dataset, the chart", &self.required),
            ("an opted-in pod, the other webhook", &self.other),
        ] {
            if !rounds.is_empty() {
                figure(&format!("creating {name}"), spread(rounds, "ms"));
            }
        }
        let added =
            |rounds: &[f64]| rounds.iter().zip(&self.alone).map(|(with, alone)| with - alone).collect::<Vec<_>>();
        report.at_most(
            "an unrelated pod, over no webhook",
            ratio(&self.unrelated, &self.unrelated_alone),
            "times",
            1.05,
        );
        let over = |rounds| ratio(&added(&self.chart), &added(rounds));
        report.at_most("time added, over the selector-only webhook's", over(&self.selector_only), "times", 1.4);
        if !self.other.is_empty() {
            report.at_most("time added, over the other webhook's", over(&self.other), "times", 1.0);
        }
    }
}
