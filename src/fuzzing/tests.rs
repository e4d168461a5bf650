//! The fuzz targets' checks, on their seeds as they are and inflated.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::patch_for;
use crate::rules::case::Source;

const LONG_STRING: usize = 30_000;
const LONG_LIST: usize = 300;
const DEEP_NESTING: usize = 55;

fn seeds(target: &str) -> Vec<String> {
    let folder = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(target)).unwrap();
    let mut seeds: Vec<_> = folder.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()).collect();
    seeds.sort();
    seeds
}

/// The seeds include every input that has ever been a finding.
#[test]
fn the_seeds_pass() {
    let reviews = seeds("review");
    for seed in &reviews {
        super::review(seed.as_bytes());
    }
    assert!(reviews.iter().filter(|seed| patch_for(seed.as_bytes(), Source::Cluster).is_some()).count() >= 8);
    for seed in [seeds("quantity"), seeds("selector")].concat() {
        super::quantity(&seed);
        super::selector(&seed);
    }
}

/// Adds the JSON Pointer of a value, and of every value in it.
fn add_pointers(value: &Value, at: &str, into: &mut Vec<String>) {
    into.push(at.into());
    for (key, field) in value.as_object().into_iter().flatten() {
        add_pointers(field, &format!("{at}/{}", key.replace('/', "~1")), into);
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        add_pointers(item, &format!("{at}/{index}"), into);
    }
}

/// Repeats the first item of a list, or the first entry of a map of strings. Some copies get names of their own.
fn lengthen(value: &mut Value, random: &mut fastrand::Rng) {
    match value {
        Value::Array(items) if !items.is_empty() => {
            let first = items[0].to_string();
            let renamed = |n| first.replace(r#"ame":""#, &format!(r#"ame":"n{n}"#));
            let copy =
                |n| serde_json::from_str::<Value>(&if random.bool() { renamed(n) } else { first.clone() }).unwrap();
            items.extend((0..LONG_LIST).map(copy));
        }
        Value::Object(fields) if fields.values().all(Value::is_string) => {
            let Some((key, first)) = fields.iter().next().map(|(key, first)| (key.clone(), first.clone())) else {
                return;
            };
            let (start, end) = key.rsplit_once('.').unwrap_or((&key, ""));
            fields.extend((0..LONG_LIST).map(|n| (format!("{start}{n}.{end}"), first.clone())));
        }
        _ => {}
    }
}

/// Returns a value with its string or its keys made long, or nested in itself.
fn inflations(value: &Value) -> Vec<Value> {
    let padding = "x".repeat(LONG_STRING);
    match value {
        Value::String(text) => vec![json!(format!("{text}{padding}"))],
        Value::Object(fields) => {
            let mut long_keys = fields.clone();
            let strings = fields.iter().filter(|(_, field)| field.is_string());
            long_keys.extend(
                strings.map(|(key, field)| (key.replace(".sched", &format!("{padding}.sched")), field.clone())),
            );
            long_keys.insert(padding, json!("1"));
            let nest = |inner, _| json!({"jobTemplate": {"spec": inner}, "template": value["template"]});
            let nested = value.get("template").map(|_| (0..DEEP_NESTING).fold(value.clone(), nest));
            [Value::Object(long_keys)].into_iter().chain(nested).collect()
        }
        _ => Vec::new(),
    }
}

/// What costs much is a long string that is copied for each item of a long list, so each pair of those is tried.
#[test]
fn no_string_list_or_nesting_makes_a_verdict_large() {
    let mut random = fastrand::Rng::with_seed(7);
    for seed in seeds("review") {
        let review: Value = serde_json::from_str(&seed).unwrap();
        let mut pointers = Vec::new();
        add_pointers(&review["request"], "/request", &mut pointers);
        for list in &pointers {
            let mut long = review.clone();
            lengthen(long.pointer_mut(list).unwrap(), &mut random);
            let is_plain = long == review;
            if is_plain && *list != pointers[0] {
                continue;
            }
            patch_for(long.to_string().as_bytes(), Source::Cluster);
            for pointer in pointers.iter().filter(|pointer| !list.starts_with(&format!("{pointer}/")) || is_plain) {
                for inflated in inflations(review.pointer(pointer).unwrap()) {
                    let original = std::mem::replace(long.pointer_mut(pointer).unwrap(), inflated);
                    println!("{pointer}, with a long {list}");
                    patch_for(long.to_string().as_bytes(), Source::Cluster);
                    *long.pointer_mut(pointer).unwrap() = original;
                }
            }
        }
    }
}
