//! penstock's own parsers beside the real API server's, on seeded generated text.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use testbed::{Cluster, objects::*, run, samples};

use crate::{create_all, penstock, serving};

fn generated(count: u32, pattern: &'static str) -> BTreeSet<String> {
    samples(count, &pattern).into_iter().collect()
}

#[test]
fn quantities_mean_what_they_mean_to_the_api_server() {
    let cluster = Cluster::bare(&[]);
    // Unlike requests and limits, a size limit is stored without rounding.
    let stored = |text: &str| {
        let reply = cluster.dry_run(&with(
            pod("app"),
            &json!({"spec": {"volumes": [{"name": "v", "emptyDir": {"sizeLimit": text}}]}}),
        ));
        (reply.status == 201)
            .then(|| reply.body["spec"]["volumes"][0]["emptyDir"]["sizeLimit"].as_str().unwrap().to_owned())
    };
    let number =
        r"[+]?([0-9]{1,4}|[0-9]{1,19}|[0-9]{1,4}\.[0-9]{0,12}|\.[0-9]{1,24})([numkMGTPE]|[KMGTPE]i|[eE][+-]?1?[0-9]|)";
    let texts = Vec::from_iter(&generated(700, number) | &generated(150, r"[+-]?[0-9]{1,2}[-+.eEikKmMGB1]{1,3}"));
    let runtimes =
        texts.iter().enumerate().map(|(index, text)| cache_runtime(&format!("r{index}"), &tiered("0", text)));
    let penstock =
        serving(&runtimes.chain([class("capped", "1Gi")]).collect::<Vec<_>>(), &json!({"owners": {"enabled": false}}));
    let mut compared = 0;
    for (index, text) in texts.iter().enumerate() {
        let bare = worker(&format!("r{index}"), "0");
        let admitted = penstock.admit(&bare);
        let fault = admitted.reason("invalid-spec");
        match stored(text).filter(|canonical| canonical != "0") {
            _ if fault.contains("too large") => assert!(text.len() > 4 || text.contains(['e', 'E']), "{text}"),
            None => {
                assert!(fault.contains("not a quantity") || fault.contains("not positive"), "{text} is taken: {fault}");
            }
            Some(canonical) if !admitted.reason("value-cannot-run").is_empty() => {
                let ours =
                    admitted.reason("value-cannot-run").split_once("tier 0 ").unwrap().1.split(' ').next().unwrap();
                assert!(
                    ours.ends_with(['m', 'u', 'n']) && stored(ours).as_deref() == Some(ours),
                    "{text} is {canonical}"
                );
            }
            Some(canonical) => {
                assert_eq!(fault, "", "{text} is {canonical}");
                assert_eq!(
                    penstock.admit(&with_tmpfs(bare, &canonical)).patch,
                    [] as [Value; 0],
                    "{text} is {canonical}"
                );
                let ours = admitted.object["spec"]["template"]["spec"]["volumes"][0]["emptyDir"]["sizeLimit"]
                    .as_str()
                    .unwrap();
                assert_eq!(stored(ours).as_deref(), Some(ours), "{text} is not spelled canonically");
                compared += 1;
            }
        }
    }
    assert!(compared > 400, "{compared}");
}

#[test]
fn selectors_select_what_the_api_server_selects() {
    let cluster = Cluster::bare(&[]);
    let labels =
        [json!({}), json!({"a": "1"}), json!({"a": "3", "in": ""}), json!({"a": "in", "x/y": "1"}), json!({"in": "a"})];
    // Each has a stale label, which drift will not repair just where the node is excluded.
    let nodes: Vec<_> = labels
        .iter()
        .enumerate()
        .map(|(n, labels)| labelled(node(&format!("n{n}"), labels), "fluid.io/s-cache-ml-demo", "true"))
        .collect();
    create_all(&cluster, &nodes);
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("cluster.json"), json!([nodes, cache_runtime("demo", &json!({}))]).to_string())
        .unwrap();

    let sound = r"(!?(a|in|x/y)|(a|in|x/y) ?(=|==|!=|<|>) ?(1|2|in|)|(a|in|x/y) (in|notin) ?\((1|a|)(, ?(3|in))?\))(, ?!?(a|in))?";
    let mut accepted = 0;
    for selector in &generated(120, sound) | &generated(120, r"(a|in|notin| |!|=|\(|\)|,|>|1|-|x/y){1,5}") {
        let encoded = selector.bytes().map(|byte| format!("%{byte:02x}")).collect::<Vec<_>>().concat();
        let listed = cluster.request("GET", &format!("/api/v1/nodes?labelSelector={encoded}"), None);
        let mut drift = penstock(&["drift", "--objects", "cluster.json", "-o", "json"]);
        let ran = run(drift.current_dir(&folder).env("FLUID_SCHEDULE_INFO_EXCLUDE_NODE_SELECTOR", &selector), "");
        assert_eq!(ran.code == Some(2), listed.status == 400, "{selector:?}: {}", ran.stderr);
        if listed.status == 200 && !selector.trim().is_empty() {
            let rows: Vec<Value> = serde_json::from_str(&ran.stdout).unwrap();
            let ours: Vec<_> =
                rows.iter().filter(|row| row["notRepaired"].is_string()).map(|row| &row["name"]).collect();
            let theirs: Vec<_> =
                listed.body["items"].as_array().unwrap().iter().map(|node| &node["metadata"]["name"]).collect();
            assert_eq!(ours, theirs, "{selector:?}");
            accepted += 1;
        }
    }
    assert!(accepted > 60, "{accepted}");
}
