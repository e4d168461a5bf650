//! The shape of the source, as the map in `lib.rs` describes it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{Item, UseTree};

/// A module may import only from those after it.
const LAYERS: &[&str] = &[
    "cli",
    "commands",
    "server",
    "repair",
    "admission",
    "input",
    "cluster",
    "tasks",
    "metrics",
    "report",
    "health",
    "drift",
    "patch",
    "rules",
    "scheduling",
    "config",
    "model",
    "json",
];
const PURE: &[&str] =
    &["admission", "report", "health", "drift", "patch", "rules", "scheduling", "config", "model", "json"];
const IMPURE_PATHS: [&str; 7] =
    ["tokio::", "kube::", "prometheus::", "tracing::", "std::fs", "Timestamp::now", "Instant::now"];

/// The path of a module or an item, from the crate's root.
type ModulePath = Vec<String>;

/// Returns the text of each module of the product, without its tests.
fn sources() -> BTreeMap<ModulePath, String> {
    fn walk(folder: &Path, parent: &[String], into: &mut BTreeMap<ModulePath, String>) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            if ["tests", "testing", "fuzzing", "lib", "main"].contains(&&*name) {
                continue;
            }
            let module = if name == "mod" { parent.to_vec() } else { [parent, &[name]].concat() };
            if path.is_dir() {
                walk(&path, &module, into);
            } else {
                into.insert(
                    module,
                    fs::read_to_string(&path).unwrap().split("#[cfg(test)]\nmod tests {").next().unwrap().into(),
                );
            }
        }
    }
    let mut sources = BTreeMap::new();
    walk(&testbed::repository("src"), &[], &mut sources);
    sources
}

fn resolve(tree: &UseTree, mut path: ModulePath, into: &mut Vec<ModulePath>) {
    match tree {
        UseTree::Path(step) => {
            match &*step.ident.to_string() {
                "crate" => path.clear(),
                "super" => _ = path.pop(),
                name => path.push(name.into()),
            }
            resolve(&step.tree, path, into);
        }
        UseTree::Group(group) => group.items.iter().for_each(|tree| resolve(tree, path.clone(), into)),
        UseTree::Name(last) => into.push([path, vec![last.ident.to_string()]].concat()),
        UseTree::Rename(_) | UseTree::Glob(_) => into.push(path),
    }
}

/// Returns each pair of an importing module and the module that it imports from.
fn imports() -> BTreeSet<(ModulePath, ModulePath)> {
    let (sources, mut imports) = (sources(), BTreeSet::new());
    for (module, text) in &sources {
        let mut paths = Vec::new();
        for item in syn::parse_file(text).unwrap().items {
            if let Item::Use(import) = item {
                resolve(&import.tree, module.clone(), &mut paths);
            }
        }
        for mut path in paths {
            while !sources.contains_key(&path) && path.pop().is_some() {}
            imports.extend((path != *module).then(|| (module.clone(), path)));
        }
    }
    assert!(imports.len() > 300, "the imports were not found");
    imports
}

#[test]
fn imports_point_down_the_layers() {
    let layer = |module: &ModulePath| LAYERS.iter().position(|name| *name == module[0]).unwrap();
    let upward: Vec<_> = imports().into_iter().filter(|(from, to)| layer(from) > layer(to)).collect();
    assert_eq!(upward, []);
}

#[test]
fn no_imports_form_a_circle_among_the_files_and_folders_of_any_folder() {
    // An import counts between the two entries of the folder where the paths part.
    let between_siblings = |(from, to): (ModulePath, ModulePath)| {
        let shared = from.iter().zip(&to).take_while(|(left, right)| left == right).count();
        let entry = |module: &ModulePath| module[..module.len().min(shared + 1)].join("::");
        (entry(&from), entry(&to))
    };
    let mut edges: BTreeSet<_> = imports().into_iter().map(between_siblings).collect();
    // Only circles are left once every edge into a dead end has been taken away.
    loop {
        let importers: BTreeSet<_> = edges.iter().map(|(from, _)| from.clone()).collect();
        if edges.extract_if(.., |(_, to)| !importers.contains(to)).count() == 0 {
            break;
        }
    }
    assert_eq!(edges, BTreeSet::new());
}

#[test]
fn pure_modules_see_no_runtime_client_clock_or_metrics() {
    for (module, text) in sources().into_iter().filter(|(module, _)| PURE.contains(&&*module[0])) {
        assert_eq!(IMPURE_PATHS.iter().find(|path| text.contains(*path)), None, "in {module:?}");
    }
}
