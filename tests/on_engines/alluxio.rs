//! Alluxio 2.9 with Fluid's settings: a 2Gi tier, a 2Gi limit, two CPUs and 32 readers.

use std::fs;

use serde_json::json;
use testbed::objects::*;

use crate::engine::{Engine, in_time, installed, pod_spec, shared_folder};
use testbed::nodes::Nodes;

const READERS: usize = 32;
/// There is a file for each reader, and together they are six times the tier.
const FILE_BYTES: u64 = 384 << 20;
const TIER: &str = "/dev/shm/tier";

/// The first group is what Fluid sets for a worker's reads. The rest keeps Alluxio on loopback, and from reporting its
/// use.
const PROPERTIES: &str = "user.block.size.bytes.default=16MB user.streaming.reader.chunk.size.bytes=32MB
    worker.network.reader.buffer.size=32MB user.local.reader.chunk.size.bytes=32MB user.file.readtype.default=CACHE
    worker.tieredstore.levels=1 worker.tieredstore.level0.alias=MEM worker.tieredstore.level0.dirs.quota=2GB

    master.hostname=127.0.0.1 worker.hostname=127.0.0.1 user.hostname=localhost user.short.circuit.enabled=false
    master.journal.type=UFS master.journal.folder=/journal master.metastore=HEAP master.worker.connect.wait.time=0
    master.update.check.enabled=false security.authentication.type=NOSASL security.authorization.permission.enabled=false";

fn java(flags: &str, class: &str) -> String {
    let placed =
        format!("worker.tieredstore.level0.dirs.path={TIER} master.mount.table.root.ufs={}/data", shared_folder());
    let properties: Vec<_> = [PROPERTIES, &placed]
        .into_iter()
        .flat_map(str::split_whitespace)
        .map(|own| format!("-Dalluxio.{own}"))
        .collect();
    format!(
        "{} {flags} {} -cp '{}' {class}",
        installed("java/bin/java"),
        properties.join(" "),
        installed("alluxio/*:") + &installed("readers")
    )
}

/// The worker has Fluid's default flags. Alluxio's launcher adds none to those, since they size its heap and buffers.
fn start<'a>(nodes: &'a Nodes, name: &str) -> Engine<'a> {
    fs::create_dir_all(shared_folder() + "/data").unwrap();
    for reader in 0..READERS {
        fs::File::create(format!("{}/data/{reader}", shared_folder())).unwrap().set_len(FILE_BYTES).unwrap();
    }
    let flags = "-Xmx12G -XX:+UnlockExperimentalVMOptions -XX:MaxDirectMemorySize=32g -XX:+PrintCommandLineFlags";
    // An image's own options must outlast penstock's.
    let variables = json!({"ALLUXIO_WORKER_JAVA_OPTS": flags, "JAVA_TOOL_OPTIONS": "-XX:MaxJavaStackTraceDepth=999"});
    let config = nodes.cluster.create(&with(config_map(&format!("{name}-config")), &json!({"data": variables})));
    let command = java("$ALLUXIO_WORKER_JAVA_OPTS", "alluxio.worker.AlluxioWorker");
    let mut worker = pod_spec("alluxio-worker", &format!("exec {command}"));
    worker["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": config["metadata"]["name"]}}]);
    let resources = json!({"requests": {"cpu": "500m", "memory": "2Gi"}, "limits": {"cpu": "2", "memory": "2Gi"}});
    worker["containers"][0]["resources"] = resources.clone();
    worker["volumes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "mem", "emptyDir": {"medium": "Memory", "sizeLimit": "2Gi"}}));
    worker["containers"][0]["volumeMounts"].as_array_mut().unwrap().push(json!({"name": "mem", "mountPath": TIER}));
    let declared = with(engine("AlluxioRuntime", name, "2Gi"), &json!({"spec": {"worker": {"resources": resources}}}));

    let mut engine = Engine::start(&nodes.cluster, &declared, &worker);
    let master = ["alluxio.cli.Format master", "alluxio.master.AlluxioMaster"].map(|class| java("-Xmx512m", class));
    engine.run_beside("master", &format!("mkdir /journal && {} && exec {}", master[0], master[1]));
    wait_until_it_serves(&engine);
    // Under the serial collector, which a JVM picks where it sees one CPU, the worker takes far less.
    let log = engine.log();
    assert!(log.contains("+UseParallelGC") && log.contains("MaxJavaStackTraceDepth=999"), "{log}");
    engine
}

fn wait_until_it_serves(engine: &Engine) {
    // Its web port, 30000, opens once it has registered with the master.
    in_time("the worker serves", || engine.exec("cat /proc/net/tcp /proc/net/tcp6").contains(":7530 "));
}

fn load(seconds: u32) -> String {
    java("-Xmx3g -XX:MaxDirectMemorySize=4g", &format!("Readers {READERS} {READERS} {seconds}"))
}

fn blocks(engine: &Engine) -> String {
    engine.exec(&format!("cd {TIER}/alluxioworker && ls -i | sort"))
}

#[test]
fn by_default_the_worker_serves_for_five_minutes_with_no_kill() {
    let mut engine = start(Nodes::with(&json!({"config": {"headroom": null}})), "default");
    assert!(engine.passes("readers", &load(300)));
    assert_eq!((engine.limit(), engine.was_killed()), (json!("3584Mi"), false));
    // Alluxio evicts many blocks at a time, so the tier is judged at its fullest and not at the end.
    assert!(engine.fullest_tier >= 1800, "the tier held only {} MiB", engine.fullest_tier);
}

#[test]
fn with_penstocks_limit_but_not_its_flags_it_is_killed_gets_more_and_keeps_its_tier() {
    let values = json!({"config": {"headroom": {"size": null, "jvmFlags": false}}});
    let mut engine = start(Nodes::with(&values), "growing");
    let uid = engine.worker()["metadata"]["uid"].take();
    assert!(!engine.passes("readers", &load(300)));
    in_time("it has more", || engine.limit() == "5Gi");
    wait_until_it_serves(&engine);
    assert!(engine.was_killed() && blocks(&engine).lines().count() >= 16, "{}", blocks(&engine));
    engine.cluster.is_told("MemoryRaised", "set the worker's memory limit in the runtime to 5Gi");
    assert!(engine.passes("readers-again", &load(10)));
    engine.cluster.is_told("CacheOutOfMemory", "memory limit 3584Mi");
    assert_eq!((engine.worker()["metadata"]["uid"].take(), engine.container()["restartCount"].take()), (uid, json!(1)));
}
