//! The cluster view: what is cached, and what is read live.

use serde_json::json;
use testbed::{Cluster, Crds, Installation, eventually, objects::*, throughout};

use crate::{BINARY, create_all, protect};

const LIVE_READS: &str = "penstock_live_reads_total";

#[test]
fn crds_may_arrive_after_the_start_and_every_runtime_kind_is_cached() {
    let cluster = Cluster::bare(&[]);
    let penstock = protect(&cluster, &json!({}));
    assert!(cluster.dry_run(&reader("early", &["thin"])).warns("claim ml/thin does not exist"));

    cluster.install_crds(&Crds::from_environment());
    let kinds = ["Alluxio", "Jindo", "JuiceFS", "Thin", "EFC", "Vineyard", "Cache"];
    for (kind, name) in kinds.map(|kind| (format!("{kind}Runtime"), kind.to_lowercase())) {
        let selector = json!({"nodeSelector": {"pool": name}});
        let runtime = match &*name {
            "cache" => with(cache_runtime(&name, &json!({})), &json!({"spec": {"client": selector}})),
            // Their CRDs have no such field.
            "efc" | "vineyard" => engine(&kind, &name, "1Gi"),
            _ => fluid(&kind, &name, &json!({"spec": {"fuse": selector}})),
        };
        let [.., claim] = cached(&name);
        create_all(&cluster, &[dataset(&name, &name), runtime.clone(), claim]);
        eventually("the pod is answered from the cache", || {
            let before = penstock.metric(LIVE_READS);
            let pod = cluster.dry_run(&reader("app", &[&name])).ok();
            assert_eq!(preferred_keys(&pod), [format!("fluid.io/s-ml-{name}")]);
            assert_eq!(pod["spec"]["affinity"].to_string().contains("pool"), runtime.to_string().contains("pool"));
            penstock.metric(LIVE_READS) == before
        });
    }
}

#[test]
fn what_a_narrowed_watch_leaves_out_is_read_live() {
    let cluster = Cluster::start();
    create_all(&cluster, &cached("unwatched"));
    create_all(&cluster, &cached("watched").map(|object| labelled(object, "tier", "hot")));
    cluster.add_namespace("other");
    cluster.create(&with(claim("elsewhere"), &json!({"metadata": {"namespace": "other"}})));
    let penstock = protect(
        &cluster,
        &json!({"watch": {"namespaces": ["ml"], "selectors": {"datasets": {"label": "tier in (hot)"}}}}),
    );
    assert_eq!(penstock.metric(r#"penstock_cache_objects{watch="datasets"}"#), 1);
    assert_eq!(penstock.metric(r#"penstock_cache_objects{watch="persistentvolumeclaims"}"#), 2);

    for (name, reads) in [("watched", 0), ("unwatched", 1)] {
        let before = penstock.metric(LIVE_READS);
        assert_eq!(preferred_keys(&penstock.admit(&reader("app", &[name])).object), [format!("fluid.io/s-ml-{name}")]);
        assert_eq!(penstock.metric(LIVE_READS) - before, reads);
    }
}

#[test]
fn a_replica_is_unready_until_it_has_synced_and_a_refused_read_is_not_an_absence() {
    let cluster = Cluster::start();
    let installation = Installation::new(&cluster, &json!({}));
    cluster.delete(installation.object("ClusterRoleBinding"));
    let start = |installation: &Installation| {
        let server = installation.replica(&cluster, BINARY);
        let mut command = server.command();
        server.spawn(&mut command)
    };
    let mut penstock = start(&installation);
    throughout(2, "it is unready", || penstock.admin("/readyz").0 == 503);
    let review = review(&requiring(reader("app", &["images"]), "images"), None);
    let (status, body) = penstock.post("", review.to_string());
    assert!(status == 503 && body.contains("ml/images") && body.contains("403"), "{status} {body}");

    std::fs::write(cluster.path("config.yaml"), "mode: report").unwrap();
    let reported = start(&installation).review(&review);
    assert!(reported.allowed() && reported.reason("lookup-failed").contains("403"), "{reported:?}");

    cluster.apply(installation.object("ClusterRoleBinding"));
    penstock.wait_for("/readyz");
    assert!(penstock.review(&review).reason("dataset-awaited").contains("does not exist"));
}

#[test]
fn what_a_selector_hides_is_neither_passed_over_nor_left_to_the_loop() {
    let cluster = Cluster::start();
    let seen = |object| labelled(object, "watched", "true");
    create_all(&cluster, &[class("capped", "3Gi"), cache_runtime("demo", &json!({})), worker("demo", "2Gi")]);
    cluster.create(&seen(labelled(
        with(driver("etl"), &json!({"metadata": {"name": "member"}})),
        "spark-role",
        "other",
    )));
    cluster.create(&driver("etl"));
    let selector = json!({"label": "watched"});
    let _penstock = protect(&cluster, &json!({"watch": {"selectors": {"cacheruntimes": selector, "pods": selector}}}));

    assert_eq!(memory_limit(&cluster.patch(&worker("demo", "2Gi"), &overwrite(&json!({})))), "3Gi");
    assert_eq!(cluster.dry_run(&placeholder("tg", "etl")).ok()["metadata"]["ownerReferences"][0]["name"], "etl-driver");
}
