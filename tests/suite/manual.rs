//! The manual: its examples run, its links lead somewhere, and its reference pages leave nothing out.
//!
//! A `yaml` block that begins with `# NAME.yaml` is saved under that name. Each `$` line of a `console` block is run
//! on the sandbox's cluster, and must print the lines under it, in which `...` stands for anything.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::json;
use testbed::{Cluster, Installation, repository, run, tool};

use crate::{BINARY, penstock, protect};

fn files_under(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let all = entries.flat_map(|path| if path.is_dir() { files_under(&path, extension) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|own| own == extension)).collect()
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(repository("").join(path)).unwrap()
}

/// Returns the language and the content of each fenced block.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

fn shows(output: &str, expected: &str) -> bool {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let is_in = |line: String| {
        let mut rest = line.as_str();
        words(expected).split("...").all(|part| rest.split_once(part).map(|(_, after)| rest = after).is_some())
    };
    output.lines().map(words).any(is_in)
}

fn run_example(cluster: &Cluster, folder: &Path, example: &str) {
    let (line, expected) = example.split_once('\n').unwrap();
    let words: Vec<_> = line.split(' ').collect();
    let mut command: Command = if words[0] == "penstock" { penstock(&[]) } else { tool(words[0]) };
    command.args(&words[1..]).current_dir(folder).env("KUBECONFIG", cluster.admin_kubeconfig()).env("HOME", folder);
    // A report may come before the controllers have acted, so it is repeated. A write is not.
    let deadline = Instant::now() + Duration::from_secs(if words[0] == "penstock" { 30 } else { 0 });
    loop {
        let ran = run(&mut command, "");
        let output = ran.stderr + &ran.stdout;
        if ran.code == Some(0) && expected.lines().all(|expected| shows(&output, expected)) {
            return;
        }
        assert!(Instant::now() < deadline, "$ {line}\n{output}\nThe manual has:\n{expected}");
        sleep(Duration::from_millis(500));
    }
}

fn follow(page: &Path) {
    let text = read(page);
    let folder = tempfile::tempdir().unwrap();
    let (cluster, _penstock) = testbed::sandbox(BINARY);
    let mut examples = 0;
    for (language, content) in blocks(&text) {
        match (language, content.lines().next().and_then(|first| first.strip_prefix("# "))) {
            ("yaml", Some("values.yaml")) => _ = Installation::template(&testbed::yaml(content)[0]).exits(0),
            ("yaml", Some(name)) => fs::write(folder.path().join(name), content).unwrap(),
            ("console", _) => {
                for example in format!("\n{content}\n").split("\n$ ").skip(1) {
                    run_example(&cluster, folder.path(), example.trim_end());
                    examples += 1;
                }
            }
            _ => {}
        }
    }
    assert!(examples > 0, "{} has no example", page.display());
}

#[test]
fn the_first_page_takes_a_job_to_its_cache() {
    follow(Path::new("docs/getting-started.md"));
}

#[test]
fn each_task_prints_what_its_page_says() {
    for page in files_under(&repository("docs/tasks"), "md") {
        follow(&page);
    }
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|character: char| !character.is_alphanumeric() && character != '-', "")
    };
    let pages = [files_under(&repository("docs"), "md"), ["README.md", "CHANGELOG.md"].map(repository).into()].concat();
    for page in &pages {
        let text = read(page);
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            let has_heading = || read(&target).lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            assert!(target.exists() && (heading.is_empty() || has_heading()), "{}: {link}", page.display());
        }
    }
}

#[test]
fn each_alert_has_an_entry_in_the_runbook() {
    let after = |path, start| {
        let mut names: Vec<_> =
            read(path).lines().filter_map(|line| Some(line.trim().strip_prefix(start)?.to_owned())).collect();
        names.sort();
        names
    };
    assert_eq!(after("docs/reference/alerts.md", "## "), after("manifests/chart/files/alerts.yaml", "- alert: "));
}

#[test]
fn the_reference_has_every_reason_metric_label_and_annotation() {
    let cluster = Cluster::start();
    let served = protect(&cluster, &json!({})).admin("/metrics").1;
    let reasons = read("src/rules/reason.rs");
    let marks = read("src/model/well_known.rs");
    let quoted = |text: &str| text.split('"').skip(1).step_by(2).map(String::from).collect::<Vec<_>>();
    let metrics =
        served.lines().filter_map(|line| Some(line.strip_prefix("# TYPE penstock_")?.split(' ').next()?.into()));
    // These two are for penstock's own bookkeeping, and nothing depends on them.
    let is_for_users = |mark: &String| mark.contains('/') && !mark.ends_with("checksum") && !mark.ends_with("renewed");
    for (pages, names) in [
        (&["reasons"][..], quoted(&reasons)),
        (&["metrics"], metrics.collect()),
        (&["labels", "stored-formats"], quoted(&marks).into_iter().filter(is_for_users).collect()),
    ] {
        let text: String = pages.iter().map(|page| read(format!("docs/reference/{page}.md"))).collect();
        let lacks = |name: &&String| !text.contains(&format!("`{name}`")) && !text.contains(&format!("`{name}:"));
        assert!(!names.is_empty());
        assert_eq!(names.iter().filter(lacks).collect::<Vec<_>>(), [""; 0], "{pages:?}");
    }
}
