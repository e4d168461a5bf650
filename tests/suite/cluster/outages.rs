//! The cluster view under load while the API server, a watch or a CRD fails.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testbed::{Cluster, Crds, Installation, Penstock, Proxy, eventually, objects::*};

use crate::server::load::under_load;
use crate::{BINARY, create_all, protect};

/// Whether a reader of the dataset is sent to its cache.
fn knows(penstock: &Penstock, dataset: &str) -> bool {
    preferred_keys(&penstock.admit(&reader("app", &[dataset])).object) == [format!("fluid.io/s-ml-{dataset}")]
}

fn cached_datasets(penstock: &Penstock) -> u64 {
    penstock.metric(r#"penstock_cache_objects{watch="datasets"}"#)
}

fn assert_a_miss_fails_in_time(penstock: &Penstock) {
    let started = Instant::now();
    let (status, why) = penstock.post("?timeout=5s", review(&reader("app", &["unknown"]), None).to_string());
    assert!(
        status == 503 && why.contains("ml/unknown") && started.elapsed() < Duration::from_secs(5),
        "{status} {why}"
    );
}

#[test]
fn while_the_api_server_is_down_the_cache_answers_and_afterwards_it_catches_up() {
    let mut cluster = Cluster::start();
    create_all(&cluster, &[cached("images"), cached("doomed")].concat());
    let penstock = protect(&cluster, &json!({}));
    under_load(&penstock.server, || {
        cluster.stop_api_server();
        assert_a_miss_fails_in_time(&penstock);
        eventually("the outage shows", || penstock.metric("penstock_watch_current") == 0);
        cluster.out_of_sight(|cluster| cluster.delete(&dataset("doomed", "alluxio")));
        assert!(knows(&penstock, "doomed") && penstock.admin("/readyz").0 == 200);

        cluster.start_api_server();
        eventually("the deletion is noticed", || cached_datasets(&penstock) == 1);
        assert!(!knows(&penstock, "doomed"));
    });
}

#[test]
fn a_watch_that_hangs_silently_is_noticed_and_replaced() {
    let cluster = Cluster::start();
    create_all(&cluster, &[cached("images"), cached("doomed")].concat());
    let proxy = Proxy::to(cluster.port);
    let installation = Installation::new(&cluster, &json!({"config": {"watch": {"timeout": "3s"}}}));
    let penstock = installation.replica_through(&cluster, BINARY, proxy.port).start();
    let staleness = || penstock.measure(r#"penstock_watch_staleness_seconds{watch="datasets"}"#);
    under_load(&penstock.server, || {
        testbed::throughout(8, "a quiet watch is not taken for a hung one", || {
            penstock.metric("penstock_watch_errors_total") == 0
        });
        assert!(staleness() < 7.0);
        proxy.set_silent(true);
        cluster.delete(&dataset("doomed", "alluxio"));
        assert_a_miss_fails_in_time(&penstock);
        eventually("the silence is noticed", || {
            penstock.metric(r#"penstock_watch_current{watch="datasets"}"#) == 0 && staleness() > 8.0
        });

        proxy.set_silent(false);
        eventually("the watch recovers", || cached_datasets(&penstock) == 1 && staleness() < 4.0);
    });
}

#[test]
fn a_crd_may_be_deleted_and_reinstalled_and_an_undecodable_object_costs_only_itself() {
    let cluster = Cluster::start();
    let thin = |name: &str, spec: &Value| [dataset(name, "thin"), fluid("ThinRuntime", name, &json!({"spec": spec}))];
    create_all(&cluster, &[&cached("images")[..], &thin("models", &json!({}))].concat());
    let penstock = protect(&cluster, &json!({}));
    let runtimes = || penstock.metric(r#"penstock_cache_objects{watch="thinruntimes"}"#);
    under_load(&penstock.server, || {
        assert!(knows(&penstock, "models"));
        let crd = Crds::Minimal.definition("ThinRuntime");
        cluster.delete(&crd);
        eventually("the kind is empty", || runtimes() == 0 && cluster.get(&crd).is_null());
        assert!(penstock.admit(&reader("app", &["models"])).reason("gated").contains("penstock.dev/dataset"));
        assert_eq!(penstock.admin("/readyz").0, 200);

        // Without a schema, so that it can hold what no real one would.
        cluster.install_kinds(&Crds::Minimal, &["ThinRuntime"]);
        create_all(&cluster, &thin("broken", &json!({"fuse": {"nodeSelector": "hunter2"}})));
        cluster.create(&thin("models", &json!({}))[1]);
        eventually("the sound runtime is cached", || {
            runtimes() == 1 && penstock.metric("penstock_watch_undecodable_total") > 0
        });
        assert!(knows(&penstock, "models"));
        let (status, why) = penstock.post("", review(&reader("app", &["broken"]), None).to_string());
        assert!(
            status == 503 && why.contains("cannot decode spec.fuse.nodeSelector of ThinRuntime ml/broken"),
            "{why}"
        );
    });
    assert!(!penstock.process.log().contains("hunter2"));
    // The same in a first list as in a watch.
    assert!(knows(&penstock.kill().start(), "models"));
}

#[test]
fn a_gang_costs_at_most_one_read_a_placeholder_and_is_listed_only_when_it_has_no_originator() {
    let cluster = Cluster::start();
    let originator = cluster.create(&driver("led"));
    let penstock = protect(&cluster, &json!({"repair": {"mode": "off"}}));
    let lists = cluster.count_requests("list", "pods");
    for (application, owners) in [("led", json!([owner_reference(&originator, false)])), ("leaderless", Value::Null)] {
        let before = penstock.metric("penstock_live_reads_total");
        std::thread::scope(|scope| {
            for _ in 0..16 {
                let admit =
                    || penstock.admit(&placeholder("tg", application)).object["metadata"]["ownerReferences"].take();
                let owners = &owners;
                scope.spawn(move || assert!((0..10).all(|_| admit() == *owners)));
            }
        });
        assert!(penstock.metric("penstock_live_reads_total") - before < 160, "concurrent reviews share reads");
    }
    assert!((1..5).contains(&(cluster.count_requests("list", "pods") - lists)));
}
