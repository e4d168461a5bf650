//! Alluxio 2.9 with Fluid's settings: a 2Gi tier, a 2Gi limit, two CPUs and eight readers.

use std::fs;

use serde_json::{Value, json};
use testbed::objects::*;

use crate::{
    engine::{Engine, in_time, installed, pod_spec, shared_folder},
    nodes::Nodes,
};

const READERS: usize = 8;
/// The files together are half as large again as the tier.
const FILE_BYTES: u64 = 384 << 20;
const TIER: &str = "/dev/shm/tier";

/// The first group is what Fluid sets for a worker's reads. The rest keeps Alluxio on loopback, and from reporting its use.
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
        "{} {flags} {} -cp '{}' alluxio.{class}",
        installed("java/bin/java"),
        properties.join(" "),
        installed("alluxio/*")
    )
}

/// `runtime` is merged into the AlluxioRuntime. The worker itself always has Fluid's default flags.
fn start<'a>(nodes: &'a Nodes, name: &str, runtime: &Value) -> Engine<'a> {
    fs::create_dir_all(shared_folder() + "/data").unwrap();
    for reader in 0..READERS {
        fs::File::create(format!("{}/data/{reader}", shared_folder())).unwrap().set_len(FILE_BYTES).unwrap();
    }
    let flags = "-Xmx12G -XX:+UnlockExperimentalVMOptions -XX:MaxDirectMemorySize=32g -XX:+PrintCommandLineFlags";
    let mut worker = pod_spec("alluxio-worker", &format!("exec {}", java(flags, "worker.AlluxioWorker")));
    let resources = json!({"requests": {"cpu": "500m", "memory": "2Gi"}, "limits": {"cpu": "2", "memory": "2Gi"}});
    worker["containers"][0]["resources"] = resources.clone();
    worker["volumes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "mem", "emptyDir": {"medium": "Memory", "sizeLimit": "2Gi"}}));
    worker["containers"][0]["volumeMounts"].as_array_mut().unwrap().push(json!({"name": "mem", "mountPath": TIER}));
    let declared = with(engine("AlluxioRuntime", name, "2Gi"), &json!({"spec": {"worker": {"resources": resources}}}));

    let mut engine = Engine::start(&nodes.cluster, &with(declared, runtime), &worker);
    let master = ["cli.Format master", "master.AlluxioMaster"].map(|class| java("-Xmx512m", class));
    engine.run_beside("master", &format!("mkdir /journal && {} && exec {}", master[0], master[1]));
    wait_until_it_serves(&engine);
    // Under the serial collector, which a JVM picks where it sees one CPU, the worker takes far less.
    assert!(engine.log().contains("+UseParallelGC"), "{}", engine.log());
    engine
}

fn wait_until_it_serves(engine: &Engine) {
    // Its web port, 30000, opens once it has registered with the master.
    in_time("the worker serves", || engine.exec("cat /proc/net/tcp /proc/net/tcp6").contains(":7530 "));
}

/// Each reader reads three of the files, from another one on.
fn load() -> String {
    let reader = |first: usize| {
        let files: Vec<_> = (first..first + 3)
            .map(|file| {
                format!(
                    "{} cat /{}",
                    java("-Xmx256m -XX:MaxDirectMemorySize=1g -XX:TieredStopAtLevel=1", "cli.fs.FileSystemShell"),
                    file % READERS
                )
            })
            .collect();
        format!("({}) >/dev/null & readers=\"$readers $!\"\n", files.join(" && "))
    };
    (0..READERS).map(reader).chain(["for reader in $readers; do wait $reader || exit 1; done".into()]).collect()
}

fn blocks(engine: &Engine) -> String {
    engine.exec(&format!("cd {TIER}/alluxioworker && ls -i | sort"))
}

#[test]
fn by_default_the_worker_is_not_killed() {
    let mut engine = start(Nodes::with(&json!({"config": {"headroom": null}})), "default", &json!({}));
    assert!(engine.passes("readers", &load()));
    assert_eq!((engine.limit(), engine.was_killed()), (json!("3584Mi"), false));
    assert!(blocks(&engine).lines().count() >= 100, "the tier was not filled: {}", blocks(&engine));
}

#[test]
fn without_penstocks_headroom_it_is_killed() {
    let mut engine = start(Nodes::with(&json!({"config": {"headroom": {"mode": "off"}}})), "unprotected", &json!({}));
    assert!(!engine.passes("readers", &load()));
    in_time("the kill is reported", || engine.was_killed());
}

#[test]
fn with_too_small_an_estimate_it_is_killed_once_gets_more_and_keeps_its_tier() {
    // These flags promise 540Mi with the JVM's own, and the worker does not have them.
    let understated = json!({"spec": {"worker": {"jvmOptions": ["-Xmx142m"]}}});
    let mut engine = start(Nodes::with(&json!({"config": {"headroom": null}})), "understated", &understated);
    let uid = engine.worker()["metadata"]["uid"].take();
    assert_eq!(engine.limit(), "2588Mi");
    // How soon the JVM grows past that depends on when it collects.
    assert!((1..=3).any(|round| !engine.passes(&format!("readers-{round}"), &load())));

    in_time("it has more", || engine.limit() == "3128Mi");
    wait_until_it_serves(&engine);
    assert!(engine.was_killed() && blocks(&engine).lines().count() >= 16, "{}", blocks(&engine));
    assert!(engine.cluster.told("MemoryRaised").contains("set the worker's memory limit in the runtime to 3128Mi"));
    assert!(engine.passes("readers-again", &load()));
    assert!(engine.cluster.told("CacheOutOfMemory").contains("memory limit 2588Mi"));
    assert_eq!((engine.worker()["metadata"]["uid"].take(), engine.container()["restartCount"].take()), (uid, json!(1)));
}
