//! The manual's first page, as it is written.

use std::{env, fs, path::Path, process::Command, time::Duration};

use testbed::fluid::{Stack, juicefs_dataset, juicefs_runtime};
use testbed::nodes::{Nodes, name_of, node_of, setting};
use testbed::{repository, run, within};

#[test]
fn from_the_image_to_a_job_that_reads_on_its_cache() {
    let stack = Stack::on(3);
    let cluster = &stack.nodes.cluster;
    let _cert_manager = stack.start_cert_manager();
    let folder = cluster.path("user");
    fs::create_dir_all(folder.join("corpus")).unwrap();
    fs::write(folder.join("corpus/words"), "Real bytes, through FUSE.\n").unwrap();
    stack.source.upload(&folder.join("corpus"), "corpus");
    cluster.create(&juicefs_dataset("corpus"));
    cluster.create(&juicefs_runtime("corpus", "1Gi"));
    let cache_nodes = || cluster.list("/api/v1/nodes?labelSelector=fluid.io/s-ml-corpus");
    within(Duration::from_mins(3), "the cache is up", || cache_nodes().len() == 1);

    let page = fs::read_to_string(repository("docs/getting-started.md")).unwrap();
    let programs = Path::new(env!("CARGO_BIN_EXE_penstock")).parent().unwrap().display();
    let path = format!("{programs}:{}:{}", setting("PENSTOCK_TEST_BIN"), setting("PATH"));
    std::os::unix::fs::symlink(repository("manifests"), folder.join("manifests")).unwrap();
    let type_in = |line: &str| {
        let mut shell = Command::new("bash");
        shell.args(["-c", line]).current_dir(&folder).env("PATH", &path).env("KUBECONFIG", cluster.admin_kubeconfig());
        let ran = run(&mut shell, "");
        println!("$ {line}\n{}{}", ran.stderr, ran.stdout);
        ran.exits(0).stdout
    };
    let mut said = String::new();
    for block in page.split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        if language == "yaml" {
            fs::write(folder.join(text.lines().next().unwrap().trim_start_matches("# ")), text).unwrap();
        }
        let text = text.replace("\\\n", "");
        let is_command = |line: &&str| language == "sh" || line.starts_with("$ ");
        for line in text.lines().filter(is_command).map(|line| line.trim_start_matches("$ ")) {
            if let Some(build) = line.strip_prefix("docker build -t ") {
                // tests/image has built the image, and there is no registry to push it to.
                let name = build.split(' ').next().unwrap();
                for node in stack.nodes.names() {
                    Nodes::ctr(&node, &["images", "tag", "localhost/penstock:1", name]).exits(0);
                }
            } else if !line.starts_with("cargo install") {
                said += &type_in(line);
            }
        }
    }

    type_in("kubectl wait --for=condition=Complete job/train --timeout=2m");
    let job = &cluster.list("/api/v1/namespaces/ml/pods?labelSelector=job-name=train")[0];
    assert_eq!(node_of(job), name_of(&cache_nodes()[0]));
    assert!(type_in("kubectl logs job/train").contains("26 /data/words"));
    assert!(said.contains("Job ml/train owns 1 pod"), "{said}");
}
