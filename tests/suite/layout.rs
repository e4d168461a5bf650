//! The shape of the source, as the map in `lib.rs` describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::UseTree;

/// A module may refer only to those after it.
const LAYERS: &[&str] = &[
    "cli",
    "server",
    "admission",
    "features",
    "controller",
    "input",
    "cluster",
    "tasks",
    "metrics",
    "patch",
    "rules",
    "scheduling",
    "config",
    "model",
    "json",
];
/// A feature may refer only to those before it.
const FEATURES: &[&str] =
    &["sizing", "memory", "rollout", "node_labels", "health", "owners", "affinity", "kueue", "validation"];
const PURE_LAYERS: &[&str] = &["admission", "patch", "rules", "scheduling", "config", "model", "json"];
/// These parts of the controller are arithmetic, which a feature's pure files may use.
const PURE_IN_CONTROLLER: &[&str] = &["attempts", "timing"];
const IMPURE_PATHS: &[&str] =
    &["tokio", "kube", "prometheus", "tracing", "std::fs", "std::time::Instant", "jiff::Timestamp::now"];

/// A path as its segments. One inside this crate starts with `crate`.
type Segments = Vec<String>;

/// Each module of the product, with every path that it imports or spells out.
struct Source(BTreeMap<Segments, BTreeSet<Segments>>);

impl Source {
    fn read() -> Self {
        let mut files = Vec::new();
        read_folder(&testbed::repository("src"), "crate", &mut files);
        assert!(files.len() > 100, "the source was not found");
        Self::parse(files.iter().map(|(module, text)| (module.as_str(), text.as_str())))
    }

    fn parse<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let files: BTreeMap<_, _> = files.into_iter().map(|(module, text)| (segments(module), text)).collect();
        let paths_in = |(module, text): (&Segments, &&str)| {
            let mut scanner = Scanner::default();
            scanner.scan(text.parse().unwrap());
            let is_child = |name: &String| files.contains_key(&[&module[..], std::slice::from_ref(name)].concat());
            let absolute = |path: &Segments| {
                let expanded = match scanner.imports.get(&path[0]) {
                    Some(import) => [import, &path[1..]].concat(),
                    None => path.clone(),
                };
                let is_relative = ["self", "super"].contains(&expanded[0].as_str()) || is_child(&expanded[0]);
                let mut absolute = if is_relative { module.clone() } else { Vec::new() };
                for segment in expanded {
                    match segment.as_str() {
                        "super" => _ = absolute.pop(),
                        "self" => {}
                        _ => absolute.push(segment),
                    }
                }
                absolute
            };
            (module.clone(), scanner.paths.iter().map(absolute).collect())
        };
        Self(files.iter().map(paths_in).collect())
    }

    /// Returns each pair of a module and another that it refers to.
    fn references(&self) -> BTreeSet<(&Segments, &Segments)> {
        let mut references = BTreeSet::new();
        for (from, paths) in &self.0 {
            for path in paths {
                let to = (1..=path.len()).rev().find_map(|length| self.0.get_key_value(&path[..length]));
                references.extend(to.map(|(to, _)| (from, to)).filter(|(from, to)| from != to));
            }
        }
        references
    }

    fn upward_references(&self) -> Vec<String> {
        let layer = |module: &Segments| LAYERS.iter().position(|name| *name == module[1]).unwrap();
        let is_upward = |(from, to): &(&Segments, &Segments)| match (feature(from), feature(to)) {
            (Some(from), Some(to)) => from < to,
            _ => layer(from) > layer(to),
        };
        let upward = self.references().into_iter().filter(is_upward);
        upward.map(|(from, to)| format!("{} -> {}", from.join("::"), to.join("::"))).collect()
    }

    /// A reference counts between the two entries of the folder where its ends part.
    fn circles(&self) -> BTreeSet<(String, String)> {
        let between_siblings = |(from, to): (&Segments, &Segments)| {
            let shared = from.iter().zip(to).take_while(|(left, right)| left == right).count();
            let entry = |module: &Segments| module[..module.len().min(shared + 1)].join("::");
            (entry(from), entry(to))
        };
        let mut edges: BTreeSet<_> = self.references().into_iter().map(between_siblings).collect();
        // Only circles are left once every edge out of a source or into a dead end has been taken away.
        loop {
            let (sources, targets): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
            if edges.extract_if(.., |(from, to)| !sources.contains(to) || !targets.contains(from)).count() == 0 {
                return edges;
            }
        }
    }

    fn impurities(&self) -> Vec<String> {
        let mut found = Vec::new();
        for (module, paths) in self.0.iter().filter(|(module, _)| is_pure(module)) {
            for path in paths {
                let is_impure_crate = IMPURE_PATHS.iter().any(|impure| path.starts_with(&segments(impure)));
                // `features` itself lists both the rules and the reconcilers.
                let is_impure_module =
                    path[0] == "crate" && !is_pure(path) && (path[1] != "features" || feature(path).is_some());
                if is_impure_crate || is_impure_module {
                    found.push(format!("{} -> {}", module.join("::"), path.join("::")));
                }
            }
        }
        found
    }
}

fn segments(path: &str) -> Segments {
    path.split("::").map(String::from).collect()
}

/// Returns the position in [`FEATURES`] of the feature that a path is in.
fn feature(path: &[String]) -> Option<usize> {
    let [_, layer, name, ..] = path else { return None };
    FEATURES.iter().position(|feature| layer == "features" && feature == name)
}

