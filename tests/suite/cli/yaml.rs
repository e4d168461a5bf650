//! The same YAML, through kubectl and through penstock.

use proptest::prelude::*;
use serde_json::{Value, json};
use testbed::{Ran, Server, memory_mib, objects::*, run, samples, tool};

use crate::{BINARY, penstock};

const HEAD: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: app\nspec: {}\n";

/// Has kubectl read a manifest and print it again, which needs no cluster.
fn kubectl(manifest: &str, format: &str) -> Ran {
    run(tool("kubectl").args(["annotate", "--local", "-f", "-", "read=yes", "-o", format]), manifest)
}

/// Returns the field `data` of what was printed. Numbers are compared to 12 digits, since kubectl makes floats of large
/// ones.
fn data_of(ran: &Ran) -> Option<Value> {
    fn as_floats(value: Value) -> Value {
        match value {
            Value::Number(number) => json!({"number": format!("{:.11e}", number.as_f64().unwrap() + 0.0)}),
            Value::Array(items) => items.into_iter().map(as_floats).collect(),
            Value::Object(fields) => fields.into_iter().map(|(key, field)| (key, as_floats(field))).collect(),
            other => other,
        }
    }
    (ran.code == Some(0)).then(|| as_floats(serde_json::from_str::<Value>(&ran.stdout).unwrap()["data"].take()))
}

/// Returns whether kubectl accepts the manifest. If it does, penstock must read the same.
fn is_read_alike(manifest: &str) -> bool {
    let Some(theirs) = data_of(&kubectl(manifest, "json")) else { return false };
    let ran = run(&mut penstock(&["preview", "-f", "-", "-o", "json"]), manifest);
    let ours = data_of(&ran).unwrap_or_else(|| panic!("{}\n{manifest:.2000}", ran.stderr));
    for (index, item) in theirs.as_array().into_iter().flatten().enumerate() {
        assert_eq!(ours[index], *item, "item {index} of\n{manifest:.2000}");
    }
    assert_eq!(ours, theirs, "{manifest}");
    true
}

#[test]
fn generated_scalars_have_kubectls_types_as_values_and_as_keys() {
    let number = r"[-+]?(0[xXoObB]?)?[0-9a-f_]{0,6}[0-9](\.[0-9_]{0,3})?([eE][-+]?[0-9]{1,5})?";
    let long =
        r"[-+]?[0-9]{17,22}|[0-9]{1,2}(:[0-9]{2}){1,2}|20[0-9]{2}-[01][0-9]-[0-3][0-9](T10:00:00Z)?|\.[0-9]{1,4}";
    let word = r"(?i-u)y|n|yes|no|on|off|true|false|inf|nan|=";
    // Go has its own way to print a float, so keys are only words and whole numbers.
    let keys = [samples(200, &word), samples(200, &r"-?(0x|0)?[0-7]{1,6}")].concat();
    let keys = keys.iter().map(|text| format!("- {{{text} : key}}\n"));
    let values = [samples(1500, &number), samples(200, &word), samples(300, &long)].concat();
    let items: Vec<_> = values.iter().map(|text| format!("- ['{text}', {text}]\n")).chain(keys).collect();
    assert!(is_read_alike(&format!("{HEAD}data:\n{}", items.concat())));
}

#[test]
fn whatever_kubectl_writes_is_read_back() {
    let text = prop_oneof![
        r"[-+0-9a-fx._:~ ]{0,7}",
        r#"[ a#&*!|>'"%@`,?:\[\]{}\\\n\t\r-]{0,9}"#,
        r"(\PC{0,9}[ \n]{1,2}){0,14}"
    ];
    let entries = samples(1500, &(&text, &text)).into_iter().map(|(key, value)| json!({key: [value]}));
    let written = kubectl(&with(pod("app"), &json!({"data": entries.collect::<Value>()})).to_string(), "yaml").exits(0);
    assert!(is_read_alike(&written.stdout.replace("read: ", "written: ")));
}

#[test]
fn generated_documents_that_kubectl_accepts_are_read_alike() {
    let value = prop_oneof![
        r#"[a1 ]{0,3}|~|'a''b'|"\\(x41|u00e9|t|/|_|e)"|!!str 1|!!float 1|!own 1|\*base|a #c|a#c|a:b|-a|\?a"#,
        r"(&base )?(\{a: 1, b\}|\{a: 2,\}|\[a, b: c,\]|\{\})",
        r"[|>][-+]?\n     a\n(\n|      b\n|     c\n){0,2}",
        r#"(a\n {2,5}b|"a\\?\n {0,5}b"|'a\n\n {0,4}b'|\[a,\n {0,4}b\n {0,3}\]|\{a: 1,\n {0,4}b: 2\n {0,3}\})"#,
        r"\n {2,4}- a|\n    (<<: \*base|<<: \[\*base, \{c: 3\}\]|a: 4)\n    (a: 5|<<: \*base)",
    ];
    let entry = (r"([abc]|on|1|'a'|\? a\n  ) ?:[ \t]", value).prop_map(|(key, value)| format!("  {key}{value}\n"));
    let documents =
        samples(200, &(proptest::collection::vec(entry, 1..4), r"(---( # c)?\n)?", r"(\.\.\.\n|---\n|\t\n|# c)?"));
    let accepted = documents.iter().filter(|(entries, start, end)| {
        is_read_alike(&format!("{start}{HEAD}base: &base {{a: 0, z: 9}}\ndata:\n{}{end}", entries.concat()))
    });
    assert!(accepted.count() > 120);
}

#[test]
fn a_dump_of_20_mib_is_read_in_under_four_times_its_size() {
    let env: Value = (0..40).map(|n| json!({"name": format!("SETTING_{n}"), "value": format!("choice-{n}")})).collect();
    let item = with(reader("NAME", &["images"]), &json!({"spec": {"containers": [{"name": "app", "env": env}]}}));
    let item = serde_saphyr::to_string(&[item]).unwrap();
    let items = (0..=(20 << 20) / item.len()).map(|n| item.replace("NAME", &format!("pod-{n}")));
    let dump = format!("apiVersion: v1\nitems:\n{}kind: List\n", items.collect::<String>());

    let peak_with = |objects: String| {
        let penstock = Server::new(BINARY).file("--objects", objects).start();
        memory_mib(penstock.process.id(), "VmHWM")
    };
    // Much of a debug build's memory is its own code.
    let cost = peak_with(dump) - peak_with(pod("only").to_string());
    println!("the dump took {cost:.0} MiB");
    assert!(cost < 80.0, "{cost} MiB");
}
