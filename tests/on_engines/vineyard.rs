//! Vineyard, whose tier is the daemon's own shared memory.

use serde_json::json;
use testbed::objects::*;

use crate::engine::{Engine, in_time, installed, pod_spec, shared_folder};
use testbed::nodes::Nodes;

/// Eight clients fill the tier with blobs, read them back and delete them, over and over.
const LOAD: &str = "
import sys, vineyard
from concurrent.futures import ThreadPoolExecutor

def cycle(_):
    client, data = vineyard.connect(sys.argv[1]), b'x' * (8 << 20)
    for _ in range(10):
        blobs = [client.put(data) for _ in range(15)]
        assert all(len(client.get(blob)) == len(data) for blob in blobs)
        client.delete(blobs)

list(ThreadPoolExecutor(8).map(cycle, range(8)))
";

#[test]
fn a_full_tier_fits_in_the_default_headroom() {
    let nodes = Nodes::with(&json!({"config": {"headroom": null}}));
    let socket = shared_folder() + "/vineyard.sock";
    let daemon = installed("python/lib/python3.11/site-packages/vineyard/bdist/vineyardd");
    let script = format!("exec {daemon} --meta local --reserve_memory --size 1Gi --norpc --socket {socket}");
    let mut worker = pod_spec("vineyard-worker", &script);
    // Fluid itself would give the worker its 500Mi. Without that, they are penstock's to add.
    worker["containers"][0]["resources"] = limits("1Gi");
    let mut engine = Engine::start(&nodes.cluster, &engine("VineyardRuntime", "shared", "1Gi"), &worker);
    in_time("it serves", || engine.exec(&format!("ls {socket}")).contains(&socket));

    std::fs::write(shared_folder() + "/load.py", LOAD).unwrap();
    let python = installed("python/bin/python");
    assert!(engine.passes("clients", &format!("{python} {}/load.py {socket}", shared_folder())));
    assert_eq!((engine.limit(), engine.was_killed()), (json!("1524Mi"), false));
}
