//! GooseFSRuntime, a fork of Alluxio. Fluid adds its memory tiers to the limits that the runtime sets.

use super::engine::EngineSpec;
use super::spec::RuntimeTraits;
use super::view::EngineView;

pub const TRAITS: RuntimeTraits = RuntimeTraits {
    name: "GooseFSRuntime",
    plural: "goosefsruntimes",
    runtime_type: "goosefs",
    role_prefix: Some("goosefs"),
    tier_volumes: &["mem"],
    owns_workloads: false,
    read_spec: |text| EngineView::read(text, adjust),
};
pub const JVM_VARIABLE: &str = "GOOSEFS_WORKER_JAVA_OPTS";

fn adjust(view: &EngineView, engine: &mut EngineSpec) {
    engine.worker.cache_dirs = view.levels().iter().flat_map(|level| level.cache_dirs(level.is_memory())).collect();
    engine.worker.process = view.worker_jvm(JVM_VARIABLE, "", &mut engine.unreadable);
    engine.worker.is_otherwise_guaranteed &= view.is_job_worker_guaranteed();
    engine.worker.add_to_limit(view.declared_memory());
    engine.risks.extend(view.master_jvm_risk(engine.master.limit));
    engine.risks.extend(view.fuse_jvm_risk(engine.fuse.limit));
    engine.fuse.add_to_limit(view.declared_memory());
}
