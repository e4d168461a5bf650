//! What `tests/sandbox` runs: a control plane with penstock registered and the examples loaded.

use std::path::Path;
use tokio::signal::unix::{SignalKind, signal};

fn main() {
    let binary = std::env::args().nth(1).expect("usage: sandbox PENSTOCK_BINARY");
    // Caught from the start, so that an early Ctrl-C also cleans up.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let catch = |kind| runtime.block_on(async { signal(kind).unwrap() });
    let mut interrupt = catch(SignalKind::interrupt());
    let mut terminate = catch(SignalKind::terminate());

    let (cluster, penstock) = testbed::sandbox(&binary);
    let tools = std::env::var("PENSTOCK_TEST_BIN").unwrap();
    let own = Path::new(&binary).parent().unwrap().display();
    println!("A control plane is running on loopback, with penstock installed. In another terminal:\n");
    println!("  export KUBECONFIG={} PATH={tools}:{own}:$PATH\n", cluster.admin_kubeconfig().display());
    println!("Then follow docs/getting-started.md from step 2, or any page of docs/tasks.\n");
    println!("  metrics: http://127.0.0.1:{}/metrics", penstock.server.admin_port);
    println!("  log:     {}\n", penstock.server.folder.path().join("penstock.log").display());
    println!(
        "There is no kubelet, so pods are scheduled and never run. Ctrl-C stops everything and removes its files."
    );
    runtime.block_on(async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    });
}
