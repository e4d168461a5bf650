//! penstock's binary, tested from outside. Run these through `tests/run`, which supplies the control plane.

mod admission;
mod affinity;
mod cli;
mod cluster;
mod controller;
mod evictions;
mod health;
mod install;
mod kueue;
mod layout;
mod manual;
mod memory;
mod node_labels;
mod owners;
mod rollout;
mod server;

use std::process::Command;

use serde_json::{Value, json};
use testbed::{Cluster, Installation, Penstock, Ran, Server};

const BINARY: &str = env!("CARGO_BIN_EXE_penstock");

/// The command, cut off from any cluster that the developer's environment names.
fn penstock(args: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.env_clear().env("KUBECONFIG", "/nonexistent").args(args);
    command
}

/// Runs a command against a cluster, as its administrator.
fn against(cluster: &Cluster, args: &[&str], input: &str) -> Ran {
    testbed::run(penstock(args).env("KUBECONFIG", cluster.admin_kubeconfig()), input)
}

/// A server whose cluster is these objects.
fn serving(objects: &[Value], config: &Value) -> Penstock {
    Server::new(BINARY).objects(objects).file("--config", config.to_string()).start()
}

/// The chart with this configuration, running and registered.
fn protect(cluster: &Cluster, config: &Value) -> Penstock {
    Installation::new(cluster, &json!({"config": config})).start(cluster, BINARY)
}

fn create_all(cluster: &Cluster, objects: &[Value]) {
    for object in objects {
        cluster.create(object);
    }
}
