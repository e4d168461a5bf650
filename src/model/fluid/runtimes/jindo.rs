//! JindoRuntime. Its workers use only the first level.

use super::engine::EngineSpec;
use super::spec::RuntimeTraits;
use super::view::{self, EngineView};

pub const TRAITS: RuntimeTraits = RuntimeTraits {
    name: "JindoRuntime",
    plural: "jindoruntimes",
    runtime_type: "jindo",
    role_prefix: Some("jindofs"),
    tier_volumes: &["datavolume-"],
    owns_workloads: true,
    read_spec: |text| EngineView::read(text, adjust),
};

fn adjust(view: &EngineView, engine: &mut EngineSpec) {
    let Some(level) = view.levels().first() else {
        engine.worker.cache_dirs = vec![view::default_cache_dir()];
        return;
    };
    // The medium of a `volumeSource` overrides `mediumtype`.
    engine.worker.cache_dirs = level.cache_dirs(level.source_is_memory().unwrap_or(level.is_memory()));
    if view.ends_in_memory() {
        let declared = engine.worker.cache_dirs.iter().map(|dir| dir.quota).sum();
        engine.worker.request_at_least(declared);
        engine.rejection = engine.worker.reject_above_limit("worker", declared);
    }
}
