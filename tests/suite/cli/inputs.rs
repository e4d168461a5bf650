//! Files as people save them: the configuration, and objects.

use std::fs;

use serde_json::json;
use testbed::{Ran, Server, objects::*, run};

use crate::{BINARY, penstock};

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

const CACHE: &str = "\
# Source: cache/templates/class.yaml
---
---
# Nothing but a comment.
---
apiVersion: data.fluid.io/v1alpha1
kind: CacheRuntimeClass
metadata: {name: numbers}
topology:
  master: &component
    template:
      spec:
        containers:
          - name: cache  # größe
            resources:
              limits: {cpu: 0.5, memory: 1073741824}
  worker:
    <<: *component
...
---
apiVersion: v1
kind: List
items:
  - apiVersion: data.fluid.io/v1alpha1
    kind: CacheRuntime
    metadata: {name: demo}
    spec:
      runtimeClassName: numbers
      worker: {tieredStore: {levels: [{processMemory: {quota: 1e9}}]}}
";

/// Runs `preview` on a file that is both its input and its cluster.
fn preview_file(bytes: &[u8]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("saved.yaml"), bytes).unwrap();
    run(penstock(&["preview", "-f", "saved.yaml", "--objects", "saved.yaml"]).current_dir(&folder), "")
}

#[test]
fn encodings_and_line_endings_make_no_difference() {
    let plain = preview_file(CACHE.as_bytes())
        .exits(0)
        .says("cpu: 500m")
        .says("-> ~1.931Gi (1Gi from CacheRuntimeClass numbers + 1G tier 0)");
    let windows = CACHE.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    for bytes in [
        windows.clone().into_bytes(),
        marked.clone().into_bytes(),
        marked.replace("---\r\napiVersion: v1", "---\r\n\u{feff}apiVersion: v1").into_bytes(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        testbed::yaml(CACHE).iter().map(|document| format!("{document:#}")).collect::<Vec<_>>().join("\n").into_bytes(),
    ] {
        assert_eq!(preview_file(&bytes).exits(0).stdout, plain.stdout);
    }
    preview_file(&utf16(&windows, u16::to_le_bytes)).exits(2).says("UTF-16 without a byte order mark");
}

#[test]
fn an_unreadable_file_gets_its_name_line_and_cause() {
    let pod = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: app\n";
    for (bytes, why) in [
        (format!("{pod}  labels: [a\nspec: {{}}\n").into_bytes(), "saved.yaml, line 6: "),
        (pod.replace("Pod", "pod").into_bytes(), "line 1: \"pod\" is not a kind"),
        (pod.replace("Pod", "JOB").into_bytes(), "line 1: \"JOB\" is not a kind"),
        (format!("```yaml\n{pod}```\n").into_bytes(), "line 1: this is a Markdown code fence"),
        (pod.replace("Pod", "Pod.").into_bytes(), "line 1: \"Pod.\" is not a kind"),
        (pod.replace("app", "My App").into_bytes(), "line 1: Pod My App: its name and namespace may hold only"),
        (format!("{pod}spec: *missing\n").into_bytes(), "saved.yaml, line 5: "),
        (
            format!("{pod}---\n{pod}  labels: {{on-gpu: true}}\n").into_bytes(),
            "line 6: Pod app: metadata.labels.on-gpu: invalid type: boolean",
        ),
        (
            format!("{pod}---\nreplicas: 2\n").into_bytes(),
            "line 6: this is not a Kubernetes object: it has no apiVersion",
        ),
        (b"{\n  \"kind\": \"Pod\",\n  \"spec\": [}\n".into(), "saved.yaml, line 3: expected value"),
        ([pod.as_bytes(), b"# gr\xf6\xdfe\n"].concat(), "saved.yaml, line 5: this is not valid UTF-8"),
        (
            b"apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: app}\n".into(),
            "line 1: Deployment app: it has no spec.template.spec",
        ),
    ] {
        preview_file(&bytes).exits(2).says(why);
    }
}

#[test]
fn a_lookalike_in_place_of_syntax_and_a_comment_in_json_are_named() {
    let pod = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: app\n  labels:\n    team: ml\nspec:\n  containers:\n  - name: app\n";
    for (plain, pasted, why) in [
        ("apiVersion: ", "apiVersion:\u{a0}", "line 1: it has a no-break space (U+00A0)"),
        ("  name: app\n  l", "  name:\u{a0}app\n  l", "line 4: it has a no-break space"),
        ("  labels", "\u{a0}\u{a0}labels", "line 5: it has a no-break space"),
        ("team: ", "team:\u{202f}", "line 6: it has a no-break space (U+202F)"),
        ("team: ml", "{team:\u{a0}ml}", "line 6: it has a no-break space"),
        ("spec", "\u{200b}spec", "line 7: it has a zero-width space"),
        ("- name", "-\u{a0}name", "line 9: it has a no-break space"),
    ] {
        preview_file(pod.replace(plain, pasted).as_bytes()).exits(2).says(why);
    }
    for (json, why) in [
        ("{\n  // the pod\n  \"kind\": \"Pod\"\n}", "line 2: JSON has no comments"),
        ("/* the pod */\n{}", "line 1: JSON has no comments"),
        ("{\"kind\": \"Pod\"}\n// done", "line 2: JSON has no comments"),
        ("{\n\u{a0}\"kind\": \"Pod\"}", "line 2: it has a no-break space"),
        ("{\u{201c}kind\u{201d}: 1}", "line 1: it has a curly quote"),
    ] {
        preview_file(json.as_bytes()).exits(2).says(why);
    }
    let texts = "  annotations:\n    a: \u{a0}x:\u{a0}y // z\n    b: |\n      \u{a0}c:\u{a0}d\n  labels";
    preview_file(pod.replace("  labels", texts).as_bytes()).exits(0);
}

#[test]
fn the_last_value_of_a_repeated_key_counts_with_a_warning() {
    preview_file(b"apiVersion: v1\nkind: Pod\nmetadata:\n  name: app\n  name: again\n")
        .exits(0)
        .says("saved.yaml, line 5: duplicate key \"name\"")
        .says("Pod default/again");
}

#[test]
fn huge_files_alias_bombs_and_deep_nesting_are_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((256 << 20) + 1).unwrap();
    run(penstock(&["preview", "-f"]).arg(file.path()), "").exits(2).says("larger than the limit of 256 MiB");

    let layers = (1..12).map(|layer| format!("l{layer}: &l{layer} [{}]\n", format!("*l{}, ", layer - 1).repeat(10)));
    let laughs = std::iter::once("l0: &l0 lol\n".to_owned()).chain(layers).collect::<String>();
    let wide = format!("big: &big {}\ncopies: [{}]\n", "x".repeat(1 << 20), "*big, ".repeat(10_000));
    for bomb in [laughs, wide] {
        preview_file(bomb.as_bytes()).exits(2).says("saved.yaml, line ").says("aliases expand");
    }
    for deep in ["[".repeat(100_000), format!("a: {}", "{a: ".repeat(100_000)), "- ".repeat(100_000)] {
        preview_file(deep.as_bytes()).exits(2).says("saved.yaml");
    }
}

#[test]
fn an_empty_export_is_not_taken_for_an_empty_cluster() {
    run(&mut penstock(&["drift", "--objects", "-"]), "").exits(2).says("it is empty");
    run(&mut penstock(&["drift", "--objects", "-"]), r#"{"apiVersion": "v1", "kind": "List", "items": []}"#).exits(0);
    preview_file(b"# nothing\n").exits(0).says("saved.yaml is empty");
}
