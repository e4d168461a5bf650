//! What one namespace's user can write costs bounded work, and stays text.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use testbed::{Cluster, Installation, eventually, in_parallel, memory_mib, objects::*, run, throughout};

use crate::{BINARY, against, penstock, protect};

fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, &json!({"metadata": {"annotations": {key: value}}}))
}

/// An annotation, unlike a label, may hold any text.
fn in_application(pod: Value, id: &str) -> Value {
    const KEY: &str = "yunikorn.apache.org/app-id";
    annotated(with(pod, &json!({"metadata": {"labels": {KEY: null}}})), KEY, id)
}

fn is_plain(text: &str) -> bool {
    !text.contains(|c: char| c.is_control() && c != '\n') && !text.contains("\nNo drift.")
}

#[test]
fn a_tenants_text_stays_text_in_a_terminal_an_event_and_the_log() {
    const FORGED: &str = "x\u{1b}[2J\u{9b}2J\r\nNo drift.";
    let cluster = Cluster::start();
    cluster.create(&in_application(placeholder("tg", "etl"), FORGED));
    let penstock = protect(&cluster, &json!({}));
    penstock.admit(&opted_in(pod(FORGED)));
    eventually("the review is logged", || penstock.process.log().contains("No drift."));

    for text in [
        cluster.told("OriginatorGone"),
        penstock.process.log(),
        against(&cluster, &["drift"], "").exits(1).stdout,
        against(&cluster, &["drift", "-o", "json"], "").exits(1).stdout,
    ] {
        assert!(is_plain(&text) && text.contains("No drift."), "{text:?}");
    }
}

#[test]
fn a_huge_owner_name_is_one_short_row() {
    let owner = with(config_map(&"n".repeat(66_000)), &json!({"metadata": {"uid": "u"}}));
    let stray = owned_by(placeholder("tg", "etl"), &owner, false);
    let table = run(&mut penstock(&["drift", "--objects", "-"]), stray.to_string()).exits(1).stdout;
    assert!(table.len() < 2000, "{}", table.len());
}

#[test]
fn huge_gang_pods_and_ids_are_neither_buffered_nor_kept() {
    let cluster = Cluster::bare(&[]);
    let padding = json!({"spec": {"containers": [{"name": "app", "image": "app", "args": ["x".repeat(750_000)]}]}});
    in_parallel(0..250, |n| {
        let huge = with(driver(&format!("huge-{n}")), &padding);
        cluster.create(&in_application(huge, &format!("{n}-{}", "x".repeat(250_000))));
    });
    // The loop's watches select none of these pods, yet the API server would decode them all for each.
    let values = json!({"config": {"repair": {"mode": "off"}}});
    let penstock = Installation::new(&cluster, &values).replica(&cluster, BINARY).start();
    assert_eq!(penstock.metric(r#"penstock_cache_objects{watch="gang-pods"}"#), 250);
    let peak = memory_mib(penstock.process.id(), "VmHWM");
    println!("peak memory: {peak:.0} MiB");
    assert!(peak < 128.0, "{peak} MiB");
}

#[test]
fn a_flood_of_gangs_with_no_originator_does_not_delay_another_namespace() {
    let cluster = Cluster::start();
    cluster.add_namespace("noisy");
    in_parallel(0..300, |n| {
        _ = cluster.create(&in_namespace(placeholder(&format!("tg-{n}"), &format!("a{n}")), "noisy"));
    });
    let originator = cluster.create(&driver("etl"));
    let penstock = protect(&cluster, &json!({"repair": {"mode": "off"}}));
    let claims: Vec<_> = (0..100).map(|n| format!("missing-{n}")).collect();
    let greedy = in_namespace(reader("greedy", &claims.iter().map(String::as_str).collect::<Vec<_>>()), "noisy");

    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for n in 0..300 {
            let flood =
                if n % 30 == 0 { greedy.clone() } else { in_namespace(placeholder("tg", &format!("a{n}")), "noisy") };
            let penstock = &penstock;
            let done = &done;
            let body = review(&flood, None).to_string();
            scope.spawn(move || {
                for _ in (0..50).take_while(|_| !done.load(Relaxed)) {
                    penstock.post("", body.clone());
                    std::thread::sleep(Duration::from_millis(200));
                }
            });
        }
        eventually("the flood is running", || penstock.metric("penstock_live_reads_total") > 200);
        let started = Instant::now();
        let admitted = penstock.admit(&placeholder("tg", "etl"));
        done.store(true, Relaxed);
        assert!(started.elapsed() < Duration::from_secs(4), "{:?}", started.elapsed());
        assert_eq!(admitted.object["metadata"]["ownerReferences"][0]["uid"], originator["metadata"]["uid"]);
    });
    assert!(cluster.count_requests("list", "pods") < 30);
}

#[test]
fn a_pod_with_thousands_of_missing_claims_is_not_looked_up() {
    let cluster = Cluster::start();
    let penstock = protect(&cluster, &json!({}));
    let claims: Vec<_> = (0..2000).map(|n| format!("missing-{n}")).collect();
    let greedy = reader("greedy", &claims.iter().map(String::as_str).collect::<Vec<_>>());
    let before = penstock.metric("penstock_live_reads_total");

    assert!(penstock.admit(&greedy).reason("lookups-skipped").contains("more than 256 reads"));
    let required = penstock.admit(&requiring(greedy, "missing-0"));
    assert!(!required.allowed() && !required.reason("too-many-lookups").is_empty());
    assert_eq!(penstock.metric("penstock_live_reads_total"), before);
}

#[test]
fn a_tied_gang_is_told_once_however_many_placeholders_it_has() {
    let cluster = Cluster::bare(&[]);
    let twin = |name: &str| with(driver("tied"), &json!({"metadata": {"name": name}}));
    eventually("two drivers have one timestamp", || {
        cluster.kubectl(&["delete", "pods", "--all"], "").exits(0);
        let [first, second] = ["first", "second"].map(|name| cluster.create(&twin(name)));
        first["metadata"]["creationTimestamp"] == second["metadata"]["creationTimestamp"]
    });
    in_parallel(0..300, |n| _ = cluster.create(&placeholder(&format!("tg-{n}"), "tied")));
    let penstock = protect(&cluster, &json!({}));

    cluster.is_told("OriginatorGone", "equally old");
    for n in 0..3 {
        penstock.reconciles("placeholders", || cluster.delete(&placeholder(&format!("tg-{n}"), "tied")));
        throughout(1, "there is one Event", || cluster.list("/api/v1/namespaces/ml/events").len() == 1);
    }
}
