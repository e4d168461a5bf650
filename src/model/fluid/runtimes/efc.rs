//! EFCRuntime. Its workers use only the first path of the fastest level.

use super::engine::EngineSpec;
use super::spec::RuntimeTraits;
use super::view::{self, EngineView};

pub const TRAITS: RuntimeTraits = RuntimeTraits {
    name: "EFCRuntime",
    plural: "efcruntimes",
    runtime_type: "efc",
    role_prefix: Some("efc"),
    tier_volumes: &["mem"],
    owns_workloads: true,
    read_spec: |text| EngineView::read(text, adjust),
};

fn adjust(view: &EngineView, engine: &mut EngineSpec) {
    let in_memory = view.levels().iter().filter(|level| level.is_memory()).flat_map(|level| level.cache_dirs(true));
    let default = view.levels().is_empty().then(view::default_cache_dir);
    engine.worker.cache_dirs = in_memory.take(1).chain(default).collect();
    engine.worker.request_at_least(engine.worker.tiers());
    engine.rejection = engine.worker.reject_above_limit("worker", engine.worker.tiers());
}