fn is_pure(path: &[String]) -> bool {
    match path[1].as_str() {
        "features" => feature(path).is_some() && path.get(3).is_none_or(|part| part != "reconciler"),
        "controller" => path.get(2).is_some_and(|part| PURE_IN_CONTROLLER.contains(&part.as_str())),
        layer => PURE_LAYERS.contains(&layer),
    }
}

/// Adds each module below a folder with its text, without the tests.
fn read_folder(folder: &Path, parent: &str, files: &mut Vec<(String, String)>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let module = match path.file_stem().unwrap().to_str().unwrap() {
            "tests" | "testing" | "fuzzing" | "lib" | "main" => continue,
            "mod" => parent.into(),
            name => format!("{parent}::{name}"),
        };
        if path.is_dir() {
            read_folder(&path, &module, files);
        } else {
            let text = fs::read_to_string(&path).unwrap();
            files.push((module, text.split("#[cfg(test)]\nmod tests {").next().unwrap().into()));
        }
    }
}

/// Collects paths from tokens, so that it sees those inside macros too.
#[derive(Default)]
struct Scanner {
    /// What each imported name stands for.
    imports: BTreeMap<String, Segments>,
    paths: Vec<Segments>,
}

impl Scanner {
    fn scan(&mut self, stream: TokenStream) {
        let mut tokens = stream.into_iter().peekable();
        let is = |token: &TokenTree, text: &str| matches!(token, TokenTree::Punct(punct) if punct.to_string() == text);
        while let Some(token) = tokens.next() {
            match token {
                TokenTree::Group(group) => self.scan(group.stream()),
                TokenTree::Ident(word) if word == "use" && !tokens.peek().is_some_and(|next| is(next, "<")) => {
                    let tree = tokens.by_ref().take_while(|token| !is(token, ";")).collect();
                    self.import(&syn::parse2(tree).unwrap(), Vec::new());
                }
                TokenTree::Ident(first) => {
                    let mut path = vec![first.to_string()];
                    while tokens.next_if(|next| is(next, ":")).is_some()
                        && tokens.next_if(|next| is(next, ":")).is_some()
                        && let Some(segment) = tokens.next_if(|next| matches!(next, TokenTree::Ident(_)))
                    {
                        path.push(segment.to_string());
                    }
                    self.paths.extend((path.len() > 1).then_some(path));
                }
                _ => {}
            }
        }
    }

    fn import(&mut self, tree: &UseTree, mut path: Segments) {
        let (last, alias) = match tree {
            UseTree::Path(step) => return self.import(&step.tree, [path, vec![step.ident.to_string()]].concat()),
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.import(tree, path.clone())),
            UseTree::Glob(_) => return self.paths.push(path),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        if last != "self" {
            path.push(last.to_string());
        }
        self.imports.insert(alias.unwrap_or_else(|| path[path.len() - 1].clone()), path.clone());
        self.paths.push(path);
    }
}

#[test]
fn references_point_down_the_layers_and_the_features() {
    assert_eq!(Source::read().upward_references(), [""; 0]);
}

#[test]
fn no_references_form_a_circle_among_the_files_and_folders_of_any_folder() {
    assert_eq!(Source::read().circles(), BTreeSet::new());
}

#[test]
fn pure_modules_see_no_runtime_client_clock_or_metrics() {
    assert_eq!(Source::read().impurities(), [""; 0]);
}

#[test]
fn every_feature_is_listed_and_says_what_it_does_at_admission_and_then_in_the_loop() {
    let folders = fs::read_dir(testbed::repository("src/features")).unwrap().map(|entry| entry.unwrap().path());
    for folder in folders.filter(|path| !path.ends_with("mod.rs") && !path.ends_with("tests")) {
        assert!(FEATURES.iter().any(|feature| folder.ends_with(feature)), "{folder:?}");
        let text = fs::read_to_string(folder.join("mod.rs")).unwrap();
        let (_, rest) = text.split_once("**At admission**").unwrap();
        assert!(rest.contains("**In the loop**"), "{folder:?}");
    }
}

#[test]
fn a_breach_is_seen_however_it_is_spelt() {
    let source = |text| {
        let others =
            [("crate::features", ""), ("crate::features::kueue", "use super::memory::Need;"), ("crate::cluster", "")];
        Source::parse(others.into_iter().chain([("crate::features::memory", text)]))
    };
    for text in [
        "use crate::{model::Key, features::{self, kueue::decide}};",
        "fn f() { crate::features::kueue::decide() }",
        "fn f() { use super::kueue as other; }",
        "use crate::features; fn f() { assert!(features::kueue::decide()); }",
    ] {
        assert!(!source(text).upward_references().is_empty(), "{text}");
        assert!(!source(text).circles().is_empty(), "{text}");
    }
    for text in [
        "use std::{fmt, fs};",
        "fn f() { tokio::spawn(g()); }",
        "use jiff::Timestamp as Time; fn f() { Time::now(); }",
        "use crate::{cluster::Live, model::Key};",
    ] {
        assert!(!source(text).impurities().is_empty(), "{text}");
    }
    let clean = source("use jiff::Timestamp; use crate::model::Key; fn f(now: Timestamp) {}");
    assert!(clean.upward_references().is_empty() && clean.circles().is_empty() && clean.impurities().is_empty());
}
