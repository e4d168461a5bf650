//! AlluxioRuntime. Its workers are JVMs, and use every level.

use super::{
    engine::EngineSpec,
    spec::RuntimeTraits,
    view::{EngineView, LevelView},
};

pub const TRAITS: RuntimeTraits = RuntimeTraits {
    name: "AlluxioRuntime",
    plural: "alluxioruntimes",
    runtime_type: "alluxio",
    role_prefix: Some("alluxio"),
    tier_volumes: &["mem", "ssd", "hdd"],
    owns_workloads: true,
    read_spec: |text| EngineView::read(text, adjust),
};

fn adjust(view: &EngineView, engine: &mut EngineSpec) {
    // The medium of a `volumeSource` overrides `mediumtype`.
    let dirs = |level: &LevelView| level.cache_dirs(level.source_is_memory().unwrap_or(level.is_memory()));
    engine.worker.cache_dirs = view.levels().iter().flat_map(dirs).collect();
    engine.worker.process = view.worker_jvm(&mut engine.unreadable);
    engine.rejection = engine.worker.reject_above_limit("worker", view.declared_memory());
    // A FUSE pod can write the tier by short circuit, and Fluid pays for that itself.
    engine.fuse.add_to_limit(view.declared_memory());
}
