//! Another webhook to compare with, which the benchmark starts on its own control plane.

use std::{net::TcpStream, path::Path, process::Command};

use testbed::{Cluster, Penstock, Process};

use crate::load::Target;

pub struct OtherWebhook<'a> {
    pub program: &'a Path,
    pub url: &'a http::Uri,
}

impl OtherWebhook<'_> {
    /// The program gets a kubeconfig, and a folder with a `tls.crt` and a `tls.key` that the API server will trust.
    pub fn start(&self, cluster: &Cluster, penstock: &Penstock) -> (Process, Target) {
        let mut command = Command::new(self.program);
        command.env("KUBECONFIG", cluster.admin_kubeconfig()).env("TLS_DIR", penstock.server.folder.path());
        let mut process = Process::start(&mut command, cluster.path("other.log"));
        let target = Target::other(self.url, process.id()).unwrap();
        process.until("the other webhook listens", || TcpStream::connect(target.address).is_ok());
        (process, target)
    }
}
