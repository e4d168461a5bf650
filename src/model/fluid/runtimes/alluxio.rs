//! AlluxioRuntime. Its workers are JVMs, and use every level.

use super::engine::{CacheDir, EngineSpec};
use super::spec::RuntimeTraits;
use super::view::{self, EngineView, LevelView};

pub const TRAITS: RuntimeTraits = RuntimeTraits {
    name: "AlluxioRuntime",
    plural: "alluxioruntimes",
    runtime_type: "alluxio",
    role_prefix: Some("alluxio"),
    tier_volumes: &["mem", "ssd", "hdd"],
    owns_workloads: true,
    read_spec: |text| EngineView::read(text, adjust),
};
pub const JVM_VARIABLE: &str = "ALLUXIO_WORKER_JAVA_OPTS";
/// The launcher in Alluxio's image adds each of these unless the JVM has been given its own.
const LAUNCHERS_FLAGS: &str = "-Xmx4g -XX:MaxDirectMemorySize=4g";
/// With no levels, Fluid's chart has a memory tier of this size.
const DEFAULT_QUOTA: &str = "1G";

fn adjust(view: &EngineView, engine: &mut EngineSpec) {
    // The medium of a `volumeSource` overrides `mediumtype`.
    let dirs = |level: &LevelView| level.cache_dirs(level.source_is_memory().unwrap_or(level.is_memory()));
    engine.worker.cache_dirs = view.levels().iter().flat_map(dirs).collect();
    if view.levels().is_empty() {
        engine
            .worker
            .cache_dirs
            .extend(DEFAULT_QUOTA.parse().map(|quota| CacheDir { quota, ..view::default_cache_dir() }));
    }
    engine.worker.process = view.worker_jvm(JVM_VARIABLE, LAUNCHERS_FLAGS, &mut engine.unreadable);
    engine.worker.request_at_least(view.declared_memory());
    engine.worker.is_otherwise_guaranteed &= view.is_job_worker_guaranteed();
    engine.rejection = engine.worker.reject_above_limit("worker", view.declared_memory());
    engine.risks.extend(view.master_jvm_risk(engine.master.limit));
    engine.risks.extend(view.fuse_jvm_risk(engine.fuse.limit));
    // A FUSE pod can write the tier by short circuit, and Fluid pays for that itself.
    engine.fuse.add_to_limit(view.declared_memory());
}
