//! The real Fluid, for the scenes.

use std::process::Command;

use serde_json::{Value, json};
use testbed::fluid::{Stack, juicefs_dataset};
use testbed::nodes::{Nodes, setting};
use testbed::{repository, run};

use crate::stage::{DATASET, Fluid, write_data};

/// The commit of release 0.3.0.
const PREVIOUS_RELEASE: &str = "532615d";

pub struct Real(Stack);

impl Real {
    pub fn start() -> Self {
        let stack = Stack::on(3);
        stack.source.upload(&write_data(), DATASET);
        Self(stack)
    }
}

impl Fluid for Real {
    fn nodes(&self) -> &Nodes {
        &self.0.nodes
    }

    fn create_cache(&self, runtime: &Value) {
        self.nodes().cluster.create(&juicefs_dataset(DATASET));
        self.nodes().cluster.create(runtime);
    }

    fn run_previous_release(&self, _: &Value) {
        let state = setting("PENSTOCK_NODE_STATE");
        for node in self.nodes().names() {
            // Both archives name their image localhost/penstock:1.
            Nodes::ctr(&node, &["images", "import", &format!("{state}/previous.archive")]).exits(0);
            Nodes::ctr(&node, &["images", "tag", "--force", "localhost/penstock:1", "localhost/penstock:previous"])
                .exits(0);
            Nodes::ctr(&node, &["images", "import", &format!("{state}/penstock.tar")]).exits(0);
        }
        let chart = self.nodes().cluster.path("previous.tgz");
        let mut git = Command::new("git");
        git.current_dir(repository("")).args(["archive", "--prefix=penstock/", "--output"]).arg(&chart);
        run(git.arg(format!("{PREVIOUS_RELEASE}:manifests/chart")), "").exits(0);
        self.nodes().install_chart(&chart, &json!({"image": {"tag": "previous"}}));
    }
}
