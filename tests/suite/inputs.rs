//! Files as people save them: the configuration, and objects.

use std::fs;

use serde_json::json;
use testbed::{Server, objects::*, run};

use crate::BINARY;

#[test]
fn a_bad_configuration_stops_the_start_and_names_the_key() {
    for (text, why) in [
        ("mod: report", "unknown field `mod`"),
        ("mode: audit", "mode: unknown variant `audit`"),
        ("quota: {enabled: maybe}", "quota.enabled: invalid type"),
        ("affinity: {preferred: [{name: zone, weight: 0}]}", "affinity.preferred[0].weight"),
        ("affinity: {required: ['a b']}", "affinity.required[0]"),
        ("affinity: {required: [a, a]}", "listed twice"),
        ("repair: {maxRollouts: 0}", "repair.maxRollouts"),
        ("repair: {rolloutDeadline: 10}", "repair.rolloutDeadline: 10 is not a duration"),
        ("repair: {excludeNodeSelector: 'a in b'}", "repair.excludeNodeSelector: expected an opening parenthesis"),
        ("watch: {namespaces: [ML]}", "watch.namespaces"),
        ("watch: {selectors: {claims: {label: a}}}", "watch.selectors.claims: unknown resource"),
        ("watch: {selectors: {pods: {field: ready}}}", "watch.selectors.pods.field"),
        ("mode: report\nmode: enforce", "line 2"),
        ("mode: report\n---\nquota: {}", "expected one document"),
        ("- mode", "at the top level"),
    ] {
        run(&mut Server::new(BINARY).objects(&[]).file("--config", text).command(), "")
            .exits(2)
            .says("config.yaml")
            .says(why);
    }
    let server = Server::new(BINARY).objects(&[]);
    let variable = "FLUID_SCHEDULE_INFO_EXCLUDE_NODE_SELECTOR";
    run(server.command().env(variable, "a in"), "").exits(2).says(variable);
}

#[test]
fn blank_keys_and_a_bare_off_are_understood() {
    for text in ["", "# nothing yet\n", "affinity:\nrepair:\n  mode: off\n"] {
        let penstock = Server::new(BINARY).objects(&[]).file("--config", text).start();
        assert_eq!(preferred_keys(&penstock.admit(&opted_in(pod("app"))).object), ["fluid.io/dataset-num"]);
    }
}

#[test]
fn objects_come_from_nested_folders_of_yaml_json_and_lists() {
    let folder = tempfile::tempdir().unwrap();
    let [dataset, runtime, claim] = cached("images");
    let bare_claim = with(claim, &json!({"kind": null, "apiVersion": null}));
    fs::create_dir(folder.path().join("more")).unwrap();
    for (name, text) in [
        ("dataset.yml", serde_saphyr::to_string(&dataset).unwrap()),
        (
            "more/runtimes.JSON",
            json!({"apiVersion": "v1", "kind": "List", "items": [runtime, config_map("other")]}).to_string(),
        ),
        (
            "more/claims.json",
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaimList", "items": [bare_claim]}).to_string(),
        ),
        ("README.md", "not: [a manifest".into()),
        (".dataset.yml.swp.yaml", "not: [a manifest".into()),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let admitted = Server::new(BINARY).flag("--objects", folder.path()).start().admit(&reader("app", &["images"]));
    assert_eq!(preferred_keys(&admitted.object), ["fluid.io/s-ml-images"]);
}
